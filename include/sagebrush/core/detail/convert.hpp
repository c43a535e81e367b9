#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/core/dtype.hpp"

namespace sagebrush::detail {

template <class T>
inline constexpr bool is_half = is_one_of<T, fp16, bf16>;

/// A built-in type that holds every T exactly.
template <class T>
using Arithmetic = std::conditional_t<is_half<T>, float, T>;

/// Narrows so that a second rounding, to a half, gives what one rounding would have.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  auto word = std::bit_cast<std::uint32_t>(nearest);
  if (!std::isfinite(nearest) || static_cast<double>(nearest) == value) return nearest;
  if (std::abs(static_cast<double>(nearest)) > std::abs(value)) --word;
  return std::bit_cast<float>(word | 1U);
}

/// Converts one number. False if it has no counterpart in To: an integer must be exact, and a
/// finite number must stay finite.
template <class From, class To>
bool convert(From from, To& to) {
  using Wide = Arithmetic<From>;
  const auto value = static_cast<Wide>(from);
  if constexpr (std::is_integral_v<To> && std::is_integral_v<Wide>) {
    to = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 holds numbers
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    const auto low = static_cast<Wide>(std::numeric_limits<To>::min());
    const Wide past_high = 2 * static_cast<Wide>(To{1} << (std::numeric_limits<To>::digits - 1));
    const bool in_range = value >= low && value < past_high;
    to = in_range ? static_cast<To>(value) : To{};
    return in_range && static_cast<Wide>(to) == value;
  } else if constexpr (is_half<To>) {
    to = To(round_to_odd(static_cast<double>(value)));
    return std::isfinite(static_cast<float>(to)) || !std::isfinite(static_cast<double>(value));
  } else {
    to = static_cast<To>(value);
    if constexpr (std::is_same_v<Wide, double>) return std::isfinite(to) || !std::isfinite(value);
    return true;
  }
}

/// Converts `count` numbers. Returns the index of the first that does not fit, or `count`.
template <class From, class To>
std::size_t convert(const From* __restrict from, To* __restrict to, std::size_t count) {
  if constexpr (std::is_same_v<From, To>) {
    if (count != 0) std::memcpy(to, from, count * sizeof(To));
  } else {
    std::size_t i = 0;
    if constexpr (std::is_floating_point_v<To> && sizeof(From) < sizeof(To)) {
      // Widening cannot fail. A fixed trip count is what lets -O2 vectorise it.
      constexpr std::size_t stride = 16;
      for (; i + stride <= count; i += stride) {
        for (std::size_t j = 0; j < stride; ++j) convert(from[i + j], to[i + j]);
      }
    }
    for (; i < count; ++i) {
      if (!convert(from[i], to[i])) return i;
    }
  }
  return count;
}

/// The same for one channels-first row, with each channel multiplied by its scale.
template <class From, class To>
std::size_t convert_scaled(const From* from, std::span<const float> scales, std::span<To> to) {
  const std::size_t positions = to.size() / scales.size();
  std::size_t i = 0;
  for (const float scale : scales) {
    for (const std::size_t end = i + positions; i < end; ++i) {
      if (!convert(static_cast<float>(from[i]) * scale, to[i])) return i;
    }
  }
  return i;
}

}  // namespace sagebrush::detail
