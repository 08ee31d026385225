#pragma once

#include <cstddef>
#include <functional>
#include <thread>

namespace supple {

/// A thread that takes no signal but those that it raises itself, so the program's own threads get them.
std::jthread start_thread(std::function<void()> body);

/// Calls `job` for each number below `count`, on up to `threads` threads that last only for this call.
/// For the compiler's own work. Rethrows the first exception, once every thread has stopped.
void for_each_in_parallel(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace supple
