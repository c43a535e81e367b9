#pragma once

// How a loader and a memory plan reach a device that has memory of its own.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush {

/// Where features wait for the model. All but the first two need a backend with a device.
enum class FeaturePlace : std::uint8_t {
  automatic,  ///< With a device: the first of `device`, `cached` and `pinned` that fits.
  host,       ///< In memory or on the disk. A device gets a copy of each batch's rows.
  device,     ///< All in the device's memory.
  cached,     ///< Hot rows in the device's memory, over the host's, over the disk.
  pinned,     ///< All in host memory that the device reads directly.
  unified,    ///< All in memory whose pages move to the device when they are first needed.
};

constexpr std::string_view name_of(FeaturePlace place) {
  constexpr std::array<std::string_view, 6> names = {"auto",   "host",   "device",
                                                     "cached", "pinned", "unified"};
  return names.at(static_cast<std::size_t>(place));
}

class AnySampler;
class Graph;

namespace detail {

struct Expansion;

/// The most that a batch has, for working out what it takes on a device.
struct BatchSize {
  std::size_t layers = 0;
  std::size_t rows = 0;
  std::size_t edges = 0;
  std::size_t row_bytes = 0;       ///< Of a row that is copied; 0 if the device has the rows.
  std::size_t edge_row_bytes = 0;  ///< 0 if there are no edge features.
};

/// Takes the batches of one of a loader's slots to the device, beside the work that runs there.
/// The four calls come in this order, one at a time, and any may be left out.
class BatchUploader {
 public:
  BatchUploader() = default;
  BatchUploader(const BatchUploader&) = delete;
  BatchUploader& operator=(const BatchUploader&) = delete;
  virtual ~BatchUploader() = default;

  /// Starts to copy what kernels will read. `blocks` are the batch's. Rows that were the host's
  /// are replaced, in both, by their copies.
  virtual void send(Batch& batch, std::span<Block> blocks) = 0;
  /// On the model's thread: its work from now on waits for the copies. The thread does not.
  virtual void hand_over() = 0;
  /// On the model's thread: its work from now on does not read the batch.
  virtual void retire() noexcept = 0;
  /// Blocks until the device has finished with the batch. A failure shows in the next send().
  virtual void reclaim() noexcept = 0;
};

/// A backend offers one as `accelerator()`. Only the ranges are thread-safe.
class Accelerator {
 public:
  Accelerator() = default;
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  virtual ~Accelerator() = default;

  virtual Budget& budget() = 0;
  virtual std::unique_ptr<BatchUploader> uploader() = 0;

  /// The bytes of host memory that one uploader's buffers take.
  virtual std::size_t uploader_bytes() const = 0;
  /// The device memory that an uploader's copy of a batch takes.
  virtual std::size_t batch_bytes(const BatchSize& size) const = 0;
  /// The device's scratch space for a batch's backward pass.
  virtual std::size_t backward_bytes(const BatchSize& size) const = 0;
  /// What sampler() takes for its copy of a graph.
  virtual std::size_t graph_bytes(const Graph& graph) const = 0;
  /// The most that a cache, or the loading of a table, takes from either budget to move rows of
  /// this size.
  virtual std::size_t transfer_bytes(std::size_t row_bytes) const = 0;

  /// The whole store in `device`, `pinned` or `unified` memory. It is loaded unless it is there.
  virtual AnySource table(const AnySource& store, FeaturePlace place) = 0;
  /// Where a table of the store is, for as long as a source holds one.
  virtual std::optional<FeaturePlace> place_of(const AnySource& store) const = 0;
  /// A cache on the device. Its `slots` stand in for `options.bytes`.
  virtual AnySource cache(AnySource rows, std::size_t slots, RowCacheOptions options) = 0;
  /// For a loader with no plan: the best place that leaves room in both budgets.
  virtual AnySource place(const AnySource& store) = 0;
  /// A sampler on the device that draws what a uniform NeighborSampler of these fanouts does. Its
  /// graph has yet to be loaded.
  virtual AnySampler sampler(const Expansion& draws) = 0;

  virtual void open_range(const char* name) = 0;
  virtual void close_range() = 0;
  /// The fraction of the last moments in which the device ran a kernel, if its driver tells.
  virtual std::optional<double> busy() = 0;
};

/// Null for a backend that computes on the host.
template <class Ctx>
Accelerator* accelerator_of([[maybe_unused]] Ctx& ctx) {
  if constexpr (requires { ctx.backend().accelerator(); }) {
    return &ctx.backend().accelerator();
  } else {
    return nullptr;
  }
}

/// Names a scope of the calling thread to the device's profiler, if there is a device.
class Range {
 public:
  Range(Accelerator* accelerator, const char* name) : accelerator_(accelerator) {
    if (accelerator_ != nullptr) accelerator_->open_range(name);
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() {
    if (accelerator_ != nullptr) accelerator_->close_range();
  }

 private:
  Accelerator* accelerator_;
};

}  // namespace detail
}  // namespace sagebrush
