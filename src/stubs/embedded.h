#pragma once

#include "base/memory.h"

// The .supple file within this program or library.
namespace supple {

/// Whether there is one, whole or not.
bool has_embedded_model();

/// As much of it as can be read, which is less than all if the program's own file was cut short.
Bytes embedded_model();

}  // namespace supple
