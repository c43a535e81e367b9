#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/core/schema.hpp"

namespace sagebrush::detail {

/// `(x - mean) / deviation` for each channel. Empty: values stay as they are.
class ChannelScaling {
 public:
  ChannelScaling() = default;
  ChannelScaling(std::vector<float> mean, std::vector<float> deviation)
      : mean_(std::move(mean)), deviation_(std::move(deviation)) {
    for (const float value : deviation_) factors_.push_back(1 / value);
  }

  bool empty() const { return mean_.empty(); }
  std::size_t size() const { return mean_.size(); }
  const std::vector<float>& mean() const { return mean_; }
  const std::vector<float>& deviation() const { return deviation_; }
  /// The reciprocals of the deviations.
  const std::vector<float>& factors() const { return factors_; }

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
  ChannelScaling inputs{};  ///< Tape::input() applies it to a batch's features.
  ChannelScaling targets{};
};

}  // namespace sagebrush::detail
