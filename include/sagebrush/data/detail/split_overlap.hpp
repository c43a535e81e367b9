#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

inline constexpr std::array<const char*, 3> split_stems = {"train_idx", "val_idx", "test_idx"};
inline constexpr std::array<const char*, 3> split_words = {
    "the training split", "the validation split", "the test split"};

inline constexpr const char* split_overlap_cure = "; put each node in one split";

/// Finds the nodes that splits share, with a bit for each node and split.
class SplitOverlap {
 public:
  explicit SplitOverlap(std::size_t nodes) : nodes_(nodes) {}

  /// `name` is what the description calls the split.
  [[gnu::cold]] void add(const std::string& name, std::span<const NodeId> split) {
    std::vector<bool> members(nodes_);
    std::vector<std::size_t> shared(earlier_.size());
    for (const NodeId node : split) {
      if (members[node]) continue;
      members[node] = true;
      for (std::size_t i = 0; i < shared.size(); ++i)
        shared[i] += earlier_[i].members[node] ? 1U : 0U;
    }
    for (std::size_t i = 0; i < shared.size(); ++i) {
      if (shared[i] == 0) continue;
      pairs_ += text(found() ? ", " : "", earlier_[i].name, " and ", name, " share ", shared[i],
                     shared[i] == 1 ? " node" : " nodes");
    }
    earlier_.push_back({name, std::move(members)});
  }

  bool found() const { return !pairs_.empty(); }

  std::string description() const {
    return "the splits overlap, which inflates the scores: " + pairs_;
  }

 private:
  struct Split {
    std::string name;
    std::vector<bool> members;
  };

  std::size_t nodes_;
  std::vector<Split> earlier_;
  std::string pairs_;
};

}  // namespace sagebrush::detail
