#include "base/error.h"

#include "base/text.h"

namespace supple {

void internal_error(const char* file, int line, std::string_view what) {
  throw InternalError(fmt::format("a bug in Supple, please report it: {} ({}:{})", what, file, line));
}

}  // namespace supple
