find_package(Threads REQUIRED)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

# lld links LLVM's archives in a second or two, where GNU ld takes ten.
if(EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  add_link_options(-B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld)
endif()

# LLVM and lld, linked statically. lld's own CMake targets would pull in the shared LLVM, so its archives go by path.
llvm_map_components_to_libnames(llvm_archives X86CodeGen X86AsmParser AArch64CodeGen AArch64AsmParser Passes LTO
                                Option DebugInfoDWARF)
# Debian's LLVM names Polly as a built-in plugin. Supple links without it: see target/cpu/linker.cpp.
set_target_properties(LLVMExtensions PROPERTIES INTERFACE_LINK_LIBRARIES LLVMSupport)
find_library(LLD_ELF liblldELF.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(LLD_COMMON liblldCommon.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
add_library(supple_llvm INTERFACE)
target_include_directories(supple_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(supple_llvm INTERFACE ${LLD_ELF} ${LLD_COMMON} ${llvm_archives})
target_link_options(supple_llvm INTERFACE LINKER:--as-needed)
