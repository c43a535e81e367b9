include(FetchContent)

# Provides `target`, from an installed `package` or else from its repository at a fixed tag.
# Only the headers under `subdir` are used, so a fetched project adds no targets or options.
function(sagebrush_find_headers package target repository tag subdir)
  if(NOT TARGET ${target})
    find_package(${package} CONFIG QUIET GLOBAL)
  endif()
  if(TARGET ${target})
    return()
  endif()
  message(STATUS "Sagebrush: ${package} is not installed, so fetching ${tag}")
  string(TOLOWER ${package} name)
  FetchContent_Declare(${name}
    GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW TRUE SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${subdir})
endfunction()

find_package(Threads REQUIRED)
if(NOT TARGET ZLIB::ZLIB)
  find_package(ZLIB 1.2.9 GLOBAL)
endif()
if(NOT TARGET ZLIB::ZLIB)
  message(FATAL_ERROR "Sagebrush needs zlib: install zlib1g-dev or zlib-devel, or set ZLIB_ROOT")
endif()
sagebrush_find_headers(Eigen3 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0 .)
sagebrush_find_headers(nlohmann_json nlohmann_json::nlohmann_json
  https://github.com/nlohmann/json.git v3.11.3 include)
