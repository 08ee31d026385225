find_package(Threads REQUIRED)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Looking for everything first gives one message with all that is missing.
set(llvm_prefix /usr/lib/llvm-22)
set(missing_packages "")
macro(require_header header package)
  find_path(${package}_INCLUDE_DIR ${header})
  if(NOT ${package}_INCLUDE_DIR)
    list(APPEND missing_packages ${package})
  endif()
endmacro()
macro(require_library variable file package)
  find_library(${variable} ${file} HINTS ${LLVM_DIR}/../.. ${llvm_prefix}/lib)
  if(NOT ${variable})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

if(SUPPLE_BUILD_COMPILER)
  require_library(LLVM_SUPPORT libLLVMSupport.a llvm-22-dev)
  require_library(LLD_ELF liblldELF.a liblld-22-dev)
  require_library(ISL_ARCHIVE libPollyISL.a libpolly-22-dev)
  require_header(isl/cpp.h libisl-dev)
  require_library(ZSTD_ARCHIVE libzstd.a libzstd-dev)
  require_header(zlib.h zlib1g-dev)
endif()
require_header(xxhash.h libxxhash-dev)
require_header(CL/cl.h opencl-c-headers)
require_header(dlpack/dlpack.h libdlpack-dev)
require_header(protozero/pbf_reader.hpp libprotozero-dev)
require_header(CLI/CLI.hpp libcli11-dev)
require_header(fmt/core.h libfmt-dev)
require_header(nlohmann/json.hpp nlohmann-json3-dev)
if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Building Supple from source needs system packages that are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}")
endif()

if(NOT SUPPLE_BUILD_COMPILER)
  return()
endif()
find_package(LLVM 22.1 REQUIRED CONFIG HINTS ${llvm_prefix})

# lld links LLVM's archives in a second or two, where GNU ld takes ten.
if(EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  add_link_options(-B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld)
endif()

# LLVM and lld, linked statically. lld's own CMake targets would pull in the shared LLVM, so its archives go by path.
llvm_map_components_to_libnames(llvm_archives X86CodeGen X86AsmParser AArch64CodeGen AArch64AsmParser Passes LTO DTLTO
                                Option DebugInfoDWARF)
# Debian's LLVM names Polly as a built-in plugin. Supple links without it: see target/cpu/linker.cpp.
set_target_properties(LLVMExtensions PROPERTIES INTERFACE_LINK_LIBRARIES LLVMSupport)
# A wheel may rely on zlib, but on neither zstd nor Z3. Nothing that Supple calls uses Z3.
get_target_property(support_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(TRANSFORM support_libraries REPLACE "^zstd::.*" ${ZSTD_ARCHIVE})
list(FILTER support_libraries EXCLUDE REGEX "libz3")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_libraries}")
find_library(LLD_COMMON liblldCommon.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
add_library(supple_llvm INTERFACE)
target_include_directories(supple_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(supple_llvm INTERFACE ${LLD_ELF} ${LLD_COMMON} ${llvm_archives})
target_link_options(supple_llvm INTERFACE LINKER:--as-needed)
