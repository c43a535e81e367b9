#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <utility>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/row_kernels.hpp"
#include "sagebrush/store/detail/host_source.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush {
namespace detail::gpu {

class Gpu;

/// A cache's rows in device memory. Missing rows come over in chunks, and a kernel spreads each
/// chunk to its slots.
class DeviceSlots final : public CacheMemory {
 public:
  DeviceSlots(Budget& host, Engine& engine, std::size_t slots, std::size_t row_bytes)
      : engine_(engine),
        chunk_(CopyStream::chunk_rows(host, row_bytes)),
        held_(host, "the rows on their way", CopyStream::chunk_bytes(host, row_bytes)),
        copier_(host, engine),
        rows_(engine.budget, "the cache's rows", slots * row_bytes),
        arrivals_(engine.budget, "the rows on their way", chunk_ * row_bytes),
        targets_(engine.budget, "the rows on their way", chunk_ * sizeof(void*)) {}

  std::byte* rows() override { return rows_.data(); }

  std::byte* spill(RowLease& lease, std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    engine_.make_current();
    auto spill = std::find_if(spills_.begin(), spills_.end(),
                              [](const Spill& candidate) { return candidate.lease == nullptr; });
    if (spill == spills_.end()) spill = spills_.emplace(spill, engine_.budget);
    spill->lease = &lease;
    return on_device_budget([&] { return spill->memory.reserve(bytes); });
  }

  /// Blocks until they are there, since any stream may read them once they are lent.
  void read(const AnySource& source, std::span<const NodeId> ids,
            std::span<std::byte* const> to) override {
    if (ids.empty()) return;
    engine_.make_current();
    for (std::size_t first = 0; first < ids.size(); first += chunk_) {
      const std::size_t count = std::min(chunk_, ids.size() - first);
      source.lend(ids.subspan(first, count), lease_);
      copier_.upload_rows(arrivals_.data(), lease_.addresses(), source.row_bytes());
      lease_.release();
      copier_.upload(targets_.data(), std::as_bytes(to.subspan(first, count)));
      scatter_rows(copier_.stream(), arrivals_.data(), source.row_bytes(),
                   targets_.as<std::byte* const>().first(count));
    }
    copier_.finish();
  }

  /// Work that the backend has queued may still read the rows, so later writes wait for it.
  void release(const RowLease& lease) noexcept override {
    for (Spill& spill : spills_) {
      if (spill.lease == &lease) spill.lease = nullptr;
    }
    if (lease.outlasts_device_work) return;
    // These fail only once the GPU is lost, and then so does every later call.
    cudaEventRecord(released_.get(), engine_.stream.get());
    cudaStreamWaitEvent(copier_.stream().get(), released_.get(), cudaEventWaitDefault);
  }

 private:
  struct Spill {
    explicit Spill(Budget& budget) : memory(budget, "the rows that the cache has no slot for") {}

    Growing<DeviceMemory> memory;
    const RowLease* lease = nullptr;
  };

  Engine& engine_;
  std::size_t chunk_;
  Reservation held_;
  CopyStream copier_;
  Event released_;
  DeviceMemory rows_;
  DeviceMemory arrivals_;
  DeviceMemory targets_;
  std::list<Spill> spills_;
  RowLease lease_;
};

}  // namespace detail::gpu

/// A RowCache whose rows are in the GPU's memory, and whose tables are in the host's. A slot is
/// overwritten only after the work that the backend had been given when its lease ended.
class DeviceCache : public RowCache {
 public:
  /// `options.bytes` are the GPU's; fewer are taken if their tables would take over a quarter of
  /// the host's free budget. A plain store is read in place if it fits that budget, and otherwise
  /// from the disk through a second cache. `ctx` must outlive it.
  template <std::derived_from<detail::gpu::EngineOwner> B, class T, FeatureSource S>
  DeviceCache(Context<B, T>& ctx, const S& source, const RowCacheOptions& options)
      : DeviceCache(within(ctx.budget(), ctx.backend().engine(), source, options)) {}

  /// See FeatureSource. The rows come from the source below the cache.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    source().read(ids, to);
  }

 private:
  friend class detail::gpu::Gpu;

  DeviceCache(Budget& host, detail::gpu::Engine& engine, const AnySource& source,
              const detail::CacheSizes& sizes, RowCacheOptions options)
      : RowCache(host, source, std::move(options), &sizes, detail::gpu::on_device_budget([&] {
                   return std::make_unique<detail::gpu::DeviceSlots>(host, engine, sizes.slots,
                                                                     source.row_bytes());
                 })) {}

  static DeviceCache within(Budget& host, detail::gpu::Engine& engine, const AnySource& features,
                            const RowCacheOptions& options) {
    const AnySource source = detail::source_within(host, features, detail::policy_below_a_cache);
    const std::size_t row_bytes = source.row_bytes();
    const std::size_t transfer = detail::gpu::CopyStream::chunk_bytes(host, row_bytes);
    return {host, engine, source,
            detail::CacheSizes::apart(options.bytes - std::min(options.bytes, transfer),
                                      (host.limit() - host.used()) / 4, options.policy, row_bytes,
                                      source.size()),
            options};
  }
};

}  // namespace sagebrush
