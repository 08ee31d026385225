find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(supple_tests ${test_sources})
target_include_directories(supple_tests PRIVATE .)
target_compile_options(supple_tests PRIVATE -O0)
target_link_libraries(supple_tests PRIVATE supple GTest::gtest_main GTest::gmock)
add_test(NAME supple_tests COMMAND supple_tests)
