#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/cuda/detail/shard_access.hpp"
#include "sagebrush/store/detail/row_writer.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

struct DeviceShardOptions {
  /// The first two need one machine whose GPUs have peer access, and otherwise become the third.
  ShardLayout layout = ShardLayout::chunked;
};

/// A ShardedTable whose shards are in the ranks' GPUs. It is a handle: copies share the rows.
///
/// Any thread of any rank may borrow rows at any time, except during a scatter. The collective
/// calls are made by every rank, on its context's thread, and throw on all if they throw on one.
/// Their arrays of values may be in the GPU's memory or the host's; ids are in the host's.
class DeviceShardedTable {
 public:
  /// Collective. Each rank reads its own rows of `store`, a few MiB at a time. `ctx` must outlive
  /// the table.
  template <std::derived_from<detail::gpu::EngineOwner> B, class T>
  static DeviceShardedTable load(Context<B, T>& ctx, const Ranks& ranks,
                                 const AnyFeatureStore& store, Ownership ownership,
                                 const DeviceShardOptions& options = {}) {
    return DeviceShardedTable(
        std::make_shared<Shards>(ctx.budget(), ctx.backend().engine(), ranks, std::move(ownership),
                                 detail::StoreAccess::format(store), &store, options.layout));
  }

  /// Collective. `ctx` must outlive the table.
  template <std::derived_from<detail::gpu::EngineOwner> B, class T>
  static DeviceShardedTable zeros(Context<B, T>& ctx, const Ranks& ranks, DType dtype,
                                  Extents row_shape, Ownership ownership,
                                  const DeviceShardOptions& options = {}) {
    row_shape.insert(row_shape.begin(), ownership.size());
    return DeviceShardedTable(std::make_shared<Shards>(
        ctx.budget(), ctx.backend().engine(), ranks, std::move(ownership),
        detail::RowFormat::of(name, dtype, row_shape), nullptr, options.layout));
  }

  static constexpr bool on_device() { return true; }
  /// The rows of all the ranks.
  std::size_t size() const { return shards_->format().rows; }
  DType dtype() const { return shards_->format().dtype; }
  std::span<const std::size_t> row_shape() const { return shards_->format().row_shape; }
  std::size_t row_size() const { return shards_->format().row_size(); }
  std::span<const float> scales() const { return shards_->scales(); }
  const Ownership& ownership() const { return shards_->ownership(); }

  /// The one in use, which is `distributed` if the GPUs could not share their memory.
  ShardLayout layout() const { return shards_->layout(); }

  /// What NCCL has carried from here to each rank. What goes through the host is counted by the
  /// Ranks, and what kernels read from a peer is not counted.
  std::vector<std::uint64_t> bytes_sent() const {
    if (shards_->exchange() != nullptr) return shards_->exchange()->bytes_sent();
    return std::vector<std::uint64_t>(static_cast<std::size_t>(ownership().ranks()));
  }

  /// A rank's stored rows, in the order of Ownership::id(). Empty unless this rank's kernels can
  /// read them.
  std::span<const std::byte> shard(int rank) const {
    const std::byte* const base = shards_->base(rank);
    return {base, base != nullptr ? ownership().count(rank) * shards_->format().row_bytes() : 0};
  }

  /// See FeatureSource. Rows in this rank's reach are lent where they lie, and the rest are copied.
  void lend(std::span<const NodeId> ids, RowLease& lease) const { shards_->lend(ids, lease); }

  /// See FeatureSource. It copies rows to the host one at a time, which suits a few. Blocks.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    RowLease lease;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      lend(ids.subspan(i, 1), lease);
      shards_->row_copier().get(lease.addresses(), to[i]);
    }
  }

  /// Collective. Copies rows `ids` into `out`, in the order given. U is the dtype itself, or float,
  /// bf16 or fp16, in which a value too large becomes infinite. Into the GPU's memory, it is queued
  /// like the context's other work.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    const detail::Route route = route_after(ids, [&] {
      detail::check_gather_room(name, ids.size(), row_size(), out);
      if (detail::gpu::Activation<U> || (dtype_of<U> == dtype() && scales().empty())) return;
      detail::fail(name, ": it cannot gather its ", name_of(dtype()), " rows as ",
                   name_of(dtype_of<U>), "; ask for float32, bfloat16 or float16");
    });
    gather_shards(*shards_, route, std::as_writable_bytes(out.flat()), dtype_of<U>);
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// Collective. These two are ShardedTable's, and give the same bits. They block.
  template <ElementRange Values>
  void scatter(std::span<const NodeId> ids, const Values& values) const {
    update(ids, std::as_bytes(std::span(values)), dtype_of<std::ranges::range_value_t<Values>>,
           false);
  }
  template <ElementRange Values>
  void scatter_add(std::span<const NodeId> ids, const Values& values) const {
    update(ids, std::as_bytes(std::span(values)), dtype_of<std::ranges::range_value_t<Values>>,
           true);
  }

  /// Collective. Writes the file that ShardedTable::save() would.
  void save(const std::filesystem::path& path) const {
    const Ranks& ranks = shards_->ranks();
    const DType saved = scales().empty() ? dtype() : DType::float32;
    const std::size_t row_bytes = row_size() * size_of(saved);
    std::size_t piece = detail::gpu::CopyStream::chunk_rows(shards_->host(), row_bytes);
    broadcast(ranks, std::span(&piece, 1));
    Reservation held(shards_->host(), "the rows being saved");
    std::optional<detail::RowWriter> writer;
    detail::together(ranks, [&] {
      if (ranks.rank() != 0) return;
      Extents shape(row_shape().begin(), row_shape().end());
      shape.insert(shape.begin(), size());
      held.resize(piece * row_bytes);
      writer.emplace(path, saved, shape);
    });
    std::vector<std::byte> staging(held.bytes());
    for (std::size_t first = 0; first < size(); first += piece) {
      std::vector<NodeId> ids(writer ? std::min(piece, size() - first) : 0);
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      const auto rows = std::span(staging).first(ids.size() * row_bytes);
      gather_shards(*shards_, {ownership(), ids}, rows, saved);
      detail::together(ranks, [&] {
        if (writer) writer->write(first, rows);
      });
    }
    detail::together(ranks, [&] {
      if (writer) writer->commit();
    });
  }

 private:
  using Shards = detail::gpu::Shards;
  static constexpr const char* name = Shards::name;

  explicit DeviceShardedTable(std::shared_ptr<const Shards> shards) : shards_(std::move(shards)) {}

  /// Collective.
  detail::Route route_after(std::span<const NodeId> ids, detail::FunctionRef<void()> check) const {
    detail::Route route(ownership(), {});
    detail::together(shards_->ranks(), [&] {
      check();
      route = {ownership(), ids};
    });
    return route;
  }

  void update(std::span<const NodeId> ids, std::span<const std::byte> values, DType given,
              bool add) const {
    if (!detail::agree(shards_->ranks(), (2 * static_cast<std::uint64_t>(given)) + (add ? 1 : 0))) {
      detail::fail(name, ": the ranks scatter in different ways; make one call, with one type");
    }
    const detail::Route route = route_after(
        ids, [&] { detail::check_scatter(name, *this, ids.size(), values.size(), given); });
    detail::gpu::ShardUpdate(*shards_, given, add).run(route, values);
  }

  std::shared_ptr<const Shards> shards_;
};

}  // namespace sagebrush
