#pragma once

#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

inline double position_of(const StepRange& range) { return static_cast<double>(range.last_step); }
inline double position_of(const EpochReport& epoch) { return static_cast<double>(epoch.epoch); }
inline double position_of(const Moment& moment) { return 1e3 * moment.seconds; }

inline void merge(StepRange& into, const StepRange& later) {
  into.last_step = later.last_step;
  into.steps += later.steps;
  const double weight = static_cast<double>(later.steps) / static_cast<double>(into.steps);
  into.loss += weight * (later.loss - into.loss);
  into.seconds += weight * (later.seconds - into.seconds);
}

inline void merge(EpochReport& into, const EpochReport& later) { into = later; }

inline void merge(Moment& into, const Moment& later) {
  const auto used = [](const Moment& moment) {
    return std::accumulate(moment.pools.begin(), moment.pools.end(), std::size_t{0}) +
           std::accumulate(moment.device_pools.begin(), moment.device_pools.end(), std::size_t{0});
  };
  if (used(later) >= used(into)) into = later;
}

/// A series of any length in bounded memory. Its items fall into bins by their positions, which
/// must rise. A bin's items merge, and when the bins run out, they double in width.
template <class Item>
class BinnedSeries {
 public:
  static constexpr std::size_t capacity = 256;

  BinnedSeries() { items_.reserve(capacity + 1); }

  void add(Item item) {
    if (items_.empty()) origin_ = position_of(item);
    items_.push_back(std::move(item));
    merge_from(items_.size() - 1);
    while (items_.size() > capacity) {
      width_ *= 2;
      merge_from(1);
    }
  }

  std::vector<Item> take() { return std::move(items_); }

 private:
  double bin_of(const Item& item) const {
    return std::floor((position_of(item) - origin_) / width_);
  }

  void merge_from(std::size_t first) {
    std::size_t kept = first;
    for (std::size_t i = first; i < items_.size(); ++i) {
      if (kept != 0 && bin_of(items_[kept - 1]) == bin_of(items_[i])) {
        merge(items_[kept - 1], items_[i]);
      } else {
        if (kept != i) items_[kept] = std::move(items_[i]);
        ++kept;
      }
    }
    items_.resize(kept);
  }

  std::vector<Item> items_;
  double origin_ = 0;
  double width_ = 1;
};

}  // namespace sagebrush::detail::report
