#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>

#include "sagebrush/backend/cpu/executor.hpp"

namespace sagebrush::detail::cpu {

/// Executor::for_ranges, with the ranges' results added in an order that no thread decides.
inline double sum_of_ranges(Executor& executor, std::size_t count, std::size_t cost,
                            FunctionRef<double(std::size_t first, std::size_t end)> body) {
  std::array<double, 256> parts{};
  const std::size_t step = std::max(ceil_div(Executor::grain, cost), ceil_div(count, parts.size()));
  executor.for_tasks(ceil_div(count, step), [&](std::size_t task, std::size_t) {
    parts[task] = body(task * step, std::min(count, (task + 1) * step));
  });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

inline double sum_of_squares(Executor& executor, std::span<const float> values) {
  return sum_of_ranges(executor, values.size(), 1, [&](std::size_t i, std::size_t end) {
    const auto square = [&](std::size_t at) { return double{values[at]} * values[at]; };
    double sum = 0;
    for (; i + 4 <= end; i += 4)
      sum += (square(i) + square(i + 2)) + (square(i + 1) + square(i + 3));
    for (; i < end; ++i) sum += square(i);
    return sum;
  });
}

}  // namespace sagebrush::detail::cpu
