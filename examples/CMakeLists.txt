sagebrush_lint_only()

sagebrush_add_program(first_model first_model.cpp)
sagebrush_add_program(quickstart quickstart.cpp)
sagebrush_add_program(demo demo.cpp)
sagebrush_add_program(link_prediction link_prediction.cpp)
sagebrush_add_program(custom_layer custom_layer.cpp)
sagebrush_add_program(serving serving.cpp)
sagebrush_add_program(brain_regions brain_regions.cpp)
target_link_libraries(brain_regions PRIVATE sagebrush::session sagebrush::import)

if(SAGEBRUSH_MERGE_TESTS)  # A single build for the tests. These spend their time in the microkernels.
  foreach(example first_model quickstart link_prediction custom_layer serving brain_regions)
    target_compile_options(${example} PRIVATE $<$<CONFIG:Release>:-Og> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endforeach()
endif()

function(sagebrush_find_cli11)
  sagebrush_find_headers(CLI11 CLI11::CLI11 https://github.com/CLIUtils/CLI11.git v2.4.2 include)
endfunction()
sagebrush_find_cli11()
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
sagebrush_add_program(sagebrush_cli ${cli_sources})
if(TARGET sagebrush::mpi)
  target_link_libraries(sagebrush_cli PRIVATE sagebrush::mpi)
endif()
# The commands compile as one unit, because the headers take longer than the code.
set_target_properties(sagebrush_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
list(FILTER cli_sources EXCLUDE REGEX "/flags.cpp$")
set_source_files_properties(${cli_sources} PROPERTIES UNITY_GROUP commands)
target_link_libraries(sagebrush_cli PRIVATE sagebrush::session sagebrush::import CLI11::CLI11)
# CMake would otherwise pad the library path with empty entries, which mean the working directory.
set_target_properties(sagebrush_cli PROPERTIES OUTPUT_NAME sagebrush
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
