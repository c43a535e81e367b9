set(SAGEBRUSH_TEST_DATA "" CACHE PATH "A folder of public datasets; tests that need it skip without")
option(SAGEBRUSH_MERGE_TESTS "Compile the tests as one unit, which is quickest for a single build" OFF)

find_package(Catch2 CONFIG QUIET)
if(NOT Catch2_FOUND)
  FetchContent_Declare(catch2
    GIT_REPOSITORY https://github.com/catchorg/Catch2.git GIT_TAG v2.13.10 GIT_SHALLOW TRUE)
  FetchContent_MakeAvailable(catch2)
  list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/contrib)
endif()
include(Catch)

add_library(sagebrush_test_settings INTERFACE)
target_include_directories(sagebrush_test_settings INTERFACE . ../examples)
target_link_libraries(sagebrush_test_settings INTERFACE sagebrush_development Catch2::Catch2)
# backends.hpp passes 64-byte vectors without AVX-512, but never out of its own unit.
target_compile_options(sagebrush_test_settings INTERFACE -Wno-psabi)
if(SAGEBRUSH_SANITIZERS)
  target_compile_definitions(sagebrush_test_settings INTERFACE SAGEBRUSH_SANITIZED)
endif()
# For most tests, more than -Og would cost more time to compile than it saves. At that level, GCC
# takes an empty std::optional for an uninitialised one.
set(light_optimisation $<$<CONFIG:Release>:-Og> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

sagebrush_add_program(sagebrush_tests support/main.cpp support/allocations.cpp)
target_link_libraries(sagebrush_tests PRIVATE sagebrush_test_settings sagebrush::import)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(TARGET sagebrush::session AND NOT SAGEBRUSH_SANITIZERS STREQUAL thread)
  target_link_libraries(sagebrush_tests PRIVATE sagebrush::session)
endif()

# Adds `file` to a unit of tests. The files of a unit compile together, because the headers take
# longer than the tests.
function(add_to_unit unit file)
  if(NOT TARGET tests_${unit})
    add_library(tests_${unit} OBJECT)
    set_target_properties(tests_${unit} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_link_libraries(tests_${unit} PRIVATE sagebrush_test_settings sagebrush::import)
    if(NOT unit STREQUAL backend)  # The kernels are tested as they ship.
      target_compile_options(tests_${unit} PRIVATE ${light_optimisation})
    endif()
    target_link_libraries(sagebrush_tests PRIVATE tests_${unit})
  endif()
  target_sources(tests_${unit} PRIVATE ${file})
endfunction()

# The linker keeps the first copy of each inline function, so the optimised kernels go first.
file(GLOB kernel_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backend/*_test.cpp)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(FILTER files EXCLUDE REGEX "^(backend|cuda)/")
foreach(file ${kernel_tests} ${files})
  if(SAGEBRUSH_SANITIZERS STREQUAL thread)  # That build runs no other tests.
    file(STRINGS ${file} tagged REGEX "\\[threads\\]")
    if(NOT tagged)
      continue()
    endif()
  endif()
  cmake_path(GET file PARENT_PATH unit)
  # Where the build is optimised, the kernels' tests keep their own unit and its flags.
  if(SAGEBRUSH_MERGE_TESTS AND (NOT unit STREQUAL backend OR SAGEBRUSH_SANITIZERS OR SAGEBRUSH_LINT))
    set(unit merged)
  endif()
  add_to_unit(${unit} ${file})
endforeach()
if(SAGEBRUSH_LINT)  # Headers that no test includes are checked too.
  file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/*.hpp)
  list(FILTER headers EXCLUDE REGEX "/include/sagebrush/(cuda/|dist/(detail/)?mpi|backend/cpu/simd/)")
  list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/every_header.cpp ${headers})
  add_to_unit(merged ${CMAKE_CURRENT_BINARY_DIR}/every_header.cpp)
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
  target_link_libraries(sagebrush_fuzzers PRIVATE sagebrush_development sagebrush::import)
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

set(check_public -P ${CMAKE_CURRENT_SOURCE_DIR}/public_api.cmake)
add_test(NAME "The examples use only the public API"
  COMMAND ${CMAKE_COMMAND} -DEXAMPLES=${PROJECT_SOURCE_DIR}/examples
    -DROOT=${PROJECT_SOURCE_DIR}/include/sagebrush ${check_public})
set(leaky ${CMAKE_CURRENT_BINARY_DIR}/planted_private)
file(WRITE ${leaky}/examples/a.cpp "int n = sb::detail::ceil_div(3, 2);\n")
file(WRITE ${leaky}/examples/b.cpp "#include <sagebrush/import/text/fields.hpp>\n")
file(WRITE ${leaky}/include/io/c.hpp
  "#pragma once\nnamespace sagebrush::detail {\nvoid f();\n}  // namespace sagebrush::detail\n")
add_test(NAME "The public API check finds planted faults"
  COMMAND ${CMAKE_COMMAND} -DEXAMPLES=${leaky}/examples -DROOT=${leaky}/include ${check_public})
set_tests_properties("The public API check finds planted faults" PROPERTIES
  PASS_REGULAR_EXPRESSION "a.cpp names detail.*b.cpp includes private.*c.hpp has nothing public")

add_test(NAME "The umbrella header stays small and leaks no macros"
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DROOT=${PROJECT_SOURCE_DIR}/include
    "-DJSON=$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>"
    -DMETIS=${SAGEBRUSH_METIS_INCLUDE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/umbrella.cmake)

foreach(option -ffast-math -ffinite-math-only)
  add_test(NAME "A build with ${option} is refused"
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 ${option} -fsyntax-only -x c++ -I${PROJECT_SOURCE_DIR}/include
      ${PROJECT_SOURCE_DIR}/include/sagebrush/core/error.hpp)
  set_tests_properties("A build with ${option} is refused" PROPERTIES
    PASS_REGULAR_EXPRESSION "error.*remove its tests for NaN")
endforeach()

if(NOT SAGEBRUSH_SANITIZERS)
  set(errors ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors)
  add_test(NAME "A model that misses its concept gets one sentence that says why"
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DINCLUDE=${PROJECT_SOURCE_DIR}/include
      -DSOURCE=${errors}/models.cpp -P ${errors}/check.cmake)
endif()

find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND NOT SAGEBRUSH_SANITIZERS)
  add_test(NAME "gpu-check keeps going, and keeps its results"
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bench/gpu_check_test.py)
endif()

# Runs the commands of docs/tutorial-PAGE.md, on the files in the folder `data`.
function(add_tutorial name page data)
  set(command ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/docs/tutorials.py
    ${PROJECT_SOURCE_DIR}/docs/tutorial-${page}.md $<TARGET_FILE_DIR:sagebrush_cli> ${data})
  if(NOT Python3_FOUND)
    set(command ${CMAKE_COMMAND} -E echo "SKIPPED: it needs Python 3.11")
  elseif(CMAKE_BUILD_TYPE STREQUAL Debug AND NOT page STREQUAL own-model)
    set(command ${CMAKE_COMMAND} -E echo "SKIPPED: it is too slow without optimisation")
  endif()
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES LABELS examples ${skip})
endfunction()

if(TARGET demo)
  set(data ${CMAKE_CURRENT_BINARY_DIR}/demo-data)
  add_test(NAME "The demo learns" COMMAND demo ${data})
  add_test(NAME "The quickstart learns" COMMAND quickstart ${data})
  add_test(NAME "The README's program learns" COMMAND first_model ${data})
  add_tutorial("The tutorial on a model of one's own works" own-model ${data})
  set_tests_properties("The demo learns" "The README's program learns" PROPERTIES
    LABELS examples PASS_REGULAR_EXPRESSION "test accuracy 9[0-9]\\.")
  set_tests_properties("The quickstart learns" PROPERTIES
    LABELS examples PASS_REGULAR_EXPRESSION "epoch 0: loss 1\\..*epoch 9: loss 0\\.[0-4]")
  set_tests_properties("The demo learns" PROPERTIES FIXTURES_SETUP demo_data)
  set_tests_properties("The quickstart learns" "The README's program learns"
    "The tutorial on a model of one's own works" PROPERTIES FIXTURES_REQUIRED demo_data)

  add_test(NAME "Link prediction learns" COMMAND link_prediction ${data})
  set_tests_properties("Link prediction learns" PROPERTIES LABELS examples
    FIXTURES_REQUIRED demo_data PASS_REGULAR_EXPRESSION "test AUC 0\\.(7[5-9]|[89])")
endif()

if(TARGET sagebrush_cli)
  add_tutorial("The tutorial on scans works" scans /usr/share/mricron/templates)
  add_tutorial("The tutorial on recommendations works" recommendations
    ${SAGEBRUSH_TEST_DATA}/typed/ml-latest-small)
endif()

if(TARGET serving)
  set(release ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/release-0.1.0)
  add_test(NAME "The serving example answers" COMMAND serving ${release}/plain ${release}/plain.safetensors)
  set_tests_properties("The serving example answers" PROPERTIES LABELS examples
    PASS_REGULAR_EXPRESSION "node 0: class [0-9].*a new node like it: class [0-9]")
endif()

if(TARGET brain_regions)
  set(brain ${CMAKE_CURRENT_BINARY_DIR}/brain-data)
  add_test(NAME "Brain regions are learnt" COMMAND brain_regions --quick ${brain})
  set_tests_properties("Brain regions are learnt" PROPERTIES LABELS examples
    PASS_REGULAR_EXPRESSION "test accuracy [1-9][0-9]\\..*regions.png"
    SKIP_REGULAR_EXPRESSION "install Debian's mricron-data|built without lib")
  string(REPEAT "not a scan " 40 text)
  file(WRITE ${brain}/bad/ch2bet.nii.gz ${text})
  add_test(NAME "Brain regions need a real scan" COMMAND brain_regions ${brain} ${brain}/bad)
  set_tests_properties("Brain regions need a real scan" PROPERTIES LABELS examples
    PASS_REGULAR_EXPRESSION "ch2bet.nii.gz: this is not a NIfTI")
endif()
