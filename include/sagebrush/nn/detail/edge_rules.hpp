#pragma once

// Rules that take a block's edges one destination at a time. The host and a GPU run the same ones.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/degree.hpp"

namespace sagebrush::detail {

constexpr float inverse_root(float degree) { return degree == 0 ? 0 : 1 / std::sqrt(degree); }

/// Copies the edges, and follows each destination's with a self-loop.
///
/// A loop that a destination had stays, with weight 0, and the new one takes the weight of the last
/// such, or 1.
struct SelfLoops {
  Adjacency edges;
  std::span<const NodeId> nodes;    ///< They tell which edges are loops. With none, rows do.
  float factor = 1;                 ///< Multiplies the given weights.
  std::span<const Degree> degrees;  ///< By node. With any, the weights become GCN's.
  kernel::Reversed out;

  constexpr void operator()(std::size_t v) const {
    add_loop(v);
    if (degrees.empty()) return;
    normalize(v, [this](std::size_t row) { return inverse_root(degrees[nodes[row]].weight); });
  }

  constexpr void add_loop(std::size_t v) const {
    const EdgeId end = edges.offsets[v + 1];
    float loop = 1;
    for (EdgeId e = edges.offsets[v]; e < end; ++e) {
      const NodeId source = edges.sources[e];
      const float weight = edges.weights.empty() ? 1 : edges.weights[e] * factor;
      const bool is_loop = nodes.empty() ? source == v : nodes[source] == nodes[v];
      if (is_loop) loop = weight;
      out.sources[e + v] = source;
      out.weights[e + v] = is_loop ? 0 : weight;
    }
    out.sources[end + v] = static_cast<NodeId>(v);
    out.weights[end + v] = loop;
    if (v == 0) out.offsets[0] = 0;
    out.offsets[v + 1] = end + v + 1;
  }

  /// `root(row)` is the inverse root of a source's degree. An edge into v, unless it is the loop,
  /// stands for `degree.edges / (v's edges here)` edges.
  template <class Root>
  constexpr void normalize(std::size_t v, Root root) const {
    const Degree& degree = degrees[nodes[v]];
    const EdgeId first = edges.offsets[v] + v;
    const EdgeId loop = edges.offsets[v + 1] + v;
    const float own = root(v);
    const float share = degree.edges / std::max(static_cast<float>(loop - first), 1.0F);
    for (EdgeId e = first; e < loop; ++e) out.weights[e] *= own * share * root(out.sources[e]);
    out.weights[loop] = degree.loop * own * own;
  }
};

/// A hash of each edge's two ends, by a mask's key. Parallel edges that follow each other get
/// different ones.
struct EdgeHashes {
  Adjacency edges;
  std::span<const NodeId> nodes;
  kernel::Dropout mask;
  std::span<NodeId> out;

  constexpr void operator()(std::size_t v) const {
    const RandomKey key = mask.own_key().derive(0);
    const std::uint64_t destination = std::uint64_t{nodes[v]} << 32U;
    for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
      const NodeId source = nodes[edges.sources[e]];
      const bool repeats = e != edges.offsets[v] && source == nodes[edges.sources[e - 1]];
      out[e] = repeats ? out[e - 1] + 1 : static_cast<NodeId>(key.bits(destination | source));
    }
  }
};

/// Whether the context's backend can run these rules in its own memory.
template <class Ctx>
concept RunsEdgeRules = requires(typename Ctx::BackendType& backend, const SelfLoops& rule) {
  backend.for_each_destination(rule);
};

}  // namespace sagebrush::detail
