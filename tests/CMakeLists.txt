find_package(GTest REQUIRED)
# The loader's own file, since the link without a version comes in a package that nothing else needs.
find_library(OPENCL_LOADER NAMES OpenCL libOpenCL.so.1 REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
if(SUPPLE_SANITIZE STREQUAL "thread")
  list(FILTER test_sources INCLUDE REGEX "/tests/((runtime|api)/[^/]*|support/(running|tensors|stored_models).cpp)$")
endif()
add_executable(supple_tests ${test_sources})
target_include_directories(supple_tests PRIVATE .)
target_compile_options(supple_tests PRIVATE -O0)
target_link_libraries(supple_tests PRIVATE supple GTest::gtest_main GTest::gmock ${OPENCL_LOADER})
if(SUPPLE_SANITIZE STREQUAL "thread")
  target_compile_options(supple_tests PRIVATE -fsanitize=thread -g1)
elseif(SUPPLE_SANITIZE)
  precompile_standard_headers(supple_tests <gtest/gtest.h> <gmock/gmock.h>)
endif()
# Tests, benchmarks and `make fuzz` build these by themselves. They are here so that clang-tidy knows how.
file(GLOB programs CONFIGURE_DEPENDS standalone/programs/* fuzz/*.cpp ../examples/*.c ../examples/*.cpp ../benchmarks/*.c
     ../benchmarks/*.cpp)
add_library(linted_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_compile_options(linted_programs PRIVATE [[-DHEADER="supple/supple.h"]] "-DLOAD(...)=SUPPLE_OK")

add_test(NAME supple_tests COMMAND supple_tests)
