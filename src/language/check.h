#pragma once

#include "kernel/text.h"

namespace supple::language {

/// Makes sure that no access is out of bounds, that nothing is read before it is written, that each output is
/// written whole, and that no integer is divided by 0.
///
/// A fault that all large sizes have is a TextError, with the least sizes that show it. One that only some
/// sizes have becomes a requirement on them. Where data decide, or isl runs past its quota, the statements
/// get Checks, and a tensor gets a shadow that records which elements have been written.
void check(Definition& definition);

}  // namespace supple::language
