#pragma once

#include "loop/loop.h"

namespace supple::loop {

/// Makes a function whose tasks have no threads into one for a GPU, with a thread for each of those tasks.
void spread_tasks(Function& function);

}  // namespace supple::loop
