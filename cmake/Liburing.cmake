# Gives `target` liburing, if this machine has it. An installed Sagebrush looks again where it is
# used, so nothing here is exported.
function(sagebrush_use_liburing target)
  find_path(SAGEBRUSH_LIBURING_INCLUDE_DIR liburing.h)
  find_library(SAGEBRUSH_LIBURING_LIBRARY uring)
  if(SAGEBRUSH_LIBURING_INCLUDE_DIR AND SAGEBRUSH_LIBURING_LIBRARY)
    target_compile_definitions(${target} INTERFACE $<BUILD_INTERFACE:SAGEBRUSH_HAS_LIBURING>)
    target_include_directories(${target} SYSTEM INTERFACE
      $<BUILD_INTERFACE:${SAGEBRUSH_LIBURING_INCLUDE_DIR}>)
    target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:${SAGEBRUSH_LIBURING_LIBRARY}>)
  endif()
endfunction()
