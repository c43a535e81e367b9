#pragma once

// Blocks made from blocks. A tape lends them memory on the side where the given block lies.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/degree.hpp"
#include "sagebrush/nn/detail/edge_rules.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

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

template <class Ctx>
kernel::Reversed room_for_loops(Tape<Ctx>& tape, const Adjacency& edges) {
  const auto take = [&]<class U>(U /*zero*/, std::size_t count) {
    return edges.on_device ? tape.template allocate<U>(count)
                           : tape.template allocate_on_host<U>(count);
  };
  const std::size_t count = edges.sources.size() + edges.rows();
  return {take(EdgeId{}, edges.offsets.size()), take(NodeId{}, count), take(float{}, count)};
}

/// `roots` is room for a number for each source, if the rule has degrees.
[[gnu::noinline]] inline void add_loops(const SelfLoops& rule, std::span<float> roots) {
  for (std::size_t u = 0; u < roots.size(); ++u)
    roots[u] = inverse_root(rule.degrees[rule.nodes[u]].weight);
  rule.out.offsets.front() = 0;
  for (std::size_t v = 0; v < rule.edges.rows(); ++v) {
    rule.add_loop(v);
    if (!roots.empty()) rule.normalize(v, [roots](std::size_t row) { return roots[row]; });
  }
}

/// GCN's weights from the degrees among these edges, which have their loops.
inline void normalize_alone(const kernel::Reversed& edges, std::span<float> roots) {
  const std::size_t rows = edges.offsets.size() - 1;
  std::fill(roots.begin(), roots.end(), 1);
  for (std::size_t v = 0; v < rows; ++v) {
    double degree = 0;
    for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) degree += edges.weights[e];
    if (degree < 0) {
      fail("gcn_normalized: the weights of the edges into row ", v,
           " and of its self-loop add up to ", degree,
           ", but GCN takes the square root of that; use weights of at least 0, or another layer");
    }
    roots[v] = inverse_root(static_cast<float>(degree));
  }
  for (std::size_t v = 0; v < rows; ++v) {
    for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e)
      edges.weights[e] *= roots[v] * roots[edges.sources[e]];
  }
}

/// A block with the rows of `block`, and with `edges` after SelfLoops.
template <class Ctx>
Block looped(Tape<Ctx>& tape, const Block& block, const Adjacency& edges, float factor = 1,
             std::span<const Degree> degrees = {}) {
  const SelfLoops rule{edges, block.nodes(), factor, degrees, room_for_loops(tape, edges)};
  if constexpr (RunsEdgeRules<Ctx>) {
    if (edges.on_device) {
      if (edges.rows() == 0) tape.backend().zero(rule.out.offsets.data(), sizeof(EdgeId));
      tape.backend().for_each_destination(rule);
      return {block.num_sources(),
              {rule.out.offsets, rule.out.sources, rule.out.weights, true, edges.usual_degree + 1},
              {.nodes = block.nodes()}};
    }
  }
  add_loops(rule, tape.template allocate_on_host<float>(degrees.empty() ? 0 : block.num_sources()));
  return {block.num_sources(), tape.finish(rule.out), {.nodes = block.nodes()}};
}

}  // namespace detail

/// The block with one self-loop at each destination, as PyG's `add_remaining_self_loops` makes it.
///
/// It is for sums and attention: loops that the block had stay, with weight 0, so that its size
/// depends on the block's size alone. It has no edge ids, edge features or sampler's corrections.
template <class Ctx>
Block with_self_loops(Tape<Ctx>& tape, const Block& block) {
  return detail::looped(tape, block, block.uncorrected_edges());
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
  if (!nodes.empty() && !known.empty()) {
    // The plan that keeps a block on a device has checked its nodes.
    const NodeId last = block.edges().on_device ? 0 : *std::max_element(nodes.begin(), nodes.end());
    if (last >= known.size()) {
      detail::fail("gcn_normalized: the block has node ", detail::id_text(last), ", but there are ",
                   known.size(), " degrees; take them from the same graph, opened with num_nodes");
    }
    return detail::looped(tape, block, block.edges(), 1, known);
  }
  if (!nodes.empty() && block.num_destinations() != block.num_sources()) {
    detail::fail("gcn_normalized: a sampled block does not show its sources' degrees; ",
                 "give the layer .degrees = Degrees::of(graph)");
  }
  const Adjacency& edges = block.uncorrected_edges();
  if (edges.on_device) return detail::looped(tape, block, edges);  // It has no rows.
  const detail::SelfLoops rule{edges, {}, 1, {}, detail::room_for_loops(tape, edges)};
  detail::add_loops(rule, {});
  detail::normalize_alone(rule.out, tape.template allocate_on_host<float>(block.num_sources()));
  return {block.num_sources(), tape.finish(rule.out), {.nodes = nodes}};
}

}  // namespace sagebrush
