# Defines sagebrush::cuda, which compiles the .cu files under `sagebrush_include_dir` in the build
# that uses them. An installed Sagebrush includes this file too, so nothing here is exported.

set(SAGEBRUSH_CUDA_ARCHITECTURES "" CACHE STRING
  "The GPUs to compile Sagebrush's kernels for, in place of CMAKE_CUDA_ARCHITECTURES")

find_package(CUDAToolkit 12.4 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "sagebrush::cuda needs the CUDA Toolkit, version 12.4 or later. Put its nvcc "
    "on the PATH, or set CUDAToolkit_ROOT, or turn SAGEBRUSH_CUDA off.")
endif()
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
set(sagebrush_architectures_given "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

# Unless it was given, enable_language() fills CMAKE_CUDA_ARCHITECTURES with nvcc's default, which a
# later run must not take for a choice. CUDA 12's is 52, also where the consumer enabled CUDA first.
if(sagebrush_architectures_given STREQUAL "")
  set(sagebrush_nvcc_default "${CMAKE_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
endif()
if(NOT SAGEBRUSH_CUDA_ARCHITECTURES STREQUAL "")
  set(sagebrush_architectures "${SAGEBRUSH_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
elseif(CMAKE_CUDA_ARCHITECTURES MATCHES "^(52|${sagebrush_nvcc_default})$")
  set(sagebrush_architectures "75-real;80-real;90" CACHE INTERNAL "")
else()
  set(sagebrush_architectures "${CMAKE_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
endif()
message(STATUS "Sagebrush: compiling kernels for the CUDA architectures ${sagebrush_architectures}")

# How every .cu file that includes our .cuh files must be compiled.
function(sagebrush_compile_kernels target)
  # Kernels call the library's constexpr functions, and Thrust takes lambdas. Warning 554 overlooks
  # a conversion's constraint.
  target_compile_options(${target} PRIVATE
    --expt-relaxed-constexpr --extended-lambda -diag-suppress=554)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON
    CUDA_ARCHITECTURES "${sagebrush_architectures}")
endfunction()

file(GLOB_RECURSE sagebrush_cuda_units CONFIGURE_DEPENDS ${sagebrush_include_dir}/sagebrush/cuda/*.cu)
add_library(sagebrush_cuda STATIC EXCLUDE_FROM_ALL ${sagebrush_cuda_units})
add_library(sagebrush::cuda ALIAS sagebrush_cuda)
sagebrush_compile_kernels(sagebrush_cuda)

# The same runtime as CMake gives the consumer's own .cu files.
string(TOLOWER "${CMAKE_CUDA_RUNTIME_LIBRARY}" sagebrush_cuda_runtime)
target_link_libraries(sagebrush_cuda PUBLIC sagebrush::sagebrush CUDA::cublas CUDA::cublasLt ${CMAKE_DL_LIBS}
  $<IF:$<STREQUAL:${sagebrush_cuda_runtime},shared>,CUDA::cudart,CUDA::cudart_static>)

# NCCL is optional. It lies in the Toolkit's folders, the system's, or under CMAKE_PREFIX_PATH.
option(SAGEBRUSH_USE_NCCL "Move data between GPUs with NCCL, if it is installed" ON)
add_library(sagebrush_nccl_header INTERFACE)
if(SAGEBRUSH_USE_NCCL)
  # CUDAToolkit_LIBRARY_DIR is wherever CMake found the runtime, which may be outside the Toolkit.
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH sagebrush_toolkit)
  find_path(SAGEBRUSH_NCCL_INCLUDE_DIR nccl.h
    HINTS ${sagebrush_toolkit}/include ${CUDAToolkit_INCLUDE_DIRS})
  find_library(SAGEBRUSH_NCCL_LIBRARY NAMES nccl libnccl.so.2
    HINTS ${sagebrush_toolkit}/lib64 ${sagebrush_toolkit}/lib ${CUDAToolkit_LIBRARY_DIR})
  if(SAGEBRUSH_NCCL_INCLUDE_DIR AND SAGEBRUSH_NCCL_LIBRARY)
    target_compile_definitions(sagebrush_nccl_header INTERFACE SAGEBRUSH_HAS_NCCL)
    target_include_directories(sagebrush_nccl_header SYSTEM INTERFACE ${SAGEBRUSH_NCCL_INCLUDE_DIR})
    target_link_libraries(sagebrush_cuda PUBLIC sagebrush_nccl_header ${SAGEBRUSH_NCCL_LIBRARY})
    message(STATUS "Sagebrush: using NCCL, ${SAGEBRUSH_NCCL_LIBRARY}")
  else()
    message(STATUS "Sagebrush: NCCL was not found, so data between GPUs will go through the host. "
      "To use it, add the folder with its include/ and lib/ to CMAKE_PREFIX_PATH")
  endif()
endif()
