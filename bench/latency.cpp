// Times a Predictor on one node at a time, for compare_latency.py.
//
//   latency DATASET PYG_WEIGHTS NODES.npy OUTPUTS.npy WARMUP FANOUT...
//
// The first WARMUP nodes are not timed. A fanout of -1 takes every neighbour.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/train/import_weights.hpp>
#include <span>
#include <string>
#include <vector>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 6) throw sb::Error("usage: DATASET WEIGHTS NODES OUTPUTS WARMUP FANOUT...");
  const auto nodes = sb::load_npy<sb::NodeId>(words[2]);
  const std::size_t warmup = std::stoul(words[4]);
  if (nodes.size() <= warmup) throw sb::Error("there are no nodes after the warm-up; list more");
  sb::PredictorOptions options;
  for (std::size_t i = 5; i < words.size(); ++i) options.fanouts.push_back(std::stoi(words[i]));

  const auto dataset = sb::Dataset::open(words[0]);
  const sb::Predictor predictor(sb::import_weights(sb::read_safetensors(words[1])), dataset,
                                options);
  // The peer loads all features first, so every page of the map is touched here too.
  sb::RowLease lease;
  volatile std::byte touched{};
  for (sb::NodeId node = 0; node < dataset.num_nodes(); ++node) {
    dataset.source().lend({&node, 1}, lease);
    for (std::size_t at = 0; at < dataset.source().row_bytes(); at += sb::KiB(4))
      touched = lease.addresses().front()[at];
  }
  static_cast<void>(touched);

  const std::size_t width = predictor.outputs();
  std::vector<float> outputs(nodes.size() * width);
  std::vector<double> times;
  times.reserve(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const auto start = std::chrono::steady_clock::now();
    predictor.predict({&nodes[i], 1}, std::span(outputs).subspan(i * width, width));
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (i >= warmup) times.push_back(time.count());
  }
  sb::save_npy(words[3], outputs, {nodes.size(), width});
  std::sort(times.begin(), times.end());
  std::printf("{\"sagebrush\": {\"p50_us\": %.1f, \"p99_us\": %.1f}}\n", times[times.size() / 2],
              times[times.size() * 99 / 100]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "latency: %s\n", error.what());
  return 1;
}
