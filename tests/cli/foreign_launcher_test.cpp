// The program under a launcher that it cannot join. These hold with MPI and without.

#include <string>

#include "cli/run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

test::Ran train_with_variables(const test::TempDir& folder, const std::string& variables) {
  return run_program(folder, "train . --steps 1 --no-eval", "export " + variables, "timeout 60");
}

TEST_CASE("Under a launcher that it cannot join, every process refuses to train") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  for (const std::string rank : {"0", "1"}) {
    const test::Ran ran =
        train_with_variables(folder, "MV2_COMM_WORLD_SIZE=2 MV2_COMM_WORLD_RANK=" + rank);
    CHECK(ran.status != 0);
    CHECK(ran.out == test::nothing);
    CHECK(test::lacking(ran.err, {"started 2 processes", "each would train alone",
                                  "unset MV2_COMM_WORLD_SIZE"}) == test::nothing);
  }
}

TEST_CASE("One process trains in a Slurm allocation of many tasks") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  CHECK(train_with_variables(folder, "SLURM_JOB_ID=7 SLURM_NTASKS=16 SLURM_PROCID=0").status == 0);
}

}  // namespace
