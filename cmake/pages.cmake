# The pages' style and scripts are files of their own, and the library holds each as a string.

file(GLOB page_files CONFIGURE_DEPENDS src/tools/pages/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(rows "")
foreach(path ${page_files})
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND rows "  if (name == \"${name}\") return R\"part(${text})part\";\n")
endforeach()
set(page_parts ${PROJECT_BINARY_DIR}/page_parts.cpp)
file(CONFIGURE OUTPUT ${page_parts} @ONLY CONTENT [[
#include "tools/pages.h"
std::string_view supple::tools::page_part(std::string_view name) {
@rows@  return {};
}
]])
