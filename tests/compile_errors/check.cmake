# Compiles SOURCE with COMPILER, and expects exactly the errors that its "// error:" comments name.

cmake_minimum_required(VERSION 3.25)

execute_process(
  COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
    ${COMPILER} -std=c++20 -fsyntax-only -DSAGEBRUSH_SEPARATE_MICROKERNELS -I${INCLUDE} ${SOURCE}
  ERROR_VARIABLE output)
string(REPLACE ";" "," output "${output}")
string(REGEX MATCHALL ":[0-9]+: error: [^\n]*" errors "${output}")

file(READ ${SOURCE} source)
string(REGEX MATCHALL "// error: [^\n]*" wanted "${source}")
list(TRANSFORM wanted REPLACE "// error: " "")

list(LENGTH errors error_count)
list(LENGTH wanted wanted_count)
if(NOT error_count EQUAL wanted_count)
  message(FATAL_ERROR "${error_count} errors in place of ${wanted_count}:\n${output}")
endif()
foreach(words IN LISTS wanted)
  string(FIND "${errors}" "${words}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "no error says \"${words}\":\n${output}")
  endif()
endforeach()
