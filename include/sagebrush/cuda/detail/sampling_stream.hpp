#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail::gpu {

/// One thread's stream and memory for sampling.
class SamplingStream {
 public:
  SamplingStream(Budget& host, Engine& engine)
      : arena_(engine.budget, purpose), pinned_(host, purpose) {}

  /// Returns the device memory that it took.
  std::size_t sample(const Adjacency& graph, std::span<const int> fanouts, bool replace,
                     const SampleRequest& request, Sample& out) {
    // A copy from an earlier call that threw may still be reading the pinned memory.
    wait();
    arena_.reset();
    nodes_ = allocate<NodeId>(arena_, request.seeds.size());
    if (!nodes_.empty()) {
      std::byte* const seeds = pinned_.reserve(nodes_.size_bytes());
      std::memcpy(seeds, request.seeds.data(), nodes_.size_bytes());
      stream_.copy(nodes_.data(), seeds, nodes_.size_bytes());
    }
    for (std::size_t depth = 0; depth < fanouts.size(); ++depth) {
      out.add_relabelled_hop([&](std::vector<NodeId>& nodes, Hop& hop) {
        if (nodes.empty()) return;
        add_hop({graph, nodes_, request.key.derive(depth), edge_limit(purpose, fanouts[depth]),
                 replace},
                request.edge_ids, nodes, hop);
      });
    }
    return arena_.used();
  }

 private:
  static constexpr const char* purpose = "the GPU's samples";

  /// The host waits twice: for the number of edges, and for the edges.
  void add_hop(const HopDraw& draw, bool edge_ids, std::vector<NodeId>& nodes, Hop& hop) {
    const std::size_t known = nodes_.size();
    const std::span<EdgeId> ends = allocate<EdgeId>(arena_, known);
    count_picks(stream_, arena_, draw, ends.data());
    reserve(ends.size_bytes());
    const std::span<const EdgeId> counted = fetch(ends);
    wait();
    hop.offsets.insert(hop.offsets.end(), counted.begin(), counted.end());
    const std::size_t edges = hop.offsets.back();
    if (edges == 0) return;
    if (edges >= no_node - known) {
      fail<BudgetError>("DeviceNeighborSampler: a hop has ", edges,
                        " edges, and may have about 2^32; lower the batch size or the fanouts");
    }

    const PickedEdges picked{allocate<EdgeId>(arena_, edges), allocate<NodeId>(arena_, edges),
                             allocate<float>(arena_, draw.graph.weights.empty() ? 0 : edges)};
    pick_edges(stream_, draw, ends.data(), picked);
    const std::span<NodeId> all = allocate<NodeId>(arena_, known + edges);
    stream_.copy(all.data(), nodes_.data(), nodes_.size_bytes());
    stream_.zero(all.data() + known, edges * sizeof(NodeId));
    const EdgeId* const added = relabel(stream_, arena_, all, picked.sources);

    // All of the room for new nodes comes back, which saves waiting for their number.
    const std::span<EdgeId> wanted_ids = picked.ids.first(edge_ids ? edges : 0);
    reserve(sizeof(EdgeId) + wanted_ids.size_bytes() + picked.weights.size_bytes() +
            (2 * picked.sources.size_bytes()));
    const auto count = fetch(std::span(added, 1));
    const auto ids = fetch(wanted_ids);
    const auto sources = fetch(picked.sources);
    const auto weights = fetch(picked.weights);
    const auto fresh = fetch(all.subspan(known));
    wait();
    hop.edge_ids.assign(ids.begin(), ids.end());
    hop.sources.assign(sources.begin(), sources.end());
    hop.weights.assign(weights.begin(), weights.end());
    nodes.insert(nodes.end(), fresh.data(), fresh.data() + count[0]);
    nodes_ = all.first(nodes.size());
  }

  void reserve(std::size_t bytes) { next_ = pinned_.reserve(bytes); }

  /// Queues a copy to the reserved memory. Wider types must come first.
  template <class T>
  std::span<const T> fetch(std::span<T> values) {
    stream_.copy(next_, values.data(), values.size_bytes());
    return {reinterpret_cast<const T*>(std::exchange(next_, next_ + values.size_bytes())),
            values.size()};
  }

  void wait() {
    stream_.record(done_);
    done_.synchronize();
  }

  Stream stream_;
  Event done_;
  DeviceArena arena_;
  Growing<PinnedMemory> pinned_;
  std::byte* next_ = nullptr;
  std::span<NodeId> nodes_;
};

}  // namespace sagebrush::detail::gpu
