#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/peer_memory.hpp"
#include "sagebrush/cuda/detail/row_traffic.hpp"
#include "sagebrush/dist/detail/row_service.hpp"
#include "sagebrush/dist/table_state.hpp"

namespace sagebrush::detail::gpu {

/// Where the rows of a DeviceShardedTable lie, and how any thread reads them.
class Shards {
 public:
  static constexpr const char* name = "DeviceShardedTable";

  /// Collective. With no `store`, the rows are zeros.
  Shards(Budget& host, Engine& engine, const Ranks& ranks, Ownership ownership, RowFormat format,
         const AnyFeatureStore* store, ShardLayout layout)
      : host_(host),
        engine_(engine),
        ranks_(ranks.split(0, ranks.rank())),
        ownership_(std::move(ownership)),
        format_(std::move(format)),
        row_bytes_(format_.row_bytes()),
        layout_(layout),
        bases_(static_cast<std::size_t>(ranks.size())) {
    if (store != nullptr) scales_.assign(store->scales().begin(), store->scales().end());
    check();
    if (layout_ != ShardLayout::distributed) share();
    if (!shared_) layout_ = ShardLayout::distributed;
    const bool serves = !shared_ && ranks.size() > 1;
    together(ranks_, [&] {
      on_device_budget([&] { allocate(serves); });
      if (store != nullptr) load(*store);
    });
    if (!serves) return;
    exchange_ = std::make_unique<RowExchange>(host, engine, ranks_);
    // A kernel's first launch may wait for the whole GPU, which the service's must never do.
    if (ownership_.count(ranks.rank()) != 0) {
      read(std::vector<NodeId>{0}, std::vector<std::byte>(row_bytes_).data());
    }
    service_ = std::make_unique<RowService>(host, ranks_, row_bytes_, row_copier_->most_rows(),
                                            [this](std::size_t, std::span<const NodeId> indices,
                                                   std::byte* out) { read(indices, out); });
  }

  Budget& host() const { return host_; }
  Engine& engine() const { return engine_; }
  const Ranks& ranks() const { return ranks_; }
  const Ownership& ownership() const { return ownership_; }
  const RowFormat& format() const { return format_; }
  std::span<const float> scales() const { return scales_; }
  ShardLayout layout() const { return layout_; }
  RowCopier& row_copier() const { return *row_copier_; }

  /// Null if this rank's kernels can reach every shard.
  const RowExchange* exchange() const { return exchange_.get(); }

  /// Null if that rank's shard is out of this rank's reach.
  std::byte* base(int rank) const { return bases_.at(static_cast<std::size_t>(rank)); }

  std::vector<const std::byte*> addresses(int rank, std::span<const NodeId> indices) const {
    std::vector<const std::byte*> rows(indices.size());
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = base(rank) + (indices[i] * row_bytes_);
    return rows;
  }

  /// Copies rows of this rank's shard to the host, at most `row_copier().most_rows()` of them.
  void read(std::span<const NodeId> indices, std::byte* out) const {
    if (!indices.empty()) row_copier_->get(addresses(ranks_.rank(), indices), out);
  }

  /// The owners of rows that are out of reach cannot be made to call NCCL, so their threads answer
  /// through the host.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> rows = lease.start(ids.size());
    std::vector<NodeId> absent;
    std::vector<std::size_t> gaps;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto [owner, index] = ownership_.place(ids[i]);
      if (const std::byte* const shard = base(owner)) {
        rows[i] = shard + (index * row_bytes_);
      } else {
        absent.push_back(ids[i]);
        gaps.push_back(i);
      }
    }
    if (absent.empty()) return;
    const Route route(ownership_, absent);
    const std::span<std::byte> fetched = lease.staging(absent.size() * row_bytes_);
    service_->fetch(route, fetched.data());
    const std::byte* const copy = remote_rows_->admit(fetched, lease);
    for (std::size_t k = 0; k < gaps.size(); ++k)
      rows[gaps[route.origins[k]]] = copy + (k * row_bytes_);
  }

 private:
  void check() const {
    together(ranks_, [&] {
      if (ownership_.ranks() == ranks_.size() && ownership_.size() == format_.rows) return;
      fail(name, ": the ownership is of ", ownership_.size(), " rows on ", ownership_.ranks(),
           " ranks, but there are ", format_.rows, " on ", ranks_.size(), "; make it for these");
    });
    const std::string words = text(ownership_.fingerprint(), shape_text(format_.row_shape),
                                   name_of(format_.dtype), " ", static_cast<int>(layout_));
    if (!agree(ranks_, fnv1a(std::as_bytes(std::span(words))))) {
      fail(name, ": the ranks differ in its ownership, shape, dtype or layout; give each the same");
    }
  }

  /// Pieces are whole granules. Chunks start on their own piece. Continuous shards have no gaps, so
  /// the first rows of one lie at the end of the piece before.
  void share() {
    const std::size_t granule = PeerMemory::granule(engine_, ranks_);
    std::vector<std::size_t> offsets;
    std::vector<std::size_t> pieces;
    std::size_t end = 0;
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      offsets.push_back(layout_ == ShardLayout::chunked ? end
                                                        : ownership_.start(rank) * row_bytes_);
      const std::size_t last = offsets.back() + (ownership_.count(rank) * row_bytes_);
      pieces.push_back(round_up(std::max(last, end + 1), granule) - end);
      end += pieces.back();
    }
    shared_ = PeerMemory::share(engine_, ranks_, pieces, shard_purpose);
    if (!shared_) return;
    for (std::size_t rank = 0; rank < offsets.size(); ++rank) {
      bases_[rank] = shared_->data() + offsets[rank];
    }
  }

  void allocate(bool serves) {
    engine_.make_current();
    row_copier_ = std::make_unique<RowCopier>(host_, engine_, row_bytes_);
    if (serves) remote_rows_ = std::make_shared<RemoteRows>(host_, engine_);
    if (shared_) return;
    const std::size_t bytes = ownership_.count(ranks_.rank()) * row_bytes_;
    std::byte* const own = private_.emplace(engine_.budget, shard_purpose, bytes).data();
    bases_[static_cast<std::size_t>(ranks_.rank())] = own;
    engine_.stream.zero(own, bytes);
    engine_.stream.synchronize();
  }

  void load(const AnyFeatureStore& store) const {
    const Reservation held(host_, "the rows being loaded",
                           CopyStream::chunk_bytes(host_, row_bytes_));
    const std::size_t free = host_.limit() - host_.used();
    const FileReader reader(host_, store, {.queue_depth = queue_depth_within(free)});
    const int self = ranks_.rank();
    RowLease lease;
    std::vector<NodeId> ids;
    for (std::size_t first = 0; first < ownership_.count(self); first += ids.size()) {
      ids.resize(std::min(row_copier_->most_rows(), ownership_.count(self) - first));
      for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = ownership_.id(self, first + i);
      reader.lend(ids, lease);
      row_copier_->put(lease.addresses(), base(self) + (first * row_bytes_));
    }
  }

  Budget& host_;
  Engine& engine_;
  Ranks ranks_;
  Ownership ownership_;
  RowFormat format_;
  std::size_t row_bytes_;
  std::vector<float> scales_;
  ShardLayout layout_;

  std::unique_ptr<PeerMemory> shared_;
  std::optional<DeviceMemory> private_;
  std::vector<std::byte*> bases_;
  std::unique_ptr<RowCopier> row_copier_;
  std::shared_ptr<RemoteRows> remote_rows_;
  std::unique_ptr<RowExchange> exchange_;
  std::unique_ptr<RowService> service_;  // Last, since it answers until the other ranks have left.
};

}  // namespace sagebrush::detail::gpu
