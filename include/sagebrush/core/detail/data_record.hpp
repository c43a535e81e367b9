#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/schema.hpp"

namespace sagebrush::detail {

template <class Values>
bool all_finite(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](auto x) { return std::isfinite(x); });
}

/// In a list of the places of a model's columns: one that the data lacks, and that reads as 0.
inline constexpr std::size_t absent_column = SIZE_MAX;

/// `(x - mean) / deviation` for each channel. Empty: values stay as they are.
class ChannelScaling {
 public:
  ChannelScaling() = default;
  ChannelScaling(std::vector<float> mean, std::vector<float> deviation)
      : mean_(std::move(mean)), deviation_(std::move(deviation)) {
    for (const float value : deviation_) factors_.push_back(1 / value);
    if (mean_.size() != deviation_.size() || !all_finite(mean_) || !all_finite(factors_) ||
        std::any_of(factors_.begin(), factors_.end(), [](float factor) { return factor <= 0; })) {
      fail("Standardization: ", mean_.size(), " means and ", deviation_.size(),
           " deviations; give each channel a finite mean and a finite, positive deviation");
    }
  }

  void check_size(std::size_t channels) const {
    if (channels == size()) return;
    fail("Standardization: it is for ", size(), " channels, but the rows have ", channels,
         "; make it from the same features");
  }

  bool empty() const { return mean_.empty(); }
  std::size_t size() const { return mean_.size(); }
  const std::vector<float>& mean() const { return mean_; }
  const std::vector<float>& deviation() const { return deviation_; }
  /// The reciprocals of the deviations.
  const std::vector<float>& factors() const { return factors_; }

  /// The mean and the factor of a channel whose stored values stand for `unit` times as much.
  std::pair<float, float> in_stored_units(std::size_t channel, float unit) const {
    return {mean_[channel] / unit, unit * factors_[channel]};
  }

  /// That of these channels, in this order. An absent_column keeps the scaling that `others` has
  /// at its place in the list, if any.
  ChannelScaling picked(std::span<const std::size_t> channels, const ChannelScaling& others) const {
    const bool has_others = others.size() == channels.size();
    std::vector<float> mean = has_others ? others.mean_ : std::vector<float>(channels.size(), 0);
    std::vector<float> deviation =
        has_others ? others.deviation_ : std::vector<float>(channels.size(), 1);
    for (std::size_t i = 0; i < channels.size(); ++i) {
      if (channels[i] == absent_column) continue;
      mean[i] = mean_[channels[i]];
      deviation[i] = deviation_[channels[i]];
    }
    return {std::move(mean), std::move(deviation)};
  }

  bool operator==(const ChannelScaling&) const = default;

 private:
  std::vector<float> mean_;
  std::vector<float> deviation_;
  std::vector<float> factors_;
};

/// What a model remembers of its training data. It lies in the model's Context, beside the
/// parameters, so that a hand-written model has one too.
struct DataRecord {
  std::optional<Schema> schema{};
  ChannelScaling inputs{};  ///< Tape::input() applies it to a batch's features,
  ChannelScaling edges{};   ///< and Tape::edge_input() to a block's edge features.
  /// Of one channel, with a mean of 0. The SAGE and attention layers apply it.
  ChannelScaling edge_weights{};
  ChannelScaling targets{};  ///< The model's outputs are in these units, until they are restored.

  /// Whether the weights have been trained or loaded. Their scaling may then not change.
  bool is_settled = false;
  /// The parameters of the model that `targets` and the schema's outputs describe. A model with
  /// another number has a new head.
  std::size_t parameters = 0;
  std::size_t parameters_loaded = 0;  ///< While a model is being loaded part by part.
  /// Whether that model is a built-in one, which then restores its targets in its forward pass.
  bool is_built_in = false;

  // The library clears these two for a while, with a ScopedFlag.
  bool reads_features = true;    ///< False while batches hold a hidden layer's rows.
  bool restores_targets = true;  ///< False while the library wants the scaled outputs.

  /// Set by fit(), and cleared when a model is attached to any dataset. So fit() notices that a
  /// callback may have run its model on another graph.
  bool is_attached_for_fit = false;

  // What is known of a model that a hand-written loop trains.
  Layout last_input{};
  bool last_input_was_standardized = false;

  /// An optimizer has changed the weights, so they depend on the scaling that they have now.
  void note_training(std::size_t all_parameters) {
    if (!std::exchange(is_settled, true)) parameters = all_parameters;
  }
};

/// One type's part of a model's input scaling, which has the channels of all of the schema's types
/// in turn. Empty if that part changes nothing.
inline ChannelScaling scaling_of_type(const DataRecord& record, const std::string& name) {
  if (record.inputs.empty() || !record.schema) return {};
  std::size_t first = 0;
  for (const TypeSchema& type : record.schema->node_types) {
    const std::size_t count = type.shape.empty() ? 0 : type.shape.front();
    if (count > record.inputs.size() - first) record.inputs.check_size(first + count);
    if (type.name != name) {
      first += count;
      continue;
    }
    const auto mean = std::span(record.inputs.mean()).subspan(first, count);
    const auto deviation = std::span(record.inputs.deviation()).subspan(first, count);
    if (std::cmp_equal(std::ranges::count(mean, 0.0F) + std::ranges::count(deviation, 1.0F),
                       2 * count))
      break;
    return {{mean.begin(), mean.end()}, {deviation.begin(), deviation.end()}};
  }
  return {};
}

/// Gives a flag a value until the end of the scope.
class ScopedFlag {
 public:
  ScopedFlag(bool& flag, bool value) : flag_(flag), before_(std::exchange(flag, value)) {}
  ScopedFlag(const ScopedFlag&) = delete;
  ScopedFlag& operator=(const ScopedFlag&) = delete;
  ~ScopedFlag() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

}  // namespace sagebrush::detail
