#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

/// Deals whole groups of nodes to the splits: spatial blocks, scans or patients. A node may lie in
/// several groups, and is then in a split only if they all are.
///
/// All groups start in training. In a random order, each is offered to the split that lacks the
/// most nodes. It stays if training would keep less than a quarter of one of its classes.
class GroupSplit {
 public:
  static constexpr std::size_t train = 0;
  static constexpr std::size_t unused = 3;  ///< What is left if the shares add up to less than 1.
  static constexpr std::size_t straddling = 4;  ///< Of nodes whose groups are in different splits.

  using Groups = std::vector<std::size_t>;

  GroupSplit(std::size_t groups, std::size_t classes)
      : split_of_(groups, train), parts_in_(groups), all_(classes) {}

  /// Counts a labelled node.
  void add(const Groups& groups, Label label) {
    const auto [entry, is_new] = parts_.try_emplace(groups);
    if (is_new) {
      for (const std::size_t group : groups) parts_in_[group].push_back(&*entry);
    }
    if (entry->second[label]++ == 0) ++counts_;
    ++all_[static_cast<std::size_t>(label)];
    ++sizes_[train];
  }

  /// What the counts take.
  std::size_t bytes() const { return 64 * counts_; }

  void deal(const std::array<double, 3>& shares, RandomKey key) {
    in_training_ = all_;
    shares_ = {shares[0], shares[1], shares[2], 1 - shares[0] - shares[1] - shares[2]};
    Groups order(split_of_.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    shuffle(std::span(order), key);
    for (const std::size_t group : order) {
      std::size_t neediest = 2;
      for (const std::size_t split : {std::size_t{1}, unused}) {
        if (lack(split) > lack(neediest)) neediest = split;
      }
      if (lack(neediest) > 0) offer(group, neediest);
    }
  }

  /// 0, 1 or 2 for training, validation or testing; or else `unused` or `straddling`.
  std::size_t split_of(const Groups& groups) const {
    const auto differs = [&](std::size_t group) {
      return split_of_[group] != split_of_[groups[0]];
    };
    return std::any_of(groups.begin(), groups.end(), differs) ? straddling : split_of_[groups[0]];
  }

 private:
  /// For each set of groups, how many of its nodes have each class.
  using Parts = std::map<Groups, std::map<Label, std::size_t>>;

  /// How many nodes a split lacks. An empty one that should have some comes before all others.
  double lack(std::size_t split) const {
    const auto kept = static_cast<double>(sizes_[0] + sizes_[1] + sizes_[2] + sizes_[unused]);
    if (shares_[split] < 1e-6) return 0;
    const double wanted = shares_[split] * kept;
    return split != unused && sizes_[split] == 0 ? kept + wanted
                                                 : wanted - static_cast<double>(sizes_[split]);
  }

  void offer(std::size_t group, std::size_t split) {
    const double before = lack(split);
    move(group, split);
    if (std::abs(lack(split)) > before || !training_has_enough(group)) move(group, train);
  }

  void move(std::size_t group, std::size_t split) {
    count(group, false);
    split_of_[group] = split;
    count(group, true);
  }

  void count(std::size_t group, bool adds) {
    for (const Parts::value_type* part : parts_in_[group]) {
      const std::size_t split = split_of(part->first);
      for (const auto& [label, nodes] : part->second) {
        sizes_[split] = adds ? sizes_[split] + nodes : sizes_[split] - nodes;
        std::size_t& trained = in_training_[static_cast<std::size_t>(label)];
        if (split == train) trained = adds ? trained + nodes : trained - nodes;
      }
    }
  }

  /// Where training's own share is small, half of that share is enough.
  bool training_has_enough(std::size_t group) const {
    const double least = std::min(0.25, shares_[train] / 2);
    for (const Parts::value_type* part : parts_in_[group]) {
      for (const auto& entry : part->second) {
        const auto label = static_cast<std::size_t>(entry.first);
        if (static_cast<double>(in_training_[label]) < least * static_cast<double>(all_[label]))
          return false;
      }
    }
    return true;
  }

  Groups split_of_;
  Parts parts_;
  std::vector<std::vector<const Parts::value_type*>> parts_in_;  ///< By group.
  std::vector<std::size_t> all_;                                 ///< Nodes, by class.
  std::vector<std::size_t> in_training_;
  std::array<std::size_t, 5> sizes_{};
  std::array<double, 4> shares_{};
  std::size_t counts_ = 0;
};

}  // namespace sagebrush::detail
