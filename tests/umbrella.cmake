# Preprocesses the umbrella header under ROOT with COMPILER, and checks what a program gets from it.
# JSON lists nlohmann/json's include folders, and METIS is the folder of metis.h, if there is one.
# tests/consumer/second_unit.cpp checks the types.

cmake_minimum_required(VERSION 3.25)

set(most_headers 430)
set(left_out "data/import" "import/" "report/" "model/session"
  "/Eigen/" "/zlib.h" "/mpi.h" "liburing" "linux/io_uring.h" "linux/fs.h")

set(flags -std=c++20 -I${ROOT} -include sagebrush/sagebrush.hpp -x c++ /dev/null)
foreach(folder ${JSON})
  list(APPEND flags -idirafter ${folder})
endforeach()
if(METIS)
  list(APPEND flags -DSAGEBRUSH_HAS_METIS -idirafter ${METIS})
endif()
function(preprocess)
  execute_process(COMMAND ${COMPILER} ${ARGN} ${flags} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

preprocess(-M)
string(REPLACE "${ROOT}/sagebrush/" "ours:" output "${output}")
foreach(part ${left_out})
  if(output MATCHES "[^ ]*${part}[^ ]*")
    message(SEND_ERROR "the umbrella header includes ${CMAKE_MATCH_0}")
  endif()
endforeach()
string(REGEX MATCHALL "ours:[^ \n]+" headers "${output}")
list(REMOVE_DUPLICATES headers)
list(LENGTH headers count)
if(count EQUAL 0 OR count GREATER most_headers)
  message(SEND_ERROR "the umbrella header includes ${count} of our files, and may have ${most_headers}")
endif()

# sagebrush.cpp compiles only the functions that the umbrella header has. Any other would not link.
file(GLOB_RECURSE files RELATIVE ${ROOT}/sagebrush ${ROOT}/sagebrush/*.hpp ${ROOT}/sagebrush/*.inl)
foreach(file ${files})
  file(STRINGS ${ROOT}/sagebrush/${file} marked REGEX "SAGEBRUSH_OUT_OF_LINE")
  if(marked AND NOT "ours:${file}" IN_LIST headers)
    message(SEND_ERROR "${file} uses SAGEBRUSH_OUT_OF_LINE, but the umbrella header does not include it")
  endif()
endforeach()

preprocess(-M -DSAGEBRUSH_SEPARATE_FUNCTIONS)
if(output MATCHES "/nlohmann/")
  message(SEND_ERROR "with SAGEBRUSH_SEPARATE_FUNCTIONS, the umbrella header includes nlohmann/json")
endif()

# A program's own macros survive, and it gets none of METIS's.
preprocess(-E -dM -DBLOCK_SIZE=256 -DREAL_MAX=9)
foreach(own "BLOCK_SIZE 256" "REAL_MAX 9")
  if(NOT output MATCHES "#define ${own}\n")
    message(SEND_ERROR "the umbrella header changed a program's macro ${own}")
  endif()
endforeach()
if(output MATCHES "#define (_?METIS_|IDX|REALTYPE|REAL_MIN|COMPILER_|[ir]abs |strto(idx|real))[^\n]*")
  message(SEND_ERROR "the umbrella header leaks ${CMAKE_MATCH_0}")
endif()
