#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

/// The layout of a block's output, given its input's.
inline Layout output_layout(const char* operation, const Layout& input, const Block& block) {
  if (input.rows != block.num_sources()) {
    fail(operation, ": the input has ", input.rows, " rows, but the block has ",
         block.num_sources(), " sources; give each layer its own block, in order");
  }
  return input.with_rows(block.num_destinations());
}

/// The nodes of a block's sources, which are the rows of `x`. Its destinations come first.
template <class Ctx>
std::span<const NodeId> nodes_of(const Block& block, const Tensor<Ctx>& x) {
  return block.nodes().empty() ? x.nodes() : block.nodes();
}

inline Adjacency edges_for(const Block& block, Reduce reduce) {
  return reduce == Reduce::max ? block.uncorrected_edges() : block.edges();
}

template <class Ctx>
Adjacency reversed(Tape<Ctx>& tape, const Block& block, Reduce reduce) {
  if (block.details().reversed != nullptr) return *block.details().reversed;
  return tape.reversed(edges_for(block, reduce), block.num_sources(), reduce);
}

/// The factor by which the context's model scales edge weights.
template <class Ctx>
float weight_scaling(Ctx& ctx) {
  const ChannelScaling& scaling = ctx.data_record().edge_weights;
  return scaling.empty() ? 1 : scaling.factors().front();
}

/// What a layer has aggregated, as if the edge weights had been scaled as its model's are.
template <class Ctx>
Tensor<Ctx> with_weight_scaling(const Tensor<Ctx>& aggregated) {
  const float factor = weight_scaling(aggregated.tape().context());
  return factor == 1 ? aggregated : aggregated * factor;
}

}  // namespace detail

/// The rows of `x` that are the block's destinations. They come first, so this copies nothing,
/// except from a batch's input, where it copies those rows alone.
template <class Ctx>
Tensor<Ctx> destinations(const Tensor<Ctx>& x, const Block& block) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  const Layout layout = detail::output_layout("destinations", x.layout(), block);
  const std::span<const NodeId> nodes = detail::nodes_of(block, x);
  if (const StoredRows* stored = x.stored()) {
    const auto y = tape.allocate(layout);
    tape.backend().gather(*stored, y);
    return tape.record(y).of_nodes(nodes);
  }
  if (layout == x.layout()) return x.of_nodes(nodes);
  const auto backward = [&tape, x](TensorView<T> dy) {
    const Sink<T> dx = tape.gradient_of(x);
    if (!dx.accumulate) {
      const auto rest = dx.view.flat().subspan(dy.layout.size());
      tape.backend().zero(rest.data(), rest.size_bytes());
    }
    tape.backend().add(dy, Sink<T>{{dx.view.data, dy.layout}, dx.accumulate});
  };
  return tape.record({x.values().data, layout}, x.needs_gradient(), backward).of_nodes(nodes);
}

/// For each destination, reduces the rows of its in-edges' sources, times the edges' weights.
/// A batch's input is read where it lies, converted on the way, and never copied.
template <class Ctx>
Tensor<Ctx> aggregate(const Tensor<Ctx>& x, const Block& block, Reduce reduce = Reduce::mean) {
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate(detail::output_layout("aggregate", x.layout(), block));
  const std::span<const NodeId> nodes = detail::nodes_of(block, x);
  if (const StoredRows* stored = x.stored()) {
    tape.backend().gather_aggregate(*stored, detail::edges_for(block, reduce), reduce, y);
    return tape.record(y).of_nodes(nodes);
  }
  tape.backend().aggregate(x.values(), detail::edges_for(block, reduce), reduce, y);
  const auto backward = [&tape, x, y, block, reduce](auto dy) {
    const Adjacency reversed = detail::reversed(tape, block, reduce);
    if (reduce == Reduce::max) {
      tape.backend().aggregate_max_backward(x.values(), y, dy, block.uncorrected_edges(), reversed,
                                            tape.gradient_of(x));
    } else {
      tape.backend().aggregate_backward(dy, reversed, tape.gradient_of(x));
    }
  };
  return tape.record(y, x.needs_gradient(), backward).of_nodes(nodes);
}

}  // namespace sagebrush
