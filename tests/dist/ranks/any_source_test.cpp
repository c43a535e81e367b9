// Ranks on a dataset whose rows are sharded or in memory. The oracle is the same rows in a file.

#include <memory>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/toy_dataset.hpp"
#include "support/world.hpp"

namespace {

struct RunOnSource {
  std::vector<float> parameters;
  double test_loss = 0;
  std::vector<float> outputs;  ///< Only on rank 0.
  std::shared_ptr<const sb::TrainingState> first_checkpoint;
};

/// Trains and evaluates on all ranks, and then infers on rank 0 alone.
RunOnSource run_on_source(const sb::Dataset& folder, const sb::AnySource& source,
                          sb::FitOptions options = {}) {
  const auto dataset =
      sb::Dataset::from(folder.graph(), source, {.labels = test::vector_of(folder.labels())},
                        {test::vector_of(folder.train()), test::vector_of(folder.val()),
                         test::vector_of(folder.test())});
  sb::Context<sb::Cpu> ctx({.seed = 3, .memory = sb::MiB(64), .threads = 1});
  const sb::GraphSage model(ctx, {.in = 6, .hidden = 8, .classes = 3});
  RunOnSource run;
  options.fanouts = {3, 2};
  options.batch_size = 37;
  options.steps = 6;
  options.ranks = test::world();
  options.checkpoint_steps = 2;
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    if (!run.first_checkpoint) run.first_checkpoint = std::make_shared<sb::TrainingState>(state);
  };
  sb::fit(model, dataset, options);
  run.parameters = test::vector_of(ctx.parameters());
  run.test_loss = sb::evaluate(model, dataset, dataset.test(), {.ranks = test::world()}).loss;
  if (test::world().rank() == 0) {
    const test::TempDir dir;
    run.outputs = sb::infer(model, dataset, dataset.val(), dir / "out.npy")
                      .gather<float>(test::first_nodes(dataset.val().size()));
  }
  return run;
}

}  // namespace

TEST_CASE("Ranks train, resume, evaluate and infer on rows that are sharded, or in memory") {
  const test::ToyDataset folder;
  const auto opened = sb::Dataset::open(folder.path());
  const RunOnSource expected = run_on_source(opened, opened.source());
  sb::Budget budget(sb::MiB(64));
  const auto sharded = [&](const sb::ShardOptions& options) {
    return sb::ShardedTable::load(budget, test::world(), opened.features(),
                                  sb::Ownership::hashed(opened.num_nodes(), test::world().size()),
                                  options);
  };
  const auto check = [&](const sb::AnySource& source) {
    sb::FitOptions resuming{.storage = {.cache = sb::Caching::lru}};
    resuming.resume = expected.first_checkpoint;
    for (const sb::FitOptions& options : {sb::FitOptions(), resuming}) {
      const RunOnSource run = run_on_source(opened, source, options);
      CHECK(run.parameters == expected.parameters);
      CHECK(run.test_loss == expected.test_loss);
      CHECK(run.outputs == expected.outputs);
    }

    sb::RowLease lease;
    source.lend(test::first_nodes(source.size()), lease);
    const bool stages = lease.bytes() > source.size() * sizeof(void*);
    CHECK(source.memory().staging_per_row == (stages ? source.row_bytes() : 0));
  };
  check(sharded({}));
  check(sharded({.memory = 500}));  // Each shard lies in a file.
  check(sharded({.layout = sb::ShardLayout::chunked}));
  check(sb::MemoryStore(opened.source().gather<float>(test::first_nodes(opened.num_nodes())), {6}));
}
