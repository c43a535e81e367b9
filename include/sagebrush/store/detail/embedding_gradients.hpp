#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/store/cache/id_map.hpp"

namespace sagebrush::detail {

/// Adds `factor * row` to `sum`.
template <class T>
void add_row(float* __restrict sum, const T* __restrict row, std::size_t width, float factor) {
  constexpr std::size_t stride = 8;  // A fixed trip count is what lets -O2 vectorise it.
  std::size_t i = 0;
  for (; i + stride <= width; i += stride) {
    for (std::size_t j = 0; j < stride; ++j) sum[i + j] += factor * static_cast<float>(row[i + j]);
  }
  for (; i < width; ++i) sum[i] += factor * static_cast<float>(row[i]);
}

/// The gradient of a table, as one row for each distinct id, in the order that the ids first came.
/// A duplicate's rows are summed in the order they came. Once grown, it allocates nothing.
class SparseGradient {
 public:
  /// The ids will be below `rows`.
  SparseGradient(Budget& budget, std::size_t rows, std::size_t width)
      : rows_(rows), width_(width), index_(budget, purpose), arena_(budget, purpose) {}

  std::span<const NodeId> ids() const { return ids_; }
  Rows<const float> sums() const { return {sums_, ids_.size(), width_}; }

  /// Adds `factor * rows[i]` to the sum of `ids[i]`. Throws BudgetError before it adds any.
  template <class T>
  void add(std::span<const NodeId> ids, const T* rows, float factor = 1) {
    constexpr std::size_t lookahead = 12;
    reserve(std::min(ids_.size() + ids.size(), rows_));
    for (std::size_t i = 0; i < ids.size(); ++i, rows += width_) {
      if (i + lookahead < ids.size()) places_.prefetch(ids[i + lookahead]);
      add_row(sum_of(ids[i]), rows, width_, factor);
    }
  }

  void clear() {
    if (!ids_.empty()) places_.clear();
    ids_.clear();
  }

 private:
  static constexpr const char* purpose = "an embedding's gradients";

  float* sum_of(NodeId id) {
    if (const std::size_t place = places_.find(id); place != IdMap::none)
      return sums_ + (place * width_);
    float* const sum = sums_ + (ids_.size() * width_);
    std::fill_n(sum, width_, 0);
    places_.set(id, static_cast<std::uint32_t>(ids_.size()));
    ids_.push_back(id);
    return sum;
  }

  void reserve(std::size_t rows) {
    if (rows <= capacity_) return;
    // The arena's allocations lie end to end if each is a multiple of its alignment.
    rows = round_up(std::min(rows + (rows / 8), rows_), Arena::alignment / sizeof(float));
    index_.resize(rows * (IdMap::bytes_per_item + sizeof(NodeId)));
    float* const more = allocate<float>(arena_, saturating_mul(rows - capacity_, width_)).data();
    if (capacity_ == 0) sums_ = more;
    capacity_ = rows;
    ids_.reserve(rows);
    places_ = IdMap(rows);
    for (std::size_t i = 0; i < ids_.size(); ++i)
      places_.set(ids_[i], static_cast<std::uint32_t>(i));
  }

  std::size_t rows_;
  std::size_t width_;
  Reservation index_;
  Arena arena_;
  float* sums_ = nullptr;
  std::size_t capacity_ = 0;
  std::vector<NodeId> ids_;
  IdMap places_{0};
};

}  // namespace sagebrush::detail
