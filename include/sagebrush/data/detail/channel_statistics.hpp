#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/data/detail/row_sample.hpp"
#include "sagebrush/data/transform.hpp"

namespace sagebrush::detail {

/// Where a channel's values lie, and how widely.
struct Spread {
  double mean = 0;
  double deviation = 0;

  double root_mean_square() const { return std::hypot(mean, deviation); }
  bool varies() const { return std::isnormal(static_cast<float>(deviation)); }
};

/// A summary of the finite values of one channel.
class ChannelStatistics {
 public:
  /// It keeps a sample of the values, which is smaller if it is one of many `channels`.
  explicit ChannelStatistics(std::size_t channels = 1)
      : capacity_(std::clamp<std::size_t>(MiB(1) / sizeof(double) / channels, 20, 256)) {}

  void add(double value) {
    if (!std::isfinite(value)) {
      is_finite_ = false;
      return;
    }
    if (count_ == 0) origin_ = value;  // Sums around a typical value do not cancel.
    ++count_;
    const double offset = value - origin_;
    sum_ += offset;
    squares_ += offset * offset;
    if (std::abs(value) > std::abs(extreme_)) extreme_ = value;
    ones_ += value == 1 ? 1U : 0U;
    if (value == 0) {
      ++zeros_;
      return;
    }
    // A reservoir sample of those that are not 0, so a bag of words takes little memory.
    if (sample_.size() < capacity_) {
      sample_.reserve(capacity_);
      sample_.push_back(value);
    } else if (const std::size_t at = RandomKey().below(count_, count_ - zeros_); at < capacity_) {
      sample_[at] = value;
    }
  }

  /// Whether all that were added are.
  bool is_finite() const { return is_finite_; }
  bool is_binary() const { return zeros_ + ones_ == count_; }
  bool has_zeros() const { return zeros_ != 0; }
  bool is_mostly_zero() const { return 2 * zeros_ > count_; }
  /// The value of the largest magnitude.
  double extreme() const { return extreme_; }

  Spread of_all() const {
    const auto count = static_cast<double>(std::max<std::size_t>(count_, 1));
    const double shift = sum_ / count;
    return {origin_ + shift, std::sqrt(std::max(0.0, (squares_ / count) - (shift * shift)))};
  }

  /// of_all(), unless a few far values make most of that deviation, as a missing value that is
  /// written as -9999 does. Then it is estimated from the middle nine tenths.
  Spread of_most() const {
    if (is_mostly_zero() || count_ == 0) return of_all();
    std::vector<double> values = sample_;
    values.resize(sample_.size() * count_ / (count_ - zeros_));  // With their share of zeros.
    std::sort(values.begin(), values.end());
    const std::size_t cut = values.size() / 20;
    ChannelStatistics middle;
    for (std::size_t i = cut; i + cut < values.size(); ++i) middle.add(values[i]);
    Spread most = middle.of_all();
    most.deviation *= 1.27;  // What the cut takes from a normal distribution.
    return most.varies() && of_all().deviation > 5 * most.deviation ? most : of_all();
  }

  /// The median magnitude of those that are not 0. It is 0 if there is none.
  double typical_magnitude() const {
    std::vector<double> magnitudes = sample_;
    for (double& value : magnitudes) value = std::abs(value);
    return median_of(std::move(magnitudes));
  }

  /// The lower one, or 0 of none.
  static double median_of(std::vector<double> values) {
    if (values.empty()) return 0;
    const auto middle = values.begin() + static_cast<std::ptrdiff_t>((values.size() - 1) / 2);
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
  }

 private:
  std::size_t capacity_;
  std::size_t count_ = 0;
  std::size_t zeros_ = 0;
  std::size_t ones_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  double extreme_ = 0;
  std::vector<double> sample_;
  bool is_finite_ = true;
};

/// The statistics of each channel over the rows `ids`, as `transform` gives them in evaluation.
/// Empty if the transform standardises them.
SAGEBRUSH_OUT_OF_LINE std::vector<ChannelStatistics> channel_statistics(
    const AnySource& store, std::span<const std::size_t> ids, const Transform& transform = {}) {
  const Layout layout = Layout::of(1, transformed_shape(transform, store.row_shape()));
  std::vector<ChannelStatistics> channels(
      layout.channels, ChannelStatistics(std::max<std::size_t>(layout.channels, 1)));
  const auto add = [&](auto row) {
    for (std::size_t c = 0; c < layout.channels; ++c) {
      for (const double value : row.subspan(c * layout.positions(), layout.positions()))
        channels[c].add(value);
    }
  };
  if (!transform.apply) {
    for (const std::size_t id : ids) add(std::span<const double>(row_of<double>(store, id)));
    return channels;
  }
  std::vector<float> transformed(layout.row_size());
  for (const std::size_t id : ids) {
    const auto node = static_cast<NodeId>(id);
    bool standardized = false;
    transform.apply({node,
                     {row_of(store, id).data(), store.row_shape()},
                     RandomKey().derive(node),
                     false,
                     &standardized},
                    transformed);
    if (standardized) return {};
    add(std::span<const float>(transformed));
  }
  return channels;
}

}  // namespace sagebrush::detail
