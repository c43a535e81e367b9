#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/graph/build.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <thread>
#include <vector>

#include "cuda/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"

namespace {

using SamplerContext = sb::Context<sb::Cuda>;

/// Every array of a sample, each after its length.
std::vector<double> sampler_contents(const sb::Sample& sample) {
  std::vector<double> all;
  const auto add = [&](auto values) {
    all.push_back(static_cast<double>(values.size()));
    all.insert(all.end(), values.begin(), values.end());
  };
  add(sample.seeds());
  add(sample.nodes());
  for (const sb::Block& block : sample.blocks()) {
    add(block.nodes());
    add(block.edges().offsets);
    add(block.edges().sources);
    add(block.edges().weights);
    add(block.edge_ids());
  }
  return all;
}

template <class S>
std::vector<double> sampler_draw(const S& sampler, const sb::SampleRequest& request) {
  sb::Sample sample;
  sampler.sample(request, sample);
  return sampler_contents(sample);
}

}  // namespace

TEST_CASE("The GPU sampler gives exactly the CPU sampler's blocks") {
  SKIP_WITHOUT_GPU();
  SamplerContext ctx({.memory = sb::MiB(1)});
  const sb::Graph plain = test::skewed_graph(250, 3000);
  const sb::Graph weighted = plain.with_weights(test::Random(1).reals(plain.num_edges()));
  REQUIRE(plain.degree(0) > 60);
  const test::Nodes seeds = {7, 0, 7, 249, 120, 3};
  sb::Sample reused;
  // Fanouts of 3 and of 40 take the two ways to draw a subset.
  for (const std::vector<int>& fanouts : {std::vector{3, 2, 2}, {40}, {0, -1}, {2, 0}}) {
    for (const bool replace : {false, true}) {
      CAPTURE(fanouts, replace);
      const sb::Graph& graph = replace == (fanouts.size() == 2) ? weighted : plain;
      const sb::DeviceNeighborSampler sampler(ctx, graph, {fanouts, replace});
      const sb::NeighborSampler oracle(graph, {fanouts, replace});
      CHECK(sampler.most_rows_per_seed() == oracle.most_rows_per_seed());
      for (const std::size_t count : {6U, 0U, 1U}) {
        const sb::SampleRequest request{.seeds = std::span(seeds).first(count),
                                        .key = sb::RandomKey(count),
                                        .edge_ids = count != 1};
        sampler.sample(request, reused);
        CHECK(sampler_contents(reused) == sampler_draw(oracle, request));
      }
    }
  }
}

TEST_CASE("The GPU sampler takes any graph and treats unknown seeds as the CPU's does") {
  SKIP_WITHOUT_GPU();
  SamplerContext ctx({.memory = sb::MiB(1)});
  const test::TempDir folder;
  const sb::Graph counted = test::skewed_graph(60, 500);
  counted.save(folder / "plain");
  sb::build_graph_file(folder / "plain", folder / "graph", {.compress = true});
  const test::Nodes ends = {0, 1, 2};
  const test::Nodes seeds = {2, 59, 0};
  const sb::SampleRequest request{.seeds = seeds, .edge_ids = true};
  for (const sb::Graph& graph : {sb::Graph::open(folder / "graph"), sb::Graph::from_edges({}, {}),
                                 sb::Graph::from_edges(ends, ends)}) {
    CHECK(sampler_draw(sb::DeviceNeighborSampler(ctx, graph), request) ==
          sampler_draw(sb::NeighborSampler(graph), request));
  }
  const test::Nodes unknown = {60};
  CHECK_FAILS(sampler_draw(sb::DeviceNeighborSampler(ctx, counted), {.seeds = unknown}),
              "no node 60");
  CHECK_FAILS(sb::DeviceNeighborSampler(ctx, counted, {.fanouts = {-2}}), "a fanout of -2");
  const sb::Reservation full(ctx.device_budget(), "others",
                             ctx.device_budget().limit() - ctx.device_budget().used() - 100);
  CHECK_FAILS(sb::DeviceNeighborSampler(ctx, counted), "the graph takes", "sample on the host");
}

TEST_CASE("Threads share a GPU sampler") {
  SKIP_WITHOUT_GPU();
  SamplerContext ctx;
  const sb::Graph graph = test::skewed_graph(100, 900);
  const sb::DeviceNeighborSampler sampler(ctx, graph, {.fanouts = {3, 3}});
  const sb::NeighborSampler oracle(graph, {.fanouts = {3, 3}});
  const test::Nodes seeds = test::first_nodes(8);
  std::vector<int> right(3);
  std::vector<std::thread> threads;
  threads.reserve(right.size());
  for (std::size_t t = 0; t < right.size(); ++t) {
    threads.emplace_back([&, t] {
      for (std::size_t i = 0; i < 4; ++i) {
        const sb::SampleRequest request{.seeds = seeds, .key = sb::RandomKey((4 * t) + i)};
        right[t] += sampler_draw(sampler, request) == sampler_draw(oracle, request) ? 1 : 0;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == std::vector{4, 4, 4});
}
