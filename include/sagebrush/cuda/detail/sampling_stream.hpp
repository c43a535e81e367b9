#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/cuda/detail/device_graph.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail::gpu {

/// One thread's stream and memory for drawing samples that the host will read.
class SamplingStream {
 public:
  explicit SamplingStream(Engine& engine) : arena_(engine.budget, "the GPU's samples") {}

  /// In each hop, it waits for the number of edges, for that of nodes, and for the arrays.
  void sample(const DeviceGraph& graph, const SampleRequest& request, Sample& out) {
    arena_.reset();
    const std::span<NodeId> seeds = allocate<NodeId>(arena_, request.seeds.size());
    NodeId* const counts = allocate<NodeId>(arena_, (2 * graph.hops()) + 1).data();
    RandomKey* const key = allocate<RandomKey>(arena_, 1).data();
    const auto count = static_cast<NodeId>(seeds.size());
    stream_.copy(seeds.data(), request.seeds.data(), seeds.size_bytes());
    stream_.copy(counts, &count, sizeof(count));
    stream_.copy(key, &request.key, sizeof(*key));
    nodes_ = seeds;
    for (std::size_t depth = 0; depth < graph.hops(); ++depth) {
      out.add_relabelled_hop([&](std::vector<NodeId>& nodes, Hop& hop) {
        if (nodes.empty()) return;
        add_hop(graph.draw(depth, key, nodes_, counts), request.edge_ids, nodes, hop);
      });
    }
  }

 private:
  void add_hop(const HopDraw& draw, bool edge_ids, std::vector<NodeId>& nodes, Hop& hop) {
    const std::span<const EdgeId> offsets = count_picks(stream_, arena_, draw);
    fetch(offsets, hop.offsets);
    wait();
    const std::size_t known = nodes.size();
    const std::size_t edges = hop.offsets.back();
    hop.check_room(edges);
    if (edges >= no_node - known) {
      fail<BudgetError>("DeviceNeighborSampler: a hop has ", edges,
                        " edges, and may have about 2^32; lower the batch size or the fanouts");
    }
    const PickedHop picked = pick_edges(stream_, arena_, draw, offsets,
                                        {known, edges, known + std::min(edges, draw.graph.rows())});
    NodeId reached = 0;
    stream_.copy(&reached, draw.counts + 2, sizeof(reached));
    wait();
    nodes_ = picked.nodes.first(reached);
    fetch(nodes_, nodes);
    fetch(picked.edges.sources, hop.sources);
    fetch(picked.edges.weights, hop.weights);
    if (edge_ids) fetch(picked.edge_ids, hop.edge_ids);
    wait();
  }

  template <class T>
  void fetch(std::span<const T> values, std::vector<T>& to) const {
    to.resize(values.size());
    stream_.copy(to.data(), values.data(), values.size_bytes());
  }

  void wait() {
    stream_.record(done_);
    done_.synchronize();
  }

  Stream stream_;
  Event done_;
  DeviceArena arena_;
  std::span<const NodeId> nodes_;
};

}  // namespace sagebrush::detail::gpu
