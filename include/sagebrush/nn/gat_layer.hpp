#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/attention.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/pooling.hpp"
#include "sagebrush/nn/rectifiers.hpp"
#include "sagebrush/nn/self_loops.hpp"

namespace sagebrush {

struct GatLayerOptions {
  std::size_t in = 0;
  std::size_t out = 0;  ///< The channels of one head.
  std::size_t heads = 1;
  bool concat = true;  ///< Whether the output has every head's channels, or their mean.
  float slope = 0.2F;  ///< Of the leaky ReLU on the scores.
  float dropout = 0;   ///< Of the attention.
  bool self_loops = true;
};

namespace detail {

/// The edges that an attention layer runs on. Their weights are scaled as its model's are, before
/// the self-loops of weight 1 join them.
template <class Ctx>
Block attention_edges(Tape<Ctx>& tape, const Block& block, const GatLayerOptions& options) {
  if (!options.self_loops) return block;
  return looped(tape, block, block.uncorrected_edges(), weight_scaling(tape.context()));
}

/// Sums `messages` by the softmax of the edges' `scores`, and joins or averages the heads.
template <class Ctx>
Tensor<Ctx> attend_by(const Tensor<Ctx>& scores, const Tensor<Ctx>& messages, const Block& edges,
                      const GatLayerOptions& options) {
  auto heads = attend(messages, edges, dropout(edge_softmax(scores, edges), options.dropout));
  if (!options.self_loops) heads = with_weight_scaling(heads);
  return options.concat ? heads : head_mean(heads, options.heads);
}

/// An attention layer's SplitLayer, but for `project`. `weights` are EdgeScores'.
template <class Ctx>
SplitLayer<Ctx> split_attention(const GatLayerOptions& options, std::vector<float> weights,
                                const Parameter<Ctx>& bias, bool relu) {
  return {{.has_loops = true,
           .weight_factor = weight_scaling(bias.context()),
           .scores = {options.heads, options.slope, std::move(weights)}},
          {},
          [=](const Tensor<Ctx>& heads, const Block&, const SideRows&) {
            return activate(
                add_bias(options.concat ? heads : head_mean(heads, options.heads), bias), {relu});
          }};
}

}  // namespace detail

/// Graph attention (Veličković and others, 2018), and PyG's GATConv. An edge between images or
/// volumes has one score for each head: the mean over their positions.
template <class Ctx>
class GatLayer {
 public:
  GatLayer(Ctx& ctx, const GatLayerOptions& options)
      : options_(options),
        source_(ctx, options.heads, options.out),
        destination_(ctx, options.heads, options.out),
        linear_(ctx, {.in = options.in, .out = options.heads * options.out, .bias = false}),
        bias_(ctx, 1, options.concat ? options.heads * options.out : options.out, Init::zeros) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    const Block edges = detail::attention_edges(x.tape(), block, options_);
    const auto h = linear_(x);
    const auto from = at_sources(global_pool(head_dot(h, source_)), edges);
    const auto to =
        at_destinations(global_pool(head_dot(destinations(h, edges), destination_)), edges);
    const auto scores = leaky_relu(from + to, options_.slope);
    return activate(add_bias(detail::attend_by(scores, h, edges, options_), bias_), activation);
  }

  static std::optional<Reduce> neighbor_reduce() { return std::nullopt; }

  /// The scores depend only on each row's mean over positions, so the layer commutes with that
  /// mean.
  static bool is_linear_per_position() { return true; }

  /// For the library.
  std::optional<detail::SplitLayer<Ctx>> split(bool relu) const {
    if (!options_.self_loops) return std::nullopt;
    detail::SplitLayer<Ctx> layer = detail::split_attention(options_, {}, bias_, relu);
    layer.project = [*this](const Tensor<Ctx>& x) -> typename detail::SplitLayer<Ctx>::Projected {
      const auto h = linear_(x);
      return {concat(h, head_dot(h, source_)), global_pool(head_dot(h, destination_))};
    };
    return layer;
  }

  /// As GATConv names them.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = {{"att_src", source_, {1, options_.heads, options_.out}},
                                {"att_dst", destination_, {1, options_.heads, options_.out}},
                                {"bias", bias_, {bias_.columns()}}};
    append_parameters(all, "lin.", linear_.named_parameters());
    return all;
  }

 private:
  GatLayerOptions options_;
  Parameter<Ctx> source_;
  Parameter<Ctx> destination_;
  Linear<Ctx> linear_;
  Parameter<Ctx> bias_;
};

}  // namespace sagebrush
