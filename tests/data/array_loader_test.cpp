#include <chrono>
#include <future>
#include <numeric>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/data/array_loader.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sagebrush/store/any_feature_writer.hpp>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"

namespace {

constexpr std::size_t ring_nodes = 2000;
constexpr std::size_t ring_width = 1024;

/// Each node has edges from five others, and its id as every feature. Node 150 has `hub` more.
sb::Dataset ring_on_disk(const std::filesystem::path& file, std::size_t hub = 0) {
  std::vector<sb::NodeId> from(hub);
  std::iota(from.begin(), from.end(), sb::NodeId{1100});
  std::vector<sb::NodeId> to(hub, 150);
  std::vector<sb::Label> labels;
  sb::AnyFeatureWriter writer(file, sb::DType::int16, {ring_nodes, ring_width});
  for (sb::NodeId node = 0; node < ring_nodes; ++node) {
    for (const sb::NodeId step : {1U, 7U, 50U, 333U, 901U}) {
      from.push_back(static_cast<sb::NodeId>((node + step) % ring_nodes));
      to.push_back(node);
    }
    labels.push_back(static_cast<sb::Label>(node % 3));
    const std::vector<float> row(ring_width, static_cast<float>(node));
    writer.write(node, std::as_bytes(std::span(row)), sb::DType::float32);
  }
  std::vector<sb::NodeId> train(200);
  std::iota(train.begin(), train.end(), sb::NodeId{0});
  return sb::Dataset::from(sb::Graph::from_edges(from, to), writer.commit(), {.labels = labels},
                           {.train = train});
}

std::vector<std::int64_t> edge_index_of(const sb::Block& block) {
  std::vector<std::int64_t> index(block.edges().sources.begin(), block.edges().sources.end());
  for (std::size_t row = 0; row < block.num_destinations(); ++row)
    index.insert(index.end(), block.neighbors(row).size(), static_cast<std::int64_t>(row));
  return index;
}

/// Draws nothing until it is let go.
struct HeldBackSampler {
  sb::NeighborSampler sampler;
  std::shared_future<void> go;

  std::size_t layers() const { return sampler.layers(); }
  void sample(const sb::SampleRequest& request, sb::Sample& out) const {
    go.wait();
    sampler.sample(request, out);
  }
};

}  // namespace

TEST_CASE("An ArrayLoader's batches are a Loader's, and outlive it", "[threads]") {
  const test::TempDir dir;
  const sb::Dataset dataset = ring_on_disk(dir / "x.npy");
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 2}});
  const std::size_t memory = GENERATE(sb::MiB(3), sb::MiB(64));
  std::vector<sb::ArrayBatch> held;
  {
    sb::ArrayLoader loader(
        dataset, sampler, dataset.train(),
        {.batch_size = 4, .seed = 5, .memory = memory, .dtype = sb::DType::float32});
    loader.start(0);
    CHECK(loader.next().has_value());
    loader.start(2);
    while (std::optional<sb::ArrayBatch> batch = loader.next()) held.push_back(std::move(*batch));
    REQUIRE(held.size() == loader.size());
    CHECK((loader.counters().misses != 0) == (memory == sb::MiB(3)));
    loader.start(3);
  }

  sb::Context<sb::Cpu> ctx({.seed = 5, .memory = sb::MiB(64), .threads = 1});
  sb::Loader plain(ctx, sampler, dataset.source(), dataset.labels(), dataset.train(),
                   {.batch_size = 4});
  for (const sb::Batch& batch : plain.epoch(2)) {
    const sb::ArrayBatch& arrays = held.at(batch.index);
    REQUIRE(std::ranges::equal(arrays.nodes, batch.nodes));
    CHECK(std::ranges::equal(arrays.labels, batch.labels.values()));
    CHECK(arrays.layers.at(0).index == edge_index_of(batch.blocks[0]));
    CHECK(arrays.layers.at(1).index == edge_index_of(batch.blocks[1]));
    CHECK(arrays.hop_edges == std::vector<std::size_t>{12, 2 * arrays.hop_nodes.at(1)});
    REQUIRE(arrays.features.shape == sb::Extents{batch.nodes.size(), ring_width});
    const auto* const values = reinterpret_cast<const float*>(arrays.features.data.get());
    std::vector<float> expected;
    for (const sb::NodeId node : batch.nodes)
      expected.insert(expected.end(), ring_width, static_cast<float>(node));
    CHECK(std::equal(expected.begin(), expected.end(), values));
  }
}

TEST_CASE("An ArrayLoader's features make room for a late batch with a hub", "[threads]") {
  const test::TempDir dir;
  const sb::Dataset dataset = ring_on_disk(dir / "x.npy", 400);
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {-1}});
  const auto loader_with = [&](std::size_t memory) {
    return sb::ArrayLoader(dataset, sampler, dataset.train(),
                           {.batch_size = 2, .shuffle = false, .memory = memory});
  };
  const auto check_epoch = [](sb::ArrayLoader& loader, std::uint64_t epoch) {
    std::int64_t seed = 0;
    loader.start(epoch);
    for (; const std::optional<sb::ArrayBatch> batch = loader.next(); seed += 2) {
      REQUIRE(batch->nodes.front() == seed);
      CHECK((batch->nodes.size() > 400) == (seed == 150));
      const auto* const values = reinterpret_cast<const std::int16_t*>(batch->features.data.get());
      CHECK(values[(batch->nodes.size() * ring_width) - 1] == batch->nodes.back());
    }
    CHECK(seed == 200);
  };
  // The features start in a cache, and with the last budget in their map.
  for (const std::size_t memory : {sb::MiB(3), sb::MiB(4), sb::MiB(5)}) {
    sb::ArrayLoader loader = loader_with(memory);
    check_epoch(loader, 0);
    const std::size_t misses = loader.counters().misses;
    check_epoch(loader, 1);
    CHECK(misses != 0);
    CHECK(loader.counters().misses >= misses);
  }
  sb::ArrayLoader small = loader_with(sb::MiB(2));
  CHECK_THROWS_AS(check_epoch(small, 0), sb::BudgetError);
  CHECK_THROWS_AS(check_epoch(small, 1), sb::BudgetError);
}

TEST_CASE("An ArrayLoader gives -1 for any negative label") {
  const auto graph = sb::Graph::from_edges(std::vector<sb::NodeId>{0}, std::vector<sb::NodeId>{1});
  const auto dataset = sb::Dataset::from(graph, sb::MemoryStore(std::vector<float>{1, 2}, {1}),
                                         {.labels = {-100, 1}});
  sb::ArrayLoader loader(dataset, sb::NeighborSampler(graph), std::vector<sb::NodeId>{0, 1},
                         {.shuffle = false});
  loader.start(0);
  CHECK(loader.next().value_or(sb::ArrayBatch()).labels == std::vector<std::int64_t>{-1, 1});
}

TEST_CASE("An ArrayLoader's wait can be given up, and its errors reach the caller", "[threads]") {
  const auto graph = sb::Graph::from_edges(std::vector<sb::NodeId>{0}, std::vector<sb::NodeId>{1});
  const auto values = std::make_shared<const std::vector<float>>(std::vector<float>{1, -1});
  const auto dataset = sb::Dataset::from(
      graph,
      sb::MemoryStore::view(std::as_bytes(std::span(*values)), sb::DType::float32, {1}, values));
  CHECK(values.use_count() == 2);
  std::promise<void> go;
  sb::ArrayLoader loader(dataset, HeldBackSampler{sb::NeighborSampler(graph), go.get_future()},
                         std::vector<sb::NodeId>{0, 1},
                         {.batch_size = 1, .shuffle = false, .dtype = sb::DType::uint8});
  CHECK_FALSE(loader.next().has_value());
  loader.start(0);
  CHECK_FALSE(loader.wait_for(std::chrono::milliseconds(5)));
  go.set_value();
  CHECK(loader.next().has_value());
  CHECK_FAILS(loader.next(), "row 1 holds -1", "uint8");
  CHECK_FALSE(loader.next().has_value());
}

TEST_CASE("An ArrayLoader names the data that it cannot batch") {
  const auto graph = sb::Graph::from_edges(std::vector<sb::NodeId>{0}, std::vector<sb::NodeId>{1});
  const sb::MemoryStore rows(std::vector<float>{1, 2}, {1});
  const auto load = [](const sb::Dataset& dataset) {
    return sb::ArrayLoader(dataset, sb::NeighborSampler(dataset.graph()), {}).size();
  };
  CHECK(load(sb::Dataset::from(graph, rows)) == 0);
  CHECK_FAILS(load(sb::Dataset::from(graph.with_edge_times({3}), rows)), "TemporalSampler");
  CHECK_FAILS(load(sb::Dataset::from(graph, rows).with_graph_offsets({0, 2})), "set of graphs");
  const sb::GraphTypes types({{"user", 1}, {"movie", 1}}, {{0, "rates", 1}});
  CHECK_FAILS(load(sb::Dataset::from(graph.with_types(types), rows)), "node types");

  const auto three = sb::Dataset::from(graph, sb::MemoryStore(std::vector<float>{1, 2, 3}, {1}));
  const auto load_with = [&](std::size_t nodes) {
    const auto other = sb::Graph::from_edges(std::vector<sb::NodeId>{1}, std::vector<sb::NodeId>{0},
                                             {.num_nodes = nodes});
    return sb::ArrayLoader(three, sb::NeighborSampler(other), {}).size();
  };
  CHECK(load(three) == 0);
  CHECK(load_with(3) == 0);
  CHECK_FAILS(load_with(2), "the sampler's graph has 2", "num_nodes = 3");
  CHECK_FAILS(load_with(4), "the sampler's graph has 4");
}

TEST_CASE("Rows are written and gathered in a type that is chosen at run time") {
  const test::TempDir dir;
  std::vector<double> values(std::size_t{3} * 100'000);  // More than is converted at a time.
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 251);
  sb::AnyFeatureWriter writer(dir / "x.npy", sb::DType::uint8, {100'000, 3});
  const auto write = [&] { writer.write(0, std::as_bytes(std::span(values)), sb::DType::float64); };
  CHECK_FAILS(writer.check_room(1, 100'000), "passes the end");
  values.back() = 0.5;
  CHECK_FAILS(write(), "row 99999 holds 0.5");
  CHECK_FAILS(writer.commit(), "has not been written");
  values.back() = 9;
  write();
  const sb::AnyFeatureStore store = writer.commit();
  CHECK_FAILS(write(), "has committed");

  std::vector<sb::NodeId> ids(store.size());
  std::iota(ids.begin(), ids.end(), sb::NodeId{0});
  std::vector<double> read(values.size());
  store.gather(ids, sb::DType::float64, std::as_writable_bytes(std::span(read)));
  CHECK(std::ranges::equal(read, values));
  CHECK_FAILS(store.gather(ids, sb::DType::float32, {}), "room for 0");
}
