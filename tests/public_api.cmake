# Checks that the programs under EXAMPLES use only the public API, and that each header at the top
# of a folder under ROOT is public. Private headers belong in detail/ or in another subfolder.

cmake_minimum_required(VERSION 3.25)

file(GLOB_RECURSE sources RELATIVE ${EXAMPLES} ${EXAMPLES}/*.cpp ${EXAMPLES}/*.hpp ${EXAMPLES}/*.cu)
file(GLOB headers RELATIVE ${ROOT} ${ROOT}/*/*.hpp)
# Programs include this one for InferOptions, which it brings in, so it keeps its path.
list(REMOVE_ITEM headers train/layerwise.hpp)
if(NOT sources OR NOT headers)
  message(FATAL_ERROR "no sources under ${EXAMPLES}, or no headers under ${ROOT}")
endif()

foreach(source ${sources})
  file(READ ${EXAMPLES}/${source} text)
  if(text MATCHES "detail *::|:: *detail|namespace +detail")
    message(SEND_ERROR "${source} names detail")
  endif()
  if(text MATCHES "#include [\"<][./a-z]*sagebrush/([a-z]+/[a-z_]+/[^\">]*)")
    message(SEND_ERROR "${source} includes private ${CMAKE_MATCH_1}")
  endif()
endforeach()

foreach(header ${headers})
  file(READ ${ROOT}/${header} text)
  # A namespace of one line has no closing comment.
  string(REGEX REPLACE "\nnamespace detail {\n[^\n]*\n}\n" "\n" text "${text}")
  # CMake's patterns are greedy, so each detail namespace is first bracketed by single characters.
  string(ASCII 1 open)
  string(ASCII 2 close)
  string(REGEX REPLACE "\nnamespace (sagebrush::)?detail[^\n]*" "\n${open}" text "${text}")
  string(REGEX REPLACE "\n}  // namespace (sagebrush::)?detail[^\n]*" "${close}" text "${text}")
  string(REGEX REPLACE "${open}[^${close}]*${close}" "" text "${text}")
  string(REGEX REPLACE "\n(#|//|namespace |}  // namespace)[^\n]*" "" text "\n${text}")
  if(NOT text MATCHES "[a-z]")
    message(SEND_ERROR "${header} has nothing public")
  endif()
endforeach()
