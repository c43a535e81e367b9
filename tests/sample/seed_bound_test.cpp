// The bound on one seed's sample. The oracle is the samples themselves.

#include <sagebrush/data/schedule.hpp>
#include <sagebrush/sample/detail/seed_bound.hpp>
#include <vector>

#include "support/inputs.hpp"
#include "support/samplers.hpp"

namespace {

/// Node 0 is a hub with parallel edges, and a few nodes hear from it.
sb::Graph graph_with_hub() {
  test::Random random(9);
  std::vector<sb::NodeId> sources = random.ids(1000, 200);
  std::vector<sb::NodeId> destinations = random.ids(500, 200);
  destinations.resize(sources.size(), 0);
  return sb::Graph::from_edges(sources, destinations, {.num_nodes = 200});
}

/// The most rows and edges at each hop, over every seed of an epoch on its own.
sb::detail::SeedBound largest_drawn(const sb::AnySampler& sampler,
                                    std::span<const sb::NodeId> seeds) {
  const std::size_t hops = sampler.layers();
  sb::detail::SeedBound most{std::vector<std::size_t>(hops + 1, 1), std::vector<std::size_t>(hops)};
  sb::detail::Schedule schedule(sampler, seeds, sb::RandomKey(1), {.batch_size = 20});
  schedule.set_epoch(0);
  std::vector<sb::NodeId> room;
  sb::Sample sample;
  for (std::size_t number = 0; number < schedule.parts(); ++number) {
    sb::detail::Part part = schedule.part(number, room);
    part.count = 1;
    for (part.first = 0; part.first < part.batch.size(); ++part.first) {
      sampler.sample(part.request(), sample);
      for (std::size_t hop = 0; hop < hops; ++hop) {
        const sb::Block& block = sample.blocks()[hops - 1 - hop];
        most.rows[hop + 1] = std::max(most.rows[hop + 1], block.num_sources());
        most.edges[hop] = std::max(most.edges[hop], block.num_edges());
      }
    }
  }
  return most;
}

std::vector<sb::NodeId> every_node_of(const sb::Graph& graph) {
  std::vector<sb::NodeId> nodes(graph.num_nodes());
  std::iota(nodes.begin(), nodes.end(), sb::NodeId{0});
  return nodes;
}

}  // namespace

TEST_CASE("No seed's sample passes its sampler's bound") {
  const sb::Graph graph = graph_with_hub();
  const std::vector<sb::NodeId> seeds = every_node_of(graph);
  std::vector<test::NamedSampler> samplers = test::every_sampler(graph);
  samplers.push_back(
      {"replace", sb::NeighborSampler(graph, {.fanouts = {30, 9, 4}, .replace = true})});
  samplers.push_back(
      {"rule",
       sb::NeighborSampler(graph, {.fanouts = {2, 0, 3}, .fanout_rule = fanout_by_degree(graph)})});
  samplers.push_back({"deep", sb::LadiesSampler(graph, {.layers = 4, .nodes = 2})});
  for (const auto& [name, sampler] : samplers) {
    INFO(name);
    const sb::detail::SeedBound drawn = largest_drawn(sampler, seeds);
    const auto expansion = sampler.expansion(20).value_or(sb::detail::Expansion{graph, {}});
    // The last search has no room for any neighbour.
    for (const sb::detail::SeedBound& bound :
         {bound_by_settings(expansion), sb::detail::SeedSearch(expansion, 1000).bound(seeds),
          sb::detail::SeedSearch(expansion, 1).bound(seeds)}) {
      for (std::size_t hop = 0; hop < sampler.layers(); ++hop) {
        CHECK(drawn.rows[hop + 1] <= bound.rows.at(hop + 1));
        CHECK(drawn.edges[hop] <= bound.edges.at(hop));
      }
    }
  }
}

TEST_CASE("With every neighbour, the bound on a seed's edges is exact") {
  const sb::Graph graph = graph_with_hub();
  const sb::NeighborSampler sampler(graph, {.fanouts = {-1, -1, -1}});
  const sb::detail::Expansion expansion = sampler.expansion(1);
  for (const sb::NodeId seed : every_node_of(graph)) {
    CHECK(sb::detail::SeedSearch(expansion, 1000).bound({&seed, 1}).edges ==
          largest_drawn(sampler, {&seed, 1}).edges);
  }
}

TEST_CASE("Layer-wise samplers draw the same with no room to list their candidates") {
  const sb::Graph graph = graph_with_hub();
  const std::vector<sb::NodeId> seeds = {5, 0, 17, 5, 120};
  const sb::LayerSamplerOptions options{.layers = 3, .nodes = 25};
  for (const sb::AnySampler& sampler : {sb::AnySampler(sb::LadiesSampler(graph, options)),
                                        sb::AnySampler(sb::FastGcnSampler(graph, options))}) {
    sb::Sample listed;
    sb::Sample merged;
    sampler.sample({seeds, sb::RandomKey(4)}, listed);
    REQUIRE(
        sb::detail::sample_within(sampler, {seeds, sb::RandomKey(4)}, {.candidates = 1}, merged));
    CHECK(test::vector_of(merged.nodes()) == test::vector_of(listed.nodes()));
    for (std::size_t i = 0; i < options.layers; ++i) {
      const sb::Adjacency edges = merged.blocks()[i].edges();
      const sb::Adjacency expected = listed.blocks()[i].edges();
      CHECK(test::vector_of(edges.sources) == test::vector_of(expected.sources));
      CHECK(test::relative_error(edges.weights, expected.weights) < 1e-6);
    }
  }
}

TEST_CASE("Every sampler stops at the limit on a sample's edges") {
  const sb::Graph graph = graph_with_hub();
  const std::vector<sb::NodeId> seeds = every_node_of(graph);
  for (const auto& [name, sampler] : test::every_sampler(graph)) {
    INFO(name);
    sb::detail::Schedule schedule(sampler, seeds, sb::RandomKey(1), {.batch_size = 50});
    schedule.set_epoch(0);
    std::vector<sb::NodeId> room;
    sb::Sample sample;
    const sb::SampleRequest request = schedule.part(0, room).request();
    CHECK_FALSE(sb::detail::sample_within(sampler, request, {.edges = 5}, sample));
    CHECK(sb::detail::sample_within(sampler, request, {.edges = 2000}, sample));
  }
}
