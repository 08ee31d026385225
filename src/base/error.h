#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace supple {

/// A mistake in what the user gave us. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model is damaged or contradicts itself.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but uses something that Supple cannot compile.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// The arguments of a call do not suit the model.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The machine cannot do what was asked: no such device, or no memory.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in Supple. Deliberately not an `Error`, so that no caller mistakes it for bad input.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] void internal_error(const char* file, int line, std::string_view what);

}  // namespace supple

/// States an invariant of the compiler. The message is built only on failure.
#define SUPPLE_CHECK(condition, message) \
  ((condition) ? static_cast<void>(0) : ::supple::internal_error(__FILE__, __LINE__, (message)))

#define SUPPLE_BUG(message) ::supple::internal_error(__FILE__, __LINE__, (message))
