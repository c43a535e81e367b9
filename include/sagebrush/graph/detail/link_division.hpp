#pragma once

// Divides the links of a graph with types, times or given splits.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "sagebrush/graph/detail/link_edges.hpp"

namespace sagebrush::detail {

/// Picks `val` and `test` of `links` as they pass: Knuth's Algorithm S, for two samples at once.
class LinkLottery {
 public:
  LinkLottery(std::size_t links, double val, double test, std::uint64_t seed)
      : key_(RandomKey(seed).derive(0)), left_(links) {
    const bool valid = val >= 0 && test >= 0 && val + test < 1;
    if (!valid) {
      fail("LinkSplit: shares of ", val, " and ", test,
           " for validation and test; give fractions that add up to less than 1");
    }
    val_ = static_cast<std::size_t>(std::llround(val * static_cast<double>(links)));
    test_ = std::min(static_cast<std::size_t>(std::llround(test * static_cast<double>(links))),
                     links - val_);
  }

  /// The numbers that are still to be picked.
  std::size_t val() const { return val_; }
  std::size_t test() const { return test_; }

  /// So many of the links will not come by. At least val() + test() must remain.
  void leave_out(std::size_t links) { left_ -= links; }

  /// The next link's split: 0 for training, 1 for validation or 2 for test.
  std::uint8_t next() {
    const std::uint64_t ticket = key_.below(left_, left_);
    --left_;
    if (ticket >= val_ + test_) return 0;
    const bool is_val = ticket < val_;
    --(is_val ? val_ : test_);
    return is_val ? 1 : 2;
  }

 private:
  RandomKey key_;
  std::size_t left_;
  std::size_t val_ = 0;
  std::size_t test_ = 0;
};

/// The times at which validation and test start, so that they get about these shares of the links.
/// Links of the same time stay together.
inline std::array<Time, 2> split_times(const LinkEdges& links, double val, double test) {
  std::vector<Time> times;
  links.for_each([&](const LinkEdge& link, auto) { times.push_back(link.time); });
  const LinkLottery counts(times.size(), val, test, 0);
  std::sort(times.begin(), times.end());
  const auto start_of = [&](std::size_t count, Time before) -> Time {
    if (count == 0) return before;
    const auto end = std::lower_bound(times.begin(), times.end(), before);
    const auto first = end - std::min(static_cast<std::ptrdiff_t>(count), end - times.begin());
    const auto later = std::upper_bound(times.begin(), end, times.front());
    if (later != end) return *std::max(first, later);
    fail("LinkSplit: the links have too few different times to be split by time; ",
         "split them at random (--split-by random)");
  };
  const Time test_start = start_of(counts.test(), HUGE_VAL);
  return {start_of(counts.val(), test_start), test_start};
}

/// Each link's split, by what it means for the edges.
struct LinkDivision {
  using SplitOf = FunctionRef<std::uint8_t(const LinkEdge&, std::span<const LinkEdge>)>;

  LinkDivision(const Graph& graph, const LinkEdges& links, SplitOf split_of)
      : is_training_link(graph.num_edges()), is_held_out(graph.num_edges()) {
    std::array<Time, 3> first = {HUGE_VAL, HUGE_VAL, HUGE_VAL};
    std::array<Time, 3> last = {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
    links.for_each([&](const LinkEdge& link, std::span<const LinkEdge> edges) {
      const std::uint8_t split = split_of(link, edges);
      first.at(split) = std::min(first.at(split), link.time);
      last.at(split) = std::max(last.at(split), link.time);
      if (split == 0) {
        is_training_link[link.id] = true;
        return;
      }
      held_out.at(split - 1U).push_back(link);
      if (is_held_out[link.id]) return;
      for (const LinkEdge& edge : edges) is_held_out[edge.id] = true;
    });
    for (std::vector<LinkEdge>& list : held_out) {
      std::sort(list.begin(), list.end(), [](const LinkEdge& a, const LinkEdge& b) {
        return std::tie(a.row, a.id) < std::tie(b.row, b.id);
      });
    }
    const Time start = std::min(first[1], first[2]);
    time_hides_links = !graph.edge_times().empty() && last[0] <= start && last[1] <= first[2];
  }

  /// Also holds out the edges of other relations between the ends of each held-out link.
  void hold_out_whole_pairs(const Graph& graph) {
    for (const std::vector<LinkEdge>& list : held_out) {
      for (const LinkEdge& link : list)
        for_each_edge_between(graph, link.ends, [&](EdgeId edge) { is_held_out[edge] = true; });
    }
  }

  std::vector<bool> is_training_link;  ///< By edge id. One edge of each such link has it.
  std::vector<bool> is_held_out;       ///< By edge id.
  std::array<std::vector<LinkEdge>, 2> held_out;  ///< In the order of the user's list.
  /// Whether the splits follow each other in time, so that no edge need be removed.
  bool time_hides_links = false;
};

}  // namespace sagebrush::detail
