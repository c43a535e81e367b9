# Settings for Sagebrush's own programs. None of them reaches a consumer.

option(SAGEBRUSH_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(SAGEBRUSH_LINT "Write compile commands for clang-tidy, not for a compiler" OFF)
set(SAGEBRUSH_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# The CPU's microkernels, compiled once. Whatever links this gets our warnings and sanitizers.
add_library(sagebrush_development STATIC include/sagebrush/backend/cpu/dispatch.cpp)
target_link_libraries(sagebrush_development PUBLIC sagebrush::sagebrush)
set_target_properties(sagebrush_development PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(sagebrush_development PUBLIC SAGEBRUSH_SEPARATE_MICROKERNELS)
target_compile_options(sagebrush_development PUBLIC
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow
  $<$<BOOL:${SAGEBRUSH_WARNINGS_AS_ERRORS}>:-Werror>)
if(SAGEBRUSH_SANITIZERS)
  target_compile_options(sagebrush_development PRIVATE -O1 PUBLIC
    -fsanitize=${SAGEBRUSH_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_definitions(sagebrush_development PUBLIC _GLIBCXX_ASSERTIONS)
  target_link_options(sagebrush_development INTERFACE -fsanitize=${SAGEBRUSH_SANITIZERS})
endif()
target_link_libraries(sagebrush_session PRIVATE sagebrush_development)
if(TARGET sagebrush_import)
  target_link_libraries(sagebrush_import PRIVATE sagebrush_development)
endif()
if(SAGEBRUSH_LINT)  # clang-tidy checks the rest of the library with the tests.
  target_compile_options(sagebrush_session PRIVATE
    --system-header-prefix=sagebrush/ --no-system-header-prefix=sagebrush/model/session/)
  target_compile_options(sagebrush_import PRIVATE --system-header-prefix=sagebrush/)
endif()

if(SAGEBRUSH_CUDA)
  set(sagebrush_forbid_spills ON)
  if(CUDAToolkit_VERSION VERSION_LESS 13)  # CUB's own radix sort spills there.
    set(sagebrush_forbid_spills OFF)
  endif()
  option(SAGEBRUSH_SPILLS_AS_ERRORS "Fail on a kernel that spills registers to memory"
    ${sagebrush_forbid_spills})
  add_library(sagebrush_kernel_checks INTERFACE)
  target_compile_options(sagebrush_kernel_checks INTERFACE
    -Xptxas=-warn-spills$<$<BOOL:${SAGEBRUSH_SPILLS_AS_ERRORS}>:,-Werror>
    $<$<BOOL:${SAGEBRUSH_WARNINGS_AS_ERRORS}>:-Werror=all-warnings>)
  if(PROJECT_IS_TOP_LEVEL)
    target_link_libraries(sagebrush_cuda PRIVATE sagebrush_kernel_checks)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
    set_target_properties(sagebrush_cuda PROPERTIES CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
  endif()
endif()

# clang-tidy skips system headers, so it checks the library once, with the tests. In what this folder
# defines next, it checks only the library's folders that are named here.
function(sagebrush_lint_only)
  if(SAGEBRUSH_LINT)
    list(TRANSFORM ARGN PREPEND --no-system-header-prefix=sagebrush/)
    add_compile_options(--system-header-prefix=sagebrush/ ${ARGN})
  endif()
endfunction()

# A program of ours, built into the top of the build folder.
function(sagebrush_add_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE sagebrush_development)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()
