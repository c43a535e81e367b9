#pragma once

// Decides which channels a model would learn badly from as they are. docs/training.md has the
// rules.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/channel_statistics.hpp"

namespace sagebrush::detail {

/// Collects a ChannelScaling, one channel at a time.
class ScalingBuilder {
 public:
  void standardize(const Spread& spread) {
    const auto mean = static_cast<float>(spread.mean);
    // Other data may have another constant, which should then come out small. So should the part
    // of the mean that a float cannot hold.
    means_.push_back(mean);
    deviations_.push_back(static_cast<float>(
        spread.varies() ? std::max(spread.deviation, std::abs(spread.mean - mean) / 3)
                        : std::max(1.0, std::abs(spread.mean))));
  }

  void divide_by(double divisor) {
    means_.push_back(0);
    deviations_.push_back(static_cast<float>(divisor));
  }

  ChannelScaling finish() && { return {std::move(means_), std::move(deviations_)}; }

 private:
  std::vector<float> means_;
  std::vector<float> deviations_;
};

inline bool is_badly_scaled(const Spread& spread) {
  return spread.root_mean_square() > 3 ||
         (spread.varies() &&
          (spread.deviation < 0.2 || std::abs(spread.mean) > 3 * spread.deviation));
}

/// Flags and bags of words. Standardising them would turn each rare word into an outlier, so they
/// are only ever divided, and by one number if they are of one kind.
class SparseChannels {
 public:
  SparseChannels(std::span<const ChannelStatistics> channels, bool are_vectors)
      : are_vectors_(are_vectors) {
    std::vector<double> magnitudes;
    for (const ChannelStatistics& channel : channels) {
      if (has(channel) && channel.extreme() != 0) magnitudes.push_back(channel.typical_magnitude());
    }
    if (!magnitudes.empty()) usual_ = ChannelStatistics::median_of(std::move(magnitudes));
    const auto sparse = std::ranges::count_if(channels, [&](const auto& own) { return has(own); });
    is_bag_ = are_vectors && channels.size() >= 64 &&
              std::cmp_greater_equal(10 * sparse, 9 * channels.size());
  }

  /// An image's black background does not make it a bag of words.
  bool has(const ChannelStatistics& channel) const {
    return channel.is_binary() || (are_vectors_ && channel.is_mostly_zero());
  }

  /// Whether it is a word that most rows have, in a bag of words whose weights are not 0 and 1.
  /// Standardised alone, such words would drown all the others.
  bool is_common_word(const ChannelStatistics& channel) const {
    const double own = channel.typical_magnitude();
    return is_bag_ && channel.has_zeros() && own < 5 * usual_ && own > usual_ / 5;
  }

  /// 1 if its values are of an ordinary size.
  double divisor(const ChannelStatistics& channel) const {
    const double own = channel.typical_magnitude();
    const bool is_of_another_kind = own != 0 && (own > 30 * usual_ || own < usual_ / 1000 ||
                                                 (channel.is_binary() && usual_ != 1));
    const double size = is_of_another_kind ? own : usual_;
    return std::isnormal(static_cast<float>(size)) && (size < 0.01 || size > 10) ? size : 1;
  }

 private:
  bool are_vectors_;
  bool is_bag_ = false;
  double usual_ = 1;
};

/// Empty if every channel is well scaled.
inline ChannelScaling scaling_for_inputs(std::span<const ChannelStatistics> channels,
                                         bool are_vectors) {
  const SparseChannels sparse(channels, are_vectors);
  ScalingBuilder scaling;
  bool is_needed = false;
  for (const ChannelStatistics& channel : channels) {
    if (sparse.has(channel) || sparse.is_common_word(channel)) {
      const double divisor = sparse.divisor(channel);
      scaling.divide_by(divisor);
      is_needed = is_needed || divisor != 1;
    } else {
      const Spread spread = channel.of_most();
      scaling.standardize(spread);
      is_needed = is_needed || is_badly_scaled(spread);
    }
  }
  return is_needed ? std::move(scaling).finish() : ChannelScaling();
}

/// Empty unless the weights are large, as counts are. Small ones are left, since they may have been
/// made to add up to 1.
inline ChannelScaling scaling_for_edge_weights(std::span<const float> weights) {
  ChannelStatistics sample;
  for (const std::size_t edge : evenly_spaced(weights.size(), 4096)) sample.add(weights[edge]);
  const auto size = static_cast<float>(sample.of_most().root_mean_square());
  return size > 3 ? ChannelScaling({0}, {size}) : ChannelScaling();
}

/// A sentence on the first channel that has values so far from the rest that no scaling suits both.
/// Empty if there is none. `kind` is such as "the target".
inline std::string outlier_warning(std::span<const ChannelStatistics> channels, const char* kind,
                                   std::span<const std::string> names) {
  for (std::size_t c = 0; c < channels.size(); ++c) {
    const Spread most = channels[c].of_most();
    if (channels[c].of_all().deviation <= 50 * most.deviation) continue;
    return text(kind, " ", c < names.size() ? text("\"", printable(names[c]), "\"") : text(c),
                " has values such as ", channels[c].extreme(), ", but most are within ",
                2 * most.deviation, " of ", most.mean,
                "; if those stand for missing values or are errors, correct them");
  }
  return "";
}

/// Of each column of the training nodes' targets.
inline std::vector<ChannelStatistics> target_statistics(const Dataset& dataset) {
  std::vector<ChannelStatistics> columns(
      dataset.classes(), ChannelStatistics(std::max<std::size_t>(dataset.classes(), 1)));
  for (const NodeId node : dataset.train()) {
    const std::span<const float> row = dataset.targets()[node];
    for (std::size_t k = 0; k < row.size(); ++k) columns[k].add(row[k]);
  }
  return columns;
}

/// Empty if every target is well scaled.
inline ChannelScaling scaling_for_targets(std::span<const ChannelStatistics> columns) {
  ScalingBuilder scaling;
  bool is_needed = false;
  for (const ChannelStatistics& column : columns) {
    const Spread spread = column.of_most();
    scaling.standardize(spread);
    is_needed = is_needed || is_badly_scaled(spread);
  }
  return is_needed ? std::move(scaling).finish() : ChannelScaling();
}

}  // namespace sagebrush::detail
