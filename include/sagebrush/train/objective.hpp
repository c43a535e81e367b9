#pragma once

#include <cstddef>
#include <vector>

#include "sagebrush/data/dataset.hpp"

namespace sagebrush {

/// Class weights that make every class among the training nodes count as much as any other.
inline std::vector<float> balanced_class_weights(const Dataset& dataset) {
  std::vector<double> counts(dataset.classes());
  for (const NodeId node : dataset.train()) {
    if (const Label label = dataset.labels()[node]; label >= 0)
      ++counts[static_cast<std::size_t>(label)];
  }
  std::vector<float> weights;
  weights.reserve(counts.size());
  const double even =
      static_cast<double>(dataset.train().size()) / static_cast<double>(counts.size());
  for (const double count : counts)
    weights.push_back(static_cast<float>(count == 0 ? 0 : even / count));
  return weights;
}

}  // namespace sagebrush
