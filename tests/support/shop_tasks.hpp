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

/// Each user has two items of other communities as negatives, but for the first `left_out` pairs.
inline sb::LinkTask shop_with_given_negatives(sb::NodeId left_out = 0) {
  sb::LinkTaskOptions options{.split = {.relations = {"buys"}}, .share_negatives = 2};
  for (sb::NodeId i = left_out; i < 2 * Shop::users; ++i)
    options.given_negatives.push_back({i / 2, Shop::users + (i / 2) + 1 + (i % 2)});
  return sb::LinkTask(Shop::dataset(), options);
}

}  // namespace test
