# A user's project that has its own Eigen and nlohmann/json. check.cmake configures it in each way.
#   STEPS      in order, some of: vendor and installed (Sagebrush); fetch and find (the two libraries)
#   SAGEBRUSH  Sagebrush's source folder
#   MOCKS      stand-ins for the libraries' repositories
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

include(FetchContent)
string(REPLACE "," ";" steps "${STEPS}")
foreach(step ${steps})
  if(step STREQUAL vendor)
    FetchContent_Declare(sagebrush SOURCE_DIR ${SAGEBRUSH})
    FetchContent_MakeAvailable(sagebrush)
  elseif(step STREQUAL installed)
    find_package(sagebrush REQUIRED)
  elseif(step STREQUAL fetch)
    FetchContent_Declare(nlohmann_json SOURCE_DIR ${MOCKS}/json)
    FetchContent_Declare(eigen SOURCE_DIR ${MOCKS}/eigen)
    FetchContent_MakeAvailable(nlohmann_json eigen)
  elseif(step STREQUAL find)
    find_package(nlohmann_json REQUIRED)
    find_package(Eigen3 REQUIRED)
  endif()
endforeach()

# It links Sagebrush alone, so what it is compiled with came through Sagebrush.
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE sagebrush::sagebrush)
