# Finds the header-only libraries that Sagebrush uses. An installed Sagebrush includes this file too,
# so nothing here is exported. No imported target is global, or a consumer could not define its own.

include(FetchContent)

# sagebrush_find_headers(PACKAGE TARGET REPOSITORY TAG SUBDIR [VERSION ...])
# Provides TARGET, from an installed PACKAGE that suits one of the versions, or else from its
# repository. Only the headers under SUBDIR are used, so a fetched project adds no targets or options.
function(sagebrush_find_headers package target repository tag subdir)
  if(NOT ARGN AND NOT TARGET ${target})
    find_package(${package} CONFIG QUIET)
  endif()
  foreach(version ${ARGN})
    if(NOT TARGET ${target})
      find_package(${package} ${version} CONFIG QUIET)
    endif()
  endforeach()
  if(TARGET ${target})
    return()
  endif()
  message(STATUS "Sagebrush: no suitable ${package} is installed, so fetching ${tag}")
  string(TOLOWER ${package} name)
  FetchContent_Declare(${name}
    GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW TRUE SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  if(NOT TARGET ${target})  # A consumer's own declaration comes first, and may have defined it.
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${subdir})
  endif()
endfunction()

# Gives `target` Eigen and nlohmann/json. In a consumer's build this is deferred, until the consumer
# has found or fetched its own copies. Those are then used, so a program never has two versions.
function(sagebrush_use_header_libraries target)
  sagebrush_find_headers(Eigen3 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0 . 3.4 5)
  sagebrush_find_headers(nlohmann_json nlohmann_json::nlohmann_json
    https://github.com/nlohmann/json.git v3.11.3 include)
  target_link_libraries(${target} INTERFACE
    $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  if(TARGET sagebrush_kernels)  # See Kernels.cmake.
    target_link_libraries(sagebrush_kernels PRIVATE nlohmann_json::nlohmann_json)
  endif()
endfunction()
