#pragma once

// Blocks made from blocks. Like every block they are host memory, which a tape lends them.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// What GCN must know of a node, which a sample of its edges does not show.
struct Degree {
  float edges = 0;   ///< The number of its in-edges, self-loops included.
  float loop = 1;    ///< The weight of its self-loop; 1 if it has none.
  float weight = 1;  ///< `loop`, plus the weights of its in-edges from other nodes.
};

/// The Degree of every node of a graph: 12 bytes each, which only a Network charges to the memory
/// budget. Copies share them.
class Degrees {
 public:
  Degrees() = default;

  /// By node id.
  explicit Degrees(std::vector<Degree> degrees)
      : degrees_(std::make_shared<const std::vector<Degree>>(std::move(degrees))) {}

  /// The same in a list that the caller may change between passes.
  static Degrees shared(std::shared_ptr<const std::vector<Degree>> list) {
    Degrees degrees;
    degrees.degrees_ = std::move(list);
    return degrees;
  }

  /// Throws if the graph has times.
  template <class AnyGraph>
  static void check_untimed(const AnyGraph& graph) {
    if (!graph.has_times()) return;
    detail::fail("GCN divides by the whole graph's degrees, which count later edges, so it cannot ",
                 "take a graph with times; use SAGE or GAT");
  }

  /// Those of a Graph, with its weights if it has any, in one pass over its edges. If `nodes`
  /// is more than the graph has, the others have no edges.
  template <class AnyGraph>
  static Degrees of(const AnyGraph& graph, std::size_t nodes = 0) {
    check_untimed(graph);
    std::vector<Degree> degrees(std::max<std::size_t>(graph.num_nodes(), nodes));
    const std::span<const float> weights = graph.weights();
    typename AnyGraph::Cursor cursor(graph);
    for (NodeId v = 0; v < graph.num_nodes(); ++v) {
      const auto edges = cursor.in_edges(v);
      EdgeId edge = edges.first;
      float loop = 1;
      double others = 0;
      cursor.for_each_source(edges, [&](NodeId source) {
        const float weight = weights.empty() ? 1 : weights[edge++];
        if (source == v) {
          loop = weight;
        } else {
          others += weight;
        }
      });
      if (others + loop < 0) {
        detail::fail(
            "Degrees::of: the weights of the edges into node ", v,
            " and of its self-loop add up to ", others + loop,
            ", but GCN takes the square root of that; use weights of at least 0, or another layer");
      }
      degrees[v] = {static_cast<float>(edges.count), loop, static_cast<float>(others + loop)};
    }
    return Degrees(std::move(degrees));
  }

  std::span<const Degree> by_node() const {
    return degrees_ ? *degrees_ : std::span<const Degree>();
  }

 private:
  std::shared_ptr<const std::vector<Degree>> degrees_;
};

namespace detail {

inline float inverse_root(float degree) { return degree == 0 ? 0 : 1 / std::sqrt(degree); }

/// Edges in which each destination's are followed by a self-loop.
class LoopedEdges {
 public:
  /// A loop that a destination had stays, with weight 0, and the new one takes the weight of the
  /// last such, or 1. `nodes` tell which edges are loops; with none, rows do. The given weights
  /// are multiplied by `factor`.
  template <class Ctx>
  LoopedEdges(Tape<Ctx>& tape, const Adjacency& edges, std::span<const NodeId> nodes,
              float factor = 1)
      : offsets_(tape.template allocate_on_host<EdgeId>(edges.offsets.size())),
        sources_(tape.template allocate_on_host<NodeId>(edges.sources.size() + edges.rows())),
        weights_(tape.template allocate_on_host<float>(sources_.size())) {
    fill(edges, nodes, factor);
  }

  /// GCN's weights from the graph's degrees. An edge into v, unless it is the loop, stands for
  /// `degree.edges / (v's edges here)` edges. `roots` is room for a number for each source.
  void normalize(std::span<const NodeId> nodes, std::span<const Degree> degrees,
                 std::span<float> roots) const {
    for (std::size_t u = 0; u < roots.size(); ++u)
      roots[u] = inverse_root(degrees[nodes[u]].weight);
    for (std::size_t v = 0; v < rows(); ++v) {
      const Degree& degree = degrees[nodes[v]];
      const EdgeId loop = offsets_[v + 1] - 1;
      const float share = degree.edges / std::max(static_cast<float>(loop - offsets_[v]), 1.0F);
      scale(offsets_[v], loop, roots[v] * share, roots);
      weights_[loop] = degree.loop * roots[v] * roots[v];
    }
  }

  /// The same from the degrees among these edges.
  void normalize(std::span<float> roots) const {
    std::fill(roots.begin(), roots.end(), 1);
    for (std::size_t v = 0; v < rows(); ++v) {
      double degree = 0;
      for (EdgeId e = offsets_[v]; e < offsets_[v + 1]; ++e) degree += weights_[e];
      if (degree < 0) {
        fail(
            "gcn_normalized: the weights of the edges into row ", v,
            " and of its self-loop add up to ", degree,
            ", but GCN takes the square root of that; use weights of at least 0, or another layer");
      }
      roots[v] = inverse_root(static_cast<float>(degree));
    }
    for (std::size_t v = 0; v < rows(); ++v) scale(offsets_[v], offsets_[v + 1], roots[v], roots);
  }

  template <class Ctx>
  Block finish(Tape<Ctx>& tape, const Block& block) const {
    return {
        block.num_sources(), tape.finish({offsets_, sources_, weights_}), {.nodes = block.nodes()}};
  }

 private:
  std::size_t rows() const { return offsets_.size() - 1; }

  void fill(const Adjacency& edges, std::span<const NodeId> nodes, float factor) const {
    const auto node = [&](std::size_t row) { return nodes.empty() ? row : nodes[row]; };
    EdgeId next = offsets_[0] = 0;
    for (std::size_t v = 0; v < rows(); ++v) {
      float loop = 1;
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e, ++next) {
        sources_[next] = edges.sources[e];
        weights_[next] = edges.weights.empty() ? 1 : edges.weights[e] * factor;
        if (node(edges.sources[e]) == node(v)) loop = std::exchange(weights_[next], 0.0F);
      }
      sources_[next] = static_cast<NodeId>(v);
      weights_[next] = loop;
      offsets_[v + 1] = ++next;
    }
  }

  void scale(EdgeId first, EdgeId end, float factor, std::span<const float> roots) const {
    for (EdgeId e = first; e < end; ++e) weights_[e] *= factor * roots[sources_[e]];
  }

  std::span<EdgeId> offsets_;
  std::span<NodeId> sources_;
  std::span<float> weights_;
};

}  // namespace detail

/// The block with one self-loop at each destination, as PyG's `add_remaining_self_loops` makes it.
///
/// It is for sums and attention: loops that the block had stay, with weight 0, so that its size
/// depends on the block's size alone. It has no edge ids, edge features or sampler's corrections.
template <class Ctx>
Block with_self_loops(Tape<Ctx>& tape, const Block& block) {
  return detail::LoopedEdges(tape, block.uncorrected_edges(), block.nodes()).finish(tape, block);
}

/// with_self_loops(), and each edge u -> v divided by `sqrt(degree[u] * degree[v])`.
///
/// With the graph's `degrees`, a sum over the result is the whole graph's if the block holds every
/// neighbour, and an unbiased estimate of that if they are sampled. Without them, or without the
/// block's node ids, the block is taken as a graph of its own.
template <class Ctx>
Block gcn_normalized(Tape<Ctx>& tape, const Block& block, const Degrees& degrees = {}) {
  const std::span<const NodeId> nodes = block.nodes();
  const std::span<const Degree> known = degrees.by_node();
  const auto roots = tape.template allocate_on_host<float>(block.num_sources());
  if (!nodes.empty() && !known.empty()) {
    const NodeId last = *std::max_element(nodes.begin(), nodes.end());
    if (last >= known.size()) {
      detail::fail("gcn_normalized: the block has node ", detail::id_text(last), ", but there are ",
                   known.size(), " degrees; take them from the same graph, opened with num_nodes");
    }
    const detail::LoopedEdges edges(tape, block.edges(), nodes);
    edges.normalize(nodes, known, roots);
    return edges.finish(tape, block);
  }
  if (!nodes.empty() && block.num_destinations() != block.num_sources()) {
    detail::fail("gcn_normalized: a sampled block does not show its sources' degrees; ",
                 "give the layer .degrees = Degrees::of(graph)");
  }
  const detail::LoopedEdges edges(tape, block.uncorrected_edges(), {});
  edges.normalize(roots);
  return edges.finish(tape, block);
}

}  // namespace sagebrush
