# Gives `target` an optional library, and defines SAGEBRUSH_HAS_<name>, if this machine has it and
# SAGEBRUSH_USE_<name> is not off. An installed Sagebrush looks again where it is used, so nothing
# here is exported.
function(sagebrush_use_library target name header library)
  if(DEFINED SAGEBRUSH_USE_${name} AND NOT SAGEBRUSH_USE_${name})
    return()
  endif()
  find_path(SAGEBRUSH_${name}_INCLUDE_DIR ${header})
  find_library(SAGEBRUSH_${name}_LIBRARY ${library})
  if(SAGEBRUSH_${name}_INCLUDE_DIR AND SAGEBRUSH_${name}_LIBRARY)
    target_compile_definitions(${target} INTERFACE $<BUILD_INTERFACE:SAGEBRUSH_HAS_${name}>)
    target_include_directories(${target} SYSTEM INTERFACE
      $<BUILD_INTERFACE:${SAGEBRUSH_${name}_INCLUDE_DIR}>)
    target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:${SAGEBRUSH_${name}_LIBRARY}>)
  endif()
endfunction()

function(sagebrush_use_optional_libraries target)
  sagebrush_use_library(${target} LIBURING liburing.h uring)
  sagebrush_use_library(${target} METIS metis.h metis)
endfunction()
