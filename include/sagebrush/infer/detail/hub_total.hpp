#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/backend/arguments.hpp"

namespace sagebrush::detail {

/// Joins the reductions of the pieces of a hub's edges. It adds in double, since a float would
/// drift over millions of terms.
class HubTotal {
 public:
  HubTotal(Reduce reduce, std::size_t width)
      : reduce_(reduce), total_(width, reduce == Reduce::max ? -HUGE_VAL : 0) {}

  /// `piece` is a maximum, or else `weight` times it is a sum.
  template <class T>
  void add(std::span<const T> piece, double weight = 1) {
    for (std::size_t i = 0; i < total_.size(); ++i) {
      const double value = static_cast<Real<T>>(piece[i]);
      if (reduce_ != Reduce::max) {
        total_[i] += value * weight;
      } else if (value > total_[i] || std::isnan(value)) {
        total_[i] = value;
      }
    }
  }

  std::span<double> values() { return total_; }

  template <class T>
  void finish(std::size_t edges, std::span<T> out) const {
    const double divisor = reduce_ == Reduce::mean ? static_cast<double>(edges) : 1;
    for (std::size_t i = 0; i < total_.size(); ++i)
      out[i] = T(static_cast<Real<T>>(total_[i] / divisor));
  }

 private:
  Reduce reduce_;
  std::vector<double> total_;
};

}  // namespace sagebrush::detail
