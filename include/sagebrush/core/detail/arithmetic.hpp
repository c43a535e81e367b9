#pragma once

#include <cstddef>
#include <limits>

namespace sagebrush::detail {

constexpr std::size_t ceil_div(std::size_t a, std::size_t b) {
  return (a / b) + (a % b == 0 ? 0 : 1);
}

constexpr std::size_t round_up(std::size_t a, std::size_t step) { return ceil_div(a, step) * step; }

/// What a size that overflowed becomes. No file or budget is this large, so later checks refuse it.
inline constexpr std::size_t too_large = std::numeric_limits<std::size_t>::max();

constexpr std::size_t saturating_mul(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? too_large : product;
}

constexpr std::size_t saturating_add(std::size_t a, std::size_t b) {
  std::size_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? too_large : sum;
}

}  // namespace sagebrush::detail
