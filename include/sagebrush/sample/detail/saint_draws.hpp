#pragma once

// GraphSAINT's three ways to draw a subgraph, each with the odds of what it draws.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/induce.hpp"
#include "sagebrush/sample/influence.hpp"

namespace sagebrush::detail {

struct Edge {
  EdgeId id;
  NodeId source;
  NodeId destination;
};

class SaintDraw {
 public:
  SaintDraw() = default;
  SaintDraw(const SaintDraw&) = delete;
  SaintDraw& operator=(const SaintDraw&) = delete;
  virtual ~SaintDraw() = default;

  /// Appends a subgraph's nodes, some perhaps twice.
  virtual void draw(RandomKey key, std::vector<NodeId>& out) const = 0;

  /// That a subgraph has the node, or both ends of the edge.
  virtual double probability(NodeId node) const = 0;
  virtual double probability(const Edge& edge) const = 0;

  /// How many of a node's in-edges can be drawn at all.
  virtual std::size_t possible(EdgeRange edges) const { return edges.count; }

  virtual SubgraphSize largest(const Graph& graph) const = 0;
  virtual std::size_t bytes() const = 0;
};

/// A subgraph of independent draws, whose odds follow exactly from those of one draw.
class IndependentDraws : public SaintDraw {
 public:
  double probability(NodeId node) const final { return in_any_draw(in_one_draw(node)); }

  double probability(const Edge& edge) const final {
    if (edge.source == edge.destination) return probability(edge.source);
    const double u = in_one_draw(edge.source);
    const double v = in_one_draw(edge.destination);
    return in_any_draw(u) + in_any_draw(v) - in_any_draw(u + v - both_in_one_draw(edge));
  }

  /// A subgraph's edges are among the in-edges of its draws.
  SubgraphSize largest(const Graph& graph) const final {
    double in_edges = 0;
    std::size_t degree = 0;
    for (NodeId node = 0; node < graph.num_nodes(); ++node) {
      const std::size_t own = graph.degree(node);
      in_edges += in_one_draw(node) * static_cast<double>(own);
      degree = std::max(degree, own);
    }
    return {draws_ * nodes_per_draw_,
            sum_never_exceeded(in_edges * static_cast<double>(draws_), degree * nodes_per_draw_)};
  }

 protected:
  IndependentDraws(std::size_t draws, std::size_t nodes_per_draw)
      : draws_(draws), nodes_per_draw_(nodes_per_draw) {}
  std::size_t draws() const { return draws_; }

 private:
  virtual double in_one_draw(NodeId node) const = 0;
  virtual double both_in_one_draw(const Edge& edge) const = 0;

  double in_any_draw(double in_one) const {
    return -std::expm1(static_cast<double>(draws_) * std::log1p(-std::min(in_one, 1.0)));
  }

  std::size_t draws_;
  std::size_t nodes_per_draw_;
};

/// Half of the odds follow influence() and half are even, so a node that sends nothing trains too.
class NodeDraws final : public IndependentDraws {
 public:
  NodeDraws(const Graph& graph, std::size_t nodes) : IndependentDraws(nodes, 1) {
    const std::vector<float> scores = influence(graph);
    const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
    const double even = total > 0 ? total / static_cast<double>(scores.size()) : 1;
    totals_.reserve(scores.size());
    for (const float score : scores)
      totals_.push_back(score + even + (totals_.empty() ? 0 : totals_.back()));
  }

  void draw(RandomKey key, std::vector<NodeId>& out) const override {
    for (std::size_t i = 0; i < draws(); ++i)
      out.push_back(static_cast<NodeId>(item_at(totals_, fine_uniform(key, i))));
  }

  std::size_t bytes() const override { return totals_.size() * sizeof(double); }

 private:
  double in_one_draw(NodeId node) const override {
    return (totals_[node] - (node == 0 ? 0 : totals_[node - 1])) / totals_.back();
  }
  double both_in_one_draw(const Edge& /*edge*/) const override { return 0; }

  std::vector<double> totals_;
};

/// Appends a random node and up to `steps` more, each the source of a random edge into the last.
inline void walk(const Graph& graph, RandomKey key, std::size_t steps, std::vector<NodeId>& out) {
  out.push_back(static_cast<NodeId>(key.below(0, graph.num_nodes())));
  for (std::size_t step = 1; step <= steps; ++step) {
    const EdgeRange edges = graph.in_edges(out.back());
    if (edges.count == 0) return;
    out.push_back(graph.source(edges.first + key.below(step, edges.count)));
  }
}

/// A walk of one step draws an undirected edge in proportion to `1 / d_u + 1 / d_v`, with no table
/// over the edges.
class EdgeDraws final : public IndependentDraws {
 public:
  EdgeDraws(Graph graph, std::size_t nodes)
      : IndependentDraws(ceil_div(nodes, 2), 2),
        graph_(std::move(graph)),
        visits_(graph_.num_nodes(), 1) {
    std::vector<NodeId> buffer;
    for (NodeId node = 0; node < graph_.num_nodes(); ++node) {
      const EdgeRange edges = graph_.in_edges(node);
      for_each_source(graph_, edges, buffer, [&](NodeId source) {
        if (source != node) visits_[source] += 1 / static_cast<double>(edges.count);
      });
    }
  }

  void draw(RandomKey key, std::vector<NodeId>& out) const override {
    for (std::size_t i = 0; i < draws(); ++i) walk(graph_, key.derive(i), 1, out);
  }

  std::size_t bytes() const override { return visits_.size() * sizeof(double); }

 private:
  double in_one_draw(NodeId node) const override {
    return visits_[node] / static_cast<double>(visits_.size());
  }

  double both_in_one_draw(const Edge& edge) const override {
    return (step(edge.source, edge.destination) + step(edge.destination, edge.source)) /
           static_cast<double>(visits_.size());
  }

  /// The share of the edges into `destination` that come from `source`.
  double step(NodeId source, NodeId destination) const {
    const EdgeId count = graph_.edges_between(source, destination).count;
    return count == 0
               ? 0
               : static_cast<double>(count) / static_cast<double>(graph_.degree(destination));
  }

  Graph graph_;
  std::vector<double> visits_;  // By one walk from each node.
};

/// Longer walks have no closed form, so this counts what a pool of subgraphs holds, and then draws
/// from that same pool. The counts are therefore exact. An edge that is in none is missed, so a
/// mean is over the others.
class WalkDraws final : public SaintDraw {
 public:
  struct Options {
    std::size_t nodes;
    std::size_t steps;
    std::size_t coverage;
    RandomKey key;
  };

  WalkDraws(Graph graph, const Options& options)
      : graph_(std::move(graph)),
        options_(options),
        pool_(std::min<std::size_t>(
            ceil_div(saturating_mul(options.coverage, graph_.num_nodes()), options.nodes),
            std::numeric_limits<Count>::max())),
        node_counts_(graph_.num_nodes()),
        edge_counts_(graph_.num_edges()) {
    std::vector<bool> inside(graph_.num_nodes());
    std::vector<NodeId> nodes;
    std::vector<NodeId> buffer;
    for (std::size_t member = 0; member < pool_; ++member) {
      nodes.clear();
      draw_member(member, nodes);
      std::sort(nodes.begin(), nodes.end());
      nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
      for (const NodeId node : nodes) inside[node] = true;
      std::size_t induced = 0;
      for_each_destination(graph_, nodes, [&](NodeId node, EdgeRange edges) {
        ++node_counts_[node];
        EdgeId edge = edges.first;
        for_each_source(graph_, edges, buffer, [&](NodeId source) {
          if (inside[source]) {
            ++edge_counts_[edge];
            ++induced;
          }
          ++edge;
        });
      });
      for (const NodeId node : nodes) inside[node] = false;
      largest_ = {std::max(largest_.nodes, nodes.size()), std::max(largest_.edges, induced)};
    }
  }

  static std::size_t bytes_for(const Graph& graph) {
    return (graph.num_nodes() + graph.num_edges()) * sizeof(Count);
  }

  void draw(RandomKey key, std::vector<NodeId>& out) const override {
    draw_member(key.below(0, pool_), out);
  }
  double probability(NodeId node) const override { return share(node_counts_[node]); }
  double probability(const Edge& edge) const override { return share(edge_counts_[edge.id]); }
  std::size_t possible(EdgeRange edges) const override {
    const auto counts = std::span(edge_counts_).subspan(edges.first, edges.count);
    return counts.size() - static_cast<std::size_t>(std::count(counts.begin(), counts.end(), 0));
  }
  SubgraphSize largest(const Graph& /*graph*/) const override { return largest_; }
  std::size_t bytes() const override { return bytes_for(graph_); }

 private:
  using Count = std::uint16_t;

  double share(Count count) const { return count / static_cast<double>(pool_); }

  void draw_member(std::size_t member, std::vector<NodeId>& out) const {
    const RandomKey key = options_.key.derive(member);
    for (std::size_t root = 0; root < ceil_div(options_.nodes, options_.steps + 1); ++root)
      walk(graph_, key.derive(root), options_.steps, out);
  }

  Graph graph_;
  Options options_;
  std::size_t pool_;
  SubgraphSize largest_;
  std::vector<Count> node_counts_;
  std::vector<Count> edge_counts_;
};

}  // namespace sagebrush::detail
