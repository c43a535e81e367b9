// Times temporal sampling with block building on one thread, for compare_temporal.py.
//
//   temporal_rate FOLDER last|uniform BATCH_SIZE FANOUT...
//
// FOLDER is a dataset with edge times, and has `seeds.npy` and `seed_times.npy`.

#include <cstdio>
#include <ctime>
#include <exception>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/sample/temporal_sampler.hpp>
#include <string>
#include <vector>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 4) throw sb::Error("usage: FOLDER last|uniform BATCH_SIZE FANOUT...");
  const auto dataset = sb::Dataset::open(words[0], {.labelled = false});
  const auto seeds = sb::load_npy<sb::NodeId>(dataset.folder() / "seeds.npy");
  const auto times = sb::load_npy<sb::Time>(dataset.folder() / "seed_times.npy");
  const std::size_t size = std::stoul(words[2]);
  if (size == 0 || seeds.size() < 2 * size || times.size() != seeds.size())
    throw sb::Error("give at least two batches of seeds, with a time for each");
  sb::TemporalSamplerOptions options{
      {}, words[1] == "last" ? sb::Temporal::last : sb::Temporal::uniform};
  for (std::size_t i = 3; i < words.size(); ++i) options.fanouts.push_back(std::stoi(words[i]));
  const sb::TemporalSampler sampler(dataset.graph(), options);

  sb::Sample sample;
  const auto draw = [&](std::size_t batch) {
    sampler.sample({.seeds = std::span(seeds).subspan(batch * size, size),
                    .key = sb::RandomKey(batch),
                    .times = std::span(times).subspan(batch * size, size)},
                   sample);
    return sample.nodes().size();
  };
  draw(0);  // This one sorts the edges.
  const std::size_t batches = (seeds.size() / size) - 1;
  std::size_t rows = 0;
  const std::clock_t start = std::clock();
  for (std::size_t batch = 1; batch <= batches; ++batch) rows += draw(batch);
  const double ms = 1000 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  std::printf("{\"sample_ms\": %.3f, \"rows\": %zu}\n", ms / static_cast<double>(batches),
              rows / batches);
} catch (const std::exception& error) {
  std::fprintf(stderr, "temporal_rate: %s\n", error.what());
  return 1;
}
