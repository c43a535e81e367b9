#pragma once

// Attention over a block's edges. With H heads, a position's channels are H equal runs.

#include <cstddef>
#include <span>

#include "sagebrush/backend/edge_arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/edge_tensors.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

inline void check_heads(const char* operation, const Layout& layout, std::size_t heads) {
  if (heads == 0 || layout.channels % heads != 0) {
    fail(operation, ": ", heads, " heads for ", layout_text(layout),
         "; give a number that divides the channels");
  }
}

/// `[heads, width]` as the blocks on the diagonal of `[heads, heads * width]`.
template <class Ctx, class R>
Rows<R> to_diagonal(Tape<Ctx>& tape, Rows<R> blocks) {
  const Rows<R> matrix{tape.template allocate<R>(blocks.count * blocks.size()).data(), blocks.count,
                       blocks.size()};
  tape.backend().zero(matrix.data, matrix.flat().size_bytes());
  for (std::size_t h = 0; h < blocks.count; ++h)
    tape.backend().copy(&matrix[h][h * blocks.width], blocks[h].data(), blocks[h].size_bytes());
  return matrix;
}

/// `x` with each position as a row, and its heads as that row's positions.
template <class T>
TensorView<T> heads_as_positions(TensorView<T> x, std::size_t heads) {
  return {x.data, {x.by_position().count, x.layout.channels / heads, {.width = heads}}};
}

}  // namespace detail

/// At each position, the dot product of each head with its row of `vectors`, which is
/// `[heads, width]`. The result has a channel for each head.
template <class Ctx>
Tensor<Ctx> head_dot(const Tensor<Ctx>& x, const Parameter<Ctx>& vectors) {
  using T = typename Ctx::Scalar;
  detail::check_per_channel("head_dot", x, vectors);
  Tape<Ctx>& tape = x.tape();
  // Heads are few, so a product with a block-diagonal matrix wastes little, on tuned kernels.
  const kernel::Term<T> term{x.values(), detail::to_diagonal(tape, vectors.values())};
  const auto y = tape.allocate(x.layout().with_channels(vectors.rows()));
  tape.backend().linear(std::span(&term, 1), kernel::Epilogue<T>{}, y);
  return tape.record(y, true, [&tape, x, vectors, weight = term.weight](auto dy) {
    if (x.needs_gradient()) tape.backend().linear_input_gradient(dy, weight, tape.gradient_of(x));
    const auto gradient = vectors.gradient();
    const kernel::Term<T> dense{x.values(), weight, detail::to_diagonal(tape, gradient)};
    tape.backend().linear_weight_gradient(std::span(&dense, 1), dy, kernel::Gate<T>{}, {});
    for (std::size_t h = 0; h < gradient.count; ++h) {
      tape.backend().copy(gradient[h].data(), &dense.weight_gradient[h][h * gradient.width],
                          gradient[h].size_bytes());
    }
  });
}

/// The mean of the heads at each position.
template <class Ctx>
Tensor<Ctx> head_mean(const Tensor<Ctx>& x, std::size_t heads) {
  using T = typename Ctx::Scalar;
  detail::check_heads("head_mean", x.layout(), heads);
  if (heads == 1) return x;
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate(x.layout().with_channels(x.channels() / heads));
  tape.backend().pool(detail::heads_as_positions(x.values(), heads), Reduce::mean,
                      detail::heads_as_positions(y, 1));
  return tape.record(y, x.needs_gradient(), [&tape, x, y, heads](auto dy) {
    const Sink<T> dx = tape.gradient_of(x);
    tape.backend().pool_backward(
        detail::heads_as_positions(x.values(), heads), detail::heads_as_positions(y, 1),
        detail::heads_as_positions(dy, 1), Reduce::mean,
        Sink<T>{detail::heads_as_positions(dx.view, heads), dx.accumulate});
  });
}

/// For `scores` on edges, each channel's softmax over the edges into each destination. An edge of
/// weight 0 takes no part, and gets 0.
template <class Ctx>
Tensor<Ctx> edge_softmax(const Tensor<Ctx>& scores, const Block& block) {
  detail::check_on_edges("edge_softmax", scores.layout(), block);
  Tape<Ctx>& tape = scores.tape();
  const auto y = tape.allocate(scores.layout());
  const Adjacency edges = block.uncorrected_edges();
  tape.backend().edge_softmax(scores.values(), edges, y);
  const auto backward = [&tape, scores, y, edges](auto dy) {
    tape.backend().edge_softmax_backward(y, dy, edges, tape.gradient_of(scores));
  };
  return tape.record(y, scores.needs_gradient(), backward).of_edges(block);
}

/// For each destination and head, the sum of its in-edges' sources, each times the edge's
/// `attention` for that head, and times its own weight. `attention` is `[edges, heads]`, and holds
/// at every position of `x`. A sampler's corrections do not apply.
template <class Ctx>
Tensor<Ctx> attend(const Tensor<Ctx>& x, const Block& block, const Tensor<Ctx>& attention) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  tape.check_owns(attention, "attend");
  detail::check_on_edges("attend", attention.layout(), block);
  detail::check_heads("attend", x.layout(), attention.channels());
  if (attention.layout().positions() != 1) {
    detail::fail("attend: the attention is ", detail::layout_text(attention.layout()),
                 "; give one number for each edge and head, as global_pool() does");
  }
  const auto y = tape.allocate(detail::output_layout("attend", x.layout(), block));
  tape.backend().attend(x.values(), block.uncorrected_edges(),
                        kernel::Attention<T>{attention.values().by_node()}, Sink<T>{y});
  const bool needs_gradient = x.needs_gradient() || attention.needs_gradient();
  const auto backward = [&tape, x, block, attention](auto dy) {
    const Adjacency& edges = block.uncorrected_edges();
    if (attention.needs_gradient()) {
      tape.backend().edge_dot(x.values(), dy, edges, tape.gradient_of(attention));
    }
    if (!x.needs_gradient()) return;
    const Adjacency reversed = tape.reversed(edges, x.rows(), Reduce::sum);
    const kernel::Attention<T> by_source{
        attention.values().by_node(), detail::edge_lists(tape, block, kernel::End::source).sources};
    tape.backend().attend(dy, reversed, by_source, tape.gradient_of(x));
  };
  return tape.record(y, needs_gradient, backward).of_nodes(detail::nodes_of(block, x));
}

}  // namespace sagebrush
