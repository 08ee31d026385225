# The command and the Python module: thin clients of the library.

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(supple_command ${command_sources})
target_link_libraries(supple_command PRIVATE supple runner_objects)
add_dependencies(supple_command standalone)
set_target_properties(supple_command PROPERTIES OUTPUT_NAME supple INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS supple supple_command LIBRARY DESTINATION ${prefix}/lib RUNTIME DESTINATION ${prefix}/bin)

if(SUPPLE_BUILD_PYTHON)
  if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${checkout_python})
    set(Python_EXECUTABLE ${checkout_python})
  endif()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)

  file(GLOB module_sources CONFIGURE_DEPENDS src/python/*.cpp)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN supple ${module_sources})
  target_link_libraries(_native PRIVATE supple)
endif()

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _native LIBRARY DESTINATION ${prefix})
elseif(SUPPLE_BUILD_PYTHON)
  # With these two in the checkout's package, PYTHONPATH=python always sees the latest build.
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/supple)
  set_target_properties(supple_command PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/supple/bin)

  # And with this, torch.compile finds the backend there, as it does in an installed package.
  set(metadata ${PROJECT_SOURCE_DIR}/python/supple_checkout-0.dist-info)
  file(WRITE ${metadata}/METADATA "Name: supple-checkout\nVersion: 0\n")
  file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nsupple = supple.torch:backend\n")

  nanobind_add_module(_reference NB_SUPPRESS_WARNINGS NB_DOMAIN supple tests/differential/reference_module.cpp
                      src/python/arrays.cpp)
  nanobind_add_module(_planted NB_SUPPRESS_WARNINGS NB_DOMAIN supple tests/verify/planted_module.cpp)
  foreach(module _reference _planted)
    target_link_libraries(${module} PRIVATE supple)
    set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/supple)
  endforeach()
endif()
