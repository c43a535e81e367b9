#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail::gpu {

/// A copy of any Graph in device memory. Every edge is checked on its way there.
class DeviceGraph {
 public:
  DeviceGraph(Budget& host, Engine& engine, const Graph& graph)
      : offsets_(engine.budget, purpose, (graph.num_nodes() + 1) * sizeof(EdgeId)),
        sources_(engine.budget, purpose, graph.num_edges() * sizeof(NodeId)),
        weights_(engine.budget, purpose, graph.weights().size_bytes()) {
    graph.check_file();
    const Reservation held(host, purpose, CopyStream::chunk_bytes(host, sizeof(EdgeId)));
    const std::size_t chunk = CopyStream::chunk_rows(host, sizeof(EdgeId));
    CopyStream copier(host, engine);
    std::vector<EdgeId> ends = {0};
    for (std::size_t node = 0, sent = 0; sent <= graph.num_nodes(); ends.clear()) {
      for (; node < graph.num_nodes() && ends.size() < chunk; ++node) {
        const EdgeRange edges = graph.in_edges(static_cast<NodeId>(node));
        ends.push_back(edges.first + edges.count);
      }
      copier.upload(offsets_.as<EdgeId>().data() + sent, std::as_bytes(std::span(ends)));
      sent += ends.size();
    }
    std::vector<NodeId> buffer;
    for (EdgeId first = 0; first < graph.num_edges(); first += chunk) {
      const EdgeRange edges{first, std::min(chunk, graph.num_edges() - first)};
      copier.upload(sources_.as<NodeId>().data() + first,
                    std::as_bytes(graph.sources(edges, buffer)));
    }
    copier.upload(weights_.data(), std::as_bytes(graph.weights()));
    copier.finish();
  }

  static std::size_t bytes_for(const Graph& graph) {
    return ((graph.num_nodes() + 1) * sizeof(EdgeId)) + (graph.num_edges() * sizeof(NodeId)) +
           graph.weights().size_bytes();
  }

  Adjacency edges() const {
    return {offsets_.as<EdgeId>(), sources_.as<NodeId>(), weights_.as<float>()};
  }

 private:
  static constexpr const char* purpose = "the graph's edges";

  DeviceMemory offsets_;
  DeviceMemory sources_;
  DeviceMemory weights_;
};

}  // namespace sagebrush::detail::gpu
