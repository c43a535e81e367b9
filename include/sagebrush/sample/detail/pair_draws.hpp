#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/detail/nodes_by_time.hpp"
#include "sagebrush/graph/links.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/pair_options.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

struct PairRules {
  std::size_t negatives = 1;
  Noise noise = Noise::uniform;
  std::optional<Walks> walks{};
  /// An edge for each link to train on, from its source. Without it, they are all of the graph's.
  std::optional<Graph> links{};
};

/// Draws a graph's positive pairs by number, each with its negatives. Copies share their tables.
class PairDraws {
 public:
  /// Reads every edge. The list of links may go to a file in `scratch`.
  PairDraws(Graph graph, const PairRules& rules, const std::filesystem::path& scratch)
      : graph_(std::move(graph)),
        options_(checked(rules)),
        tables_(std::make_shared<const Tables>(graph_, options_, scratch)) {
    if (!options_.walks || !graph_.has_times()) return;
    fail("links: a random walk would not keep to the edges' times; train on the links themselves");
  }

  /// The positives in an epoch.
  std::size_t size() const {
    if (tables_->links) return tables_->links->num_edges();
    return saturating_mul(tables_->starts.size(), options_.walks.value_or(Walks()).per_node);
  }
  std::size_t group() const { return 2 + options_.negatives; }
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

  /// When a positive happened. Infinity if the graph has no times.
  Time time(std::size_t number) const {
    const bool has_times = tables_->links && tables_->links->has_times();
    return has_times ? tables_->links->edge_times()[number] : HUGE_VAL;
  }

  /// Writes an anchor, its positive and its negatives.
  void draw(std::size_t number, RandomKey key, std::span<NodeId> out) const {
    const Link pair = positive(number, key.derive(0));
    out[0] = pair.from;
    out[1] = pair.to;
    const NodeRange places = tables_->nodes.rivals_of(pair.to, time(number));
    for (std::size_t k = 1; k <= options_.negatives; ++k)
      out[1 + k] = negative(pair, places, key.derive(k));
  }

 private:
  static constexpr std::uint64_t most_draws = 32;

  struct Tables {
    Tables(const Graph& graph, const PairRules& options, const std::filesystem::path& scratch)
        : nodes(graph) {
      if (options.walks) {
        for_each_edge(graph, [&](NodeId from, NodeId to) {
          if (from != to && (starts.empty() || starts.back() != to)) starts.push_back(to);
        });
        starts.shrink_to_fit();
      } else {
        links = options.links ? *options.links : links_of(graph, scratch);
      }
      if (options.noise == Noise::uniform) return;
      std::vector<NodeId> degrees(graph.num_nodes());
      for_each_link(options.links ? *options.links : graph, [&](NodeId from, NodeId to) {
        ++degrees[from];
        ++degrees[to];
      });
      double total = 0;
      odds.resize(degrees.size());
      for (std::size_t place = 0; place < odds.size(); ++place) {
        const double degree = degrees[nodes.at(place)];
        odds[place] = total += std::sqrt(degree * std::sqrt(degree));
      }
    }

    std::size_t bytes() const {
      return (links ? links->resident_bytes() : 0) + nodes.bytes() + capacity_bytes(starts, odds);
    }

    NodesByTime nodes;
    std::optional<Graph> links;
    std::vector<NodeId> starts;
    std::vector<double> odds;  // Summed up to each place in `nodes`.
  };

  static PairRules checked(PairRules options) {
    constexpr std::size_t most = 1U << 16U;
    if (options.negatives == 0 || options.negatives > most) {
      fail("links: ", options.negatives, " negatives for each positive; give from 1 to ", most);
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
