#include <numeric>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/data/loader.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/store/ragged_writer.hpp>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

constexpr std::size_t changing_nodes = 60;

/// Pulls an epoch of rows `[2, 4]`, calls `meddle` while it holds each batch, and then compares
/// the batch's rows with `expected`.
template <class Source, class Meddle>
void check_loader_rows(const Source& source, const std::vector<float>& expected, Meddle meddle) {
  test::Random random(6);
  const auto sources = random.ids(300, changing_nodes);
  const auto graph = sb::Graph::from_edges(sources, random.ids(300, changing_nodes));
  std::vector<sb::NodeId> seeds(changing_nodes);
  std::iota(seeds.begin(), seeds.end(), 0);
  sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
  sb::Loader loader(ctx, sb::NeighborSampler(graph, {.fanouts = {3}}), source,
                    std::span<const sb::Label>(), seeds, {.batch_size = 6, .workers = 3});
  std::size_t batches = 0;
  for (const sb::Batch& batch : loader.epoch(0)) {
    meddle();
    REQUIRE(batch.features.layout == sb::Layout{batch.nodes.size(), 2, {.width = 4}});
    for (std::size_t i = 0; i < batch.nodes.size(); ++i) {
      const auto* row = reinterpret_cast<const float*>(batch.features.addresses[i]);
      CHECK(std::equal(row, row + 8, &expected[8UL * batch.nodes[i]]));
    }
    ++batches;
  }
  CHECK(batches == 10);
}

}  // namespace

TEST_CASE("A loader pads the rows of a ragged store", "[threads]") {
  const test::TempDir dir;
  test::Random random(1);
  sb::RaggedWriter writer(dir / "f.ragged", sb::DType::float32, {2, sb::dyn});
  std::vector<float> expected(8 * changing_nodes);
  for (std::size_t v = 0; v < changing_nodes; ++v) {
    const std::size_t length = v % 5;
    const std::vector<float> row = random.reals(2 * length);
    writer.append(row);
    std::copy_n(row.data(), length, &expected[8 * v]);
    std::copy_n(row.data() + length, length, &expected[(8 * v) + 4]);
  }
  check_loader_rows(writer.commit(), expected, [] {});
}

TEST_CASE("A loader keeps its commit of a live store that changes", "[threads]") {
  const test::TempDir dir;
  test::Random random(1);
  auto writer = sb::LiveWriter::create(dir / "f.live", sb::DType::float32, {2, 4});
  std::vector<float> latest;
  const auto rewrite = [&] {
    latest = random.reals(8 * changing_nodes);
    writer.write(0, latest);
    random.below(3) == 0 ? writer.compact() : writer.commit();
  };
  rewrite();
  const auto store = sb::LiveStore::open(dir / "f.live");
  check_loader_rows(store, std::vector(latest), rewrite);
  check_loader_rows(store.refreshed(), latest, [] {});
}
