#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/dist/table_state.hpp"
#include "sagebrush/store/detail/row_writer.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// A FeatureSource whose rows are spread over ranks. It is a handle: copies share the rows.
///
/// Any thread of any rank may read at any time, except during a scatter. The calls that are marked
/// collective are made by every rank, and throw on all if they throw on one. So is the end of the
/// last copy, in effect: a rank goes on answering until the others have dropped theirs.
class ShardedTable {
 public:
  /// Collective. Each rank reads its own rows of `store`. `budget` must outlive the table.
  static ShardedTable load(Budget& budget, const Ranks& ranks, const AnyFeatureStore& store,
                           Ownership ownership, const ShardOptions& options = {}) {
    detail::RowFormat format = detail::StoreAccess::format(store);
    format.data_offset = 0;
    return ShardedTable(std::make_shared<detail::TableState>(budget, ranks, std::move(ownership),
                                                             std::move(format), &store, options));
  }

  /// Collective. `budget` must outlive the table.
  static ShardedTable zeros(Budget& budget, const Ranks& ranks, DType dtype, Extents row_shape,
                            Ownership ownership, const ShardOptions& options = {}) {
    row_shape.insert(row_shape.begin(), ownership.size());
    return ShardedTable(std::make_shared<detail::TableState>(
        budget, ranks, std::move(ownership), detail::RowFormat::of(name, dtype, row_shape), nullptr,
        options));
  }

  /// The rows of all the ranks.
  std::size_t size() const { return state_->format().rows; }
  DType dtype() const { return state_->format().dtype; }
  std::span<const std::size_t> row_shape() const { return state_->format().row_shape; }
  std::size_t row_size() const { return state_->format().row_size(); }
  std::span<const float> scales() const { return state_->scales(); }
  const Ownership& ownership() const { return state_->ownership(); }

  /// Of the other ranks' rows that were read here: hits had a mirror, and misses were sent.
  CacheCounters counters() const { return state_->counters(); }

  /// A rank's stored rows, in the order of Ownership::id(). Empty unless they are in memory that
  /// this rank can read.
  std::span<const std::byte> shard(int rank) const {
    const std::byte* const base = state_->base(rank);
    return {base, base != nullptr ? ownership().count(rank) * state_->format().row_bytes() : 0};
  }

  /// See FeatureSource. The shard and the mirrors are charged to the table's budget already.
  SourceMemory memory() const {
    return {.staging_per_row = state_->reaches_all_rows() ? 0 : state_->format().row_bytes()};
  }

  /// See FeatureSource. Rows in this rank's reach, and mirrors, are lent where they lie.
  void lend(std::span<const NodeId> ids, RowLease& lease) const { state_->lend(ids, lease); }

  /// Copies rows `ids` into `out`, in the order given, converting as a store's gather does. Blocks.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    detail::check_gather_room(name, ids.size(), row_size(), out);
    in_pieces(ids, [&](std::size_t i, const std::byte* row) {
      detail::decode_values(name, ids[i], row, dtype(), out[i], scales());
    });
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// Collective. Overwrites rows `ids` with `values`, a row for each, converting them. Writes land
  /// by rank and then in the order given, so the last wins. A row that the dtype cannot hold is
  /// left as it was, and reported by an Error once the others are written.
  template <ElementRange Values>
  void scatter(std::span<const NodeId> ids, const Values& values) const {
    update(ids, std::as_bytes(std::span(values)), dtype_of<std::ranges::range_value_t<Values>>,
           false);
  }

  /// Collective. The same, but adds. Each sum is made in double, and rounded to the dtype.
  template <ElementRange Values>
  void scatter_add(std::span<const NodeId> ids, const Values& values) const {
    update(ids, std::as_bytes(std::span(values)), dtype_of<std::ranges::range_value_t<Values>>,
           true);
  }

  /// Collective. Rank 0 writes an .npy file in the order of the ids, atomically and durably, which
  /// any number of ranks can load. Values that have scales are written as float32, scaled.
  void save(const std::filesystem::path& path) const {
    barrier(state_->ranks());
    detail::together(state_->ranks(), [&] {
      if (state_->ranks().rank() == 0) write(path);
    });
  }

 private:
  static constexpr const char* name = "ShardedTable";

  explicit ShardedTable(std::shared_ptr<detail::TableState> state) : state_(std::move(state)) {}

  /// Shows `visit` each row, with its place among `ids`, through bounded staging.
  void in_pieces(std::span<const NodeId> ids,
                 detail::FunctionRef<void(std::size_t, const std::byte*)> visit) const {
    const std::size_t piece = std::min(state_->piece_rows(), ids.size());
    const Reservation held(state_->budget(), "the rows of a gather",
                           piece * state_->format().row_bytes());
    RowLease lease;
    for (std::size_t first = 0; first < ids.size(); first += piece) {
      lend(ids.subspan(first, std::min(piece, ids.size() - first)), lease);
      for (std::size_t i = 0; i < lease.addresses().size(); ++i) {
        visit(first + i, lease.addresses()[i]);
      }
    }
  }

  void update(std::span<const NodeId> ids, std::span<const std::byte> values, DType given,
              bool add) const {
    detail::together(state_->ranks(),
                     [&] { detail::check_scatter(name, *this, ids.size(), values.size(), given); });
    state_->update(ids, values.data(), given, add);
  }

  void write(const std::filesystem::path& path) const {
    Extents shape(row_shape().begin(), row_shape().end());
    shape.insert(shape.begin(), size());
    detail::RowWriter writer(path, scales().empty() ? dtype() : DType::float32, shape);
    const std::size_t row_bytes = writer.format().row_bytes();
    const std::size_t piece = std::min(state_->piece_rows(), size());
    const Reservation held(state_->budget(), "the rows being saved", piece * row_bytes);
    std::vector<std::byte> staging(held.bytes());
    std::vector<NodeId> ids;
    for (std::size_t first = 0; first < size(); first += piece) {
      ids.resize(std::min(piece, size() - first));
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      if (scales().empty()) {
        in_pieces(ids, [&](std::size_t i, const std::byte* row) {
          std::memcpy(&staging[i * row_bytes], row, row_bytes);
        });
      } else {
        gather(ids, Rows<float>{reinterpret_cast<float*>(staging.data()), ids.size(), row_size()});
      }
      writer.write(first, std::span(staging).first(ids.size() * row_bytes));
    }
    writer.commit();
  }

  std::shared_ptr<detail::TableState> state_;
};

}  // namespace sagebrush
