#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail {

inline std::size_t checked_layers(const char* sampler, std::size_t layers) {
  if (layers == 0) fail(sampler, ": no layers; give it as many as the model has");
  return layers;
}

/// For a sampler that draws from all of a node's edges at once, and so would skew each relation's
/// mean.
inline Graph without_types(const char* sampler, const Graph& graph) {
  if (graph.types() == nullptr) return graph;
  fail(sampler, ": it cannot take node types, since it does not draw by relation; use a ",
       "NeighborSampler");
}

/// Appends edges of a graph to a hop, with their weights if it has any, and their ids on request.
class HopWriter {
 public:
  HopWriter(const Graph& graph, const SampleRequest& request, Hop& hop)
      : weights_(graph.weights()), keeps_ids_(request.edge_ids), hop_(hop) {}

  void add(EdgeId edge, NodeId source) const {
    hop_.check_room(1);
    hop_.sources.push_back(source);
    if (keeps_ids_) hop_.edge_ids.push_back(edge);
    if (!weights_.empty()) hop_.weights.push_back(weights_[edge]);
  }

  void end_destination() const { hop_.offsets.push_back(hop_.sources.size()); }

  /// An edge that is expected `expected` times among its destination's. Horvitz and Thompson's
  /// estimator divides by that.
  void add(EdgeId edge, NodeId source, double expected) const {
    add(edge, source);
    hop_.corrections.push_back(static_cast<float>(1 / expected));
  }

  /// Ends a destination of such edges. The mean that the model takes divides by their number, so
  /// this puts its degree in the place of that.
  void end_destination(std::size_t degree) const {
    const std::span<float> own = std::span(hop_.corrections).subspan(hop_.offsets.back());
    for (float& factor : own) factor *= static_cast<float>(own.size()) / static_cast<float>(degree);
    end_destination();
  }

 private:
  std::span<const float> weights_;
  bool keeps_ids_;
  Hop& hop_;
};

/// Calls `visit(node, edges)` for each of `nodes`, which lie at random in the graph, with the next
/// ones' offsets and first edges already on their way from memory.
template <class Visit>
void for_each_destination(const Graph& graph, std::span<const NodeId> nodes, Visit visit) {
  constexpr std::size_t lookahead = 8;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (i + (2 * lookahead) < nodes.size()) graph.prefetch_node(nodes[i + (2 * lookahead)]);
    if (i + lookahead < nodes.size()) graph.prefetch_neighbors(nodes[i + lookahead]);
    visit(nodes[i], graph.in_edges(nodes[i]));
  }
}

}  // namespace sagebrush::detail
