#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/core/dtype.hpp"

namespace sagebrush::detail::cpu {

/// Adds stored rows to sums, one at a time, with the rounding of an Aggregation on the same
/// microkernels.
class RowSums {
 public:
  /// An Aggregation starts a new sum after this many edges, and then adds the sums.
  static constexpr std::size_t most_terms = Reduction::most_rows;

  /// `centers`, if any, has a number for each element, which is subtracted from every row.
  RowSums(const Microkernels& micro, DType stored, std::size_t length, const float* centers)
      : micro_(micro.for_width(length)), stored_(stored), length_(length), centers_(centers) {}

  /// Starts a sum with this row.
  void assign(const std::byte* row, float weight, float* sum) const {
    sum_of(stored_)({{&row, 1}, &weight, 0, length_, sum, false, 1, centers_});
  }

  void add(const std::byte* row, float weight, float* sum) const {
    if (weight == 1) {
      sum_of(stored_)({{&row, 1}, &weight, 0, length_, sum, true, 1, centers_});
      return;
    }
    // The product and the sum must be rounded together, so the old sum is one more row.
    Uninitialised<float> before;
    Uninitialised<float> converted;
    const std::array rows = {reinterpret_cast<const std::byte*>(before.data()),
                             reinterpret_cast<const std::byte*>(converted.data())};
    const std::array<float, 2> weights = {1, weight};
    for (std::size_t at = 0; at < length_; at += stretch_size) {
      const std::size_t count = std::min(stretch_size, length_ - at);
      std::copy_n(sum + at, count, before.data());
      sum_of(stored_)({.rows = {&row, 1},
                       .first = at,
                       .length = count,
                       .out = converted.data(),
                       .centers = centers_ != nullptr ? centers_ + at : nullptr});
      sum_of(DType::float32)({rows, weights.data(), 0, count, sum + at});
    }
  }

 private:
  Microkernels::ByDType::value_type sum_of(DType dtype) const {
    return micro_.sum.at(static_cast<std::size_t>(dtype));
  }

  const Microkernels& micro_;
  DType stored_;
  std::size_t length_;
  const float* centers_;
};

}  // namespace sagebrush::detail::cpu
