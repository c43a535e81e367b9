#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// Some of a source's rows, or rows that are read like them, each of which has the layout `row`.
inline StoredRows stored_rows(const AnySource& source, std::span<const std::byte* const> rows,
                              const Layout& row) {
  return {rows.data(), source.dtype(), row.with_rows(rows.size()),
          source.scales().empty() ? nullptr : source.scales().data()};
}

/// Lends rows by reading them into the lease's staging buffer. `to` is room for their addresses.
inline void read_into(const AnySource& source, std::span<const NodeId> ids, RowLease& lease,
                      std::vector<std::byte*>& to) {
  const std::size_t row_bytes = source.row_bytes();
  const std::span<const std::byte*> addresses = lease.start(ids.size());
  std::byte* const rows = lease.staging(ids.size() * row_bytes).data();
  to.resize(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) addresses[i] = to[i] = rows + (i * row_bytes);
  source.read(ids, to);
}

/// A FeatureSource that copies any other's rows, through a transform if there is one. A pass that
/// streams reads it as it does a FileReader. It fetches a few rows at a time, and leaves no pages
/// resident that the source has not charged to a budget. One thread may use it at a time.
class CopiedRows {
 public:
  /// What each row takes while it is fetched.
  static std::size_t bytes_per_row(const AnySource& source, const Transform& transform) {
    const std::size_t stored = std::max(source.row_bytes(), source.memory().staging_per_row);
    const std::size_t floats =
        source.row_size() + element_count(transformed_shape(transform, source.row_shape()));
    return (2 * RowLease::bytes_per_row) +
           (RowLease::staging_bytes(16, stored + (transform.apply ? floats * sizeof(float) : 0)) /
            16);
  }

  /// It takes at most `bytes`, if those hold a row. `budget` and `transform` must outlive it.
  CopiedRows(Budget& budget, AnySource source, const Transform& transform, RandomKey key,
             std::size_t bytes)
      : state_(std::make_shared<State>(budget, std::move(source), transform, key, bytes)) {}

  std::size_t size() const { return state_->source.size(); }
  DType dtype() const { return transforms() ? DType::float32 : state_->source.dtype(); }
  std::span<const std::size_t> row_shape() const {
    return transformed_shape(state_->transform, state_->source.row_shape());
  }
  std::span<const float> scales() const {
    return transforms() ? std::span<const float>() : state_->source.scales();
  }

  /// Whether the transform standardises. It says so only as it runs, so it is tried on `node`.
  bool standardizes(NodeId node) const {
    if (transforms()) fetch({&node, 1});
    return state_->were_standardized;
  }

  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    std::vector<std::byte*> to;
    read_into(*this, ids, lease, to);
  }

  SAGEBRUSH_OUT_OF_LINE void read(std::span<const NodeId> ids,
                                  std::span<std::byte* const> to) const {
    const std::size_t row_bytes = element_count(row_shape()) * size_of(dtype());
    for (std::size_t first = 0; first < ids.size(); first += state_->piece) {
      const std::span<const std::byte* const> rows =
          fetch(ids.subspan(first, std::min(state_->piece, ids.size() - first)));
      for (std::size_t i = 0; i < rows.size(); ++i) std::memcpy(to[first + i], rows[i], row_bytes);
    }
    state_->stored.release();
  }

 private:
  struct State {
    State(Budget& budget, AnySource rows, const Transform& change, RandomKey random,
          std::size_t bytes)
        : source(std::move(rows)),
          transform(change),
          key(random),
          piece(std::max<std::size_t>(bytes / bytes_per_row(source, transform), 1)),
          held(budget, "the rows being read", piece * bytes_per_row(source, transform)) {}

    AnySource source;
    const Transform& transform;
    RandomKey key;
    std::size_t piece;  // The rows to fetch at a time.
    Reservation held;
    RowLease stored;
    RowLease transformed;
    std::vector<std::byte*> places;
    std::vector<float> converted;
    bool were_standardized = false;
  };

  bool transforms() const { return static_cast<bool>(state_->transform.apply); }

  std::span<const std::byte* const> fetch(std::span<const NodeId> ids) const {
    State& s = *state_;
    if (s.source.memory().mapped == 0) {
      s.source.lend(ids, s.stored);
    } else {
      read_into(s.source, ids, s.stored, s.places);
    }
    if (!transforms()) return s.stored.addresses();
    const std::span<const std::size_t> shape = s.source.row_shape();
    s.were_standardized = transform_rows(
        s.transform, stored_rows(s.source, s.stored.addresses(), Layout::of(1, shape)), shape, ids,
        s.key, false, s.converted, s.transformed);
    return s.transformed.addresses();
  }

  std::shared_ptr<State> state_;
};

}  // namespace sagebrush::detail
