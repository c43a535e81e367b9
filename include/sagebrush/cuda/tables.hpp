#pragma once

// The FeatureSources that hold every row where the GPU can read it.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/store/file_reader.hpp"

namespace sagebrush {
namespace detail::gpu {

/// Rows end to end, in the order of their ids.
class ResidentTable {
 public:
  ResidentTable(Budget& host, Engine& engine, const AnySource& source, FeaturePlace place)
      : host_(host),
        engine_(engine),
        place_(place),
        size_(source.size()),
        dtype_(source.dtype()),
        row_shape_(source.row_shape().begin(), source.row_shape().end()),
        row_bytes_(element_count(row_shape_) * size_of(dtype_)) {
    allocate();
    load(within_budget(source));
  }

  FeaturePlace place() const { return place_; }
  std::size_t size() const { return size_; }
  DType dtype() const { return dtype_; }
  std::span<const std::size_t> row_shape() const { return row_shape_; }
  std::span<const float> scales() const { return scales_; }

  void lend(std::span<const NodeId> ids, RowLease& lease) {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= size_ || ids[i] == no_node) {
        fail("features in ", name_of(place_), " memory: there is no row ", id_text(ids[i]),
             " among ", size_, "; ids count from 0, and every node needs a row");
      }
      addresses[i] = data_ + (ids[i] * row_bytes_);
    }
    if (unified_) prefetch(*unified_, ids);
  }

  /// Copies rows to the host one at a time, which suits a few. Blocks.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) {
    RowLease lease;
    lend(ids, lease);
    engine_.make_current();
    const Stream stream;
    for (std::size_t i = 0; i < ids.size(); ++i)
      stream.copy(to[i], lease.addresses()[i], row_bytes_);
    stream.synchronize();
  }

 private:
  /// Unified memory's pages on the GPU are this large.
  static constexpr std::size_t page = MiB(2);

  struct Unified {
    Unified(Budget& host, Budget& device, std::size_t bytes)
        : on_host(host, "the features", bytes),
          memory(device, "the features", bytes),
          pages(ceil_div(bytes, page)) {}

    enum class Page : std::uint8_t { away, wanted, sent };

    Reservation on_host;  // Pages that are only read stay there too.
    ManagedMemory memory;
    Stream stream;
    Event arrived;
    std::vector<Page> pages;
    std::mutex mutex;
  };

  void allocate() {
    const std::size_t bytes = saturating_mul(size_, row_bytes_);
    if (place_ != FeaturePlace::pinned) check_room(engine_.budget, "GPU's", bytes);
    if (place_ != FeaturePlace::device) check_room(host_, "host's", bytes);
    engine_.make_current();
    if (place_ == FeaturePlace::device) {
      data_ = device_.emplace(engine_.budget, "the features", bytes).data();
    } else if (place_ == FeaturePlace::pinned) {
      data_ = pinned_.emplace(host_, "the features", bytes).data();
    } else {
      data_ = unified_.emplace(host_, engine_.budget, bytes).memory.data();
    }
  }

  void check_room(const Budget& budget, const char* whose, std::size_t bytes) const {
    if (bytes <= budget.limit() - budget.used()) return;
    fail<BudgetError>("the features take ", format_bytes(bytes), " of ", name_of(place_),
                      " memory, but the ", whose, " budget has ",
                      format_bytes(budget.limit() - budget.used()),
                      " free; raise it, or use a DeviceCache, which serves any size");
  }

  /// A mapped source is read in place if the host's budget has room, and otherwise from the disk.
  AnySource within_budget(const AnySource& source) const {
    const std::size_t free = host_.limit() - host_.used();
    const std::size_t mapped = source.memory().mapped;
    if (mapped == 0 || mapped + (2 * CopyStream::transfer_bytes(host_, row_bytes_)) <= free)
      return source.charged_to(host_);
    if (source.file() != nullptr)
      return FileReader(host_, *source.file(), {.queue_depth = queue_depth_within(free)});
    return RowCache(host_, source, {.policy = CachePolicy::lru});  // It stages every row.
  }

  void load(const AnySource& source) {
    detail::require_host(source, "a table of features");
    scales_.assign(source.scales().begin(), source.scales().end());
    const Reservation held(host_, "the rows on their way",
                           CopyStream::chunk_bytes(host_, row_bytes_));
    CopyStream copier(host_, engine_);
    // On some systems, the host may not touch unified memory while any kernel runs.
    const bool uploads =
        device_ || (unified_ && device_attribute(cudaDevAttrConcurrentManagedAccess) == 0);
    RowLease lease;
    std::vector<NodeId> ids;
    for (std::size_t first = 0; first < size_; first += ids.size()) {
      ids.resize(std::min(size_ - first, CopyStream::chunk_rows(host_, row_bytes_)));
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      source.lend(ids, lease);
      std::byte* const to = data_ + (first * row_bytes_);
      if (uploads) {
        copier.upload_rows(to, lease.addresses(), row_bytes_);
        continue;
      }
      for (std::size_t i = 0; i < ids.size(); ++i)
        std::memcpy(to + (i * row_bytes_), lease.addresses()[i], row_bytes_);
    }
    copier.finish();
    if (unified_) unified_->memory.advise_read_mostly();
  }

  /// Each page is asked for once, in runs. One that the driver evicts returns by a fault.
  void prefetch(Unified& unified, std::span<const NodeId> ids) const {
    using Page = Unified::Page;
    const std::scoped_lock lock(unified.mutex);
    std::vector<Page>& pages = unified.pages;
    for (const NodeId id : ids) {
      for (std::size_t at = id * row_bytes_ / page; at * page < (id + 1ULL) * row_bytes_; ++at)
        pages[at] = std::max(pages[at], Page::wanted);
    }
    auto run = std::find(pages.begin(), pages.end(), Page::wanted);
    if (run == pages.end()) return;
    engine_.make_current();
    for (; run != pages.end(); run = std::find(run, pages.end(), Page::wanted)) {
      const std::size_t first = static_cast<std::size_t>(run - pages.begin()) * page;
      std::size_t end = first;
      for (; run != pages.end() && *run == Page::wanted; end += page) *run++ = Page::sent;
      unified.memory.prefetch(unified.stream, first, std::min(end, unified.memory.size()) - first);
    }
    unified.stream.record(unified.arrived);
    unified.arrived.synchronize();
  }

  Budget& host_;
  Engine& engine_;
  FeaturePlace place_;
  std::size_t size_;
  DType dtype_;
  Extents row_shape_;
  std::size_t row_bytes_;
  std::vector<float> scales_;
  std::optional<DeviceMemory> device_;
  std::optional<PinnedMemory> pinned_;
  std::optional<Unified> unified_;
  std::byte* data_ = nullptr;
};

/// A table as a FeatureSource.
class TableSource {
 public:
  explicit TableSource(std::shared_ptr<ResidentTable> table) : table_(std::move(table)) {}

  static constexpr bool on_device() { return true; }
  std::size_t size() const { return table_->size(); }
  DType dtype() const { return table_->dtype(); }
  std::span<const std::size_t> row_shape() const { return table_->row_shape(); }
  std::span<const float> scales() const { return table_->scales(); }
  void lend(std::span<const NodeId> ids, RowLease& lease) const { table_->lend(ids, lease); }
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    table_->read(ids, to);
  }
  /// The table is charged to the budgets that it was made with.
  static SourceMemory memory() { return {}; }

 private:
  std::shared_ptr<ResidentTable> table_;
};

template <FeaturePlace Place>
class TableIn : public TableSource {
 public:
  /// Copies all of `source`, through a staging buffer of a few MiB at most. Blocks. Throws
  /// BudgetError if the rows do not fit. `ctx` must outlive it.
  template <std::derived_from<EngineOwner> B, class T, FeatureSource S>
  TableIn(Context<B, T>& ctx, const S& source)
      : TableSource(
            std::make_shared<ResidentTable>(ctx.budget(), ctx.backend().engine(), source, Place)) {}
};

}  // namespace detail::gpu

/// Every row in the GPU's memory.
using DeviceStore = detail::gpu::TableIn<FeaturePlace::device>;

/// Every row in page-locked host memory, which kernels read over the bus each time they need one.
using PinnedStore = detail::gpu::TableIn<FeaturePlace::pinned>;

/// Every row in unified memory, which counts in both budgets. Lending a row prefetches its page.
using UnifiedStore = detail::gpu::TableIn<FeaturePlace::unified>;

}  // namespace sagebrush
