// Each rank also runs the one process that the sharded table must equal.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sagebrush/sagebrush.hpp>
#include <utility>
#include <vector>

#include "support/embeddings.hpp"
#include "support/files.hpp"
#include "support/toy_dataset.hpp"
#include "support/world.hpp"

namespace {

using EmbeddingIds = std::vector<sb::NodeId>;

/// Steps `[first, end)` as ranks `[from, to)` take them, one after the other. A rank's ids are
/// distinct, as a batch's are, but meet other ranks'. In each step, one rank has none.
void train_as_ranks(sb::Context<sb::Cpu>& ctx, sb::Embedding& table, int from, int to,
                    std::size_t first, std::size_t end) {
  for (std::size_t step = first; step < end; ++step) {
    for (int each = from; each < to; ++each) {
      const auto rank = static_cast<std::size_t>(each);
      test::Random random((10 * step) + rank);
      EmbeddingIds ids = test::first_ids(table.rows());
      std::erase_if(ids, [&](sb::NodeId) { return random.below(3) == 0 || rank == step % 4; });
      std::reverse(ids.begin(), ids.end());
      test::pull_rows(ctx, table, ids, random);
    }
    table.step();
  }
}

}  // namespace

TEST_CASE("A sharded embedding trains to one process's bits") {
  const sb::Ranks& world = test::world();
  const int self = world.rank();
  const std::size_t rows = GENERATE(2U, 61U);  // Two rows leave some of four ranks with none.
  std::vector<std::uint32_t> parts(rows);
  for (std::size_t id = 0; id < rows; ++id) parts[id] = id % 5 == 0 ? 0 : 1;
  const std::vector<std::optional<sb::Ownership>> ownerships = {
      std::nullopt, sb::Ownership::ranges(rows, world.size()),
      sb::Ownership::parts(sb::Partition(parts, 2), world.size()), std::nullopt};

  sb::Context<sb::Cpu> ctx({.seed = 3, .threads = 1});
  for (std::size_t i = 0; i < ownerships.size(); ++i) {
    const sb::EmbeddingOptions options{rows, 5, test::sparse_optimizers.at(i)};
    sb::Embedding whole(ctx, options);
    sb::Embedding sharded(
        ctx, options,
        {.memory = self % 2 == 0 ? 0U : 250U, .ranks = world, .ownership = ownerships[i]});
    train_as_ranks(ctx, whole, 0, world.size(), 0, 5);
    train_as_ranks(ctx, sharded, self, self + 1, 0, 5);
    CHECK(test::rows_of(sharded) == test::rows_of(whole));
    CHECK(sharded.steps() == whole.steps());
  }
}

TEST_CASE("A sharded embedding merges duplicates, and each rank holds only its share") {
  const sb::Ranks& world = test::world();
  const auto ranks = static_cast<std::size_t>(world.size());
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::EmbeddingOptions options{.rows = 40, .width = 3, .optimizer = sb::SparseAdaGrad{1, 1}};
  sb::Embedding whole(ctx, options);
  const std::size_t before = ctx.budget().used();
  sb::Embedding sharded(ctx, options, {.ranks = world});
  CHECK(ctx.budget().used() - before == 40 / ranks * 6 * sizeof(float));

  test::Random random(1);
  const EmbeddingIds ids = random.ids(50 * ranks, 40);
  const std::vector<float> gradient = random.reals(3 * ids.size());
  test::send_gradient(ctx, whole, ids, gradient);
  const std::size_t first = 50 * static_cast<std::size_t>(world.rank());
  test::send_gradient(ctx, sharded, test::vector_of(std::span(ids).subspan(first, 50)),
                      test::vector_of(std::span(gradient).subspan(3 * first, 150)));
  whole.step();
  sharded.step();
  CHECK(test::relative_error(test::rows_of(sharded), test::rows_of(whole)) < 1e-6);

  sharded.assign(EmbeddingIds{7}, std::vector(3, static_cast<float>(world.rank())));
  CHECK(sharded.gather(EmbeddingIds{7}) == std::vector(3, static_cast<float>(ranks - 1)));
}

TEST_CASE("A saved embedding reopens on any number of ranks") {
  const sb::Ranks& world = test::world();
  const int self = world.rank();
  const test::TempDir dir;  // Each rank's own: only rank 0's is used together.
  sb::Context<sb::Cpu> ctx({.memory = sb::KiB(600), .threads = 1});  // The rows go in pieces.
  const sb::EmbeddingOptions options{.rows = 301, .width = 25};
  const auto trained = [&](const sb::Ranks& ranks, const char* name) {
    sb::Embedding table(ctx, options, {.memory = 2000, .ranks = ranks});
    const bool all = ranks.size() == 1;
    train_as_ranks(ctx, table, all ? 0 : self, all ? world.size() : self + 1, 0, 2);
    table.save(dir / name);
    return test::rows_of(table);
  };
  const std::vector<float> values = trained({}, "whole");
  trained(world, "sharded");
  CHECK(test::count_entries(dir.path()) == (self == 0 ? 2 : 1));
  for (const char* name : {"manifest.bin", "values.npy", "square.npy", "mean.npy"}) {
    const auto bytes_in = [&](const char* folder) { return test::read_file(dir / folder / name); };
    if (self == 0) CHECK((bytes_in("sharded") == bytes_in("whole")));
  }

  // One rank opens it alone, and the others together.
  const sb::Ranks some = world.split(self == 0 ? 0 : 1, self);
  CHECK(test::rows_of(sb::Embedding::open(ctx, dir / "whole", {.ranks = some})) == values);

  const auto resumed = [&](const sb::Ranks& ranks, int from, int to) {
    auto table = sb::Embedding::open(ctx, dir / "whole", {.memory = 2000, .ranks = ranks});
    train_as_ranks(ctx, table, from, to, 2, 4);
    return test::rows_of(table);
  };
  const std::vector<float> expected = resumed({}, 0, world.size());
  CHECK(resumed(world, self, self + 1) == expected);
}

TEST_CASE("What fails on one rank of an embedding throws on all") {
  const sb::Ranks& world = test::world();
  const bool culprit = world.rank() == 1;
  const test::TempDir dir;
  sb::Context<sb::Cpu> ctx({.memory = culprit ? sb::KiB(512) : 0, .threads = 1});
  const auto make = [&](const sb::EmbeddingOptions& options, std::size_t memory = 0) {
    return sb::Embedding(ctx, options, {.memory = memory, .ranks = world});
  };
  CHECK_FAILS(make({.rows = culprit ? 0U : 9U, .width = 2}), "0 rows");
  CHECK_FAILS(make({.rows = 9, .width = culprit ? 3U : 2U}), "differ");
  CHECK_FAILS(make({.rows = 9, .width = 2, .seed = culprit ? 1U : 0U}), "differ");
  CHECK_FAILS(make({.rows = 90, .width = 2}, culprit ? 10 : 0), "cannot cache one row");
  CHECK_FAILS(
      sb::Embedding(ctx, {9, 2}, {.ranks = world, .ownership = sb::Ownership::ranges(9, 3)}),
      "9 rows on 3 ranks");
  CHECK_FAILS(sb::Embedding::open(ctx, dir / "absent", {.ranks = world}), "not a saved");

  sb::Embedding table = make({.rows = 9, .width = 64});
  const std::vector<float> start = test::rows_of(table);
  const auto look_up = [&](const EmbeddingIds& ids) {
    sb::Tape tape(ctx);
    table(tape, ids);
  };
  CHECK_FAILS(look_up({culprit ? 9U : 0U}), "no row 9");
  CHECK_FAILS(look_up(EmbeddingIds(culprit ? 5000 : 1)), "budget", "activations");
  CHECK_FAILS(table.gather(EmbeddingIds(culprit ? 5000 : 1)), "budget", "in transit");
  CHECK_FAILS(table.assign(EmbeddingIds{0}, std::vector<float>(culprit ? 1 : 64)), "1 values");
  CHECK_FAILS(table.save(dir / "no/such"), "no/such");
  CHECK(test::rows_of(table) == start);
}

TEST_CASE("An overflow on one rank skips an embedding's step on all") {
  const sb::Ranks& world = test::world();
  sb::Context<sb::Cpu, sb::fp16> ctx({.threads = 1, .loss_scaling = {.initial = 1024}});
  sb::Embedding table(ctx, {.rows = 9, .width = 1}, {.ranks = world});
  const std::vector<float> start = test::rows_of(table);
  test::send_gradient(ctx, table, {static_cast<sb::NodeId>(world.rank())},
                      {world.rank() == 1 ? 100.F : 1.F});
  table.step();
  CHECK(test::rows_of(table) == start);
  CHECK(ctx.loss_scale() == 512);
}

TEST_CASE("A sharded embedding under replicas of a model follows one process, with dropout") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto trained_on = [&](const sb::Ranks& ranks) {
    sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
    // Adam would hide a gradient of the wrong size.
    sb::Embedding table(ctx, {test::ToyDataset::nodes, 4, sb::SparseSgd{.lr = 2}},
                        {.ranks = ranks});
    const sb::GraphSage model(ctx, {.in = 4, .hidden = 4, .classes = 3});
    sb::Sgd sgd(ctx, {.lr = 0.3F});
    sb::Replicas replicas(ctx, ranks);
    // The last batch has one seed, so all ranks but one have none.
    sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 2}}),
                      sb::NoFeatures(table.rows()), dataset.labels(), dataset.train().first(28),
                      {.batch_size = 9, .share = replicas.share()});
    for (const sb::Batch& batch : loader.epoch(0)) {
      sb::Tape tape(ctx);
      replicas.watch(tape);
      tape.input(batch);  // For its random numbers.
      const auto rows = dropout(table(tape, batch.nodes), 0.3F);
      tape.backward(cross_entropy(model(rows, batch.blocks), batch.labels));
      table.step();
      // In fp16, that step marks an overflow here, so no sum may be writing to it.
      const float own = std::exchange(ctx.gradients()[0], 1.F);
      replicas.sum_gradients();
      CHECK(ctx.gradients()[0] == static_cast<float>(ranks.size()));
      ctx.gradients()[0] = all_reduce(ranks, own);
      sgd.step();
    }
    std::vector<float> all = test::rows_of(table);
    all.insert(all.end(), ctx.parameters().begin(), ctx.parameters().end());
    return all;
  };
  CHECK(test::relative_error(trained_on(test::world()), trained_on({})) < 1e-5);
}
