#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/fanouts.hpp"

namespace sagebrush::detail::gpu {

/// A copy of any Graph in device memory, and the fanouts to sample it by. Every edge is checked on
/// its way there.
class DeviceGraph {
 public:
  DeviceGraph(Budget& host, Engine& engine, const Graph& graph, std::vector<int> fanouts,
              bool replace)
      : fanouts_(std::move(fanouts)),
        replace_(replace),
        offsets_(engine.budget, purpose, (graph.num_nodes() + 1) * sizeof(EdgeId)),
        sources_(engine.budget, purpose, graph.num_edges() * sizeof(NodeId)),
        weights_(engine.budget, purpose, graph.weights().size_bytes()) {
    graph.check_file();
    const Reservation held(host, purpose, CopyStream::chunk_bytes(host, sizeof(EdgeId)));
    const std::size_t chunk = CopyStream::chunk_rows(host, sizeof(EdgeId));
    CopyStream copier(host, engine);
    std::vector<EdgeId> ends = {0};
    Graph::Cursor cursor(graph);
    for (std::size_t node = 0, sent = 0; sent <= graph.num_nodes(); ends.clear()) {
      for (; node < graph.num_nodes() && ends.size() < chunk; ++node) {
        const EdgeRange edges = cursor.in_edges(static_cast<NodeId>(node));
        most_degree_ = std::max<std::size_t>(most_degree_, edges.count);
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

  std::size_t hops() const { return fanouts_.size(); }
  std::size_t nodes() const { return offsets_.as<EdgeId>().size() - 1; }

  /// `key` and `counts` are the whole sample's.
  HopDraw draw(std::size_t depth, RandomKey key, std::span<const NodeId> destinations,
               NodeId* counts) const {
    return {{offsets_.as<EdgeId>(), sources_.as<NodeId>(), weights_.as<float>()},
            destinations,
            counts + (2 * depth),
            key.derive(depth),
            edge_limit(purpose, fanouts_[depth]),
            replace_};
  }

  /// The most edges that a hop can pick for one node.
  std::size_t most_picks(std::size_t depth) const {
    return Draw::of({}, edge_limit(purpose, fanouts_[depth]), most_degree_, replace_).count;
  }

  /// The largest that each hop of a sample can be, from the seeds out.
  std::vector<HopSize> largest_hops(std::size_t seeds, bool relabels_last) const {
    std::vector<HopSize> sizes;
    for (std::size_t depth = 0, rows = seeds; depth < hops(); ++depth) {
      const bool relabels = relabels_last || depth + 1 != hops();
      const std::size_t edges =
          std::min<std::size_t>(saturating_mul(rows, most_picks(depth)), no_node);
      sizes.push_back({rows, edges,
                       relabels ? std::min(rows + edges, seeds + nodes()) : rows + edges,
                       relabels});
      rows = sizes.back().sources;
    }
    return sizes;
  }

 private:
  static constexpr const char* purpose = "the graph's edges";

  std::vector<int> fanouts_;
  bool replace_;
  std::size_t most_degree_ = 0;
  DeviceMemory offsets_;
  DeviceMemory sources_;
  DeviceMemory weights_;
};

}  // namespace sagebrush::detail::gpu
