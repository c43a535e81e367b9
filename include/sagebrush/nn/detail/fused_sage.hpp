#pragma once

// Whole SAGE layers as single operations, for the backends that have kernels for them.

#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/detail/dropout_mask.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// If not, the layer's own operations say what is wrong.
template <class Ctx>
bool suits_layer(const Tensor<Ctx>& x, const Block& block, const SageWeights<Ctx>& weights) {
  return x.rows() == block.num_sources() && x.channels() == weights.self.columns() &&
         &x.tape().context() == &weights.self.context();
}

template <class Ctx>
concept JoinsSage =
    requires(typename Ctx::BackendType& b, const kernel::JoinedSage<typename Ctx::Scalar>& layer) {
      b.joined_sage(layer, layer.joined);
    };

/// `dy` has passed the ReLU's gate, but lacks dropout's scale.
template <class Ctx, class T>
void joined_sage_backward(const Tensor<Ctx>& x, const Block& block,
                          const kernel::JoinedSage<T>& layer, TensorView<T> dy) {
  Tape<Ctx>& tape = x.tape();
  const auto djoined = x.needs_gradient() ? tape.allocate(layer.joined.layout) : TensorView<T>();
  tape.backend().joined_sage_backward(layer, dy, djoined);
  if (!x.needs_gradient()) return;
  const Adjacency by_source = reversed(tape, block, layer.reduce);
  const auto [dx, gates] = tape.gated_gradient_of(x);
  tape.backend().joined_sage_scatter(layer, djoined, by_source, gates, dx);
}

/// A SAGE layer with these weights, as one product. It is empty if the input does not suit them.
template <JoinsSage Ctx>
std::optional<Tensor<Ctx>> joined_sage(const Tensor<Ctx>& x, const Block& block,
                                       const SageWeights<Ctx>& weights, Activation activation) {
  using T = typename Ctx::Scalar;
  if (!suits_layer(x, block, weights)) return std::nullopt;
  Tape<Ctx>& tape = x.tape();
  const std::span<const NodeId> nodes = nodes_of(block, x);
  const Layout own = x.layout().with_rows(block.num_destinations());
  const StoredRows* const stored = x.stored();
  const TensorView<const T> input =
      stored != nullptr ? TensorView<const T>{nullptr, x.layout()} : x.values();
  const auto y = tape.allocate(own.with_channels(weights.self.rows()));
  kernel::JoinedSage<T> layer{
      .rows = stored != nullptr ? *stored : StoredRows(),
      .edges = block.edges(),
      .reduce = weights.reduce,
      .neighbor_factor = weight_scaling(tape.context()),
      .terms = {{{input, weights.self.values(), weights.self.gradient()},
                 {input, weights.neighbors.values(), weights.neighbors.gradient()}}},
      .epilogue = {.relu = activation.relu,
                   .dropout = next_mask(tape.record(y).of_nodes(nodes), y.layout.row_size(),
                                        activation.relu ? activation.dropout : 0)},
      // Loss scaling would take a NaN gradient for an overflow, and skip the step.
      .may_drop_nan = tape.training() && !Ctx::scales_loss,
      .joined = tape.allocate(kernel::JoinedSage<T>::joined_layout(own))};
  if (weights.bias) {
    layer.epilogue.bias = weights.bias->values().flat();
    layer.bias_gradient = weights.bias->gradient().flat();
  }
  tape.backend().joined_sage(layer, y);

  const auto backward = [x, block, layer](TensorView<T> dy) {
    joined_sage_backward(x, block, layer, dy);
  };
  if (!activation.relu)
    return dropout(tape.record(y, true, backward).of_nodes(nodes), activation.dropout);
  const auto gated = [&tape, y, backward](TensorView<T> dy, bool is_gated) {
    if (!is_gated) tape.backend().relu_backward(kernel::Gate<T>{y.data}, dy, Sink<T>{dy});
    backward(dy);
  };
  return tape.record_rectified(y, gated).of_nodes(nodes);
}

/// `global_pool(layer(x, block, {.relu = true, dropout}))` for a SAGE layer with these weights, as
/// one kernel. It is empty unless `x` is a batch's input, of a shape that the backend has such a
/// kernel for.
template <class Ctx>
std::optional<Tensor<Ctx>> pooled_sage([[maybe_unused]] const Tensor<Ctx>& x,
                                       [[maybe_unused]] const Block& block,
                                       [[maybe_unused]] const SageWeights<Ctx>& weights,
                                       [[maybe_unused]] float dropout) {
  using T = typename Ctx::Scalar;
  if constexpr (requires(typename Ctx::BackendType& b, kernel::PooledSage layer,
                         TensorView<T> out) { b.pooled_sage(layer, out); }) {
    Tape<Ctx>& tape = x.tape();
    const std::size_t outputs = weights.self.rows();
    if (x.stored() == nullptr || !kernel::PooledSage::suits(x.layout(), outputs) ||
        !suits_layer(x, block, weights))
      return std::nullopt;

    const std::span<const NodeId> nodes = nodes_of(block, x);
    const auto y = tape.allocate(Layout{block.num_destinations(), outputs});
    kernel::PooledSage layer{.rows = *x.stored(),
                             .edges = block.edges(),
                             .reduce = weights.reduce,
                             .neighbor_factor = weight_scaling(tape.context()),
                             .self = weights.self.values(),
                             .neighbors = weights.neighbors.values(),
                             .dropout = next_mask(tape.record(y).of_nodes(nodes),
                                                  x.layout().positions() * outputs, dropout)};
    if (weights.bias) layer.bias = weights.bias->values().flat();
    if (tape.training())
      layer.slopes = tape.template allocate<float>(y.layout.rows * layer.slopes_per_node());
    tape.backend().pooled_sage(layer, y);
    const auto backward = [&tape, layer, weights](TensorView<T> dy) {
      tape.backend().template pooled_sage_gradient<T>(
          layer, dy,
          {weights.self.gradient(), weights.neighbors.gradient(),
           weights.bias ? weights.bias->gradient().flat() : std::span<float>()});
    };
    return tape.record(y, true, backward).of_nodes(nodes);
  } else {
    return std::nullopt;
  }
}

}  // namespace sagebrush::detail
