#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/core/dtype.hpp"

namespace sagebrush::detail::cpu {

/// Adds stored rows to sums, one at a time, with the rounding of an Aggregation on the same
/// microkernels. It belongs to the thread that makes it.
class RowSums {
 public:
  /// An Aggregation starts a new sum after this many edges, and then adds the sums.
  static constexpr std::size_t most_terms = Reduction::most_rows;

  /// `centers`, if any, has a number for each element, which is subtracted from every row.
  RowSums(const Microkernels& micro, DType stored, std::size_t length, const float* centers)
      : micro_(micro.for_width(length)),
        stored_(stored),
        centers_(centers),
        converted_(length),
        result_(length) {}

  void convert(const std::byte* row, float* to) const {
    sum_of(stored_)({.rows = {&row, 1}, .length = result_.size(), .out = to, .centers = centers_});
  }

  void add(const std::byte* row, float weight, float* sum) {
    if (stored_ != DType::float32 || centers_ != nullptr) {
      convert(row, converted_.data());
      row = reinterpret_cast<const std::byte*>(converted_.data());
    }
    const std::array<const std::byte*, 2> rows = {reinterpret_cast<const std::byte*>(sum), row};
    const std::array<float, 2> weights = {1, weight};
    // Not in place, since the microkernel reads a ragged end twice.
    sum_of(DType::float32)({rows, weights.data(), 0, result_.size(), result_.data()});
    std::copy(result_.begin(), result_.end(), sum);
  }

 private:
  Microkernels::ByDType::value_type sum_of(DType dtype) const {
    return micro_.sum.at(static_cast<std::size_t>(dtype));
  }

  const Microkernels& micro_;
  DType stored_;
  const float* centers_;
  std::vector<float> converted_;
  std::vector<float> result_;
  [[maybe_unused]] FlushSubnormals flush_;
};

}  // namespace sagebrush::detail::cpu
