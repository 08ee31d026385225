#pragma once

#include <map>
#include <span>
#include <string>

namespace supple {

/// An artifact's code, mapped and executable until this is destroyed.
///
/// The image needs no relocation, so this does all that a dynamic loader would. `dlopen` will not do: given
/// an in-memory file whose descriptor number was used before, it returns the earlier library.
class Image {
 public:
  /// Throws DeviceError if the system refuses executable memory.
  explicit Image(std::span<const std::byte> elf);
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  template <typename Function>
  Function function(const std::string& name) const {
    return reinterpret_cast<Function>(find(name));
  }

 private:
  void* find(const std::string& name) const;

  std::span<std::byte> memory_;
  std::map<std::string, size_t> symbols_;
};

}  // namespace supple
