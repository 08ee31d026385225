# The C and C++ examples, against an installed Supple:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=$(supple --prefix) && cmake --build build-examples
cmake_minimum_required(VERSION 3.16)
project(supple_examples LANGUAGES C CXX)

find_package(supple 0.1 REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE supple::runtime m)

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_20)
target_link_libraries(classify PRIVATE supple::runtime_static)
