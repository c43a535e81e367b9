// A Network's embedding on several ranks. The oracle is the same call in one process.

#include <cstring>
#include <memory>
#include <sagebrush/task/link_task.hpp>
#include <string>
#include <vector>

#include "support/embedded_runs.hpp"
#include "support/world.hpp"

namespace {

/// Too little for the whole table, which is then sharded, and for a shard, which goes to a file.
constexpr std::size_t sharding_memory = 2000;

sb::FitOptions embedded_on_ranks() {
  sb::FitOptions options{.fanouts = {3, 3},
                         .batch_size = 50,
                         .epochs = 2,
                         .optimizer = sb::AdamOptions{.lr = 0.05F, .epsilon = 1e-3F},
                         .workers = 0};
  options.ranks = test::world();
  return options;
}

}  // namespace

TEST_CASE("Ranks train an embedding as one process does, with the same bits wherever it lies") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const int way = GENERATE(0, 1, 2);
  sb::FitOptions options = embedded_on_ranks();
  const auto train = [&](test::EmbeddedRun<>&& run) {
    return way == 1 ? run.fit(sb::LinkTask(dataset), options) : run.fit(dataset, options);
  };
  if (way == 1) options.batch_size = 1200;
  options.ranks = {};
  const std::vector<float> alone = train(test::EmbeddedRun());

  options.ranks = test::world();
  if (way == 2 && test::world().size() % 2 == 0) options.parallel.stages = 2;
  const std::vector<float> replicated = train(test::EmbeddedRun());
  CHECK(test::relative_error(replicated, alone) < 1e-4);
  // One rank's lack of memory shards the table. The others then hold their shards in memory.
  if (test::world().rank() == 1) options.embedding.memory = sharding_memory;
  CHECK(train(test::EmbeddedRun()) == replicated);
}

TEST_CASE("Ranks may make different numbers of lookups in a sharded embedding") {
  using Large = test::LargeEmbedding;
  const sb::Dataset dataset = Large::dataset();
  sb::FitOptions options = Large::options();
  const std::vector<float> alone = test::EmbeddedRun(Large::stack()).fit(dataset, options);
  options.ranks = test::world();
  const bool is_tight = test::world().rank() == 0;
  test::EmbeddedRun run(Large::stack(),
                        {.seed = 5, .memory = sb::MiB(is_tight ? 4 : 256), .threads = 1});
  CHECK(test::relative_error(run.fit(dataset, options), alone) < 1e-4);
  if (test::world().size() == 2) CHECK(run.result.split_steps == (is_tight ? 2U : 0U));
}

TEST_CASE("Ranks that average their weights share one embedding") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options = embedded_on_ranks();
  options.optimizer = sb::SgdOptions{.lr = 1};
  const std::vector<float> summed = test::EmbeddedRun().fit(dataset, options);
  options.parallel.average_every = 1;  // With plain SGD, that is the same step.
  CHECK(test::relative_error(test::EmbeddedRun().fit(dataset, options), summed) < 1e-5);
}

TEST_CASE("Rank 0 alone saves a sharded embedding, which resumes on any number of ranks") {
  const test::ToyDataset folder;
  const test::TempDir own;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Ranks& ranks = test::world();
  const std::string mine = own.path().native();
  const std::vector<char> name = all_gather(
      ranks, ranks.rank() == 0 ? std::vector(mine.begin(), mine.end()) : std::vector<char>());
  const test::fs::path files = std::string(name.begin(), name.end());

  sb::FitOptions options = embedded_on_ranks();
  options.keep_best = GENERATE(true, false);
  options.embedding.memory = sharding_memory;
  std::vector<float> expected;
  std::shared_ptr<const sb::TrainingState> kept;
  {
    test::EmbeddedRun run;
    sb::FitOptions saving = options;
    saving.checkpoint_steps = 1;
    if (ranks.rank() == 0) {
      saving.on_checkpoint = [&](const sb::TrainingState& state) {
        sb::save_checkpoint(files / std::to_string(state.steps), run.model, state);
        if (state.steps == 4) kept = std::make_shared<const sb::TrainingState>(state);
      };
    }
    expected = run.fit(dataset, saving);
    CHECK_FAILS(sb::fit(run.model, dataset), "spread over", "same ranks");
    // The other ranks have dropped their models by now, or soon will.
    if (ranks.rank() == 0) sb::save_model(files / "model", run.model);
  }
  barrier(ranks);
  CHECK(test::all_values(sb::SavedModel::open(files / "model").weights) == expected);

  options.resume = kept ? kept : sb::SavedModel::open(files / "4").training;
  CHECK(test::EmbeddedRun().fit(dataset, options) == expected);
  options.embedding.memory = 0;
  CHECK(test::EmbeddedRun().fit(dataset, options) == expected);
  options.ranks = {};
  CHECK(test::relative_error(test::EmbeddedRun().fit(dataset, options), expected) < 1e-4);
  barrier(ranks);
}

TEST_CASE("Logged rows reach their ranks in rank order, whatever memory each log has") {
  const sb::Ranks& ranks = test::world();
  const auto owners = sb::Ownership::hashed(40, ranks.size());
  const bool to_owners = GENERATE(false, true);
  sb::Budget budget(sb::MiB(1));
  sb::detail::RowLog log(budget, "rows", sizeof(int), ranks.rank() == 0 ? 200 : 9000,
                         test::fs::temp_directory_path());
  std::vector<int> expected;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    for (int i = 0; i < 90 - (20 * rank); ++i) {
      const auto node = static_cast<sb::NodeId>(7 * i % 40);
      const int value = (1000 * rank) + i;
      if (rank == ranks.rank()) std::memcpy(log.add(node).data(), &value, sizeof(value));
      if (!to_owners || owners.owner(node) == ranks.rank())
        expected.insert(expected.end(), {static_cast<int>(node), value});
    }
  }
  std::vector<int> seen;
  log.replay(ranks, to_owners ? &owners : nullptr,
             [&](std::span<const sb::NodeId> nodes, const std::byte* rows) {
               for (std::size_t i = 0; i < nodes.size(); ++i)
                 seen.insert(seen.end(),
                             {static_cast<int>(nodes[i]), reinterpret_cast<const int*>(rows)[i]});
             });
  CHECK(seen == expected);
}
