cmake_minimum_required(VERSION 3.25)

file(STRINGS include/sagebrush/core/version.hpp version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" sagebrush_version "${version_line}")
project(sagebrush
  VERSION ${sagebrush_version}
  DESCRIPTION "Graph neural networks on node features larger than memory"
  LANGUAGES CXX)

option(SAGEBRUSH_BUILD_EXAMPLES "Build the examples and the sagebrush program" ${PROJECT_IS_TOP_LEVEL})
option(SAGEBRUSH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SAGEBRUSH_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(SAGEBRUSH_BUILD_PYTHON "Build the Python module; pip sets this" OFF)
option(SAGEBRUSH_COMPILE_KERNELS "Compile the kernels and other large functions once, not in each file" OFF)
option(SAGEBRUSH_USE_METIS "Offer METIS as a partitioner, if it is installed" ON)
option(SAGEBRUSH_USE_MPI "Add sagebrush::mpi, if MPI is installed" ON)
option(SAGEBRUSH_CUDA "Add sagebrush::cuda, which needs the CUDA Toolkit" OFF)
option(SAGEBRUSH_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL)  # A target takes its launcher when it is defined.
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
set(sagebrush_include_dir ${PROJECT_SOURCE_DIR}/include)

find_package(Threads REQUIRED)

add_library(sagebrush INTERFACE)
add_library(sagebrush::sagebrush ALIAS sagebrush)
target_compile_features(sagebrush INTERFACE cxx_std_20)
target_include_directories(sagebrush INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(sagebrush INTERFACE Threads::Threads)
if(SAGEBRUSH_COMPILE_KERNELS)
  include(cmake/Kernels.cmake)
  sagebrush_use_compiled_kernels(sagebrush ${sagebrush_include_dir})
endif()
if(PROJECT_IS_TOP_LEVEL)
  sagebrush_use_header_libraries(sagebrush)
else()
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL sagebrush_use_header_libraries sagebrush)
endif()

if(SAGEBRUSH_USE_METIS)
  include(cmake/Metis.cmake)
  sagebrush_use_metis(sagebrush)
endif()
if(SAGEBRUSH_USE_MPI)
  include(cmake/Mpi.cmake)
endif()
if(SAGEBRUSH_CUDA)
  include(cmake/Cuda.cmake)
endif()
include(cmake/Session.cmake)
include(cmake/Import.cmake)

if(NOT PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES
    AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
  message(NOTICE "Sagebrush: this build has no type. Without optimisation, training is many times "
    "slower; add -DCMAKE_BUILD_TYPE=Release")
endif()

if(SAGEBRUSH_BUILD_EXAMPLES OR SAGEBRUSH_BUILD_TESTS OR SAGEBRUSH_BUILD_BENCHMARKS
    OR SAGEBRUSH_BUILD_PYTHON)
  include(cmake/Development.cmake)
endif()
if(SAGEBRUSH_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SAGEBRUSH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SAGEBRUSH_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(SAGEBRUSH_BUILD_PYTHON)
  add_subdirectory(examples/python)
endif()
if(SAGEBRUSH_INSTALL)
  include(cmake/Install.cmake)
endif()
