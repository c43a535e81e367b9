#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/infer/scored_target.hpp"

namespace sagebrush::detail {

/// The `k` best of the targets that it is offered. They must come in ascending order, so that of
/// two equal scores the lower node wins.
class BestTargets {
 public:
  explicit BestTargets(std::size_t k) : k_(k) { heap_.reserve(k); }

  /// False for NaN.
  bool would_take(float score) const { return score > bar_; }

  /// The target must be one that it would take.
  void take(ScoredTarget target) {
    if (heap_.size() == k_) {
      std::pop_heap(heap_.begin(), heap_.end(), is_before);
      heap_.pop_back();
    }
    heap_.push_back(target);
    std::push_heap(heap_.begin(), heap_.end(), is_before);
    if (heap_.size() == k_) bar_ = heap_.front().score;
  }

  /// Offers the nodes from `first` on.
  void offer(NodeId first, std::span<const float> scores) {
    for (std::size_t i = 0; i < scores.size(); ++i) {
      if (would_take(scores[i])) take({static_cast<NodeId>(first + i), scores[i]});
    }
  }

  /// Best first. Call it once, at the end.
  std::span<const ScoredTarget> sorted() {
    std::sort_heap(heap_.begin(), heap_.end(), is_before);
    return heap_;
  }

 private:
  static bool is_before(ScoredTarget a, ScoredTarget b) {
    return a.score != b.score ? a.score > b.score : a.node < b.node;
  }

  std::size_t k_;
  float bar_ = -HUGE_VALF;
  std::vector<ScoredTarget> heap_;
};

}  // namespace sagebrush::detail
