#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "sagebrush/backend/cpu/precision.hpp"

namespace sagebrush::detail::cpu {

/// Stored rows have a center and a scale for each channel, and microkernels want one for each
/// element. This repeats them over the positions of up to `Size` elements of a row at a time.
template <std::size_t Size>
class ElementScaling {
 public:
  /// Either may be null.
  struct Arrays {
    const float* centers = nullptr;
    const float* scales = nullptr;
  };

  ElementScaling(Arrays by_channel, std::size_t positions)
      : by_channel_(by_channel), positions_(positions) {}

  /// For elements `[first, first + length)` of a row. They last until the next call.
  Arrays of(std::size_t first, std::size_t length) {
    if (by_channel_.scales == nullptr) return {};
    const bool centered = by_channel_.centers != nullptr;
    if (positions_ == 1) {
      return {centered ? by_channel_.centers + first : nullptr, by_channel_.scales + first};
    }
    if (first != first_ || length != length_) {
      first_ = first;
      length_ = length;
      if (centered) repeat(by_channel_.centers, centers_.data());
      repeat(by_channel_.scales, scales_.data());
    }
    return {centered ? centers_.data() : nullptr, scales_.data()};
  }

 private:
  static constexpr std::size_t chunk = 8;

  /// In whole chunks. What one channel writes past its end, the next overwrites.
  void repeat(const float* by_channel, float* to) const {
    std::size_t channel = first_ / positions_;
    for (std::size_t at = 0; at < length_; ++channel) {
      const std::size_t end = std::min(length_, ((channel + 1) * positions_) - first_);
      std::array<float, chunk> values{};
      values.fill(by_channel[channel]);
      for (; at < end; at += chunk) std::memcpy(to + at, values.data(), sizeof(values));
      at = end;
    }
  }

  Arrays by_channel_;
  std::size_t positions_;
  std::size_t first_ = 0;
  std::size_t length_ = 0;
  Uninitialised<float, Size + chunk> centers_;
  Uninitialised<float, Size + chunk> scales_;
};

}  // namespace sagebrush::detail::cpu
