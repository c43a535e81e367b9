#pragma once

#include <optional>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/gat_layer.hpp"

namespace sagebrush {

/// GATv2 (Brody, Alon and Yahav, 2022), and PyG's GATv2Conv. The score of an edge u -> v is
/// `att . leaky_relu(lin_l(x_u) + lin_r(x_v))`, and its message is `lin_l(x_u)`.
///
/// An edge between images or volumes has one score for each head: the mean over their positions.
/// Unlike GatLayer, it keeps a whole row for each edge.
template <class Ctx>
class Gatv2Layer {
 public:
  Gatv2Layer(Ctx& ctx, const GatLayerOptions& options)
      : options_(options),
        score_(ctx, options.heads, options.out),
        source_(ctx, {.in = options.in, .out = options.heads * options.out}),
        destination_(ctx, {.in = options.in, .out = options.heads * options.out}),
        bias_(ctx, 1, options.concat ? options.heads * options.out : options.out, Init::zeros) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    const Block edges = detail::attention_edges(x.tape(), block, options_);
    const auto h = source_(x);
    const auto from = at_sources(h, edges);
    const auto to = at_destinations(destination_(destinations(x, edges)), edges);
    const auto scores = global_pool(head_dot(leaky_relu(from + to, options_.slope), score_));
    return activate(add_bias(detail::attend_by(scores, h, edges, options_), bias_), activation);
  }

  static std::optional<Reduce> neighbor_reduce() { return std::nullopt; }
  static bool is_linear_per_position() { return false; }

  /// For the library.
  std::optional<detail::SplitLayer<Ctx>> split(bool relu) const {
    if (!options_.self_loops) return std::nullopt;
    const auto given = score_.values().flat();
    std::vector<Real<typename Ctx::Scalar>> weights(given.size());
    score_.context().backend().copy(weights.data(), given.data(), given.size_bytes());
    detail::SplitLayer<Ctx> layer =
        detail::split_attention(options_, {weights.begin(), weights.end()}, bias_, relu);
    layer.project = [*this](const Tensor<Ctx>& x) ->
        typename detail::SplitLayer<Ctx>::Projected { return {source_(x), destination_(x)}; };
    return layer;
  }

  /// As GATv2Conv names them.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = {{"att", score_, {1, options_.heads, options_.out}},
                                {"bias", bias_, {bias_.columns()}}};
    append_parameters(all, "lin_l.", source_.named_parameters());
    append_parameters(all, "lin_r.", destination_.named_parameters());
    return all;
  }

 private:
  GatLayerOptions options_;
  Parameter<Ctx> score_;
  Linear<Ctx> source_;
  Linear<Ctx> destination_;
  Parameter<Ctx> bias_;
};

}  // namespace sagebrush
