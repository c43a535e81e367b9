#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include "sagebrush/data/dataset.hpp"

namespace sagebrush::detail {

/// How often each class occurs among the training nodes, beside its strongest rival: the commonest
/// class or, in a multi-label task, the label's own absence.
class ClassBalance {
 public:
  explicit ClassBalance(const Dataset& dataset)
      : is_multiclass_(dataset.task() == Task::multiclass) {
    if (dataset.task() == Task::regression) return;
    counts_.resize(dataset.classes());
    rivals_.resize(dataset.classes());
    for (const NodeId node : dataset.train()) {
      const Label label = dataset.labels()[node];
      if (label < 0) continue;
      if (is_multiclass_) {
        ++counts_[static_cast<std::size_t>(label)];
        continue;
      }
      for (std::size_t k = 0; k < counts_.size(); ++k) {
        const float target = dataset.targets()[node][k];
        if (!std::isnan(target)) ++(target > 0.5F ? counts_ : rivals_)[k];
      }
    }
    if (is_multiclass_ && !counts_.empty())
      rivals_.assign(counts_.size(), *std::max_element(counts_.begin(), counts_.end()));
  }

  const std::vector<double>& counts() const { return counts_; }

  /// Whether some class occurs, but at most a tenth as often as its rival.
  bool has_rare_class() const {
    for (std::size_t k = 0; k < counts_.size(); ++k) {
      if (counts_[k] != 0 && 10 * counts_[k] <= rivals_[k]) return true;
    }
    return false;
  }

  /// What the loss adds to each logit, as in logit adjustment (Menon and others, 2021). A rare
  /// class starts behind by its offset, so the model learns to give it that much more.
  std::vector<float> logit_offsets() const {
    const double nodes = std::accumulate(counts_.begin(), counts_.end(), 0.0);
    std::vector<float> offsets(counts_.size());
    for (std::size_t k = 0; k < counts_.size(); ++k) {
      if (counts_[k] == 0 || counts_[k] >= rivals_[k]) continue;
      // With a strength of 1, classes would be predicted as if all were equally common, at the
      // price of many false alarms. A long tail of classes needs less than one that has nearly all
      // nodes.
      const double rivals_share = rivals_[k] / (is_multiclass_ ? nodes : counts_[k] + rivals_[k]);
      const double strength = 0.25 + (0.5 * rivals_share);
      offsets[k] = static_cast<float>(strength * std::log(counts_[k] / rivals_[k]));
    }
    return offsets;
  }

 private:
  bool is_multiclass_;
  std::vector<double> counts_;
  std::vector<double> rivals_;
};

}  // namespace sagebrush::detail
