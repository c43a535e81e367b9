// Neighbour sampling with block building, on random graphs of two sizes. One thread.

#include <sagebrush/sample/neighbor_sampler.hpp>

#include "inputs.hpp"

namespace bench {
namespace {

void neighbor_sampling(benchmark::State& state) {
  constexpr std::size_t mean_degree = 20;
  const std::size_t nodes = argument(state, 0);
  const auto graph =
      sb::Graph::from_edges(random_ids(nodes * mean_degree, nodes, 1),
                            random_ids(nodes * mean_degree, nodes, 2), {.num_nodes = nodes});
  const sb::NeighborSampler sampler(graph, {.fanouts = {15, 10, 5}});
  sb::Sample sample;
  std::uint64_t batch = 0;
  double edges = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const auto seeds = random_ids(argument(state, 1), nodes, ++batch);
    sampler.sample({seeds, sb::RandomKey(batch)}, sample);
    for (const sb::Block& block : sample.blocks()) edges += static_cast<double>(block.num_edges());
  }
  state.counters["edges"] = {edges, benchmark::Counter::kIsRate};
}

BENCHMARK(neighbor_sampling)
    ->ArgNames({"nodes", "seeds"})
    ->ArgsProduct({{100'000, 1'000'000}, {64, 1024}})
    ->Unit(benchmark::kMillisecond)
    ->MinWarmUpTime(0.1);

}  // namespace
}  // namespace bench
