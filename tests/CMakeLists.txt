find_package(GTest REQUIRED)
# The loader's own file, since the link without a version comes in a package that nothing else needs.
find_library(OPENCL_LOADER NAMES OpenCL libOpenCL.so.1 REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(supple_tests ${test_sources})
target_include_directories(supple_tests PRIVATE .)
target_compile_options(supple_tests PRIVATE -O0)
target_link_libraries(supple_tests PRIVATE supple GTest::gtest_main GTest::gmock ${OPENCL_LOADER})
add_test(NAME supple_tests COMMAND supple_tests)
