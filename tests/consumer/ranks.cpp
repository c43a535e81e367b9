// A user's MPI code. Prints the number of ranks.

#include <cstdio>
#include <sagebrush/dist/mpi.hpp>

#ifndef SAGEBRUSH_HAS_MPI
#error "sagebrush::mpi should define SAGEBRUSH_HAS_MPI"
#endif

int main() try {
  const sagebrush::Mpi mpi;
  std::printf("%d\n", mpi.world().size());
} catch (const sagebrush::Error& error) {
  std::puts(error.what());
  return 1;
}
