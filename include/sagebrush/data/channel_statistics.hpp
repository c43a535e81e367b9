#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/row_sample.hpp"
#include "sagebrush/data/transform.hpp"

namespace sagebrush::detail {

/// A summary of the finite values of one channel.
class ChannelStatistics {
 public:
  void add(float value) {
    if (!std::isfinite(value)) {
      is_finite_ = false;
      return;
    }
    if (count_ == 0) origin_ = value;  // Sums around a typical value do not cancel.
    ++count_;
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
    zeros_ += value == 0 ? 1U : 0U;
    ones_ += value == 1 ? 1U : 0U;
    largest_ = std::max(largest_, std::abs(value));
  }

  /// Whether all that were added are.
  bool is_finite() const { return is_finite_; }
  double mean() const { return origin_ + shift(); }
  double deviation() const {
    return std::sqrt(std::max(0.0, (squares_ / divisor()) - (shift() * shift())));
  }
  double root_mean_square() const { return std::hypot(mean(), deviation()); }
  float largest_magnitude() const { return largest_; }
  bool varies() const { return std::isnormal(static_cast<float>(deviation())); }
  bool is_binary() const { return zeros_ + ones_ == count_; }
  bool is_mostly_zero() const { return 2 * zeros_ > count_; }

 private:
  double divisor() const { return static_cast<double>(std::max<std::size_t>(count_, 1)); }
  double shift() const { return sum_ / divisor(); }

  std::size_t count_ = 0;
  std::size_t zeros_ = 0;
  std::size_t ones_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  float largest_ = 0;
  bool is_finite_ = true;
};

/// The statistics of each channel over the rows `ids`, as `transform` gives them in evaluation.
/// Empty if the transform standardises them.
inline std::vector<ChannelStatistics> channel_statistics(const AnyFeatureStore& store,
                                                         std::span<const std::size_t> ids,
                                                         const Transform& transform = {}) {
  const Layout layout = Layout::of(1, transformed_shape(transform, store.row_shape()));
  std::vector<ChannelStatistics> channels(layout.channels);
  std::vector<float> transformed(transform.apply ? layout.row_size() : 0);
  RowProbe probe(store);
  for (const std::size_t id : ids) {
    std::span<const float> row = probe(id);
    if (transform.apply) {
      const auto node = static_cast<NodeId>(id);
      bool standardized = false;
      transform.apply(
          {node, {row.data(), store.row_shape()}, RandomKey().derive(node), false, &standardized},
          transformed);
      if (standardized) return {};
      row = transformed;
    }
    for (std::size_t c = 0; c < layout.channels; ++c) {
      for (const float value : row.subspan(c * layout.positions(), layout.positions()))
        channels[c].add(value);
    }
  }
  return channels;
}

}  // namespace sagebrush::detail
