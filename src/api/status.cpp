#include "api/status.h"

#include <cstdlib>
#include <cstring>
#include <string>

namespace supple::capi {
namespace {

thread_local const char* last_message = "";

/// The C library frees a thread's message, with no code of ours: a string's destructor would run before those
/// of a program's static objects, which may still make calls, and would keep this library from being
/// unloaded.
supple_status record(supple_status status, const char* message) {
  static pthread_key_t key;
  static const bool has_key = pthread_key_create(&key, std::free) == 0;
  char* copy = strdup(message);
  last_message = copy != nullptr ? copy : "out of memory";
  if (has_key) {
    std::free(pthread_getspecific(key));
    pthread_setspecific(key, copy);
  }
  return status;
}

}  // namespace

supple_status record_failure() noexcept {
  try {
    throw;
  } catch (const BufferTooSmall& error) {
    return record(SUPPLE_BUFFER_TOO_SMALL, error.what());
  } catch (const ModelError& error) {
    return record(SUPPLE_MODEL_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return record(SUPPLE_UNSUPPORTED, error.what());
  } catch (const DeviceError& error) {
    return record(SUPPLE_DEVICE_ERROR, error.what());
  } catch (const Error& error) {
    return record(SUPPLE_INPUT_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return record(SUPPLE_DEVICE_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return record(SUPPLE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(SUPPLE_INTERNAL_ERROR, "a bug in Supple, please report it: an unknown exception");
  }
}

void null_argument(const char* name) { throw InputError(std::string("the argument `") + name + "` is null"); }

}  // namespace supple::capi

const char* supple_last_error() { return supple::capi::last_message; }
const char* supple_version() { return SUPPLE_VERSION; }
