# Defines sagebrush::import, if the libraries that it needs are installed. It compiles the importer in
# the build that uses it. An installed Sagebrush includes this file too, so nothing here is exported.

find_package(ZLIB 1.2.9 QUIET)
set(sagebrush_import_libraries ZLIB::ZLIB)
set(sagebrush_import_folders "")
set(sagebrush_import_lacks "")
if(NOT TARGET ZLIB::ZLIB)
  set(sagebrush_import_lacks zlib)
endif()

# Their own CMake packages would define targets that a consumer may define too.
macro(sagebrush_import_needs library header)
  find_path(SAGEBRUSH_${library}_INCLUDE_DIR ${header})
  find_library(SAGEBRUSH_${library}_LIBRARY ${library})
  if(SAGEBRUSH_${library}_INCLUDE_DIR AND SAGEBRUSH_${library}_LIBRARY)
    list(APPEND sagebrush_import_folders ${SAGEBRUSH_${library}_INCLUDE_DIR})
    list(APPEND sagebrush_import_libraries ${SAGEBRUSH_${library}_LIBRARY})
  else()
    list(APPEND sagebrush_import_lacks ${library})
  endif()
endmacro()
sagebrush_import_needs(pugixml pugixml.hpp)
sagebrush_import_needs(utf8proc utf8proc.h)
sagebrush_import_needs(yaml-cpp yaml-cpp/yaml.h)

if(sagebrush_import_lacks)
  list(JOIN sagebrush_import_lacks ", " sagebrush_import_lacks)
  string(CONCAT sagebrush_import_lacks "sagebrush::import needs ${sagebrush_import_lacks}. On Debian, "
    "install zlib1g-dev, libpugixml-dev, libutf8proc-dev and libyaml-cpp-dev")
  if(SAGEBRUSH_BUILD_EXAMPLES OR SAGEBRUSH_BUILD_TESTS)
    message(FATAL_ERROR ${sagebrush_import_lacks})
  endif()
  message(STATUS "Sagebrush: skipping the importer, because ${sagebrush_import_lacks}")
  return()
endif()

file(GLOB sagebrush_import_units CONFIGURE_DEPENDS ${sagebrush_include_dir}/sagebrush/import/*.cpp)
add_library(sagebrush_import STATIC EXCLUDE_FROM_ALL ${sagebrush_import_units})
add_library(sagebrush::import ALIAS sagebrush_import)
target_include_directories(sagebrush_import SYSTEM PUBLIC ${sagebrush_import_folders})
target_link_libraries(sagebrush_import PUBLIC sagebrush::sagebrush ${sagebrush_import_libraries})
set_target_properties(sagebrush_import PROPERTIES POSITION_INDEPENDENT_CODE ON)
