#pragma once

#include <sagebrush/task/edge_task.hpp>

#include "support/shop.hpp"

namespace test {

/// Each edge is labelled with the community of its ends.
inline sb::EdgeTask shop_communities(bool has_times) {
  const sb::Dataset dataset = Shop::dataset(has_times);
  sb::EdgeTaskOptions options{.class_names = {"a", "b", "c"}};
  for (const Shop::Edge& edge : Shop::edges_of(dataset.graph()))
    options.labels.push_back(static_cast<float>(edge.from % 3));
  return sb::EdgeTask(dataset, options);
}

}  // namespace test
