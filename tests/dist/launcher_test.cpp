#include "sagebrush/dist/launcher.hpp"

#include <cstdlib>
#include <optional>
#include <sstream>
#include <string>

#include "support/check.hpp"
#include "support/child_process.hpp"

namespace {

/// Whether a process with only these variables, each as NAME=VALUE, finds the `expected` launcher.
bool finds_launcher(const std::string& variables, const std::string& expected) {
  return test::ChildProcess([&] {
           // NOLINTBEGIN(concurrency-mt-unsafe): a child has one thread
           ::clearenv();
           std::istringstream words(variables);
           for (std::string name, value; std::getline(words >> std::ws, name, '=') >> value;)
             ::setenv(name.c_str(), value.c_str(), 1);
           // NOLINTEND(concurrency-mt-unsafe)
           const std::optional<sb::Launcher> found = sb::find_launcher();
           if (!found) return expected == "none";
           return expected ==
                  sb::detail::text(found->variable, ": ", found->rank, " of ", found->processes);
         })
      .succeeds();
}

TEST_CASE("Each launcher of several processes is recognised") {
  CHECK(finds_launcher("OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 PMIX_RANK=3",
                       "OMPI_COMM_WORLD_SIZE: 3 of 4"));
  CHECK(finds_launcher("PMI_SIZE=2 PMI_RANK=1", "PMI_SIZE: 1 of 2"));
  CHECK(finds_launcher("PMI_SIZE=8 PMI_RANK=5 SLURM_STEP_NUM_TASKS=1", "PMI_SIZE: 5 of 8"));
  CHECK(finds_launcher("MV2_COMM_WORLD_SIZE=2", "MV2_COMM_WORLD_SIZE: 0 of 2"));
  CHECK(finds_launcher("PMIX_RANK=2", "PMIX_RANK: 2 of 0"));
  CHECK(finds_launcher("SLURM_STEP_NUM_TASKS=4 PMIX_RANK=2", "SLURM_STEP_NUM_TASKS: 2 of 4"));
  CHECK(finds_launcher("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS: 0 of 4"));
  // srun, from an interactive shell.
  CHECK(finds_launcher("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4040 SLURM_PROCID=1",
                       "SLURM_STEP_NUM_TASKS: 0 of 4"));
  CHECK(finds_launcher("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4040 PMIX_RANK=0",
                       "SLURM_STEP_NUM_TASKS: 0 of 4"));
}

TEST_CASE("One process has no launcher, also in a Slurm allocation") {
  CHECK(finds_launcher("", "none"));
  CHECK(finds_launcher("SLURM_JOB_ID=7 SLURM_NTASKS=16 SLURM_NPROCS=16 SLURM_PROCID=0", "none"));
  CHECK(finds_launcher("SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", "none"));
  CHECK(finds_launcher("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4040 SLURM_PROCID=0", "none"));
  CHECK(finds_launcher("OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=3", "none"));
  CHECK(finds_launcher("PMI_SIZE=1 PMI_RANK=0 SLURM_STEP_NUM_TASKS=3", "none"));
}

}  // namespace
