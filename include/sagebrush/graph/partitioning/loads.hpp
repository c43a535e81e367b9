#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/graph/detail/page_array.hpp"

namespace sagebrush::detail::partitioning {

/// The sizes that a part may have. They include both whole numbers next to the even size.
struct SizeLimits {
  SizeLimits(std::size_t nodes, std::size_t count, double imbalance)
      : parts(count), even(static_cast<double>(nodes) / static_cast<double>(count)) {
    const auto whole = [](double size) { return static_cast<std::size_t>(size); };
    least = std::clamp<std::size_t>(whole(std::ceil(even - (even * imbalance))), 1, nodes / parts);
    most = std::max(whole(even + (even * imbalance)), ceil_div(nodes, parts));
  }

  /// By how many nodes a part of this size is too small or too large.
  std::size_t excess(std::size_t size) const {
    return size < least ? least - size : std::max(size, most) - most;
  }

  std::size_t parts;
  double even;
  std::size_t least = 0;
  std::size_t most = 0;
};

/// The size of each part. A tournament tree knows the lightest, so that nothing scans the parts.
class Loads {
 public:
  explicit Loads(const SizeLimits& limits)
      : limits_(limits),
        sizes_(limits.parts),
        winners_(2 * limits.parts),
        excess_(limits.parts * limits.least) {
    for (std::uint32_t part = 0; part < limits.parts; ++part) winners_[limits.parts + part] = part;
    for (std::size_t at = limits.parts - 1; at > 0; --at) play(at);
  }

  std::size_t operator[](std::uint32_t part) const { return sizes_[part]; }

  /// The first, if several are.
  std::uint32_t lightest() const { return winners_[1]; }

  /// The sum of SizeLimits::excess.
  std::size_t excess() const { return excess_; }

  void add(std::uint32_t part, std::uint32_t weight) { set(part, sizes_[part] + weight); }
  void remove(std::uint32_t part, std::uint32_t weight) { set(part, sizes_[part] - weight); }

 private:
  std::uint32_t play(std::size_t at) {
    const std::uint32_t a = winners_[2 * at];
    const std::uint32_t b = winners_[(2 * at) + 1];
    const bool first = sizes_[a] != sizes_[b] ? sizes_[a] < sizes_[b] : a < b;
    return winners_[at] = first ? a : b;
  }

  void set(std::uint32_t part, std::uint32_t size) {
    excess_ += limits_.excess(size) - limits_.excess(sizes_[part]);
    sizes_[part] = size;
    // Above a match that the part neither won before nor wins now, nothing changes.
    for (std::size_t at = (limits_.parts + part) / 2; at > 0; at /= 2) {
      const bool won = winners_[at] == part;
      if (play(at) != part && !won) break;
    }
  }

  SizeLimits limits_;
  PageArray<std::uint32_t> sizes_;
  PageArray<std::uint32_t> winners_;
  std::size_t excess_;
};

}  // namespace sagebrush::detail::partitioning
