#pragma once

#include <filesystem>
#include <string>

// This copy of the compiler.
namespace supple {

/// Differs between any two builds whose code does.
std::string build_identity();

/// The folder that holds the library.
std::filesystem::path library_folder();

/// The folder that it is installed under, with the headers and the runtime.
std::filesystem::path install_prefix();

}  // namespace supple
