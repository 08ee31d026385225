# All that runs a model without a compiler: libsupple_runtime, supple-run, and the stubs that the compiler turns into
# a model's own library or executable.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(architecture aarch64)
else()
  set(architecture x86-64)
endif()

file(GLOB runner_sources CONFIGURE_DEPENDS src/runner/*.cpp)
add_library(runtime_objects OBJECT ${runtime_sources})
add_library(call_objects OBJECT ${call_sources})
add_library(runner_objects OBJECT ${runner_sources})
add_library(embedded_objects OBJECT src/stubs/embedded.cpp)
foreach(objects runtime_objects call_objects runner_objects)
  target_compile_options(${objects} PRIVATE -ffunction-sections -fdata-sections)
endforeach()

add_library(supple_runtime SHARED)
add_library(supple_runtime_static STATIC $<TARGET_OBJECTS:runtime_objects>)
set_target_properties(supple_runtime_static PROPERTIES OUTPUT_NAME supple_runtime)

add_executable(supple_run src/stubs/executable.cpp)
target_link_libraries(supple_run PRIVATE runner_objects call_objects)
set_target_properties(supple_run PROPERTIES OUTPUT_NAME supple-run RUNTIME_OUTPUT_DIRECTORY bin)

# src/abi/stub.h has the name. The compiler rebuilds the System V kind of hash table when it renames the loader.
string(REPEAT _ 256 padding)
add_library(library_stub MODULE src/stubs/library.cpp)
target_link_options(library_stub PRIVATE LINKER:-soname,embedded${padding}.so LINKER:--hash-style=sysv)
set_target_properties(library_stub PROPERTIES LIBRARY_OUTPUT_DIRECTORY CMakeFiles)

foreach(target supple_runtime supple_run library_stub)
  target_link_libraries(${target} PRIVATE runtime_objects Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -s LINKER:--gc-sections LINKER:--as-needed)
endforeach()
# Only the C API is exported.
foreach(target supple_runtime library_stub)
  target_link_options(${target} PRIVATE LINKER:--version-script,${PROJECT_SOURCE_DIR}/cmake/exports.map
                                        LINKER:-z,defs)
endforeach()
foreach(target supple_run library_stub)
  target_link_libraries(${target} PRIVATE embedded_objects)
  target_link_options(${target} PRIVATE LINKER:-T,${PROJECT_SOURCE_DIR}/cmake/stub.ld)
endforeach()

set(stubs ${PROJECT_BINARY_DIR}/lib/supple-stubs)
add_custom_command(
  OUTPUT ${stubs}/${architecture}/executable ${stubs}/${architecture}/library ${stubs}/${architecture}/supple.h
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:supple_run> ${stubs}/${architecture}/executable
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:library_stub> ${stubs}/${architecture}/library
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/include/supple/supple.h ${stubs}/${architecture}
  DEPENDS supple_run library_stub include/supple/supple.h)
add_custom_target(standalone ALL DEPENDS ${stubs}/${architecture}/executable supple_runtime supple_runtime_static)

# Both kinds of package find the rest from their own place.
include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/supple)
configure_file(cmake/supple-config.cmake ${package}/supple-config.cmake COPYONLY)
write_basic_package_version_file(${package}/supple-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/supple_runtime.pc.in lib/pkgconfig/supple_runtime.pc @ONLY)
if(SUPPLE_BUILD_COMPILER)
  configure_file(cmake/supple.pc.in lib/pkgconfig/supple.pc @ONLY)
endif()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

install(TARGETS supple_runtime supple_runtime_static supple_run LIBRARY DESTINATION ${prefix}/lib
        ARCHIVE DESTINATION ${prefix}/lib RUNTIME DESTINATION ${prefix}/bin)
install(DIRECTORY include/supple DESTINATION ${prefix}/include)
install(DIRECTORY ${stubs} ${SUPPLE_CROSS_STUBS} ${PROJECT_BINARY_DIR}/lib/cmake ${PROJECT_BINARY_DIR}/lib/pkgconfig
        DESTINATION ${prefix}/lib)
