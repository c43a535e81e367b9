// Sets of graphs and BatchNorm on several ranks. The oracle is the same run in one process.

#include "support/combinations.hpp"
#include "support/graph_sets.hpp"
#include "support/world.hpp"

TEST_CASE("Ranks share BatchNorm's statistics, also where one cuts a graph into pieces") {
  const sb::Dataset dataset = test::some_rings(5000);
  const sb::StackOptions model{.hidden = 16, .arch = sb::Arch::gin, .readout = sb::Readout::mean};
  const test::GraphRun alone = test::train_graphs(dataset, model, sb::MiB(64));
  const sb::FitOptions options{.ranks = test::world()};
  test::check_same_training(test::train_graphs(dataset, model, sb::MiB(64), options), alone);
  const test::GraphRun cut = test::train_graphs(dataset, model, sb::KiB(2560), options);
  CHECK(cut.result.plan.part_rows < 2500);
  test::check_same_training(cut, alone);

  // With SGD, averaging after every step is the same as summing the gradients.
  test::check_same_training(
      test::train_graphs(dataset, model, sb::MiB(64),
                         {.ranks = test::world(), .parallel = {.average_every = 1}}),
      alone);
  CHECK_FAILS(test::train_graphs(dataset, model, sb::MiB(64),
                                 {.ranks = test::world(), .parallel = {.stages = 2}}),
              "a pipeline cannot train on a set of graphs");
}

TEST_CASE("Ranks share BatchNorm's statistics over the seeds of a batch of nodes") {
  const sb::Dataset dataset = test::communities();
  const sb::StackOptions model{.hidden = 16, .arch = sb::Arch::gin};
  test::check_same_training(
      test::train_graphs(
          dataset, model, sb::MiB(64),
          {.batch_size = 26, .ranks = test::world(), .parallel = {.micro_batches = 2}}),
      test::train_graphs(dataset, model, sb::MiB(64), {.batch_size = 26}));
}
