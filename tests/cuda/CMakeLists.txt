# Three programs run the same tests: on a card, and on the emulator in each of its modes.

sagebrush_lint_only(cuda/)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
file(GLOB test_units CONFIGURE_DEPENDS *.cu)
file(GLOB planted CONFIGURE_DEPENDS emulator/tests/*.cpp)
file(GLOB planted_units CONFIGURE_DEPENDS emulator/tests/*_bugs.cu)
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
list(FILTER emulator EXCLUDE REGEX "/(absent|race_hooks)\\.cpp$")

add_library(cuda_test_settings INTERFACE)
target_link_libraries(cuda_test_settings INTERFACE sagebrush_development Catch2::Catch2 ${CMAKE_DL_LIBS})
target_link_libraries(cuda_test_settings INTERFACE sagebrush_nccl_header)
target_include_directories(cuda_test_settings INTERFACE .. ../../examples)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE thrust_dirs)
target_include_directories(cuda_test_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${thrust_dirs})
target_compile_options(cuda_test_settings INTERFACE -Wno-psabi)

# cuda_objects(TARGET [UNITY] SOURCES ... OPTIONS ...)
function(cuda_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg UNITY "" "SOURCES;OPTIONS")
  add_library(${target} OBJECT ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE cuda_test_settings)
  target_compile_options(${target} PRIVATE ${arg_OPTIONS})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${arg_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

function(cuda_test_program way)
  sagebrush_add_program(cuda_tests_${way})
  target_link_libraries(cuda_tests_${way} PRIVATE ${ARGN} cuda_session cuda_test_main cuda_test_settings)
  catch_discover_tests(cuda_tests_${way} TEST_PREFIX "${way}: "
    PROPERTIES LABELS cuda_${way} SKIP_REGULAR_EXPRESSION "SKIPPED:")
  add_dependencies(cuda_tests cuda_tests_${way})
endfunction()

add_custom_target(cuda_tests)
get_source_file_property(paths ../support/paths.cpp DIRECTORY .. COMPILE_DEFINITIONS)
set_source_files_properties(../support/paths.cpp PROPERTIES COMPILE_DEFINITIONS "${paths}")
cuda_objects(cuda_test_main SOURCES ../support/main.cpp ../support/paths.cpp OPTIONS -O0)
# Host code is the same for a card and for the emulator, so only ASan needs its own copy.
cuda_objects(cuda_host UNITY SOURCES ${tests} OPTIONS -O0)
# Session's models for every backend. The tests that use them compile no training loop of their own.
get_target_property(session_units sagebrush_session SOURCES)
cuda_objects(cuda_session UNITY SOURCES ${session_units} OPTIONS -O0 -DSAGEBRUSH_SESSION_HAS_GPU)

# On a card.

add_library(cuda_card_kernels OBJECT ${test_units})
sagebrush_compile_kernels(cuda_card_kernels)
target_include_directories(cuda_card_kernels PRIVATE ..)
target_link_libraries(cuda_card_kernels PRIVATE sagebrush::cuda sagebrush_kernel_checks)
cuda_objects(cuda_no_emulator SOURCES emulator/absent.cpp)
cuda_test_program(card cuda_host cuda_card_kernels cuda_no_emulator sagebrush::cuda)

# What ./dev gpu-check runs. To keep the tests quick to build, they build it without optimisation.
add_executable(gpu_rates EXCLUDE_FROM_ALL ../../bench/gpu_rates.cpp)
target_link_libraries(gpu_rates PRIVATE sagebrush_development sagebrush::cuda)
set_target_properties(gpu_rates PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
cuda_objects(cuda_rates SOURCES ../../bench/gpu_rates.cpp OPTIONS -O0)
add_dependencies(cuda_tests cuda_rates)
if(TARGET sagebrush_cli)
  add_executable(sagebrush_unoptimised EXCLUDE_FROM_ALL)
  sagebrush_find_cli11()  # An imported target is visible only in the folder that found it.
  get_target_property(sources sagebrush_cli SOURCES)
  get_target_property(libraries sagebrush_cli LINK_LIBRARIES)
  list(REMOVE_ITEM libraries sagebrush::session)
  target_sources(sagebrush_unoptimised PRIVATE ${sources})
  target_link_libraries(sagebrush_unoptimised PRIVATE ${libraries} cuda_session sagebrush::cuda)
  set_target_properties(sagebrush_unoptimised PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    COMPILE_OPTIONS -O0 UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_dependencies(cuda_tests sagebrush_unoptimised)
  if(SAGEBRUSH_MERGE_TESTS)  # Such a build only links the importer here, and tests it elsewhere.
    target_compile_options(sagebrush_import PRIVATE -O0)
  endif()
endif()

add_library(cuda_spill OBJECT EXCLUDE_FROM_ALL emulator/tests/spill.cu)
sagebrush_compile_kernels(cuda_spill)
target_link_libraries(cuda_spill PRIVATE sagebrush_kernel_checks)
if(SAGEBRUSH_SPILLS_AS_ERRORS)
  add_test(NAME "A kernel that spills registers fails to build"
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target cuda_spill)
  set_tests_properties("A kernel that spills registers fails to build" PROPERTIES
    LABELS cuda_card PASS_REGULAR_EXPRESSION "error *: Registers are spilled")
endif()

# On the emulator.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR SAGEBRUSH_SANITIZERS)
  message(NOTICE "Sagebrush: skipping the CUDA emulator, which needs GCC and its own sanitizers")
  return()
endif()

# A file has one language in a folder, so each .cu file gets a .cpp file that includes it.
foreach(unit ${sagebrush_cuda_units} ${test_units} ${planted_units})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${unit})
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/emulated/${name}.cpp)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT
    "#include \"cuda/emulator/shims.hpp\"\n//\n#include \"${unit}\"\n")
  list(APPEND kernels ${wrapper})
endforeach()
set(as_nvcc -fno-strict-aliasing -Wno-unknown-pragmas)

cuda_objects(cuda_emulator UNITY SOURCES ${emulator} OPTIONS -O2 -g1)

# For clang-tidy, which spends most of its time in the headers, and so should see them once.
set(session ${PROJECT_SOURCE_DIR}/include/sagebrush/cuda/session/gpu.cpp)
cuda_objects(cuda_lint UNITY OPTIONS ${as_nvcc}
  SOURCES ${kernels} ${tests} ${planted} ${session} ../../bench/gpu_rates.cpp)
set_target_properties(cuda_lint PROPERTIES EXCLUDE_FROM_ALL ON)

# Thrust binds references to null, on purpose.
set(asan -fsanitize=address,undefined -fno-sanitize=null -fno-sanitize-recover=all -g1
  -D_GLIBCXX_ASSERTIONS)
cuda_objects(cuda_asan_kernels UNITY SOURCES ${kernels} OPTIONS ${as_nvcc} ${asan} -O1)
cuda_objects(cuda_asan_host UNITY SOURCES ${tests} ${planted}
  OPTIONS ${asan} -fno-sanitize=undefined -O0)  # UBSan would double its compile time.
cuda_test_program(asan cuda_asan_kernels cuda_asan_host cuda_emulator)
target_link_options(cuda_tests_asan PRIVATE -rdynamic -fsanitize=address,undefined)

add_executable(gpu_rates_emulated EXCLUDE_FROM_ALL)
target_link_libraries(gpu_rates_emulated PRIVATE cuda_rates cuda_asan_kernels cuda_emulator cuda_test_settings)
target_link_options(gpu_rates_emulated PRIVATE -rdynamic -fsanitize=address,undefined)
set_target_properties(gpu_rates_emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Below -O2, GCC leaves some loads of structs unseen; and it must not load what a kernel does not.
cuda_objects(cuda_race_kernels UNITY SOURCES ${kernels}
  OPTIONS ${as_nvcc} -fsanitize=thread -O2 -fno-tree-loop-im -fno-hoist-adjacent-loads)
cuda_objects(cuda_race_hooks SOURCES emulator/race_hooks.cpp OPTIONS -O2)
cuda_objects(cuda_planted UNITY SOURCES ${planted} OPTIONS -O0)
# The kernels go first, so that the linker keeps their instrumented copies of inline functions.
cuda_test_program(race cuda_race_kernels cuda_race_hooks cuda_host cuda_planted cuda_emulator)
target_link_options(cuda_tests_race PRIVATE -rdynamic LINKER:--wrap=memcpy,--wrap=memmove,--wrap=memset)
