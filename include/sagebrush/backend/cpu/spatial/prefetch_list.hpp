#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/core/detail/arithmetic.hpp"

namespace sagebrush::detail::cpu {

/// Lists the memory that a task copies next. A product prefetches a little of it at a time, so that
/// the loads overlap its arithmetic.
class PrefetchList {
 public:
  /// The prefetches are spread over this many multiplications.
  explicit PrefetchList(std::size_t products) : products_(products) {}  // NOLINT(*-member-init)

  /// Returns whether there is room for more.
  bool add(std::span<const std::byte> bytes) {
    if (count_ != 0 && ranges_[count_ - 1].end == bytes.data()) {
      ranges_[count_ - 1].end += bytes.size();
    } else if (count_ < ranges_.size()) {
      ranges_[count_++] = {bytes.data(), bytes.data() + bytes.size()};
    } else {
      return false;
    }
    bytes_ += bytes.size();
    return true;
  }

  /// The bytes to prefetch in the course of this many multiplications.
  std::size_t share(std::size_t products) const {
    return round_up(bytes_ * products / products_, cache_line);
  }

  void prefetch(std::size_t bytes) {
    if (done_ == count_) return;
    ByteRange& range = ranges_[done_];
    bytes = std::min(bytes, static_cast<std::size_t>(range.end - range.next));
    for (std::size_t i = 0; i < bytes; i += cache_line) __builtin_prefetch(range.next + i, 0, 2);
    range.next += bytes;
    if (range.next == range.end) ++done_;
  }

 private:
  static constexpr std::size_t cache_line = 64;

  struct ByteRange {
    const std::byte* next;
    const std::byte* end;
  };

  std::array<ByteRange, 96> ranges_;
  std::size_t count_ = 0;
  std::size_t done_ = 0;
  std::size_t bytes_ = 0;
  std::size_t products_;
};

}  // namespace sagebrush::detail::cpu
