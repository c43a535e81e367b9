#pragma once

#include <cstddef>
#include <optional>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/rectifiers.hpp"
#include "sagebrush/nn/self_loops.hpp"

namespace sagebrush {

struct GcnLayerOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  /// `Degrees::of(graph)`. Without them, each block is normalised as a graph of its own.
  Degrees degrees{};
};

/// A graph convolution (Kipf and Welling, 2017) at every position, and PyG's GCNConv:
/// `y_v = b + W sum(x_u / sqrt(degree_u * degree_v))`, over v's in-edges and one self-loop.
template <class Ctx>
class GcnLayer {
 public:
  GcnLayer(Ctx& ctx, const GcnLayerOptions& options)
      : linear_(ctx, {.in = options.in, .out = options.out}), degrees_(options.degrees) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    return (*this)(x, block, degrees_, activation);
  }

  /// The same with the degrees of another graph.
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block, const Degrees& degrees,
                         Activation activation) const {
    // The sum comes first, so that stored rows are read where they lie.
    const Block normalized = gcn_normalized(x.tape(), block, degrees);
    return linear_(aggregate(x, normalized, Reduce::sum), activation);
  }

  static std::optional<Reduce> neighbor_reduce() { return std::nullopt; }
  static bool is_linear_per_position() { return true; }

  /// As GCNConv names them.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = linear_.named_parameters();
    all.front().name = "lin.weight";
    return all;
  }

 protected:
  detail::SplitLayer<Ctx> split_with(const Degrees& degrees, bool relu) const {
    using Projected = typename detail::SplitLayer<Ctx>::Projected;
    return {
        {.has_loops = true, .degrees = degrees},
        [weight = linear_.weight()](const Tensor<Ctx>& x) {
          return Projected{detail::Affine<Ctx, 1>{{{{x, weight}}}, {}}("GcnLayer", {})};
        },
        [bias = linear_.bias(), relu](const Tensor<Ctx>& x, const Block&, const detail::SideRows&) {
          return activate(bias ? add_bias(x, *bias) : x, {relu});
        },
        [linear = linear_, relu](const Tensor<Ctx>& x, const Block&, const detail::SideRows&) {
          return linear(x, {relu});
        }};
  }

 private:
  Linear<Ctx> linear_;
  Degrees degrees_;
};

}  // namespace sagebrush
