// Ranks that divide inference. The oracle is one process.

#include <cstddef>
#include <cstdint>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/world.hpp"

namespace {

sb::Dataset dataset_to_infer(std::size_t nodes, sb::Extents row) {
  test::Random random(4);
  const std::vector<sb::NodeId> from = random.ids(3 * nodes, nodes);
  const std::vector<sb::NodeId> to = random.ids(3 * nodes, nodes);
  std::vector<float> values = random.reals(nodes * sb::detail::element_count(row));
  return sb::Dataset::from(sb::Graph::from_edges(from, to, {.num_nodes = nodes}),
                           sb::MemoryStore(std::move(values), std::move(row)));
}

}  // namespace

TEST_CASE("Ranks divide each layer of inference, and all get the rows of one process") {
  // Every layer gathers in the smaller budget.
  const sb::StackOptions options = GENERATE(
      sb::StackOptions{.shape = {12}, .hidden = 8, .layers = 3},
      sb::StackOptions{.shape = {12}, .hidden = 8, .arch = sb::Arch::gat},
      sb::StackOptions{.shape = {2, 3}, .hidden = 4, .layers = 3, .arch = sb::Arch::gcn},
      sb::StackOptions{.shape = {12}, .reduce = sb::Reduce::max, .max_after_weights = true});
  const sb::Dataset dataset = dataset_to_infer(1500, options.shape);
  sb::StackOptions with_classes = options;
  with_classes.classes = 3;
  for (const std::size_t memory : {sb::MiB(64), sb::MiB(5)}) {
    // Their budgets differ, and so would their own plans.
    sb::Context<sb::Cpu> ctx(
        {.memory = test::world().rank() == 1 ? memory : sb::MiB(64), .threads = 1});
    const sb::Network model(ctx, sb::ModelSpec::stack(with_classes));
    for (const std::vector<sb::NodeId>& nodes :
         {test::first_nodes(1500), test::Random(2).ids(200, 1500), std::vector<sb::NodeId>{9}}) {
      for (const std::size_t layers : {0U, 1U}) {
        const sb::FloatArray alone = sb::infer(model, dataset, nodes, {.layers = layers});
        const sb::FloatArray shared =
            sb::infer(model, dataset, nodes, {.layers = layers, .ranks = test::world()});
        CHECK(shared.shape == alone.shape);
        CHECK(test::relative_error(shared.values, alone.values) < 1e-5);
      }
    }
  }
}

TEST_CASE("Inference asks other ranks for each row of a sharded table at most twice") {
  constexpr std::size_t nodes = 20'000;
  test::Random random(4);
  const std::vector<sb::NodeId> from = random.ids(10 * nodes, nodes);
  const std::vector<sb::NodeId> to = random.ids(10 * nodes, nodes);
  const sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = nodes});
  const test::TempDir folder;
  sb::save_npy(folder / "rows.npy", random.reals(nodes * 120), {nodes, 120});
  const auto file = sb::AnyFeatureStore::open(folder / "rows.npy");
  sb::Budget budget(sb::MiB(64));
  const auto table = sb::ShardedTable::load(budget, test::world(), file,
                                            sb::Ownership::hashed(nodes, test::world().size()),
                                            {.layout = sb::ShardLayout::distributed});
  const auto outputs = [&](const sb::AnySource& source, std::size_t memory) {
    sb::Context<sb::Cpu> ctx({.memory = memory, .threads = 1});
    return sb::infer(sb::GraphSage(ctx, {.in = 120, .hidden = 4, .classes = 2}),
                     sb::Dataset::from(graph, source), test::first_nodes(nodes),
                     {.ranks = test::world()})
        .values;
  };
  const std::vector<float> expected = outputs(file, sb::MiB(64));
  for (const std::size_t memory : {sb::MiB(64), sb::MiB(11)}) {
    const std::size_t before = table.counters().misses;
    CHECK(test::relative_error(outputs(table, memory), expected) < 1e-5);
    // A rank reads a row of its share as a neighbour, and may again as the node itself. To gather
    // would be to read it about 11 times.
    const auto ranks = static_cast<std::size_t>(test::world().size());
    CHECK(table.counters().misses - before <=
          (2 * (nodes / ranks) * (ranks - 1) / ranks) + (nodes / 100));
  }
}

TEST_CASE("Ranks that cannot infer together all say why") {
  const sb::Dataset dataset = dataset_to_infer(300, {4});
  const bool is_last = test::world().rank() + 1 == test::world().size();
  const auto error_of = [&](std::uint64_t seed, const std::vector<sb::NodeId>& nodes,
                            sb::InferOptions options = {}) -> std::string {
    sb::Context<sb::Cpu> ctx({.seed = seed, .memory = sb::MiB(64), .threads = 1});
    options.ranks = test::world();
    try {
      sb::infer(sb::GraphSage(ctx, {.in = 4, .classes = 2}), dataset, nodes, options);
    } catch (const sb::Error& error) {
      return error.what();
    }
    return "";
  };
  CHECK(test::lacking(error_of(is_last ? 1 : 0, {1, 2}), {"weights"}) == test::nothing);
  CHECK(test::lacking(error_of(0, {1, is_last ? 3U : 2U}), {"listed nodes"}) == test::nothing);
  sb::InferOptions failing;
  if (is_last) failing.on_progress = [](double) { throw sb::Error("one rank has failed"); };
  CHECK(test::lacking(error_of(0, test::first_nodes(300), failing), {"one rank has failed"}) ==
        test::nothing);
  CHECK(error_of(0, {1, 2}).empty());
}
