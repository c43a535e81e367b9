# Defines sagebrush::mpi, if this machine has MPI. An installed Sagebrush looks again where it is
# used, so nothing here is exported.

find_package(MPI 3 QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND AND NOT TARGET sagebrush::mpi)
  add_library(sagebrush::mpi INTERFACE IMPORTED GLOBAL)
  target_link_libraries(sagebrush::mpi INTERFACE sagebrush::sagebrush MPI::MPI_CXX)
  target_compile_definitions(sagebrush::mpi INTERFACE SAGEBRUSH_HAS_MPI)
endif()
