#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/detail/dropout_mask.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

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
    // The layer itself says what is wrong with an input that does not suit it.
    if (x.stored() == nullptr || !kernel::PooledSage::suits(x.layout(), outputs) ||
        x.rows() != block.num_sources() || x.channels() != weights.self.columns() ||
        &tape.context() != &weights.self.context())
      return std::nullopt;

    const std::span<const NodeId> nodes = nodes_of(block, x);
    const auto y = tape.allocate(Layout{block.num_destinations(), outputs});
    const ChannelScaling& scaling = tape.context().data_record().edge_weights;
    kernel::PooledSage layer{.rows = *x.stored(),
                             .edges = block.edges(),
                             .reduce = weights.reduce,
                             .neighbor_factor = scaling.empty() ? 1 : scaling.factors().front(),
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
