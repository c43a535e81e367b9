// Times neighbour sampling with block building on a dataset, for compare_sampling.py.
//
//   sampling_rate DATASET THREADS BATCH_SIZE BATCHES FANOUT...
//
// Each thread samples whole batches, as a loader's workers do.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>
#include <sagebrush/core/detail/thread_pool.hpp>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/schedule.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <string>
#include <vector>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 5) throw sb::Error("usage: DATASET THREADS BATCH_SIZE BATCHES FANOUT...");
  const auto dataset = sb::Dataset::open(words[0]);
  sb::detail::ThreadPool pool(std::stoul(words[1]));
  const std::size_t batches = std::stoul(words[3]);
  std::vector<int> fanouts;
  for (std::size_t i = 4; i < words.size(); ++i) fanouts.push_back(std::stoi(words[i]));

  const sb::AnySampler sampler = sb::NeighborSampler(dataset.graph(), {.fanouts = fanouts});
  sb::detail::Schedule schedule(sampler, dataset.train(), sb::RandomKey(),
                                {std::stoul(words[2]), 0, true, true});
  if (schedule.batches() == 0) throw sb::Error("the dataset has less than one batch");
  schedule.set_epoch(0);

  std::vector<sb::Sample> samples(pool.size());
  std::atomic<std::size_t> rows = 0;
  std::atomic<std::size_t> edges = 0;
  const auto sample_one = [&](std::size_t batch, std::size_t thread) {
    sb::Sample& sample = samples[thread];
    sampler.sample(schedule.part(batch % schedule.batches(), sample.scratch().nodes).request(),
                   sample);
    rows += sample.nodes().size();
    for (const sb::Block& block : sample.blocks()) edges += block.num_edges();
  };
  pool.run(3 * pool.size(), sample_one);
  rows = edges = 0;

  const auto start = std::chrono::steady_clock::now();
  pool.run(batches, sample_one);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("{\"sample_ms\": %.3f, \"rows\": %zu, \"edges\": %zu}\n",
              time.count() / static_cast<double>(batches), rows / batches, edges / batches);
} catch (const std::exception& error) {
  std::fprintf(stderr, "sampling_rate: %s\n", error.what());
  return 1;
}
