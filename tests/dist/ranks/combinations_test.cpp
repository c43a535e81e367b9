// Tasks, architectures and inputs on several ranks. The oracle is the same run in one process.

#include "support/combinations.hpp"

#include <sagebrush/dist/sharded_table.hpp>

#include "support/estimates.hpp"
#include "support/world.hpp"

TEST_CASE("Tasks, architectures and inputs all train on ranks, in parts, and resume there") {
  for (const test::Combination& combination : test::combinations(true)) {
    INFO(combination.name());
    const test::CombinationRunner runner(combination);
    test::Circumstances how{.ranks = test::world()};
    if (test::world().size() == 2) {
      how.memory = runner.run_in_parts(test::world()).first;
    } else {  // Each rank has so few items that no budget which can evaluate would split them.
      how.parallel.micro_batches = 2;
    }
    const test::Trained shared = runner.run(how);
    CHECK(all_reduce(test::world(), shared.result.split_steps) != 0);
    test::check_within_rounding(shared, runner.run({}));
    how.stop_after = 3;
    test::check_same_bits(runner.run(how), shared);
  }
}

TEST_CASE("Links train in pipelines, on sharded features, and with averaged parameters") {
  const test::CombinationRunner runner({test::Goal::links, sb::Arch::sage, test::Inputs::features});
  const sb::Ranks& ranks = test::world();
  const test::Trained alone = runner.run({});
  test::check_within_rounding(runner.run({.ranks = ranks, .parallel = {.stages = 2}}), alone);

  sb::Budget budget(sb::MiB(64));
  const test::TempDir folder;
  const std::size_t nodes = runner.dataset().num_nodes();
  sb::save_npy(folder / "rows.npy",
               runner.dataset().source().gather<float>(test::first_nodes(nodes)), {nodes, 6});
  const auto shards =
      sb::ShardedTable::load(budget, ranks, sb::AnyFeatureStore::open(folder / "rows.npy"),
                             sb::Ownership::hashed(nodes, ranks.size()));
  test::check_within_rounding(runner.run({.ranks = ranks, .parallel = {.shards = shards}}), alone);

  // With SGD, averaging after every step is the same as summing the gradients.
  test::check_within_rounding(runner.run({.ranks = ranks, .parallel = {.average_every = 1}}),
                              alone);
}
