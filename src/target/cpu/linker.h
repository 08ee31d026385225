#pragma once

#include <string>
#include <vector>

namespace supple::cpu {

/// Links object files into one position-independent image, with lld, in this process.
/// Throws DeviceError if no temporary folder can be written.
std::vector<std::byte> link(const std::vector<std::string>& objects);

}  // namespace supple::cpu
