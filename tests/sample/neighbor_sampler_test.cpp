#include <map>
#include <numeric>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <set>

#include "support/graph_file.hpp"
#include "support/inputs.hpp"

static_assert(sb::Sampler<sb::NeighborSampler>);

namespace {

using Nodes = std::vector<sb::NodeId>;

/// Node 0, with in-edges from nodes 1 to `degree`.
sb::Graph star(std::size_t degree) {
  Nodes leaves(degree);
  std::iota(leaves.begin(), leaves.end(), 1);
  return sb::Graph::from_edges(leaves, Nodes(degree, 0));
}

/// The graph's ids of what a block's destination drew, ascending.
Nodes drawn(const sb::Sample& sample, const sb::Block& block, std::size_t destination) {
  Nodes ids;
  for (const sb::NodeId local : block.neighbors(destination)) ids.push_back(sample.nodes()[local]);
  std::sort(ids.begin(), ids.end());
  return ids;
}

/// What node 0 of a star draws under each of many keys.
std::vector<Nodes> draws(std::size_t degree, int fanout, std::uint64_t count) {
  const sb::NeighborSampler sampler(star(degree), {.fanouts = {fanout}});
  sb::Sample sample;
  std::vector<Nodes> all;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    sampler.sample({Nodes{0}, sb::RandomKey(seed)}, sample);
    all.push_back(drawn(sample, sample.blocks()[0], 0));
  }
  return all;
}

}  // namespace

TEST_CASE("Sampled blocks are compact and hold only the graph's edges") {
  test::Random random(GENERATE(1U, 2U, 3U));
  const auto graph = sb::Graph::from_edges(random.ids(30'000, 4000), random.ids(30'000, 4000));
  const std::vector fanouts = {6, sb::all_neighbors, 0, 2};
  const sb::NeighborSampler sampler(graph, {.fanouts = fanouts});
  sb::Sample sample;
  for (const sb::NodeId count : {40U, 3U, 0U}) {  // Reuse must leave nothing behind.
    Nodes seeds(count);
    std::iota(seeds.begin(), seeds.end(), 100);
    sampler.sample({seeds, sb::RandomKey(count)}, sample);
    CHECK(test::vector_of(sample.seeds()) == seeds);
    REQUIRE(sample.blocks().size() == 4);

    std::set<sb::NodeId> reached(seeds.begin(), seeds.end());
    std::size_t faults = 0;
    for (std::size_t hop = 0; hop < 4; ++hop) {
      const sb::Block& block = sample.blocks()[3 - hop];
      CHECK(block.num_destinations() == reached.size());
      for (std::size_t v = 0; v < block.num_destinations(); ++v) {
        const Nodes got = drawn(sample, block, v);
        const auto all = graph.neighbors(sample.nodes()[v]);
        if (got.size() != std::min(all.size(), static_cast<std::size_t>(fanouts[hop]))) ++faults;
        if (!std::includes(all.begin(), all.end(), got.begin(), got.end())) ++faults;
        reached.insert(got.begin(), got.end());
      }
      CHECK(block.num_sources() == reached.size());
    }
    CHECK(faults == 0);
    CHECK(sample.nodes().size() == reached.size());
  }
}

TEST_CASE("Every subset of neighbours is equally likely") {
  // The last is a share large enough for the one-pass algorithm.
  const auto [degree, fanout, subsets] =
      GENERATE(std::tuple(4U, 2, 6U), std::tuple(7U, 3, 35U), std::tuple(18U, 16, 153U));
  std::map<Nodes, double> seen;
  for (const Nodes& subset : draws(degree, fanout, std::uint64_t{60} * subsets)) ++seen[subset];
  REQUIRE(seen.size() == subsets);
  std::vector<double> counts(subsets);
  std::transform(seen.begin(), seen.end(), counts.begin(), [](auto& s) { return s.second; });
  CHECK(test::looks_uniform(counts));
}

TEST_CASE("A node of degree 100000 draws evenly and without repeats") {
  const auto [fanout, rounds] = GENERATE(std::pair(10, 2000U), std::pair(5000, 6U));
  std::vector<double> by_range(100);
  std::vector<double> by_remainder(100);
  for (const Nodes& subset : draws(100'000, fanout, rounds)) {
    REQUIRE(std::set(subset.begin(), subset.end()).size() == static_cast<std::size_t>(fanout));
    for (const sb::NodeId leaf : subset) {
      ++by_range[(leaf - 1) / 1000];
      ++by_remainder[leaf % 100];
    }
  }
  CHECK(test::looks_uniform(by_range));
  CHECK(test::looks_uniform(by_remainder));
}

TEST_CASE("A draw depends on the hop and the node but not on the rest of the batch") {
  test::Random random(1);
  const auto graph = sb::Graph::from_edges(random.ids(9000, 100), random.ids(9000, 100));
  const sb::NeighborSampler sampler(graph, {.fanouts = {5, 5}});
  sb::Sample alone;
  sb::Sample repeated;
  sampler.sample({Nodes{5}, sb::RandomKey(3)}, alone);
  sampler.sample({Nodes{1, 1, 5}, sb::RandomKey(3)}, repeated);
  CHECK(test::vector_of(repeated.seeds()) == Nodes{1, 1, 5});
  CHECK(drawn(repeated, repeated.blocks()[1], 2) == drawn(alone, alone.blocks()[1], 0));
  CHECK(drawn(repeated, repeated.blocks()[1], 0) == drawn(repeated, repeated.blocks()[1], 1));
  CHECK(drawn(alone, alone.blocks()[0], 0) != drawn(alone, alone.blocks()[1], 0));
}

TEST_CASE("Edges past 2 to the 32 are sampled") {
  const test::TempDir dir;
  constexpr std::uint64_t many = (std::uint64_t{1} << 32U) + 3;
  const auto graph =
      sb::Graph::open(test::write_graph_v1(dir / "g", {0, many, many, many, many + 3}, {1, 2, 3}));
  CHECK(graph.num_edges() == many + 3);
  CHECK(graph.degree(0) == many);
  sb::Sample sample;
  sb::NeighborSampler(graph, {.fanouts = {3}}).sample({Nodes{3, 0}, {}}, sample);
  CHECK(drawn(sample, sample.blocks()[0], 0) == Nodes{1, 2, 3});
  CHECK(drawn(sample, sample.blocks()[0], 1) == Nodes{0, 0, 0});
}

TEST_CASE("A sampler refuses bad fanouts and seeds and hops") {
  sb::Sample sample;
  CHECK_FAILS(sb::NeighborSampler(star(2), {.fanouts = {}}), "no fanouts");
  CHECK_FAILS(sb::NeighborSampler(star(2), {.fanouts = {3, -2}}), "fanout of -2");
  CHECK_FAILS(sb::NeighborSampler(star(2)).sample({Nodes{0, ~0U}, {}}, sample), "no node -1");
  sample.start(Nodes{0});
  CHECK_FAILS(sample.add_hop([](auto, sb::Hop&) {}), "1 offsets for 1 destinations");
}
