#pragma once

// From nodes to edges and back. A tensor on edges has a row for each edge, in the block's order.

#include <cstddef>
#include <limits>

#include "sagebrush/backend/edge_arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

inline void check_on_edges(const char* operation, const Layout& layout, const Block& block) {
  if (layout.rows != block.num_edges()) {
    fail(operation, ": ", layout_text(layout), " for a block of ", block.num_edges(),
         " edges; give a row for each edge");
  }
}

inline std::size_t rows_at(kernel::End end, const Block& block) {
  return end == kernel::End::source ? block.num_sources() : block.num_destinations();
}

/// A graph from the block's edges to the nodes at one of their ends.
template <class Ctx>
Adjacency edge_lists(Tape<Ctx>& tape, const Block& block, kernel::End end) {
  if (block.num_edges() > std::numeric_limits<NodeId>::max()) {
    fail("a tensor on the ", block.num_edges(), " edges of one block; use batches of under 2^32");
  }
  const kernel::EdgeRoom room{tape.template allocate<EdgeId>(rows_at(end, block) + 1),
                              tape.template allocate<NodeId>(block.num_edges())};
  tape.backend().list_edges(block.edges(), end, room);
  return room;
}

template <class Ctx>
Tensor<Ctx> to_edges(const Tensor<Ctx>& x, const Block& block, kernel::End end) {
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate(x.layout().with_rows(block.num_edges()));
  tape.backend().copy_to_edges(x.values(), block.edges(), end, y);
  const auto backward = [&tape, x, block, end](auto dy) {
    tape.backend().aggregate_backward(dy, edge_lists(tape, block, end), tape.gradient_of(x));
  };
  return tape.record(y, x.needs_gradient(), backward).of_edges(block);
}

}  // namespace detail

/// For each edge, a copy of its source's row. Keep `x` narrow, as scores are: aggregate() and
/// attend() move whole rows without this copy.
template <class Ctx>
Tensor<Ctx> at_sources(const Tensor<Ctx>& x, const Block& block) {
  detail::output_layout("at_sources", x.layout(), block);
  return detail::to_edges(x, block, kernel::End::source);
}

/// For each edge, a copy of its destination's row. `x` has the sources' rows or the destinations'.
template <class Ctx>
Tensor<Ctx> at_destinations(const Tensor<Ctx>& x, const Block& block) {
  if (x.rows() == block.num_destinations()) {
    return detail::to_edges(x, block, kernel::End::destination);
  }
  detail::output_layout("at_destinations", x.layout(), block);
  return detail::to_edges(destinations(x, block), block, kernel::End::destination);
}

/// As aggregate(), but each edge brings its own row of `x`. Stored rows are read where they lie.
template <class Ctx>
Tensor<Ctx> aggregate_edges(const Tensor<Ctx>& x, const Block& block,
                            Reduce reduce = Reduce::mean) {
  detail::check_on_edges("aggregate_edges", x.layout(), block);
  Tape<Ctx>& tape = x.tape();
  Adjacency lists = detail::edge_lists(tape, block, kernel::End::destination);
  lists.weights = detail::edges_for(block, reduce).weights;
  const auto y = tape.allocate(x.layout().with_rows(block.num_destinations()));
  if (const StoredRows* stored = x.stored()) {
    tape.backend().gather_aggregate(*stored, lists, reduce, y);
    return tape.record(y).of_nodes(block.nodes());
  }
  tape.backend().aggregate(x.values(), lists, reduce, y);
  const auto backward = [&tape, x, y, lists, reduce](auto dy) {
    const Adjacency reversed = tape.reversed(lists, x.rows(), reduce);
    if (reduce == Reduce::max) {
      tape.backend().aggregate_max_backward(x.values(), y, dy, lists, reversed,
                                            tape.gradient_of(x));
    } else {
      tape.backend().aggregate_backward(dy, reversed, tape.gradient_of(x));
    }
  };
  return tape.record(y, x.needs_gradient(), backward).of_nodes(block.nodes());
}

}  // namespace sagebrush
