#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/batch_norm.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/detail/own_and_neighbors.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/parameter.hpp"

namespace sagebrush {

struct GinLayerOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  std::size_t hidden = 0;  ///< The channels between its two linear layers. 0: `out`.
  float eps = 0;
  bool train_eps = false;
};

/// A graph isomorphism layer (Xu et al., 2019) at every position:
/// `y_v = nn((1 + eps) x_v + sum(x_u for each edge u -> v))`. Edge weights multiply the `x_u`.
///
/// It equals PyG's `GINConv(Sequential(Linear, BatchNorm1d, ReLU, Linear))`.
template <class Ctx>
class GinLayer {
 public:
  GinLayer(Ctx& ctx, const GinLayerOptions& options)
      : first_(ctx, {.in = options.in, .out = options.hidden != 0 ? options.hidden : options.out}),
        norm_(ctx, {.channels = first_.weight().rows()}),
        second_(ctx, {.in = first_.weight().rows(), .out = options.out}),
        eps_(options.train_eps ? Parameter<Ctx>(ctx, 1, 1, Init::zeros)
                               : Parameter<Ctx>::untrained(ctx, 1, Init::zeros)) {
    if (!std::isfinite(options.eps))
      detail::fail("GinLayer: an eps of ", options.eps, "; give a finite number");
    if (options.eps != 0) eps_.assign(std::array<typename Parameter<Ctx>::Value, 1>{options.eps});
  }

  /// From a row for each of the block's sources to a row for each of its destinations.
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    // The batch's mean cancels this bias, so its gradient would be only rounding error. Adam would
    // turn that into full steps, which differ with the way that the batch is cut.
    const detail::Affine<Ctx, 1> first{.inputs = {{{sum(x, block), first_.weight()}}},
                                       .bias = first_.bias(),
                                       .bias_gets_gradient = false};
    return finish(first("GinLayer", {}), activation);
  }

  static std::optional<Reduce> neighbor_reduce() { return Reduce::sum; }
  static bool is_linear_per_position() { return false; }

  /// For the library: the layer in steps. Its first weights commute with the sum.
  std::optional<detail::SplitLayer<Ctx>> split(bool relu) const {
    return detail::SplitLayer<Ctx>{
        {.reduce = Reduce::sum},
        [weight = first_.weight()](const Tensor<Ctx>& x) {
          const Tensor<Ctx> y = detail::Affine<Ctx, 1>{{{{x, weight}}}, {}}("GinLayer", {});
          return typename detail::SplitLayer<Ctx>::Projected{y, y};
        },
        [*this, relu](const Tensor<Ctx>& x, const Block& block, const detail::SideRows&) {
          const Tensor<Ctx> y = sum(x, block);
          const auto& bias = first_.bias();
          return finish(bias ? add_bias(y, *bias) : y, {relu});
        },
        [*this, relu](const Tensor<Ctx>& x, const Block& block, const detail::SideRows&) {
          return (*this)(x, block, {relu});
        }};
  }

  /// As PyG names them.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = {{"eps", eps_, {1}}};
    append_parameters(all, "nn.0.", first_.named_parameters());
    append_parameters(all, "nn.1.", norm_.named_parameters());
    append_parameters(all, "nn.3.", second_.named_parameters());
    return all;
  }

 private:
  Tensor<Ctx> sum(const Tensor<Ctx>& x, const Block& block) const {
    if (&x.tape().context() != &eps_.context())
      detail::fail("GinLayer: the layer and the tape have different contexts; use one for both");
    return detail::OwnAndNeighbors<Ctx>::apply(x, block, eps_);
  }

  Tensor<Ctx> finish(const Tensor<Ctx>& hidden, Activation activation) const {
    return second_(norm_(hidden, {.relu = true}), activation);
  }

  Linear<Ctx> first_;
  BatchNorm<Ctx> norm_;
  Linear<Ctx> second_;
  Parameter<Ctx> eps_;
};

}  // namespace sagebrush
