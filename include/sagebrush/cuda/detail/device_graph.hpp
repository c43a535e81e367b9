#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/fanouts.hpp"

namespace sagebrush::detail::gpu {

/// Any Graph, the fanouts to sample it by and, after load(), its copy in device memory.
class DeviceGraph {
 public:
  explicit DeviceGraph(Expansion draws) : draws_(std::move(draws)) {
    draws_.graph.check_file();
    Graph::Cursor cursor(draws_.graph);
    for (NodeId node = 0; node < nodes(); ++node)
      most_degree_ = std::max<std::size_t>(most_degree_, cursor.in_edges(node).count);
  }

  /// Every edge is checked on its way there.
  void load(Budget& host, Engine& engine) {
    const Graph& graph = draws_.graph;
    const Reservation held(host, purpose, CopyStream::chunk_bytes(host, sizeof(EdgeId)));
    const std::size_t chunk = CopyStream::chunk_rows(host, sizeof(EdgeId));
    CopyStream copier(host, engine);
    std::byte* end = memory_.emplace(engine.budget, purpose, bytes_for(graph)).data();
    const auto append = [&]<class T>(std::span<const T> values) {
      copier.upload(std::exchange(end, end + values.size_bytes()), std::as_bytes(values));
    };
    copy_.offsets = {reinterpret_cast<const EdgeId*>(end), nodes() + 1};
    std::vector<EdgeId> ends = {0};
    Graph::Cursor cursor(graph);
    for (NodeId node = 0; !ends.empty() || node < nodes(); ends.clear()) {
      for (; node < nodes() && ends.size() < chunk; ++node) {
        const EdgeRange edges = cursor.in_edges(node);
        ends.push_back(edges.first + edges.count);
      }
      append(std::span<const EdgeId>(ends));
    }
    copy_.sources = {reinterpret_cast<const NodeId*>(end), graph.num_edges()};
    std::vector<NodeId> buffer;
    for (EdgeId first = 0; first < graph.num_edges(); first += chunk)
      append(graph.sources({first, std::min(chunk, graph.num_edges() - first)}, buffer));
    copy_.weights = {reinterpret_cast<const float*>(end), graph.weights().size()};
    append(graph.weights());
    copier.finish();
  }

  static std::size_t bytes_for(const Graph& graph) {
    return ((graph.num_nodes() + 1) * sizeof(EdgeId)) + (graph.num_edges() * sizeof(NodeId)) +
           graph.weights().size_bytes();
  }

  const Expansion& draws() const { return draws_; }
  std::size_t hops() const { return draws_.fanouts.size(); }
  std::size_t nodes() const { return draws_.graph.num_nodes(); }

  /// `key` and `counts` are the whole sample's.
  HopDraw draw(std::size_t depth, const RandomKey* key, std::span<const NodeId> destinations,
               NodeId* counts) const {
    return {copy_, destinations, counts + (2 * depth), key, depth, limit(depth), draws_.replace};
  }

  /// The most edges that a hop can pick for one node.
  std::size_t most_picks(std::size_t depth) const {
    return Draw::of({}, limit(depth), most_degree_, draws_.replace).count;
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

  EdgeId limit(std::size_t depth) const { return edge_limit(purpose, draws_.fanouts[depth]); }

  Expansion draws_;
  std::size_t most_degree_ = 0;
  std::optional<DeviceMemory> memory_;
  Adjacency copy_;
};

}  // namespace sagebrush::detail::gpu
