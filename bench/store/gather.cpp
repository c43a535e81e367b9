// FeatureStore::gather of random rows into floats, from a file in the page cache. One thread.

#include <unistd.h>

#include <filesystem>
#include <sagebrush/store/feature_store.hpp>

#include "inputs.hpp"

namespace bench {
namespace {

/// The file is unlinked at once, and lives as long as its map.
template <class T>
sb::FeatureStore<T> temporary_store(std::size_t rows, std::size_t width) {
  const auto path =
      std::filesystem::temp_directory_path() / ("sagebrush-" + std::to_string(::getpid()) + ".npy");
  auto writer = sb::FeatureStore<T>::create(path, rows, {width});
  const std::size_t chunk = 1024;
  const std::vector<float> ones(chunk * width, 1);
  for (std::size_t first = 0; first < rows; first += chunk) {
    writer.write(first, std::span(ones).first(std::min(chunk, rows - first) * width));
  }
  auto store = writer.commit();
  std::filesystem::remove(path);
  return store;
}

template <class T>
void gather(benchmark::State& state) {
  const std::size_t width = argument(state, 0);
  const auto store = temporary_store<T>(sb::MiB(256) / (width * sizeof(T)), width);
  const std::vector<sb::NodeId> ids =
      random_ids(sb::MiB(128) / (width * sizeof(float)), store.size(), 1);
  Tensors tensors;
  const sb::Rows<float> out = tensors.make({ids.size(), width}).by_node();
  store.gather(ids, out);  // Maps the pages.
  for ([[maybe_unused]] auto iteration : state) {
    store.gather(ids, out);
    benchmark::ClobberMemory();
  }
  report_rate(state, "rows", ids.size());
  report_rate(state, "bytes_out", out.size() * sizeof(float));
}

void widths(benchmark::internal::Benchmark* b) {
  b->ArgName("elements")->Arg(100)->Arg(2048)->Unit(benchmark::kMillisecond);
}

BENCHMARK(gather<float>)->Apply(widths);
BENCHMARK(gather<sb::fp16>)->Apply(widths);
BENCHMARK(gather<std::uint8_t>)->Apply(widths);

}  // namespace
}  // namespace bench
