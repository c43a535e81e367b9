# Tests on real ranks. Those that need one process alone are part of sagebrush_tests.

if(NOT TARGET sagebrush::mpi OR NOT MPIEXEC_EXECUTABLE)
  add_test(NAME "Tests on several ranks" COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: MPI is missing")
  set_tests_properties("Tests on several ranks" PROPERTIES ${skip})
  return()
endif()

sagebrush_lint_only(dist/)

file(GLOB files CONFIGURE_DEPENDS ranks/*_test.cpp)
sagebrush_add_program(sagebrush_rank_tests ranks/main.cpp ../support/paths.cpp ${files})
set_target_properties(sagebrush_rank_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${files} PROPERTIES UNITY_GROUP ranks)
set_source_files_properties(ranks/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(../support/paths.cpp PROPERTIES COMPILE_DEFINITIONS "${paths}")
target_link_libraries(sagebrush_rank_tests PRIVATE sagebrush::mpi sagebrush_test_settings)
target_compile_options(sagebrush_rank_tests PRIVATE ${light_optimisation})

# Lets Open MPI run in a container, and on fewer cores than ranks. It never frees some memory.
set(mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
  ASAN_OPTIONS=detect_leaks=0)

# Adds the test `name`, which runs the rest of the arguments on `count` ranks.
function(sagebrush_add_rank_test name count)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${count} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ranks ENVIRONMENT "${mpi_environment}" TIMEOUT 900)
endfunction()

set(rank_tests $<TARGET_FILE:sagebrush_rank_tests>)
foreach(count 2 4)
  sagebrush_add_rank_test("Tests on ${count} ranks" ${count} ${rank_tests} "~[.]~[accuracy]")
endforeach()
if(NOT SAGEBRUSH_SANITIZERS)
  foreach(count 2 4)
    sagebrush_add_rank_test("Accuracy on ${count} ranks" ${count} ${rank_tests} "[accuracy]")
    set_tests_properties("Accuracy on ${count} ranks" PROPERTIES LABELS "ranks;accuracy" ${skip})
  endforeach()
endif()

# The job must end, and say why. ranks/failures.cpp has the ways to fail.
sagebrush_add_program(sagebrush_rank_failures ranks/failures.cpp)
target_link_libraries(sagebrush_rank_failures PRIVATE sagebrush::mpi)
target_compile_options(sagebrush_rank_failures PRIVATE -O0)
function(expect_failure way message)
  set(name "A rank that ${way} ends the job")
  sagebrush_add_rank_test(${name} 2 $<TARGET_FILE:sagebrush_rank_failures> ${way})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION ${message} TIMEOUT 60)
endfunction()
expect_failure("throws" "caught: the disk is on fire")
expect_failure("aborts" "rank 1: the disk is on fire")
expect_failure("sends too much" "caught: a message from rank 1 does not have the 16 bytes")
expect_failure("leaves early" "caught: rank 1 has ended while rank 0 waits")
expect_failure("leaves before a split" "caught: rank 1 has ended while rank 0 waits")
expect_failure("throws past a table" "caught: the disk is on fire")
expect_failure("leaves with a table" "caught: rank 1 has dropped a sharded table while rank 0")
expect_failure("drops tables in another order" "has dropped another sharded table")

# No MPI can join a launcher that is only a variable.
add_test(NAME "Mpi refuses another MPI's launcher" COMMAND sagebrush_rank_failures)
set_tests_properties("Mpi refuses another MPI's launcher" PROPERTIES LABELS ranks TIMEOUT 60
  ENVIRONMENT "${mpi_environment};MV2_COMM_WORLD_SIZE=2"
  PASS_REGULAR_EXPRESSION "caught: MVAPICH's launcher started 2 processes, but .* cannot join them")
