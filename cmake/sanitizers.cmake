# Builds for `make test-sanitizers` and `make fuzz`. Included before any target is made.

if(SUPPLE_SANITIZE STREQUAL "address")
  # It takes clang, for libFuzzer. Each object is built once, for both the tests and the fuzzer.
  set(sanitizers -fsanitize=address,undefined -fsanitize=float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS -w)
  add_link_options(${sanitizers})
  # ccache cannot share these objects with any other build.
  unset(CMAKE_CXX_COMPILER_LAUNCHER)
elseif(SUPPLE_SANITIZE STREQUAL "thread")
  add_link_options(-fsanitize=thread)
else()
  message(FATAL_ERROR "SUPPLE_SANITIZE must be address or thread")
endif()

# Most of the time for a small file goes into parsing these.
function(precompile_standard_headers target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <chrono> <cmath> <deque> <filesystem> <functional>
                            <map> <memory> <optional> <ranges> <set> <span> <string> <unordered_map> <variant> <vector>
                            ${ARGN})
endfunction()

function(instrument_library)
  get_target_property(sources supple SOURCES)
  if(SUPPLE_SANITIZE STREQUAL "thread")
    # The other objects are those of an ordinary build, which ccache has.
    list(FILTER sources INCLUDE REGEX "/src/(base|runtime|api)/")
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=thread -g1 -Wno-tsan)
    return()
  endif()

  set_property(SOURCE ${sources} PROPERTY COMPILE_OPTIONS "")
  # Moves some folders into objects that the fuzzer links too.
  macro(add_fuzzed_objects name folders level)
    set(chosen ${sources})
    list(FILTER chosen INCLUDE REGEX "/src/(${folders})/")
    list(REMOVE_ITEM sources ${chosen})
    add_library(${name} OBJECT ${chosen})
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link ${level})
    precompile_standard_headers(${name})
    target_link_libraries(supple PRIVATE ${name})
  endmacro()
  # The time goes into sizes, expressions and the interpreter. The rest builds far faster unoptimised.
  add_fuzzed_objects(foundations "base|abi|shape|kernel|graph|reference" -O1)
  add_fuzzed_objects(importer "ops|poly|language|onnx" -O0)

  # No C++ test uses the tools.
  list(FILTER sources EXCLUDE REGEX "/src/tools/")
  set_property(TARGET supple PROPERTY SOURCES ${sources})
  target_compile_options(supple PRIVATE -O0)
  precompile_standard_headers(supple)
  # Under AddressSanitizer, LLVM's headers poison memory that its uninstrumented archives then hand out.
  list(FILTER sources INCLUDE REGEX "/src/target/cpu/")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address SKIP_PRECOMPILE_HEADERS ON)

  add_executable(import_fuzzer tests/fuzz/import_fuzzer.cpp tests/fuzz/mutator.cpp)
  target_link_libraries(import_fuzzer PRIVATE importer foundations ${ISL_ARCHIVE})
  target_link_options(import_fuzzer PRIVATE -fsanitize=fuzzer)
  add_executable(kernel_fuzzer tests/fuzz/kernel_fuzzer.cpp)
  target_link_libraries(kernel_fuzzer PRIVATE importer foundations ${ISL_ARCHIVE})
  target_link_options(kernel_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()
