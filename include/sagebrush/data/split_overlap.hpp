#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

inline constexpr std::array<const char*, 3> split_stems = {"train_idx", "val_idx", "test_idx"};

/// One of the three splits, and what messages call it.
struct NamedSplit {
  std::string name;
  std::span<const NodeId> nodes;
};

/// Says which splits share how many of the `nodes`. Empty if they share none.
[[gnu::cold]] inline std::string describe_overlap(const std::array<NamedSplit, 3>& splits,
                                                  std::size_t nodes) {
  std::string pairs;
  for (std::size_t first = 0; first < splits.size(); ++first) {
    for (std::size_t second = first + 1; second < splits.size(); ++second) {
      std::vector<bool> in_first(nodes);
      for (const NodeId node : splits.at(first).nodes) in_first[node] = true;
      std::size_t shared = 0;
      for (const NodeId node : splits.at(second).nodes) {
        shared += in_first[node] ? 1U : 0U;
        in_first[node] = false;
      }
      if (shared == 0) continue;
      pairs += text(pairs.empty() ? "" : ", ", splits.at(first).name, " and ",
                    splits.at(second).name, " share ", shared, shared == 1 ? " node" : " nodes");
    }
  }
  return pairs.empty() ? pairs : text("the splits overlap, which inflates the scores: ", pairs);
}

}  // namespace sagebrush::detail
