// Counts the bytes that cross between ranks while they sample and fetch one epoch's rows.
//
//   mpirun -n RANKS remote_bytes DATASET BATCH_SIZE FANOUT...
//
// The batch size is the global one. Each rank takes the training nodes that it owns.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <iterator>
#include <numeric>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/dist/heat.hpp>
#include <sagebrush/dist/mpi.hpp>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/graph/partitioners.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <string>
#include <vector>

namespace sb = sagebrush;

namespace {

/// By all the ranks so far.
std::uint64_t total_sent(const sb::Ranks& ranks) {
  barrier(ranks);
  const std::vector<std::uint64_t> sent = ranks.bytes_sent();
  return all_reduce(ranks, std::accumulate(sent.begin(), sent.end(), std::uint64_t{0}));
}

struct Experiment {
  sb::Ranks ranks;
  sb::Dataset dataset;
  sb::AnySampler sampler;
  std::size_t batch_size = 1;

  void run(const char* name, const sb::Ownership& ownership, double mirror_share) const {
    const sb::AnyFeatureStore& store = dataset.features();
    std::vector<sb::NodeId> seeds;
    std::copy_if(dataset.train().begin(), dataset.train().end(), std::back_inserter(seeds),
                 [&](sb::NodeId node) { return ownership.owner(node) == ranks.rank(); });
    const auto mirrors = static_cast<std::size_t>(mirror_share * static_cast<double>(store.size()));
    std::vector<float> heat;
    if (mirrors != 0) heat = sampled_heat(dataset.graph(), sampler, seeds, {batch_size});

    sb::Budget budget(sb::usable_memory() / static_cast<std::size_t>(ranks.size()));
    const std::uint64_t at_start = total_sent(ranks);
    const auto table =
        sb::ShardedTable::load(budget, ranks, store, ownership,
                               {.mirror_bytes = mirrors * store.row_bytes(), .heat = heat});
    const std::uint64_t loaded = total_sent(ranks);

    // Not the key of the heat's trial batches, which the mirrors would know by heart.
    sb::detail::Schedule schedule(sampler, seeds, sb::RandomKey(1),
                                  {.batch_size = batch_size, .shuffle = true});
    schedule.set_epoch(0);
    sb::Sample sample;
    sb::RowLease lease;
    std::size_t rows = 0;
    for (std::size_t batch = 0; batch < schedule.batches(); ++batch) {
      sampler.sample(schedule.part(batch, sample.scratch().nodes).request(), sample);
      table.lend(sample.nodes(), lease);
      rows += sample.nodes().size();
    }
    const std::uint64_t fetched = total_sent(ranks);
    rows = all_reduce(ranks, rows);
    if (ranks.rank() != 0) return;
    std::printf(R"({"ranks": %d, "ownership": "%s", "mirrors": %g, "rows": %zu, )"
                R"("setup_bytes": %zu, "epoch_bytes": %zu})"
                "\n",
                ranks.size(), name, mirror_share, rows, std::size_t{loaded - at_start},
                std::size_t{fetched - loaded});
  }
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3) throw sb::Error("usage: DATASET BATCH_SIZE FANOUT...");
  std::vector<int> fanouts;
  for (std::size_t i = 2; i < words.size(); ++i) fanouts.push_back(std::stoi(words[i]));
  const sb::Mpi mpi;
  const sb::Ranks& ranks = mpi.world();
  const auto size = static_cast<std::size_t>(ranks.size());
  const auto dataset = sb::Dataset::open(words[0]);
  const sb::Graph& graph = dataset.graph();
  const Experiment experiment{ranks, dataset, sb::NeighborSampler(graph, {.fanouts = fanouts}),
                              std::max<std::size_t>(std::stoul(words[1]) / size, 1)};

  std::vector<std::uint32_t> part_of(graph.num_nodes());
  if (ranks.rank() == 0) {
    const sb::Partition parts = partition(graph, {.parts = size});
    std::copy(parts.assignment().begin(), parts.assignment().end(), part_of.begin());
  }
  broadcast(ranks, std::span(part_of));
  const auto hashed = sb::Ownership::hashed(graph.num_nodes(), ranks.size());
  const auto parts = sb::Ownership::parts(sb::Partition(part_of, size), ranks.size());
  for (const double mirror_share : {0.0, 0.1}) {
    experiment.run("hashed", hashed, mirror_share);
    experiment.run("parts", parts, mirror_share);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "remote_bytes: %s\n", error.what());
  return 1;
}
