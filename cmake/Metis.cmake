# Gives `target` METIS, and defines SAGEBRUSH_HAS_METIS, if this machine has one that links. An
# installed Sagebrush looks again where it is used, so nothing here is exported.
function(sagebrush_use_metis target)
  find_path(SAGEBRUSH_METIS_INCLUDE_DIR metis.h)
  find_library(SAGEBRUSH_METIS_LIBRARY metis)
  if(NOT SAGEBRUSH_METIS_INCLUDE_DIR OR NOT SAGEBRUSH_METIS_LIBRARY)
    return()
  endif()
  # From version 5.2, METIS needs GKlib and does not say so.
  cmake_path(GET SAGEBRUSH_METIS_LIBRARY PARENT_PATH folder)
  find_library(SAGEBRUSH_GKLIB_LIBRARY NAMES GKlib gklib HINTS ${folder})
  set(extras "")
  if(SAGEBRUSH_GKLIB_LIBRARY)
    set(extras ${SAGEBRUSH_GKLIB_LIBRARY})
  endif()

  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_INCLUDES ${SAGEBRUSH_METIS_INCLUDE_DIR})
  set(CMAKE_TRY_COMPILE_TARGET_TYPE EXECUTABLE)
  foreach(extra "" ${extras})
    set(libraries ${SAGEBRUSH_METIS_LIBRARY} ${extra})
    set(CMAKE_REQUIRED_LIBRARIES ${libraries})
    string(MD5 choice "${libraries}")
    check_cxx_source_compiles(
      "#include <metis.h>\nint main() { auto* volatile call = &METIS_PartGraphKway; return !call; }"
      SAGEBRUSH_METIS_LINKS_${choice})
    if(SAGEBRUSH_METIS_LINKS_${choice})
      target_compile_definitions(${target} INTERFACE $<BUILD_INTERFACE:SAGEBRUSH_HAS_METIS>)
      target_include_directories(${target} SYSTEM INTERFACE
        $<BUILD_INTERFACE:${SAGEBRUSH_METIS_INCLUDE_DIR}>)
      target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:${libraries}>")
      return()
    endif()
  endforeach()
  message(STATUS "Sagebrush: skipping METIS, because ${SAGEBRUSH_METIS_LIBRARY} does not link. "
    "If it needs GKlib, set SAGEBRUSH_GKLIB_LIBRARY")
endfunction()
