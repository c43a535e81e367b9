#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <sagebrush/core/random.hpp>
#include <sagebrush/data/detail/random_split.hpp>
#include <sagebrush/import/graphs/graph_set.hpp>
#include <span>
#include <vector>

namespace sagebrush::detail {

/// Deals whole groups of labelled items to the splits: the nodes of a graph, or the scans of a
/// patient. In a random order, each group goes to the split that is emptiest in the group's
/// classes, for its share.
class BalancedSplit {
 public:
  /// Each list ascends. It takes 8 bytes an item and 9 a group.
  static SplitLists deal(std::span<const Label> classes, std::span<const NodeId> group_of,
                         std::size_t groups, const std::array<double, 3>& shares,
                         std::uint64_t seed) {
    const ItemsByGroup members(group_of, groups);
    std::vector<NodeId> order(groups);
    std::iota(order.begin(), order.end(), NodeId{0});
    shuffle(std::span(order), RandomKey(seed));
    BalancedSplit dealer(shares);
    std::vector<std::uint8_t> split_of(groups);
    for (const NodeId group : order) {
      Counts counts;
      for (const NodeId item : members[group]) {
        if (classes[item] >= 0) ++counts[classes[item]];
      }
      split_of[group] = dealer.place(counts);
    }
    SplitLists splits;
    for (NodeId item = 0; item < classes.size(); ++item) {
      const std::size_t split = split_of[group_of[item]];
      if (classes[item] >= 0 && split < splits.size()) splits.at(split).push_back(item);
    }
    return splits;
  }

 private:
  using Counts = std::map<Label, double>;

  /// The fourth split is what the shares leave out.
  explicit BalancedSplit(const std::array<double, 3>& shares)
      : shares_{shares[0], shares[1], shares[2], 1 - shares[0] - shares[1] - shares[2]} {
    for (double& share : shares_) share = std::max(share, 1e-9);
  }

  /// The splits' sizes break ties. A class is first of all trained on.
  std::uint8_t place(const Counts& counts) {
    std::array<double, 4> fullness{};
    bool has_new_class = false;
    for (const auto& [label, count] : counts) {
      const std::array<double, 4>& held = held_[label];
      has_new_class = has_new_class || held[0] == 0;
      for (std::size_t i = 0; i < held.size(); ++i)
        fullness.at(i) +=
            count * (held.at(i) + (count / 2) + (1e-6 * sizes_.at(i))) / shares_.at(i);
    }
    std::uint8_t best = 0;
    for (std::uint8_t i = 1; i < fullness.size() && !has_new_class; ++i) {
      if (shares_.at(i) > 1e-6 && fullness.at(i) < fullness.at(best)) best = i;
    }
    for (const auto& [label, count] : counts) {
      held_[label].at(best) += count;
      sizes_.at(best) += count;
    }
    return best;
  }

  std::array<double, 4> shares_;
  std::array<double, 4> sizes_{};
  std::map<Label, std::array<double, 4>> held_;
};

}  // namespace sagebrush::detail
