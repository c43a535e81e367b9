#include <thrust/scan.h>
#include <thrust/sort.h>

#include <cstddef>
#include <span>

#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/cuda/kernels/launch.cuh"
#include "sagebrush/cuda/kernels/thrust.cuh"
#include "sagebrush/sample/detail/draws.hpp"

namespace sagebrush::detail::gpu {
namespace {

struct NodeDraw {
  __device__ NodeDraw(const HopDraw& hop, std::size_t destination) {
    const std::size_t node = hop.destinations[destination];
    if (node < hop.graph.offsets.size() - 1) {
      first = hop.graph.offsets[node];
      degree = hop.graph.offsets[node + 1] - first;
    }
    draw = Draw::of(hop.key.derive(node), hop.most, degree, hop.replace);
  }

  EdgeId first = 0;
  EdgeId degree = 0;
  Draw draw;
};

__global__ void count_picks_kernel(HopDraw hop, EdgeId* counts) {
  for (std::size_t i = grid_index(); i < hop.destinations.size(); i += grid_size())
    counts[i] = NodeDraw(hop, i).draw.count;
}

/// A thread for each destination, since each of Floyd's draws depends on those before it.
__global__ void draw_edges_kernel(HopDraw hop, const EdgeId* ends, EdgeId* ids) {
  for (std::size_t i = grid_index(); i < hop.destinations.size(); i += grid_size()) {
    const NodeDraw node(hop, i);
    draw_uniformly(node.draw, node.first, node.degree,
                   {ids + ends[i] - node.draw.count, node.draw.count});
  }
}

__global__ void read_edges_kernel(Adjacency graph, PickedEdges out) {
  for (std::size_t e = grid_index(); e < out.ids.size(); e += grid_size()) {
    const EdgeId id = out.ids[e];
    out.sources[e] = graph.sources[id];
    if (!out.weights.empty()) out.weights[e] = graph.weights[id];
  }
}

/// A mention is a place in the known nodes followed by the sources.
struct Mentions {
  std::span<NodeId> nodes;
  std::span<NodeId> sources;
  std::size_t known;
  NodeId* keys;
  NodeId* places;
  EdgeId* fresh;  ///< For each source: whether it is a first mention; and then, how many so far.
};

__global__ void list_mentions_kernel(Mentions m) {
  for (std::size_t i = grid_index(); i < m.nodes.size(); i += grid_size()) {
    m.keys[i] = i < m.known ? m.nodes[i] : m.sources[i - m.known];
    m.places[i] = static_cast<NodeId>(i);
  }
}

/// Sorted stably, a node's first mention leads its run. Each source becomes that place.
__global__ void first_mentions_kernel(Mentions m) {
  for (std::size_t e = grid_index(); e < m.sources.size(); e += grid_size()) {
    const NodeId node = m.sources[e];
    std::size_t low = 0;
    for (std::size_t high = m.nodes.size(); low < high;) {
      const std::size_t middle = (low + high) / 2;
      if (m.keys[middle] < node) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    m.sources[e] = static_cast<NodeId>(low);
    m.fresh[e] = m.places[low] == m.known + e ? 1 : 0;
  }
}

__global__ void local_ids_kernel(Mentions m) {
  for (std::size_t e = grid_index(); e < m.sources.size(); e += grid_size()) {
    const std::size_t sorted = m.sources[e];
    const std::size_t first = m.places[sorted];
    const std::size_t local = first < m.known ? first : m.known + m.fresh[first - m.known] - 1;
    m.sources[e] = static_cast<NodeId>(local);
    if (first == m.known + e) m.nodes[local] = m.keys[sorted];
  }
}

/// With its own `plus`, Thrust picks a tuning for sm_90 that spills a register.
struct AddCounts {
  __host__ __device__ EdgeId operator()(EdgeId a, EdgeId b) const { return a + b; }
};

void running_totals(const Stream& stream, DeviceArena& scratch, EdgeId* counts, std::size_t size) {
  with_thrust("adding up a sample's counts", stream, scratch, [&](auto policy) {
    thrust::inclusive_scan(policy, counts, counts + size, counts, AddCounts());
  });
}

}  // namespace

void count_picks(const Stream& stream, DeviceArena& scratch, const HopDraw& draw, EdgeId* ends) {
  launch("count_picks", count_picks_kernel, grid_for(draw.destinations.size()), stream, draw, ends);
  running_totals(stream, scratch, ends, draw.destinations.size());
}

void pick_edges(const Stream& stream, const HopDraw& draw, const EdgeId* ends,
                const PickedEdges& out) {
  launch("draw_edges", draw_edges_kernel, grid_for(draw.destinations.size(), 64), stream, draw,
         ends, out.ids.data());
  launch("read_edges", read_edges_kernel, grid_for(out.ids.size()), stream, draw.graph, out);
}

const EdgeId* relabel(const Stream& stream, DeviceArena& scratch, std::span<NodeId> nodes,
                      std::span<NodeId> sources) {
  const Mentions m{nodes,
                   sources,
                   nodes.size() - sources.size(),
                   allocate<NodeId>(scratch, nodes.size()).data(),
                   allocate<NodeId>(scratch, nodes.size()).data(),
                   allocate<EdgeId>(scratch, sources.size()).data()};
  launch("list_mentions", list_mentions_kernel, grid_for(nodes.size()), stream, m);
  with_thrust("sorting a sample's nodes", stream, scratch, [&](auto policy) {
    thrust::stable_sort_by_key(policy, m.keys, m.keys + nodes.size(), m.places);
  });
  launch("first_mentions", first_mentions_kernel, grid_for(sources.size()), stream, m);
  running_totals(stream, scratch, m.fresh, sources.size());
  launch("local_ids", local_ids_kernel, grid_for(sources.size()), stream, m);
  return m.fresh + sources.size() - 1;
}

}  // namespace sagebrush::detail::gpu
