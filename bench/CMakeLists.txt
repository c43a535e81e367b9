find_package(benchmark REQUIRED)

sagebrush_lint_only()

# The suite runs the program, and so compiles none of the training headers.
file(GLOB suite CONFIGURE_DEPENDS suite/*.cpp)
sagebrush_add_program(bench_suite ${suite})
set_target_properties(bench_suite PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM sources ${suite})
sagebrush_add_program(benchmarks ${sources})
set_target_properties(benchmarks PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(benchmarks PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(benchmarks PRIVATE benchmark::benchmark_main)

sagebrush_add_program(sampling_rate sampling_rate.cpp)
sagebrush_add_program(latency latency.cpp)
sagebrush_add_program(temporal_rate temporal_rate.cpp)

if(TARGET sagebrush::mpi)
  sagebrush_add_program(remote_bytes remote_bytes.cpp)
  target_link_libraries(remote_bytes PRIVATE sagebrush::mpi)
endif()
