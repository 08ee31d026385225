#pragma once

#include "loop/loop.h"

namespace supple::loop {

/// Puts a barrier wherever a thread may read what another wrote since the last one, or overwrite what another
/// read. It follows the Shared buffers and those in `exchanged`, across the steps of loops too.
///
/// Between two reads of a buffer, each of its elements must have at most one writer. A statement that not all
/// threads run alike can hold no barrier, so it must not both read and write one buffer.
void insert_barriers(Function& function, const std::set<std::string>& exchanged = {});

}  // namespace supple::loop
