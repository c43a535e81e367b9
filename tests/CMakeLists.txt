set(SAGEBRUSH_TEST_DATA "" CACHE PATH "A folder of public datasets; tests that need it skip without")

find_package(Catch2 CONFIG QUIET)
if(NOT Catch2_FOUND)
  FetchContent_Declare(catch2
    GIT_REPOSITORY https://github.com/catchorg/Catch2.git GIT_TAG v2.13.10 GIT_SHALLOW TRUE)
  FetchContent_MakeAvailable(catch2)
  list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/contrib)
endif()
include(Catch)

sagebrush_add_program(sagebrush_tests support/main.cpp support/allocations.cpp)
set_target_properties(sagebrush_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# Each group of folders compiles as one unit, because the headers take longer than the tests.
set(folders_models backend nn train)
set(folders_data cli core data dist graph io sample store)
foreach(unit models data)
  list(TRANSFORM folders_${unit} APPEND "/*_test.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  if(SAGEBRUSH_SANITIZERS STREQUAL thread)  # It runs no other tests.
    foreach(file ${files})
      file(STRINGS ${file} tagged REGEX "\\[threads\\]")
      if(NOT tagged)
        list(REMOVE_ITEM files ${file})
      endif()
    endforeach()
  endif()
  target_sources(sagebrush_tests PRIVATE ${files})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${unit})
endforeach()
if(SAGEBRUSH_LINT)  # Headers that no test includes are checked too.
  file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/*.hpp)
  list(FILTER headers EXCLUDE REGEX "/include/sagebrush/(cuda/|dist/mpi|backend/cpu/simd/)")
  list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
  set(every_header ${CMAKE_CURRENT_BINARY_DIR}/every_header.cpp)
  file(WRITE ${every_header} ${headers})
  target_sources(sagebrush_tests PRIVATE ${every_header})
  set_source_files_properties(${every_header} PROPERTIES UNITY_GROUP models)
endif()
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(sagebrush_tests PRIVATE . ../examples)
target_link_libraries(sagebrush_tests PRIVATE Catch2::Catch2)
# backends.hpp passes 64-byte vectors without AVX-512, but never out of its own unit. More than -Og
# would cost more time than it saves, as the microkernels are compiled apart. At that level, GCC takes
# an empty std::optional for an uninitialised one.
set(test_options -Wno-psabi $<$<CONFIG:Release>:-Og> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_options(sagebrush_tests PRIVATE ${test_options})
if(SAGEBRUSH_SANITIZERS)
  target_compile_definitions(sagebrush_tests PRIVATE SAGEBRUSH_SANITIZED)
endif()

# Paths go in one small file, so that changing one recompiles nothing else.
set(program "")
if(TARGET sagebrush_cli)
  set(program $<TARGET_FILE:sagebrush_cli>)
endif()
target_sources(sagebrush_tests PRIVATE support/paths.cpp)
set(paths
  "SAGEBRUSH_TEST_DATA=\"${SAGEBRUSH_TEST_DATA}\";SAGEBRUSH_PROGRAM=\"${program}\";SAGEBRUSH_FIXTURES=\"${CMAKE_CURRENT_SOURCE_DIR}/fixtures\"")
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS "${paths}")

set(skip SKIP_REGULAR_EXPRESSION "SKIPPED:")
catch_discover_tests(sagebrush_tests TEST_SPEC "~[threads]~[accuracy]~[large]" PROPERTIES ${skip})
foreach(label threads accuracy large)
  catch_discover_tests(sagebrush_tests TEST_SPEC "[${label}]" PROPERTIES LABELS ${label} ${skip})
endforeach()

# For clang-tidy, the fuzzers are one unit, in which each entry point has a name of its own.
if(CMAKE_UNITY_BUILD)
  file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(sagebrush_fuzzers OBJECT EXCLUDE_FROM_ALL ${fuzzers})
  set_target_properties(sagebrush_fuzzers PROPERTIES
    UNITY_BUILD_BATCH_SIZE 0 UNITY_BUILD_UNIQUE_ID LLVMFuzzerTestOneInput)
  target_include_directories(sagebrush_fuzzers PRIVATE .)
  target_link_libraries(sagebrush_fuzzers PRIVATE sagebrush_development)
endif()

add_subdirectory(dist)
if(SAGEBRUSH_CUDA)
  add_subdirectory(cuda)
endif()

set(check_layers -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)
add_test(NAME "Headers include only the layers below them"
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include/sagebrush ${check_layers})
set(planted ${CMAKE_CURRENT_BINARY_DIR}/planted)
file(WRITE ${planted}/core/up.hpp "#include \"sagebrush/nn/tape.hpp\"\n")
file(WRITE ${planted}/cuda/up.cuh "#include \"sagebrush/train/fit.hpp\"\n")
file(WRITE ${planted}/nn/gpu.hpp "void f() { cudaMalloc(); }\n")
file(WRITE ${planted}/store/heavy.hpp "#include <Eigen/Core>\n")
add_test(NAME "The layering check finds planted faults"
  COMMAND ${CMAKE_COMMAND} -DROOT=${planted} ${check_layers})
set_tests_properties("The layering check finds planted faults" PROPERTIES
  PASS_REGULAR_EXPRESSION "may not include nn.*may not include train.*names CUDA.*needs Eigen")

foreach(option -ffast-math -ffinite-math-only)
  add_test(NAME "A build with ${option} is refused"
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 ${option} -fsyntax-only -x c++ -I${PROJECT_SOURCE_DIR}/include
      ${PROJECT_SOURCE_DIR}/include/sagebrush/core/error.hpp)
  set_tests_properties("A build with ${option} is refused" PROPERTIES
    PASS_REGULAR_EXPRESSION "error.*remove its tests for NaN")
endforeach()

find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND NOT SAGEBRUSH_SANITIZERS)
  add_test(NAME "gpu-check keeps going, and keeps its results"
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bench/gpu_check_test.py)
endif()

add_test(NAME "The README shows the quickstart as it is"
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/readme.cmake)

if(TARGET demo)
  set(data ${CMAKE_CURRENT_BINARY_DIR}/demo-data)
  add_test(NAME "The demo learns" COMMAND demo ${data})
  add_test(NAME "The quickstart learns" COMMAND quickstart ${data})
  add_test(NAME "The custom layer learns" COMMAND custom_layer ${data})
  set_tests_properties("The demo learns" "The custom layer learns" PROPERTIES
    LABELS examples PASS_REGULAR_EXPRESSION "test accuracy 9[0-9]\\.")
  set_tests_properties("The quickstart learns" PROPERTIES
    LABELS examples PASS_REGULAR_EXPRESSION "epoch 0: loss 1\\..*epoch 9: loss 0\\.[0-4]")
  set_tests_properties("The demo learns" PROPERTIES FIXTURES_SETUP demo_data)
  set_tests_properties("The quickstart learns" "The custom layer learns" PROPERTIES
    FIXTURES_REQUIRED demo_data)

  add_test(NAME "Link prediction learns" COMMAND link_prediction ${data})
  set_tests_properties("Link prediction learns" PROPERTIES LABELS examples
    FIXTURES_REQUIRED demo_data PASS_REGULAR_EXPRESSION "test AUC 0\\.(7[5-9]|[89])")
endif()

if(TARGET brain_regions)
  set(brain ${CMAKE_CURRENT_BINARY_DIR}/brain-data)
  add_test(NAME "Brain regions are learnt" COMMAND brain_regions --quick ${brain})
  set_tests_properties("Brain regions are learnt" PROPERTIES LABELS examples
    PASS_REGULAR_EXPRESSION "test accuracy [2-9][0-9]\\..*regions.png"
    SKIP_REGULAR_EXPRESSION "install Debian's mricron-data")
  string(REPEAT "not a scan " 40 text)
  file(WRITE ${brain}/bad/ch2bet.nii.gz ${text})
  add_test(NAME "Brain regions need a real scan" COMMAND brain_regions ${brain} ${brain}/bad)
  set_tests_properties("Brain regions need a real scan" PROPERTIES LABELS examples
    PASS_REGULAR_EXPRESSION "ch2bet.nii.gz: it is not NIfTI-1")
endif()
