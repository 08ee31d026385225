#pragma once

#include <pthread.h>

#include <span>

#include "base/error.h"
#include "supple/supple.h"

// How a function of the C API fails.
namespace supple::capi {

class BufferTooSmall : public InputError {
 public:
  using InputError::InputError;
};

/// Keeps the message of the exception that is being handled, and gives its status.
supple_status record_failure() noexcept;

/// Runs the body of a function, so that no exception leaves it. Cancelling the thread would throw one.
template <typename Body>
supple_status guarded(Body body) noexcept {
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  supple_status status = SUPPLE_OK;
  try {
    body();
  } catch (...) {
    status = record_failure();
  }
  pthread_setcancelstate(cancellation, nullptr);
  return status;
}

[[noreturn]] void null_argument(const char* name);

/// What a pointer argument points to.
template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) null_argument(name);
  return *pointer;
}

/// An array argument, which may be null if it is empty.
template <typename T>
std::span<T> array(T* first, size_t count, const char* name) {
  if (first == nullptr && count > 0) null_argument(name);
  return {first, count};
}

}  // namespace supple::capi
