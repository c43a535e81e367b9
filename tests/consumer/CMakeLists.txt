# A user's project. With SAGEBRUSH_URL it vendors Sagebrush; without, it finds an installed one.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(SAGEBRUSH_URL)
  include(FetchContent)
  FetchContent_Declare(sagebrush GIT_REPOSITORY ${SAGEBRUSH_URL} GIT_TAG ${SAGEBRUSH_TAG})
  FetchContent_MakeAvailable(sagebrush)
  foreach(target quickstart sagebrush_cli sagebrush_tests sagebrush_development)
    if(TARGET ${target})
      message(FATAL_ERROR "vendored Sagebrush added its target ${target}")
    endif()
  endforeach()
else()
  find_package(sagebrush 0.1 REQUIRED)
endif()

get_target_property(flags sagebrush::sagebrush INTERFACE_COMPILE_OPTIONS)
if(flags OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "Sagebrush chose flags for its consumer: ${flags} ${CMAKE_BUILD_TYPE}")
endif()

add_executable(consumer ../../examples/quickstart.cpp second_unit.cpp)
target_link_libraries(consumer PRIVATE sagebrush::sagebrush)

# This target takes minutes to build, and the program's tests cover its code.
if(NOT TARGET sagebrush::session)
  message(FATAL_ERROR "Sagebrush did not define sagebrush::session")
endif()

get_target_property(libraries sagebrush::sagebrush INTERFACE_LINK_LIBRARIES)
if(libraries MATCHES "ZLIB|yaml|pugixml|utf8proc")
  message(FATAL_ERROR "a program that only trains gets the importer's libraries: ${libraries}")
endif()
if(NOT SAGEBRUSH_URL)  # The importer takes a while to build, so only one consumer does.
  add_executable(import_consumer importer.cpp)
  target_link_libraries(import_consumer PRIVATE sagebrush::import)
  target_compile_options(sagebrush_import PRIVATE -O0)
endif()

add_executable(mpi_consumer ranks.cpp)
target_link_libraries(mpi_consumer PRIVATE sagebrush::mpi)

if(SAGEBRUSH_CUDA)
  add_executable(gpu_consumer gpu.cpp)
  target_link_libraries(gpu_consumer PRIVATE sagebrush::cuda)
endif()
