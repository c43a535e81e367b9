#pragma once

#include <cstddef>
#include <optional>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/detail/fused_sage.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/parameter.hpp"

namespace sagebrush {

struct SageLayerOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  Reduce reduce = Reduce::mean;
};

/// GraphSAGE (Hamilton, Ying and Leskovec, 2017) at every position of a vector, signal, image or
/// volume: `y_v = W_self x_v + W_neighbors reduce(x_u for each edge u -> v) + b`.
///
/// It equals PyG's SAGEConv, whose `lin_r` is W_self and whose `lin_l` is W_neighbors with b.
template <class Ctx>
class SageLayer {
 public:
  SageLayer(Ctx& ctx, const SageLayerOptions& options)
      : self_(ctx, options.out, options.in),
        neighbors_(ctx, options.out, options.in),
        bias_(ctx, 1, options.out, Init::zeros),
        reduce_(options.reduce) {}

  /// From a row for each of the block's sources to a row for each of its destinations.
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    if constexpr (detail::JoinsSage<Ctx>) {
      if (const auto weights = linear_weights()) {
        if (const auto y = detail::joined_sage(x, block, *weights, activation)) return *y;
      }
    }
    // In this order, the aggregate's gradient reaches x first, and x's needs no clearing.
    const Tensor<Ctx> own = destinations(x, block);
    const Tensor<Ctx> others = detail::with_weight_scaling(aggregate(x, block, reduce_));
    return detail::Affine<Ctx, 2>{{{{own, self_}, {others, neighbors_}}}, bias_}("SageLayer",
                                                                                 activation);
  }

  Reduce neighbor_reduce() const { return reduce_; }

  /// Whether it is the same affine map at every position, and so commutes with their mean.
  bool is_linear_per_position() const { return reduce_ != Reduce::max; }

  /// For the library: empty unless the weights may be applied before the reduction.
  std::optional<detail::SageWeights<Ctx>> linear_weights() const {
    if (reduce_ == Reduce::max) return std::nullopt;
    return {{self_, neighbors_, bias_, reduce_}};
  }

  /// As TGraphX names them.
  NamedParameters<Ctx> named_parameters() const {
    const Extents matrix = {self_.rows(), self_.columns()};
    return {{"W_self.weight", self_, matrix},
            {"W_self.bias", bias_, {self_.rows()}},
            {"W_neigh.weight", neighbors_, matrix}};
  }

  /// `[out, in]`
  const Parameter<Ctx>& self_weight() const { return self_; }
  const Parameter<Ctx>& neighbor_weight() const { return neighbors_; }

  /// `[1, out]`
  const Parameter<Ctx>& bias() const { return bias_; }

 private:
  Parameter<Ctx> self_;
  Parameter<Ctx> neighbors_;
  Parameter<Ctx> bias_;
  Reduce reduce_;
};

}  // namespace sagebrush
