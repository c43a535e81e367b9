#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/store/file_reader.hpp"

namespace sagebrush {

/// Which rows a planned cache keeps.
enum class Caching : std::uint8_t {
  automatic,  ///< No cache if the features fit the budget. If not, `look_ahead` or `sweep`.
  look_ahead,
  sieve,
  lru,
  degree,     ///< A fixed set: the nodes that are the source of the most edges.
  presample,  ///< A fixed set: the nodes that trial batches read most often.
  /// The first layer's sums for many batches, each time from one pass over the file. Evaluation and
  /// inference take it for `look_ahead`.
  sweep,
};

constexpr std::string_view name_of(Caching caching) {
  constexpr std::array<std::string_view, 7> names = {"auto",   "look-ahead", "sieve", "lru",
                                                     "degree", "presample",  "sweep"};
  return names.at(static_cast<std::size_t>(caching));
}

/// Two loader threads, so that one can sample while the other waits for the disk. A GPU leaves the
/// cores idle, so it gets one for each of the context's threads but one, up to 16.
inline constexpr std::size_t automatic_workers = ~std::size_t{0};

/// How features reach memory. No choice here changes a result, but for rounding on a GPU.
struct StorageOptions {
  ReadMethod reader = ReadMethod::automatic;
  Caching cache = Caching::automatic;
  /// Where layer-wise inference keeps a layer's outputs, in a file with no name.
  std::filesystem::path scratch = detail::default_scratch_folder;
  /// With `cached`, `cache` is the policy on the device.
  FeaturePlace place = FeaturePlace::automatic;
};

/// How a device's budget is divided, in bytes.
struct DevicePlan {
  std::size_t budget = 0;  ///< 0: there is no device.
  std::size_t fixed = 0;   ///< Parameters, optimizer state, scratch space and a sampler's graph.
  std::size_t activations = 0;
  std::size_t batches = 0;   ///< The copies of the batches in flight, and a sampler's work.
  std::size_t features = 0;  ///< The whole table, or the cache.
  std::size_t cache_rows = 0;
  bool samples = false;       ///< Whether neighbours are drawn on the device.
  bool keeps_blocks = false;  ///< Whether they stay there, so that a step copies only its seeds.
};

/// How a budget is divided, in bytes, and what follows from that.
struct MemoryPlan {
  std::size_t budget = 0;
  std::size_t fixed = 0;  ///< The graph, labels, parameters, optimizer state and scratch space.
  std::size_t activations = 0;
  std::size_t batches = 0;   ///< The loader's samples and staging buffers.
  std::size_t features = 0;  ///< The whole mapped store, or the cache and its reader.

  bool in_place = true;  ///< Whether the store is read where it is mapped, with no cache.
  std::size_t cache_rows = 0;
  std::size_t sweep_parts = 0;  ///< If not 0, there is no cache: a sweep serves about this many.
  std::size_t batch_size = 0;   ///< This rank's seeds in a batch; for subgraphs, an average.
  std::size_t part_size = 0;    ///< Seeds at a time. Below the batch size, gradients accumulate.
  std::size_t part_rows = 0;    ///< The most input rows in a part.
  std::size_t part_edges = 0;
  std::size_t part_candidates = 0;  ///< The most nodes that a layer-wise sampler lists at once.
  std::size_t workers = 0;

  FeaturePlace place = FeaturePlace::host;
  /// With a device, the shares above are the host's alone, and its `activations` are the outputs
  /// that evaluation reads back.
  DevicePlan device{};
};

struct StorageCounters {
  ReadMethod reader = ReadMethod::mmap;
  std::size_t cache_hits = 0;
  std::size_t cache_misses = 0;
  std::size_t reads = 0;
  std::size_t bytes_read = 0;  ///< By the reader; a store that is read in place counts nothing.
  double stalled_seconds = 0;  ///< The time that the model waited for batches.
  std::size_t device_cache_hits = 0;
  std::size_t device_cache_misses = 0;
};

}  // namespace sagebrush
