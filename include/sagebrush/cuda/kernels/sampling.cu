#include <thrust/scan.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/cuda/kernels/launch.cuh"
#include "sagebrush/cuda/kernels/thrust.cuh"
#include "sagebrush/sample/detail/draws.hpp"

namespace sagebrush::detail::gpu {
namespace {

struct NodeDraw {
  __device__ NodeDraw(const HopDraw& hop, std::size_t destination)
      : node(hop.destinations[destination]),
        drawn(hop.drawn.data() + (hop.drawn.size() / hop.destinations.size() * destination)) {
    if (destination < hop.counts[0] && node < hop.graph.offsets.size() - 1) {
      first = hop.graph.offsets[node];
      degree = hop.graph.offsets[node + 1] - first;
    }
    draw = Draw::of(hop.key->derive(hop.depth).derive(node), hop.most, degree, hop.replace);
  }

  /// The number of its picks. Only drawing them shows how many are hidden.
  __device__ EdgeId count(const HopDraw& hop) const {
    if (hop.hidden.empty()) return draw.count;
    draw_uniformly(draw, first, degree, {drawn, draw.count});
    EdgeId kept = 0;
    for (EdgeId i = 0; i < draw.count; ++i) {
      const std::uint64_t link = (node << 32U) | hop.graph.sources[drawn[i]];
      if (hop.hidden[count_below(hop.hidden.data(), hop.hidden.size() - 1, link)] != link)
        drawn[kept++] = drawn[i];
    }
    return kept;
  }

  std::size_t node;
  EdgeId* drawn;
  EdgeId first = 0;
  EdgeId degree = 0;
  Draw draw;
};

__global__ void count_picks_kernel(HopDraw hop, EdgeId* counts) {
  for (std::size_t i = grid_index(); i <= hop.destinations.size(); i += grid_size())
    counts[i] = i == 0 ? 0 : NodeDraw(hop, i - 1).count(hop);
}

/// Where each node is first mentioned, in the destinations followed by the edges. It is a hash
/// table of pairs, node and place, whose contents do not depend on the order in which threads
/// arrive.
struct FirstMentions {
  __device__ NodeId* slot_of(NodeId node, bool inserts) const {
    const std::size_t mask = (words.size() / 2) - 1;
    for (std::size_t slot = (node * std::uint64_t{0x9E3779B97F4A7C15}) >> 31U;; ++slot) {
      NodeId* const key = &words[2 * (slot & mask)];
      const NodeId held = inserts ? atomicCAS(key, no_node, node) : *key;
      if (held == node || held == no_node) return key + 1;
    }
  }

  std::span<NodeId> words;  ///< All ones at first.
};

struct Picks {
  /// A hop that does not relabel only counts the distinct nodes. It clears a bit for each.
  __device__ void mention(NodeId node, std::size_t place) const {
    if (size.relabels) {
      atomicMin(table.slot_of(node, true), static_cast<NodeId>(place));
    } else if (node / 32 < table.words.size()) {
      const unsigned bit = 1U << (node % 32);
      const bool is_new = (atomicAnd(&table.words[node / 32], ~bit) & bit) != 0;
      if (is_new && place >= size.destinations) atomicAdd(&hop.counts[2], 1U);
    }
  }
  __device__ EdgeId edges() const { return offsets[size.destinations]; }

  HopDraw hop;
  HopSize size;
  const EdgeId* offsets;
  EdgeId* ids;
  NodeId* picked;  ///< Each edge's source, by its id in the graph.
  NodeId* sources;
  float* weights;
  NodeId* nodes;
  EdgeId* fresh;  ///< For each edge: whether it is a first mention; and then, how many so far.
  FirstMentions table;
};

/// A thread for each destination, since each of Floyd's draws depends on those before it.
__global__ void draw_edges_kernel(Picks p) {
  const NodeId known = p.hop.counts[0];
  for (std::size_t i = grid_index(); i < p.size.sources; i += grid_size()) {
    p.nodes[i] = p.hop.destinations[i < known ? i : 0];
    if (i >= known) continue;
    p.mention(p.nodes[i], i);
    const NodeDraw node(p.hop, i);
    const std::span<EdgeId> ids(p.ids + p.offsets[i], p.offsets[i + 1] - p.offsets[i]);
    if (p.hop.hidden.empty()) {
      draw_uniformly(node.draw, node.first, node.degree, ids);
    } else {
      for (std::size_t k = 0; k < ids.size(); ++k) ids[k] = node.drawn[k];
    }
  }
  if (grid_index() != 0) return;
  p.hop.counts[1] = static_cast<NodeId>(p.edges());
  p.hop.counts[2] = known;
}

__global__ void read_edges_kernel(Picks p) {
  for (std::size_t e = grid_index(); e < p.edges(); e += grid_size()) {
    const std::size_t place = p.size.destinations + e;
    const NodeId node = p.hop.graph.sources[p.ids[e]];
    if (p.weights != nullptr) p.weights[e] = p.hop.graph.weights[p.ids[e]];
    p.mention(node, place);
    p.picked[e] = node;
    p.sources[e] = static_cast<NodeId>(place);
  }
}

__global__ void first_mentions_kernel(Picks p) {
  for (std::size_t e = grid_index(); e < p.size.edges; e += grid_size()) {
    if (e < p.edges()) p.sources[e] = *p.table.slot_of(p.picked[e], false);
    p.fresh[e] = e < p.edges() && p.sources[e] == p.size.destinations + e ? 1 : 0;
  }
}

__global__ void local_ids_kernel(Picks p) {
  const NodeId known = p.hop.counts[0];
  for (std::size_t e = grid_index(); e < p.edges(); e += grid_size()) {
    if (p.sources[e] < p.size.destinations) continue;
    const std::size_t first = p.sources[e] - p.size.destinations;
    p.sources[e] = static_cast<NodeId>(known + p.fresh[first] - 1);
    if (first == e) p.nodes[p.sources[e]] = p.picked[e];
  }
  if (grid_index() == 0) p.hop.counts[2] = static_cast<NodeId>(known + p.fresh[p.size.edges - 1]);
}

__global__ void extras_kernel(BatchExtras x) {
  const std::size_t i = grid_index();
  if (i < x.labels.size()) x.labels[i] = x.all_labels[x.seeds[i]];
  if (i < x.float_counts.size()) x.float_counts[i] = static_cast<float>(x.counts[i]);
}

/// With its own `plus`, or with counts of 32 bits, Thrust picks a tuning that spills a register.
struct AddCounts {
  __host__ __device__ EdgeId operator()(EdgeId a, EdgeId b) const { return a + b; }
};

void running_totals(const Stream& stream, DeviceArena& scratch, EdgeId* counts, std::size_t size) {
  with_thrust("adding up a sample's counts", stream, scratch, [&](auto policy) {
    thrust::inclusive_scan(policy, counts, counts + size, counts, AddCounts());
  });
}

}  // namespace

std::span<const EdgeId> count_picks(const Stream& stream, DeviceArena& scratch,
                                    const HopDraw& draw) {
  const std::span<EdgeId> offsets = allocate<EdgeId>(scratch, draw.destinations.size() + 1);
  launch("count_picks", count_picks_kernel, grid_for(offsets.size()), stream, draw, offsets.data());
  running_totals(stream, scratch, offsets.data(), offsets.size());
  return offsets;
}

PickedHop pick_edges(const Stream& stream, DeviceArena& scratch, const HopDraw& draw,
                     std::span<const EdgeId> offsets, const HopSize& size) {
  const auto ids = [&](std::size_t count) { return allocate<NodeId>(scratch, count); };
  const std::span<NodeId> nodes = ids(size.sources);
  const std::span<float> weights =
      allocate<float>(scratch, draw.graph.weights.empty() ? 0 : size.edges);
  const std::size_t graph_nodes = draw.graph.offsets.size() - 1;
  const Picks p{
      draw,
      size,
      offsets.data(),
      allocate<EdgeId>(scratch, size.edges).data(),
      size.relabels ? ids(size.edges).data() : nodes.data() + size.destinations,
      ids(size.edges).data(),
      weights.data(),
      nodes.data(),
      allocate<EdgeId>(scratch, size.relabels ? size.edges : 0).data(),
      {ids(size.relabels ? 2 * std::bit_ceil(2 * size.sources) : (graph_nodes / 32) + 1)}};
  check(cudaMemsetAsync(p.table.words.data(), 0xFF, p.table.words.size_bytes(), stream.get()),
        "clearing a sample's table");
  launch("draw_edges", draw_edges_kernel, grid_for(size.sources, 64), stream, p);
  launch("read_edges", read_edges_kernel, grid_for(size.edges), stream, p);
  if (size.relabels && size.edges != 0) {
    launch("first_mentions", first_mentions_kernel, grid_for(size.edges), stream, p);
    running_totals(stream, scratch, p.fresh, size.edges);
    launch("local_ids", local_ids_kernel, grid_for(size.edges), stream, p);
  }
  return {{offsets, {p.sources, size.edges}, weights, true}, {p.ids, size.edges}, nodes};
}

void fill_extras(const Stream& stream, const BatchExtras& extras) {
  launch("a batch's labels", extras_kernel,
         grid_for(std::max(extras.labels.size(), extras.float_counts.size())), stream, extras);
}

}  // namespace sagebrush::detail::gpu
