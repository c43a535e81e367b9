# Configures, builds and runs the project beside this file in each way that a user might set it up.
# It uses no network. ROOT is Sagebrush's source folder, and WORK is a folder to fill.

cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(FATAL_ERROR "${ARGN}\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# expect(NAME STEPS PRINTED [-D...]). Each name reuses a build folder, and so its compiler checks.
function(expect name steps printed)
  run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${WORK}/${name} -G Ninja -DSTEPS=${steps}
    -DSAGEBRUSH=${ROOT} -DMOCKS=${WORK} -DCMAKE_PREFIX_PATH=${WORK}/prefix -DSAGEBRUSH_USE_MPI=OFF
    -DFETCHCONTENT_FULLY_DISCONNECTED=ON ${ARGN})
  run(${CMAKE_COMMAND} --build ${WORK}/${name})
  run(${WORK}/${name}/consumer)
  if(NOT output STREQUAL "${printed}done\n")
    message(FATAL_ERROR "${name}, with ${steps} ${ARGN}, printed:\n${output}")
  endif()
endfunction()

file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} -S ${ROOT} -B ${WORK}/library -G Ninja -DSAGEBRUSH_USE_MPI=OFF
  -DSAGEBRUSH_BUILD_TESTS=OFF -DSAGEBRUSH_BUILD_EXAMPLES=OFF)
run(${CMAKE_COMMAND} --install ${WORK}/library --prefix ${WORK}/prefix)

# These define the same targets as the real repositories do.
function(mock folder library alias definition)
  file(WRITE ${WORK}/${folder}/CMakeLists.txt "add_library(${library} INTERFACE)
    add_library(${alias} ALIAS ${library})
    target_compile_definitions(${library} INTERFACE ${definition})")
endfunction()
mock(json nlohmann_json nlohmann_json::nlohmann_json OWN_JSON)
mock(eigen eigen Eigen3::Eigen OWN_EIGEN)

foreach(way vendor installed)
  foreach(steps fetch,${way} ${way},fetch)
    expect(${way} ${steps} "own libraries\n" -DSAGEBRUSH_USE_METIS=OFF
      -DFETCHCONTENT_SOURCE_DIR_SAGEBRUSH=${ROOT} -DFETCHCONTENT_SOURCE_DIR_EIGEN=${WORK}/eigen
      -DFETCHCONTENT_SOURCE_DIR_NLOHMANN_JSON=${WORK}/json)
  endforeach()
  foreach(steps find,${way} ${way},find)
    expect(${way} ${steps} "")
  endforeach()
endforeach()

# A static METIS that calls GKlib, which at first is missing.
function(static_library name code)
  file(WRITE ${WORK}/${name}.cpp "extern \"C\" { ${code} }")
  run(c++ -c ${WORK}/${name}.cpp -o ${WORK}/${name}.o)
  run(ar rcs ${WORK}/metis/lib${name}.a ${WORK}/${name}.o)
endfunction()
file(WRITE ${WORK}/metis/metis.h "extern \"C\" int METIS_PartGraphKway();")
static_library(metis "int gk_mock(); int METIS_PartGraphKway() { return gk_mock(); }")
foreach(way vendor installed)
  expect(${way} ${way} "" -DSAGEBRUSH_USE_METIS=ON -DSAGEBRUSH_METIS_INCLUDE_DIR=${WORK}/metis
    -DSAGEBRUSH_METIS_LIBRARY=${WORK}/metis/libmetis.a)
endforeach()
static_library(GKlib "int gk_mock() { return 7; }")
foreach(way vendor installed)
  expect(${way} ${way} "METIS says 7\n" -USAGEBRUSH_GKLIB_LIBRARY)
endforeach()
