#pragma once

#include <cstddef>
#include <functional>

namespace supple {

/// Calls `job` for each number below `count`, on up to `threads` threads that last only for this call.
/// For the compiler's own work. Rethrows the first exception, once every thread has stopped.
void for_each_in_parallel(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace supple
