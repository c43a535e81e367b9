#pragma once

// The steps of neighbour sampling. Each queues work on device arrays, and none waits. An array may
// be longer than what it holds, so that the host need not learn a hop's size to queue the next.

#include <cstddef>
#include <cstdint>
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
  /// How many of those are real. The hop adds the number of its edges, and then of its sources.
  NodeId* counts = nullptr;
  const RandomKey* key = nullptr;  ///< The whole sample's.
  std::size_t depth = 0;
  EdgeId most = 0;  ///< See edge_limit().
  bool replace = false;
  /// Edges to drop after drawing, as LinkFilter lists them. With any, `drawn` has equal room for
  /// each destination's picks.
  std::span<const std::uint64_t> hidden{};
  std::span<EdgeId> drawn{};
};

struct HopSize {
  std::size_t destinations = 0;
  std::size_t edges = 0;
  std::size_t sources = 0;
  /// If so, each node is listed once, in the order that NodeIndex gives. If not, edge e has a
  /// source row to itself, `destinations + e`, which is quicker to make and as quick to read by id.
  bool relabels = true;
};

struct PickedHop {
  Adjacency edges;
  std::span<const EdgeId> edge_ids;
  std::span<const NodeId> nodes;  ///< Of the source rows. Unused rows repeat the first.
};

/// Returns the hop's offsets. Destinations that are not real get no edges.
std::span<const EdgeId> count_picks(const Stream& stream, DeviceArena& scratch,
                                    const HopDraw& draw);

PickedHop pick_edges(const Stream& stream, DeviceArena& scratch, const HopDraw& draw,
                     std::span<const EdgeId> offsets, const HopSize& size);

/// About the most that those two take from `scratch`, in a graph of `nodes`.
inline std::size_t hop_bytes(const HopSize& size, std::size_t nodes) {
  return (8 * size.destinations) + (29 * size.edges) + (4 * size.sources) +
         (size.relabels ? 32 * size.sources : nodes / 8) + KiB(4);
}

/// What a step needs beside its blocks.
struct BatchExtras {
  std::span<const NodeId> seeds;
  const Label* all_labels = nullptr;
  std::span<Label> labels;  ///< Gets the seeds'.
  const NodeId* counts = nullptr;
  std::span<float> float_counts;
};
void fill_extras(const Stream& stream, const BatchExtras& extras);

}  // namespace sagebrush::detail::gpu
