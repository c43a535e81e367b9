#pragma once

// A model's scaling travels with its weights, as buffers do in a PyTorch state dict.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/io/weights.hpp"

namespace sagebrush::detail {

/// The names of one scaling's tensors, which are part of the file format.
struct ScalingTensors {
  const char* mean;
  const char* deviation;
  ChannelScaling DataRecord::* scaling;
};

inline constexpr ScalingTensors input_scaling_tensors = {
    "sagebrush.standardization.mean", "sagebrush.standardization.deviation", &DataRecord::inputs};

inline constexpr std::array<ScalingTensors, 4> scaling_tensors = {
    {input_scaling_tensors,
     {"sagebrush.edge_scaling.mean", "sagebrush.edge_scaling.deviation", &DataRecord::edges},
     {"sagebrush.target_scaling.mean", "sagebrush.target_scaling.deviation", &DataRecord::targets},
     {"sagebrush.edge_weight_scaling.mean", "sagebrush.edge_weight_scaling.deviation",
      &DataRecord::edge_weights}}};

inline bool is_scaling_tensor(std::string_view name) {
  return std::any_of(scaling_tensors.begin(), scaling_tensors.end(), [&](const auto& names) {
    return name == names.mean || name == names.deviation;
  });
}

inline void put_record(Weights& weights, const DataRecord& record) {
  weights.schema = record.schema;
  for (const auto& [mean, deviation, member] : scaling_tensors) {
    const ChannelScaling& scaling = record.*member;
    if (scaling.empty()) continue;
    weights[mean] = {{scaling.size()}, scaling.mean()};
    weights[deviation] = {{scaling.size()}, scaling.deviation()};
  }
}

/// Errors begin with `source`.
inline DataRecord record_in(const Weights& weights, std::string_view source) {
  const auto values = [&](const char* name) {
    const auto found = weights.find(name);
    return found == weights.end() ? std::vector<float>() : found->second.values;
  };
  DataRecord record{.schema = weights.schema, .is_settled = true};
  try {
    for (const auto& [mean, deviation, member] : scaling_tensors)
      record.*member = {values(mean), values(deviation)};
  } catch (const Error& error) {
    fail(source, ": ", error.what());
  }
  return record;
}

}  // namespace sagebrush::detail
