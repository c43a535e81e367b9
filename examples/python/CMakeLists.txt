# The module sagebrush._core. pyproject.toml configures the whole project, which then adds this folder.

sagebrush_lint_only()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Adds a file that includes these sources to `units`. The headers take longer than the code.
function(add_unit name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0.cpp\"\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}")
  set(units ${units} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp PARENT_SCOPE)
endfunction()
set(data module arrays store graph dataset loader)
set(models session predictor)

if(SAGEBRUSH_LINT)  # Without nanobind's own sources, which clang-tidy would check too.
  add_unit(binding_unit ${data} ${models})
  add_library(_core OBJECT ${units})
  target_include_directories(_core SYSTEM PRIVATE ${NB_DIR}/include ${Python_INCLUDE_DIRS})
else()
  add_unit(data_unit ${data})
  add_unit(models_unit ${models})
  nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${units})
  # Another module in the process may hold another version of the library.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
  nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi
    PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
  install(TARGETS _core LIBRARY DESTINATION sagebrush)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION sagebrush)
endif()
target_include_directories(_core PRIVATE binding)
target_link_libraries(_core PRIVATE sagebrush::session sagebrush_development)

if(SAGEBRUSH_MERGE_TESTS)  # A single build for the tests, as for the other examples.
  target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-Og> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()
