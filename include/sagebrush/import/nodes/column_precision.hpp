#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/half.hpp"

namespace sagebrush::detail {

/// Tells whether storing a column of numbers rounds their differences away, which no scaling can
/// undo. Times within one minute do that in float32, and those within a year in bfloat16.
class ColumnPrecision {
 public:
  /// A table's numbers are read as float32, and then stored as `dtype`.
  void add(double value, DType dtype) {
    least_ = std::min(least_, value);
    largest_ = std::max(largest_, value);
    double stored = static_cast<float>(value);
    if (dtype == DType::float16) stored = rounded<fp16>(stored);
    if (dtype == DType::bfloat16) stored = rounded<bf16>(stored);
    error_ = std::max(error_, std::abs(stored - value));
  }

  double least() const { return least_; }
  double span() const { return largest_ - least_; }

  /// The furthest that a value moves. int8 maps the largest magnitude to 127.
  double error(DType dtype) const {
    if (dtype != DType::int8) return error_;
    return std::max(error_, std::max(std::abs(least_), std::abs(largest_)) / 254);
  }

  /// Whether fewer than about 16 levels are left. The last digits of a double are only noise.
  bool is_lost(DType dtype) const {
    return span() > 1e-14 * std::abs(least_) && error(dtype) > span() / 32;
  }

 private:
  template <class Half>
  static double rounded(double value) {
    return static_cast<float>(Half(static_cast<float>(value)));
  }

  double least_ = std::numeric_limits<double>::infinity();
  double largest_ = -std::numeric_limits<double>::infinity();
  double error_ = 0;
};

}  // namespace sagebrush::detail
