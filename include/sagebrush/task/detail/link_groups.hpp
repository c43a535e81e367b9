#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "sagebrush/sample/detail/pair_draws.hpp"
#include "sagebrush/sample/detail/permutation.hpp"

namespace sagebrush::detail {

/// Says which training links make up each item of a LinkTask. The links of an item share their
/// negatives. They are picked at random, and are the same in every epoch.
///
/// Shared rows need one time. So links with times are first cut into periods of equally many, and
/// an item's links come from one period and see only what is before it. That is also what a
/// recommendation asks: from the graph as it is now, predict a whole period's links.
///
/// Copies share the lists.
class LinkGroups {
 public:
  /// With `favors_recent`, later periods weigh more in the loss.
  LinkGroups(const PairDraws& pairs, std::size_t sharing, bool favors_recent)
      : links_(pairs.size()), sharing_(sharing) {
    if (sharing == 1 || !pairs.has_times()) return;
    per_period_ = ceil_div(items(), most_periods);
    const auto periods = std::make_shared<Periods>();
    periods_ = periods;
    std::vector<EdgeId>& order = periods->order;
    order.resize(links_);
    std::iota(order.begin(), order.end(), EdgeId{0});
    // Links are numbered by their targets, which must not decide the order of equal times.
    std::ranges::sort(order, {}, [&](EdgeId link) {
      return std::tuple(pairs.time(link), RandomKey().bits(link), link);
    });
    for (std::size_t first = 0; first < links_; first += per_period_ * sharing)
      periods->starts.push_back(pairs.time(order[first]));
    if (favors_recent) periods->weights = weights_by_age(periods->starts);
  }

  std::size_t items() const { return ceil_div(links_, sharing_); }
  bool has_periods() const { return periods_ != nullptr; }

  /// The number of the link at `place` in an item. The last item is filled up with repeats.
  std::size_t link_at(std::size_t item, std::size_t place) const {
    if (sharing_ == 1) return item;
    const std::size_t at = (item * sharing_) + place;
    if (!periods_) return permuted(RandomKey(), at % links_, links_);
    const std::size_t first = item / per_period_ * per_period_ * sharing_;
    const std::size_t count = std::min(per_period_ * sharing_, links_ - first);
    return periods_->order[first + permuted(RandomKey(), (at - first) % count, count)];
  }

  /// The time of each period's first link. Empty without periods.
  std::span<const Time> starts() const {
    return periods_ ? periods_->starts : std::span<const Time>();
  }
  /// It needs has_periods().
  std::size_t period_of(std::size_t item) const { return item / per_period_; }

  bool has_weights() const { return periods_ && !periods_->weights.empty(); }
  /// The weights' mean over the items is 1. It needs has_weights().
  float weight_of(std::size_t item) const { return periods_->weights[period_of(item)]; }

  std::size_t resident_bytes() const {
    return periods_ ? capacity_bytes(periods_->order, periods_->starts, periods_->weights) : 0;
  }

 private:
  static constexpr std::size_t most_periods = 32;
  static constexpr double half_life = 0.125;  // As a share of the training links.

  struct Periods {
    std::vector<EdgeId> order;  // The links' numbers, the earliest first.
    std::vector<Time> starts;
    std::vector<float> weights;
  };

  /// Periods that start at the same time weigh the same.
  std::vector<float> weights_by_age(std::span<const Time> starts) const {
    const auto count = static_cast<double>(starts.size());
    std::vector<float> weights;
    weights.reserve(starts.size());
    double total = 0;
    for (const Time start : starts) {
      const auto earlier = std::ranges::lower_bound(starts, start) - starts.begin();
      const double weight = std::exp2(static_cast<double>(earlier) / count / half_life);
      const std::size_t own = std::min(per_period_, items() - (weights.size() * per_period_));
      total += weight * static_cast<double>(own);
      weights.push_back(static_cast<float>(weight));
    }
    for (float& weight : weights)
      weight *= static_cast<float>(static_cast<double>(items()) / total);
    return weights;
  }

  std::size_t links_;
  std::size_t sharing_;
  std::size_t per_period_ = 0;  // Items.
  std::shared_ptr<const Periods> periods_;
};

}  // namespace sagebrush::detail
