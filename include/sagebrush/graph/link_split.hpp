#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush {

struct LinkSplitOptions {
  double val = 0.05;  ///< The share of the links to hold out, rounded to a whole number of them.
  double test = 0.10;
  std::uint64_t seed = 0;
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For the training graph.
};

/// Pairs to score a model on, as many of each kind.
struct HeldOutLinks {
  std::vector<Link> positives{};
  std::vector<Link> negatives{};  ///< No edge of the whole graph joins these. All are different.
};

/// A graph's links, divided for training, validation and test. It does not keep the whole graph, so
/// nothing that is made from it can see a held-out edge. Copies share the lists.
class LinkSplit {
 public:
  /// Holds out links at random. It streams the edges, and keeps only the held-out ones in memory.
  explicit LinkSplit(const Graph& graph, const LinkSplitOptions& options = {})
      : LinkSplit(graph, draw(graph, options), options) {}

  /// Holds out the given links, such as the latest. The options' shares are ignored.
  static LinkSplit holding_out(const Graph& graph, std::vector<Link> val, std::vector<Link> test,
                               const LinkSplitOptions& options = {}) {
    return {graph, Choice{std::move(val), std::move(test), detail::count_links(graph)}, options};
  }

  /// Every edge that is not of a held-out link, with its weight. Self-loops are always here.
  const Graph& train() const { return train_; }
  const HeldOutLinks& val() const { return lists_->val; }
  const HeldOutLinks& test() const { return lists_->test; }

  /// The whole graph's ids of the edges that train() lacks, ascending. The rest keep their order.
  std::span<const EdgeId> removed_edges() const { return lists_->removed; }

  std::size_t resident_bytes() const {
    return train_.resident_bytes() + removed_edges().size_bytes() +
           (2 * sizeof(Link) * (lists_->val.positives.size() + lists_->test.positives.size()));
  }

 private:
  struct Lists {
    HeldOutLinks val;
    HeldOutLinks test;
    std::vector<EdgeId> removed{};
  };

  struct Choice {
    std::vector<Link> val;
    std::vector<Link> test;
    std::size_t links = 0;  // In the whole graph.
  };

  LinkSplit(const Graph& graph, Choice choice, const LinkSplitOptions& options)
      : lists_(std::make_shared<Lists>(Lists{{std::move(choice.val)}, {std::move(choice.test)}})),
        train_(graph) {
    lists_->removed = held_out_edges(graph);
    if (!lists_->removed.empty()) train_ = without_removed(graph, options.scratch);
    draw_negatives(graph, choice.links, RandomKey(options.seed).derive(1));
  }

  /// Knuth's Algorithm S, for two samples at once.
  static Choice draw(const Graph& graph, const LinkSplitOptions& options) {
    const bool valid = options.val >= 0 && options.test >= 0 && options.val + options.test < 1;
    if (!valid) {
      detail::fail("LinkSplit: shares of ", options.val, " and ", options.test,
                   " for validation and test; give fractions that add up to less than 1");
    }
    Choice choice{{}, {}, detail::count_links(graph)};
    const auto share = [&](double fraction) {
      return static_cast<std::size_t>(std::llround(fraction * static_cast<double>(choice.links)));
    };
    const std::size_t val = share(options.val);
    const std::size_t test = std::min(share(options.test), choice.links - val);
    choice.val.reserve(val);
    choice.test.reserve(test);
    const RandomKey key = RandomKey(options.seed).derive(0);
    std::size_t left = choice.links;
    detail::for_each_link(graph, [&](NodeId from, NodeId to) {
      const std::uint64_t ticket = key.below(left, left);
      --left;
      if (ticket < val - choice.val.size()) {
        choice.val.push_back({from, to});
      } else if (ticket < val - choice.val.size() + test - choice.test.size()) {
        choice.test.push_back({from, to});
      }
    });
    return choice;
  }

  std::vector<EdgeId> held_out_edges(const Graph& graph) const {
    std::vector<EdgeId> edges;
    for (const HeldOutLinks* links : {&lists_->val, &lists_->test}) {
      for (const auto [a, b] : links->positives) {
        if (a == b || !detail::are_linked(graph, a, b)) {
          detail::fail("LinkSplit: nodes ", a, " and ", b,
                       " are no link; hold out two different nodes that an edge joins");
        }
        for (const EdgeRange run : {graph.edges_between(a, b), graph.edges_between(b, a)}) {
          for (EdgeId i = 0; i < run.count; ++i) edges.push_back(run.first + i);
        }
      }
    }
    std::sort(edges.begin(), edges.end());
    if (const auto twice = std::adjacent_find(edges.begin(), edges.end()); twice != edges.end()) {
      const Link link = detail::ends_of(graph, *twice);
      detail::fail("LinkSplit: the link of nodes ", link.from, " and ", link.to,
                   " is held out twice; list it once, in either direction");
    }
    return edges;
  }

  Graph without_removed(const Graph& graph, const std::filesystem::path& scratch) const {
    const std::size_t edges = graph.num_edges() - lists_->removed.size();
    std::vector<float> weights;
    weights.reserve(graph.weights().empty() ? 0 : edges);
    const Graph rest = detail::graph_like(graph, edges, scratch, [&](detail::GraphWriter& writer) {
      auto next = lists_->removed.begin();
      EdgeId edge = 0;
      detail::for_each_edge(graph, [&](NodeId from, NodeId to) {
        if (next != lists_->removed.end() && *next == edge) {
          ++next;
        } else {
          writer.add(from, to);
          if (!graph.weights().empty()) weights.push_back(graph.weights()[edge]);
        }
        ++edge;
      });
    });
    return weights.empty() ? rest : rest.with_weights(std::move(weights));
  }

  void draw_negatives(const Graph& graph, std::size_t links, RandomKey key) {
    const std::size_t nodes = graph.num_nodes();
    const std::size_t unlinked = (nodes * (nodes - 1) / 2) - links;
    if (const std::size_t wanted = lists_->val.positives.size() + lists_->test.positives.size();
        wanted > unlinked) {
      detail::fail("LinkSplit: ", wanted, " held-out links need as many negatives, but only ",
                   unlinked, " pairs of nodes have no edge; hold out fewer");
    }
    std::unordered_set<std::uint64_t> taken;
    std::uint64_t draws = 0;
    for (HeldOutLinks* out : {&lists_->val, &lists_->test}) {
      out->negatives.reserve(out->positives.size());
      while (out->negatives.size() < out->positives.size()) {
        const auto a = static_cast<NodeId>(key.below(draws++, nodes));
        const auto b = static_cast<NodeId>(key.below(draws++, nodes));
        if (a == b || detail::are_linked(graph, a, b)) continue;
        if (taken.insert(detail::link_key(a, b)).second) out->negatives.push_back({a, b});
      }
    }
  }

  std::shared_ptr<Lists> lists_;
  Graph train_;
};

}  // namespace sagebrush
