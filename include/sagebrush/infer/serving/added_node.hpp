#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/infer/new_node.hpp"
#include "sagebrush/nn/self_loops.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail::serving {

/// A stored graph as it would be with one more node, whose id follows the last. It copies nothing
/// of the graph. The edges to and from `neighbors[k]` both have the id `num_edges() + k`.
class AddedNode {
 public:
  explicit AddedNode(Budget& budget) : held_(budget, "the new nodes' edges") {}

  /// `node` has been checked. It and `graph` must outlive the calls that follow.
  void set(const Graph& graph, NodeId id, const NewNode& node, bool is_undirected) {
    graph_ = &graph;
    id_ = id;
    weights_ = node.edge_weights;
    is_undirected_ = is_undirected;
    held_.resize(std::max(held_.bytes(), node.neighbors.size() * sizeof(Link)));
    links_.clear();
    links_.reserve(node.neighbors.size());
    for (const NodeId neighbor : node.neighbors)
      links_.emplace_back(neighbor == NewNode::itself ? id : neighbor, links_.size());
    std::sort(links_.begin(), links_.end());
  }

  /// Draws what a NeighborSampler would draw on the larger graph, for the new node alone.
  void sample(std::span<const int> fanouts, const SampleRequest& request, Sample& out) const {
    graph_->check_file();
    out.start({&id_, 1}, std::size_t{id_} + 1);
    for (std::size_t depth = 0; depth < fanouts.size(); ++depth) {
      const RandomKey key = request.key.derive(depth);
      const EdgeId most = edge_limit("Predictor", fanouts[depth]);
      out.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        const auto pick_for = [&](NodeId node, EdgeRange stored) {
          pick(node, stored, key.derive(node), most, request.edge_ids, out.scratch().words, hop);
        };
        pick_for(id_, {});  // It is the first destination of every hop.
        for_each_destination(*graph_, destinations.subspan(1), pick_for);
      });
    }
  }

  /// A node's degree in the larger graph, given that in the stored one.
  Degree degree_of(NodeId node, Degree stored) const {
    Degree degree = stored;
    for (const auto& [neighbor, place] : links_into(node)) {
      const float weight = weights_.empty() ? 1 : weights_[place];
      degree.edges += 1;
      degree.weight += weight;
      if (neighbor == id_) degree.weight -= std::exchange(degree.loop, weight);
    }
    if (degree.weight < 0) {
      fail("Predictor: with the new node's edges, the weights into a node add up to ",
           degree.weight, ", but GCN takes the square root of that; use weights of at least 0");
    }
    return degree;
  }

 private:
  /// A neighbour, and its place in the request's list.
  using Link = std::pair<NodeId, std::size_t>;

  std::span<const Link> links_into(NodeId node) const {
    if (node == id_) return links_;
    if (!is_undirected_) return {};
    const auto by_node = [](const Link& a, const Link& b) { return a.first < b.first; };
    const auto [first, end] =
        std::equal_range(links_.begin(), links_.end(), Link(node, 0), by_node);
    return {first, end};
  }

  /// In-edges are in the order of their sources, so the new ones follow the stored ones.
  void pick(NodeId node, EdgeRange stored, RandomKey key, EdgeId most, bool keeps_ids,
            std::vector<EdgeId>& picked, Hop& hop) const {
    const std::span<const Link> added = links_into(node);
    const EdgeId count = stored.count + added.size();
    const Draw draw = Draw::of(key, most, count, false);
    hop.check_room(draw.count);
    if (picked.size() < draw.count) picked.resize(draw.count);
    const std::span<EdgeId> edges(picked.data(), draw.count);
    draw_uniformly(draw, stored.first, count, edges);

    const EdgeId stored_end = stored.first + stored.count;
    const std::span<const EdgeId> old_edges(
        edges.begin(), std::lower_bound(edges.begin(), edges.end(), stored_end));
    graph_->append_sources(old_edges, hop.sources);
    for (const EdgeId edge : old_edges) {
      if (keeps_ids) hop.edge_ids.push_back(edge);
      if (!graph_->weights().empty()) hop.weights.push_back(graph_->weights()[edge]);
    }
    for (const EdgeId edge : edges.subspan(old_edges.size())) {
      const auto [neighbor, place] = added[edge - stored_end];
      hop.sources.push_back(node == id_ ? neighbor : id_);
      if (keeps_ids) hop.edge_ids.push_back(graph_->num_edges() + place);
      if (!weights_.empty()) hop.weights.push_back(weights_[place]);
    }
    hop.offsets.push_back(hop.sources.size());
  }

  Reservation held_;
  const Graph* graph_ = nullptr;
  NodeId id_ = 0;
  std::span<const float> weights_;
  bool is_undirected_ = false;
  std::vector<Link> links_;  // Ascending.
};

}  // namespace sagebrush::detail::serving
