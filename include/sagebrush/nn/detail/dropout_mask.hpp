#pragma once

// Which elements dropout keeps. A node's mask follows from its id, and an edge's from its two ends,
// so a batch gives the same gradients whole, in parts, or spread over ranks.

#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/detail/edge_rules.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

inline void check_dropout_rate(float rate) {
  const bool valid = rate >= 0 && rate < 1;
  if (!valid) fail("dropout: a rate of ", rate, "; give one of at least 0 and below 1");
}

[[gnu::noinline]] inline void hash_edges(const EdgeHashes& rule) {
  for (std::size_t v = 0; v < rule.edges.rows(); ++v) rule(v);
}

/// The mask for this use of dropout, on a tensor with the rows of `x` and `row_size` elements in
/// each. It drops nothing unless the tape is training.
template <class Ctx>
kernel::Dropout next_mask(const Tensor<Ctx>& x, std::size_t row_size, float rate) {
  check_dropout_rate(rate);
  Tape<Ctx>& tape = x.tape();
  if (rate == 0 || !tape.training()) return {};
  const RowOwners& owners = owners_of(x);
  // Also where the nodes are unknown, as they are in the blocks that a memory plan measures.
  std::span<NodeId> on_host;
  std::span<NodeId> hashes;  // In the backend's memory, if it can run the rule.
  if (owners.are_edges()) {
    if (!owners.edges.on_device) on_host = tape.template allocate_on_host<NodeId>(x.rows());
    hashes = RunsEdgeRules<Ctx> ? tape.template allocate<NodeId>(x.rows()) : on_host;
  }
  if (owners.are_edges() ? owners.nodes.empty() : owners.nodes.size() < x.rows())
    return {rate, tape.next_key()};
  kernel::Dropout mask = tape.next_step_mask(rate);
  // A GPU gives each destination one thread, which would be slow for the hubs of a host's block.
  if (owners.are_edges() && !owners.edges.on_device)
    hash_edges({owners.edges, owners.nodes, mask, on_host});
  if constexpr (RunsEdgeRules<Ctx>) {
    if (owners.edges.on_device) {
      tape.backend().for_each_destination(EdgeHashes{owners.edges, owners.nodes, mask, hashes});
    } else {
      tape.backend().copy(hashes.data(), on_host.data(), on_host.size_bytes());
    }
  }
  mask.ids = owners.are_edges() ? hashes : owners.nodes.first(x.rows());
  mask.run_size = row_size;
  return mask;
}

}  // namespace sagebrush::detail
