find_package(benchmark REQUIRED)

foreach(name backend/aggregate backend/product sample/sampling store/gather)
  cmake_path(GET name FILENAME stem)
  sagebrush_add_program(bench_${stem} ${name}.cpp)
  target_include_directories(bench_${stem} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(bench_${stem} PRIVATE benchmark::benchmark_main)
endforeach()
