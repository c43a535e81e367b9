#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/batch_uploader.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/nvml.hpp"
#include "sagebrush/cuda/device_cache.hpp"
#include "sagebrush/cuda/neighbor_sampler.hpp"
#include "sagebrush/cuda/tables.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/store/accelerator.hpp"

namespace sagebrush::detail::gpu {

/// The GPU as loaders and memory plans see it.
class Gpu final : public Accelerator {
 public:
  Gpu(Budget& host, Engine& engine) : host_(host), engine_(engine) {}

  Budget& budget() override { return engine_.budget; }

  std::unique_ptr<BatchUploader> uploader() override {
    return std::make_unique<CudaBatchUploader>(host_, engine_);
  }

  std::size_t uploader_bytes() const override { return UploadRing::ring_bytes(host_); }

  std::size_t batch_bytes(const BatchSize& size) const override {
    return CudaBatchUploader::device_bytes(size);
  }

  /// Reversing a block sorts its edges by source, with copies of the keys and the values.
  std::size_t backward_bytes(const BatchSize& size) const override { return 32 * size.edges; }

  std::size_t graph_bytes(const Graph& graph) const override {
    return DeviceGraph::bytes_for(graph);
  }

  AnySampler sampler(const Expansion& draws) override {
    return DeviceNeighborSampler(engine_, draws);
  }

  std::size_t transfer_bytes(std::size_t row_bytes) const override {
    return CopyStream::transfer_bytes(host_, row_bytes);
  }

  AnySource table(const AnySource& store, FeaturePlace place) override {
    std::shared_ptr<Loaded> loaded = find(store);
    if (loaded == nullptr || loaded->table.place() != place) {
      loaded = std::make_shared<Loaded>(host_, engine_, store, place);
      std::erase_if(tables_, [](const auto& table) { return table.expired(); });
      tables_.insert(tables_.begin(), loaded);
    }
    return TableSource({loaded, &loaded->table});
  }

  std::optional<FeaturePlace> place_of(const AnySource& store) const override {
    const std::shared_ptr<Loaded> loaded = find(store);
    return loaded == nullptr ? std::nullopt : std::optional(loaded->table.place());
  }

  AnySource cache(AnySource rows, std::size_t slots, RowCacheOptions options) override {
    const auto sizes = CacheSizes::with_slots(slots, options.policy, rows.row_bytes(), rows.size());
    return DeviceCache(host_, engine_, rows, sizes, std::move(options));
  }

  /// A table leaves a quarter of the GPU's free budget, and a cache half.
  AnySource place(const AnySource& store) override {
    if (const std::optional<FeaturePlace> place = place_of(store)) return table(store, *place);
    const std::size_t free = budget().limit() - budget().used();
    if (store.size() * store.row_bytes() <= free / 4 * 3) return table(store, FeaturePlace::device);
    return AnySource(DeviceCache::within(host_, engine_, store, {.bytes = free / 2}));
  }

  void open_range(const char* name) override { nvtxRangePushA(name); }
  void close_range() override { nvtxRangePop(); }

  std::optional<double> busy() override {
    engine_.make_current();
    return (meter_ ? *meter_ : meter_.emplace()).busy();
  }

 private:
  struct Loaded {
    Loaded(Budget& host, Engine& engine, const AnySource& from, FeaturePlace place)
        : store(from), table(host, engine, from, place) {}

    AnySource store;
    ResidentTable table;
  };

  std::shared_ptr<Loaded> find(const AnySource& store) const {
    for (const std::weak_ptr<Loaded>& table : tables_) {
      std::shared_ptr<Loaded> loaded = table.lock();
      if (loaded && loaded->store.is_same(store)) return loaded;
    }
    return nullptr;
  }

  Budget& host_;
  Engine& engine_;
  std::vector<std::weak_ptr<Loaded>> tables_;  // The newest first.
  std::optional<UseMeter> meter_;
};

}  // namespace sagebrush::detail::gpu
