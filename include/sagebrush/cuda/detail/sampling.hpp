#pragma once

// The steps of one hop of neighbour sampling. Each queues work on device arrays, and none waits.

#include <span>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/cuda/detail/arena.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

struct HopDraw {
  Adjacency graph;
  std::span<const NodeId> destinations;  ///< Those past the graph's last node have no edges.
  RandomKey key;                         ///< The hop's.
  EdgeId most = 0;                       ///< See edge_limit().
  bool replace = false;
};

struct PickedEdges {
  std::span<EdgeId> ids;
  std::span<NodeId> sources;
  std::span<float> weights;  ///< Empty if the graph has none.
};

/// `ends[i]` gets the number of edges that destinations 0 to i keep.
void count_picks(const Stream& stream, DeviceArena& scratch, const HopDraw& draw, EdgeId* ends);

void pick_edges(const Stream& stream, const HopDraw& draw, const EdgeId* ends,
                const PickedEdges& out);

/// As NodeIndex does: replaces each of `sources` by its first place in `nodes`, where those that
/// are new are appended in the order they first appear. `nodes` ends in room for all of them, and
/// has fewer than 2^32 places. Returns where the number appended will be.
const EdgeId* relabel(const Stream& stream, DeviceArena& scratch, std::span<NodeId> nodes,
                      std::span<NodeId> sources);

}  // namespace sagebrush::detail::gpu
