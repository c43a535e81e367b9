#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Finds a node that is both a source and a destination, with two bits for each.
class EndOverlap {
 public:
  /// `ends` has two codes for each edge.
  std::optional<NodeId> add(std::span<const NodeId> ends) {
    for (std::size_t i = 0; i < ends.size(); ++i) {
      std::unique_ptr<Page>& page = pages_[ends[i] / page_size];
      if (!page) page = std::make_unique<Page>();
      (*page)[i % 2].set(ends[i] % page_size);
      if ((*page)[1 - (i % 2)].test(ends[i] % page_size)) return ends[i];
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t page_size = 1U << 18U;
  using Page = std::array<std::bitset<page_size>, 2>;

  std::vector<std::unique_ptr<Page>> pages_{(no_node / page_size) + 1};
};

}  // namespace sagebrush::detail
