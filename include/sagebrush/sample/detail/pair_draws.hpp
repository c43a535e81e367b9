#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/detail/nodes_by_time.hpp"
#include "sagebrush/graph/links.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/given_negatives.hpp"
#include "sagebrush/sample/detail/permutation.hpp"
#include "sagebrush/sample/pair_options.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

struct PairRules {
  std::size_t negatives = 1;
  Noise noise = Noise::uniform;
  std::optional<Walks> walks{};
  /// An edge for each link to train on, from its source. Without it, they are all of the graph's.
  std::optional<Graph> links{};
  std::size_t given = 0;  ///< Each positive's negatives from a list, beside the `negatives`.
};

/// Draws a graph's positive pairs by number, each with its negatives. Copies share their tables.
class PairDraws {
 public:
  /// Reads every edge. The list of links may go to a file in `scratch`. The nodes of `given` must
  /// be the graph's.
  PairDraws(Graph graph, const PairRules& rules, const std::filesystem::path& scratch,
            std::span<const Link> given = {})
      : graph_(std::move(graph)),
        options_(checked(rules)),
        tables_(std::make_shared<const Tables>(graph_, options_, scratch, given)) {
    if (!options_.walks || !graph_.has_times()) return;
    fail("links: a random walk would not keep to the edges' times; train on the links themselves");
  }

  /// The positives in an epoch.
  std::size_t size() const {
    if (tables_->links) return tables_->links->num_edges();
    return saturating_mul(tables_->starts.size(), options_.walks.value_or(Walks()).per_node);
  }
  std::size_t group() const { return 2 + options_.negatives + options_.given; }
  std::size_t resident_bytes() const {
    return tables_->bytes() -
           (options_.links && !options_.walks ? options_.links->resident_bytes() : 0);
  }

  /// These two are for links, and not for walks.
  // NOLINTBEGIN(bugprone-unchecked-optional-access)
  Link link(std::size_t number) const { return ends_of(*tables_->links, number); }
  TypeId relation(std::size_t number) const {
    const Link ends = link(number);
    return tables_->links->relation_of(number, ends.from, ends.to);
  }
  // NOLINTEND(bugprone-unchecked-optional-access)
  bool has_relations() const { return tables_->links && tables_->links->types() != nullptr; }

  bool has_times() const { return tables_->links && tables_->links->has_times(); }

  /// With Noise::mixed, each node's odds as a negative over those of a uniform draw. Otherwise
  /// empty.
  std::span<const float> mixed_odds() const { return tables_->mixed; }

  /// When a positive happened. Infinity if the graph has no times.
  Time time(std::size_t number) const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): has_times() checks it
    return has_times() ? tables_->links->edge_times()[number] : HUGE_VAL;
  }

  /// Writes an anchor, its positive, its random negatives and its given ones.
  void draw(std::size_t number, RandomKey key, std::span<NodeId> out) const {
    const Link pair = positive(number, key.derive(0));
    out[0] = pair.from;
    out[1] = pair.to;
    const NodeRange places = tables_->nodes.rivals_of(pair.to, time(number));
    // Another list then gives other seeds, by which a resumed run and the ranks notice it.
    if (!tables_->given.empty()) key = key.derive(tables_->given.checksum());
    const std::span<NodeId> negatives = out.subspan(2, options_.negatives + options_.given);
    const std::size_t listed =
        draw_given(pair, time(number), key.derive(0), negatives.last(options_.given));
    for (std::size_t k = 0; k < negatives.size() - listed; ++k)
      negatives[k] = negative(pair, places, key.derive(k + 1));
  }

 private:
  static constexpr std::uint64_t most_draws = 32;

  struct Tables {
    Tables(const Graph& graph, const PairRules& options, const std::filesystem::path& scratch,
           std::span<const Link> listed)
        : nodes(graph), given(graph, options.links ? *options.links : graph, listed) {
      if (options.walks) {
        for_each_edge(graph, [&](NodeId from, NodeId to) {
          if (from != to && (starts.empty() || starts.back() != to)) starts.push_back(to);
        });
        starts.shrink_to_fit();
      } else {
        links = options.links ? *options.links : links_of(graph, scratch);
      }
      if (options.noise != Noise::degree && options.noise != Noise::mixed) return;
      std::vector<NodeId> degrees(graph.num_nodes());
      for_each_link(options.links ? *options.links : graph, [&](NodeId from, NodeId to) {
        ++degrees[from];
        ++degrees[to];
      });
      if (options.noise == Noise::mixed) mix(graph, degrees);
      double total = 0;
      odds.resize(degrees.size());
      for (std::size_t place = 0; place < odds.size(); ++place) {
        const NodeId node = nodes.at(place);
        const double degree = degrees[node];
        odds[place] = total += mixed.empty() ? std::sqrt(degree * std::sqrt(degree)) : mixed[node];
      }
    }

    void mix(const Graph& graph, std::span<const NodeId> degrees) {
      mixed.resize(degrees.size());
      for (NodeRange type; type.end < degrees.size();) {
        type = nodes_like(graph, type.end);
        const std::span<const NodeId> own = degrees.subspan(type.first, type.size());
        const double mean = std::max(std::accumulate(own.begin(), own.end(), 0.0), 1.0) /
                            static_cast<double>(own.size());
        for (NodeId node = type.first; node < type.end; ++node)
          mixed[node] = static_cast<float>((1 + (degrees[node] / mean)) / 2);
      }
    }

    std::size_t bytes() const {
      return (links ? links->resident_bytes() : 0) + nodes.bytes() + given.bytes() +
             capacity_bytes(starts, odds, mixed);
    }

    NodesByTime nodes;
    GivenNegatives given;
    std::optional<Graph> links;
    std::vector<NodeId> starts;
    std::vector<double> odds;  // Summed up to each place in `nodes`.
    std::vector<float> mixed;  // By node.
  };

  static PairRules checked(PairRules options) {
    constexpr std::size_t most = 1U << 16U;
    if (const std::size_t all = saturating_add(options.negatives, options.given);
        all == 0 || all > most) {
      fail("links: ", all, " negatives for each positive; give from 1 to ", most);
    }
    if (const auto& walks = options.walks; walks && (walks->length == 0 || walks->per_node == 0)) {
      fail("links: ", walks->per_node, " walks for each node, of ", walks->length,
           " steps; give at least 1 of each");
    }
    return options;
  }

  Link positive(std::uint64_t number, RandomKey key) const {
    if (tables_->links) {
      const Link link = ends_of(*tables_->links, number);
      if (graph_.has_times() || !nodes_like(graph_, link.to).has(link.from)) return link;
      return key.below(0, 2) == 0 ? link : Link{link.to, link.from};
    }
    const NodeId start = tables_->starts[number % tables_->starts.size()];
    NodeId end = start;
    for (std::uint64_t draw = 0; draw < most_draws && end == start; ++draw)
      end = walk(start, key.derive(draw));
    return {start, end};
  }

  /// It stops early at a node with no in-edges.
  NodeId walk(NodeId node, RandomKey key) const {
    const std::uint64_t steps = 1 + key.below(0, options_.walks.value_or(Walks()).length);
    for (std::uint64_t step = 1; step <= steps; ++step) {
      const EdgeRange edges = graph_.in_edges(node);
      if (edges.count == 0) break;
      node = graph_.source(edges.first + key.below(step, edges.count));
    }
    return node;
  }

  /// Fills `out` from its end with different targets from the source's list, as far as that has
  /// any that exist by `when`. Returns how many.
  std::size_t draw_given(Link pair, Time when, RandomKey key, std::span<NodeId> out) const {
    if (out.empty()) return 0;
    const std::span<const Link> own = tables_->given.of(pair.from, nodes_like(graph_, pair.to));
    const std::span<const Time> births = graph_.node_times();
    std::size_t count = 0;
    for (std::size_t i = 0; i < own.size() && count < out.size(); ++i) {
      const NodeId node = own[permuted(key, i, own.size())].to;
      if (node != pair.to && (births.empty() || births[node] <= when))
        out[out.size() - ++count] = node;
    }
    return count;
  }

  /// With times, a pair that is linked at another time may be a negative: to avoid those would use
  /// the future.
  NodeId negative(Link pair, NodeRange places, RandomKey key) const {
    const Graph& known = options_.links ? *options_.links : graph_;
    for (std::uint64_t draw = 1;; ++draw) {
      const NodeId node = tables_->nodes.at(noise(places, key, draw));
      if (draw == most_draws) return node;
      if (node == pair.from) continue;
      if (graph_.has_times() ? node != pair.to : !are_linked(known, pair.from, node)) return node;
    }
  }

  NodeId noise(NodeRange nodes, RandomKey key, std::uint64_t draw) const {
    const std::vector<double>& odds = tables_->odds;
    if (odds.empty()) return nodes.first + static_cast<NodeId>(key.below(draw, nodes.size()));
    const double before = nodes.first == 0 ? 0 : odds[nodes.first - 1];
    const double point = before + (fine_uniform(key, draw) * (odds[nodes.end - 1] - before));
    return static_cast<NodeId>(
        std::upper_bound(odds.begin() + nodes.first, odds.begin() + nodes.end - 1, point) -
        odds.begin());
  }

  Graph graph_;
  PairRules options_;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace sagebrush::detail
