#pragma once

// Decides which channels a model would learn badly from as they are. docs/training.md has the
// rules.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/data_record.hpp"
#include "sagebrush/data/channel_statistics.hpp"
#include "sagebrush/data/dataset.hpp"

namespace sagebrush::detail {

/// Standardises the channels that `picks`, and leaves the others as they are.
template <class Picks>
ChannelScaling standardizing(std::span<const ChannelStatistics> channels, Picks picks) {
  std::vector<float> means(channels.size(), 0);
  std::vector<float> deviations(channels.size(), 1);
  for (std::size_t c = 0; c < channels.size(); ++c) {
    if (!picks(channels[c])) continue;
    means[c] = static_cast<float>(channels[c].mean());
    // Other data may have another constant, which should then come out small.
    deviations[c] = channels[c].varies() ? static_cast<float>(channels[c].deviation())
                                         : std::max(1.0F, std::abs(means[c]));
  }
  return {std::move(means), std::move(deviations)};
}

/// Empty if every channel is well scaled. Otherwise it standardises all but the flags and the word
/// counts, since standardising those would turn each rare word into an outlier.
inline ChannelScaling scaling_for_inputs(std::span<const ChannelStatistics> channels) {
  float largest = 0;
  for (const ChannelStatistics& channel : channels)
    largest = std::max(largest, channel.largest_magnitude());
  const bool all_are_tiny = largest < 0.01F;
  const auto is_flag_or_count = [&](const ChannelStatistics& channel) {
    return channel.is_binary() ||
           (channel.is_mostly_zero() && channel.root_mean_square() <= 10 && !all_are_tiny);
  };
  const auto is_badly_scaled = [&](const ChannelStatistics& channel) {
    if (is_flag_or_count(channel)) return false;
    if (channel.root_mean_square() > 3) return true;
    return channel.varies() &&
           (channel.deviation() < 0.01 || std::abs(channel.mean()) > 5 * channel.deviation());
  };
  if (std::none_of(channels.begin(), channels.end(), is_badly_scaled)) return {};
  return standardizing(channels, [&](const auto& channel) { return !is_flag_or_count(channel); });
}

/// Of each column of the training nodes' targets.
inline std::vector<ChannelStatistics> target_statistics(const Dataset& dataset) {
  std::vector<ChannelStatistics> columns(dataset.classes());
  for (const NodeId node : dataset.train()) {
    const std::span<const float> row = dataset.targets()[node];
    for (std::size_t k = 0; k < row.size(); ++k) columns[k].add(row[k]);
  }
  return columns;
}

/// Empty unless the task is regression and a target of the training nodes is badly scaled.
inline ChannelScaling scaling_for_targets(const Dataset& dataset) {
  if (dataset.task() != Task::regression) return {};
  const std::vector<ChannelStatistics> columns = target_statistics(dataset);
  const auto is_badly_scaled = [](const ChannelStatistics& column) {
    return column.root_mean_square() > 3 || (column.varies() && column.deviation() < 1.0 / 3);
  };
  if (std::none_of(columns.begin(), columns.end(), is_badly_scaled)) return {};
  return standardizing(columns, [](const auto&) { return true; });
}

}  // namespace sagebrush::detail
