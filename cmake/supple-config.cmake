# find_package(supple) gives these targets:
#
#   supple::runtime         libsupple_runtime.so
#   supple::runtime_static  libsupple_runtime.a
#   supple::compiler        libsupple.so, which has the runtime too; only where the compiler is installed
get_filename_component(_supple_prefix ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)

function(_supple_import name kind file)
  if(TARGET supple::${name} OR NOT EXISTS ${_supple_prefix}/lib/${file})
    return()
  endif()
  add_library(supple::${name} ${kind} IMPORTED)
  set_target_properties(supple::${name} PROPERTIES IMPORTED_LOCATION ${_supple_prefix}/lib/${file}
                        INTERFACE_INCLUDE_DIRECTORIES ${_supple_prefix}/include INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

_supple_import(runtime SHARED libsupple_runtime.so)
_supple_import(runtime_static STATIC libsupple_runtime.a stdc++ m pthread)
_supple_import(compiler SHARED libsupple.so)
