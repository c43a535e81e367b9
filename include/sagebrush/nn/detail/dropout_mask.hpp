#pragma once

// Which elements dropout keeps. A node's mask follows from its id, and an edge's from its two ends,
// so a batch gives the same gradients whole, in parts, or spread over ranks.

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

inline void check_dropout_rate(float rate) {
  const bool valid = rate >= 0 && rate < 1;
  if (!valid) fail("dropout: a rate of ", rate, "; give one of at least 0 and below 1");
}

/// A hash of each edge's two ends. Parallel edges that follow each other get different ones.
[[gnu::noinline]] inline void hash_edges(const Adjacency& edges, std::span<const NodeId> nodes,
                                         RandomKey key, std::span<NodeId> out) {
  for (std::size_t v = 0; v < edges.rows(); ++v) {
    const std::uint64_t destination = std::uint64_t{nodes[v]} << 32U;
    for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
      const NodeId source = nodes[edges.sources[e]];
      const bool repeats = e != edges.offsets[v] && source == nodes[edges.sources[e - 1]];
      out[e] = repeats ? out[e - 1] + 1 : static_cast<NodeId>(key.bits(destination | source));
    }
  }
}

/// The mask for this use of dropout, on a tensor with the rows of `x` and `row_size` elements in
/// each. It drops nothing unless the tape is training.
template <class Ctx>
kernel::Dropout next_mask(const Tensor<Ctx>& x, std::size_t row_size, float rate) {
  check_dropout_rate(rate);
  Tape<Ctx>& tape = x.tape();
  if (rate == 0 || !tape.training()) return {};
  const RowOwners& owners = owners_of(x);
  if (owners.are_edges()) {
    // Also where the nodes are unknown, as they are in the blocks that a memory plan measures.
    const std::span<NodeId> hashes = tape.template allocate_on_host<NodeId>(x.rows());
    if (owners.nodes.empty()) return {rate, tape.next_key()};
    const RandomKey key = tape.next_step_key();
    hash_edges(owners.edges, owners.nodes, key.derive(0), hashes);
    return {rate, key, hashes, row_size};
  }
  if (owners.nodes.size() < x.rows()) return {rate, tape.next_key()};
  return {rate, tape.next_step_key(), owners.nodes.first(x.rows()), row_size};
}

}  // namespace sagebrush::detail
