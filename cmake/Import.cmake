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
target_link_libraries(sagebrush_import PUBLIC ${CMAKE_DL_LIBS})

option(SAGEBRUSH_USE_NANOFLANN "Make graphs from coordinates, if nanoflann is installed" ON)
find_path(SAGEBRUSH_NANOFLANN_INCLUDE_DIR nanoflann.hpp)
if(SAGEBRUSH_USE_NANOFLANN AND SAGEBRUSH_NANOFLANN_INCLUDE_DIR)
  target_include_directories(sagebrush_import SYSTEM PRIVATE ${SAGEBRUSH_NANOFLANN_INCLUDE_DIR})
  target_compile_definitions(sagebrush_import PRIVATE SAGEBRUSH_HAS_NANOFLANN)
elseif(SAGEBRUSH_USE_NANOFLANN)
  message(STATUS "Sagebrush: the importer will make no graphs from coordinates, for want of nanoflann.hpp")
endif()

# The readers of HDF5, MATLAB, Parquet and image files are plugins, because their libraries are large.
# Each is built if its library is found, and loaded only when a file needs it.
option(SAGEBRUSH_USE_HDF5 "Import HDF5 and MATLAB 7.3 files, if libhdf5 is installed" ON)
option(SAGEBRUSH_USE_MATIO "Import MATLAB files, if matio is installed" ON)
option(SAGEBRUSH_USE_ARROW "Import Parquet files, if Arrow's libparquet is installed" ON)
option(SAGEBRUSH_USE_NIFTI "Read and write NIfTI images, if libnifti2 is installed" ON)
option(SAGEBRUSH_USE_TIFF "Read and write TIFF images, if libtiff is installed" ON)
option(SAGEBRUSH_USE_PNG "Read and write PNG images, if libpng is installed" ON)
set(sagebrush_plugins "")

# sagebrush_import_plugin(NAME PACKAGE HEADER LIBRARY ...)
# The variable SAGEBRUSH_<PACKAGE>_ROOT, of CMake or the environment, says where to look.
function(sagebrush_import_plugin name package header)
  if(NOT SAGEBRUSH_USE_${package})
    return()
  endif()
  set(hints HINTS ${SAGEBRUSH_${package}_ROOT} ENV SAGEBRUSH_${package}_ROOT)
  find_path(SAGEBRUSH_${package}_INCLUDE_DIR ${header} ${hints} PATH_SUFFIXES include hdf5/serial nifti include/nifti)
  set(libraries "")
  foreach(library ${ARGN})
    find_library(SAGEBRUSH_${library}_LIBRARY NAMES ${library} ${library}_serial NAMES_PER_DIR
      ${hints} PATH_SUFFIXES lib)
    list(APPEND libraries ${SAGEBRUSH_${library}_LIBRARY})
  endforeach()
  if(NOT SAGEBRUSH_${package}_INCLUDE_DIR OR libraries MATCHES NOTFOUND)
    message(STATUS "Sagebrush: the importer will lack its ${name} reader, for want of ${header}")
    return()
  endif()

  set(target sagebrush_${name})
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${sagebrush_include_dir}/sagebrush/import/plugins/${name}.cpp)
  target_include_directories(${target} SYSTEM PRIVATE ${SAGEBRUSH_${package}_INCLUDE_DIR})
  # It takes Sagebrush's headers, but none of its compiled code.
  target_include_directories(${target} PRIVATE
    $<TARGET_PROPERTY:sagebrush::sagebrush,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE
    $<$<TARGET_EXISTS:sagebrush_development>:$<TARGET_PROPERTY:sagebrush_development,INTERFACE_COMPILE_OPTIONS>>)
  target_link_libraries(${target} PRIVATE ${libraries} ${CMAKE_DL_LIBS})
  cmake_path(GET SAGEBRUSH_${ARGV3}_LIBRARY PARENT_PATH folder)
  set_target_properties(${target} PROPERTIES PREFIX "" DEBUG_POSTFIX "" CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${sagebrush_plugin_folder} INSTALL_RPATH ${folder}
    BUILD_WITH_INSTALL_RPATH ON)  # Or else empty entries, which mean the working directory, pad it.
  add_dependencies(sagebrush_import ${target})
  set(sagebrush_plugins ${sagebrush_plugins} ${name} PARENT_SCOPE)
endfunction()

set(sagebrush_plugin_folder ${CMAKE_CURRENT_BINARY_DIR}/plugins/$<CONFIG>)
sagebrush_import_plugin(hdf5 HDF5 hdf5.h hdf5)
sagebrush_import_plugin(matlab MATIO matio.h matio)
sagebrush_import_plugin(parquet ARROW parquet/arrow/reader.h parquet arrow)
sagebrush_import_plugin(nifti NIFTI nifti2_io.h nifti2 znz)
sagebrush_import_plugin(tiff TIFF tiffio.h tiff)
sagebrush_import_plugin(png PNG png.h png)
list(JOIN sagebrush_plugins "," sagebrush_plugins)
set_source_files_properties(${sagebrush_include_dir}/sagebrush/import/plugin_paths.cpp PROPERTIES
  COMPILE_DEFINITIONS
  "SAGEBRUSH_PLUGINS=\"${sagebrush_plugins}\";SAGEBRUSH_PLUGIN_FOLDER=\"${sagebrush_plugin_folder}\"")

# Installs the plugins that have been built, where a program in CMAKE_INSTALL_BINDIR finds them.
function(sagebrush_install_plugins)
  include(GNUInstallDirs)
  cmake_path(GET CMAKE_INSTALL_BINDIR PARENT_PATH folder)
  cmake_path(APPEND folder lib/sagebrush)
  foreach(target sagebrush_hdf5 sagebrush_matlab sagebrush_parquet sagebrush_nifti sagebrush_tiff
      sagebrush_png)
    if(TARGET ${target})
      install(TARGETS ${target} LIBRARY DESTINATION ${folder} OPTIONAL)
    endif()
  endforeach()
endfunction()
