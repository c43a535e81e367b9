#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/convolution.hpp"
#include "sagebrush/nn/detail/fused_sage.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/edge_tensors.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/rectifiers.hpp"

namespace sagebrush {

enum class EdgeFeatures : std::uint8_t {
  vector,   ///< One for each edge. Its projection is added to the message at every position.
  spatial,  ///< With the nodes' positions. Their channels follow the source's.
};

struct TensorSageLayerOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  Reduce reduce = Reduce::mean;
  /// Whether a maximum follows W_neigh, as in TGraphX, or precedes it, as in PyG. After it, the
  /// layer copies every source, and with edge features it keeps every edge's message.
  bool max_after_weights = false;
  bool normalize = false;  ///< To length 1, over the channels of each position.
  bool residual = false;   ///< After normalising; projected if `in` and `out` differ.
  bool bias = true;
  std::size_t kernel = 1;  ///< Its length along each axis, which is odd. The grid stays the same.
  /// A row's axes after its channels, from 0 to 3. They shape the kernel, and the saved weights.
  std::size_t axes = 2;
  std::size_t edge_channels = 0;  ///< 0: no edge features.
  EdgeFeatures edge_features = EdgeFeatures::vector;
};

namespace detail {

/// One of a SAGE layer's weights: a matrix, or a kernel with "same" padding.
template <class Ctx>
class SageWeight {
 public:
  SageWeight(Ctx& ctx, const LinearOptions& shape, std::size_t kernel, std::size_t axes)
      : layer_(kernel == 1 ? Layer(Linear(ctx, shape))
                           : Layer(Conv(ctx, {.in = shape.in,
                                              .out = shape.out,
                                              .kernel = kernel,
                                              .padding = kernel / 2,
                                              .bias = shape.bias,
                                              .axes = axes}))),
        shape_{shape.out, shape.in} {
    shape_.resize(2 + axes, kernel);
  }

  Tensor<Ctx> operator()(const Tensor<Ctx>& x) const {
    return std::visit([&](const auto& layer) { return layer(x); }, layer_);
  }
  Parameter<Ctx> weight() const {
    return std::visit([](const auto& layer) { return layer.weight(); }, layer_);
  }
  std::optional<Parameter<Ctx>> bias() const {
    return std::visit([](const auto& layer) { return layer.bias(); }, layer_);
  }
  const Extents& shape() const { return shape_; }

 private:
  using Layer = std::variant<Linear<Ctx>, Conv<Ctx>>;

  Layer layer_;
  Extents shape_;
};

/// A column of ones.
template <class Ctx>
Tensor<Ctx> ones(Tape<Ctx>& tape, std::size_t rows) {
  using R = Real<typename Ctx::Scalar>;
  const R one = 1;
  const std::span<R> bias = tape.template allocate<R>(1);
  tape.backend().copy(bias.data(), &one, sizeof(one));
  const auto y = tape.allocate(Layout{rows, 1});
  tape.backend().zero(y.data, y.flat().size_bytes());
  tape.backend().add_bias(y, bias, y);
  return tape.record(y);
}

inline TensorSageLayerOptions checked_sage_options(const TensorSageLayerOptions& options) {
  if (options.axes > 3) fail("TensorSageLayer: ", options.axes, " spatial axes; give 0 to 3");
  if (options.kernel % 2 == 0) {
    fail("TensorSageLayer: a kernel of ", options.kernel, " has no centre; give an odd length");
  }
  if (options.kernel > 1 && options.axes == 0) {
    fail("TensorSageLayer: a kernel of ", options.kernel, " along no axes; give .axes = 1, 2 or 3");
  }
  return options;
}

}  // namespace detail

/// SageLayer with every option, and TGraphX's TensorGraphSAGELayer:
/// `y_v = W_self x_v + b + reduce(w_e m_e for each edge e = u -> v)`, where the message `m_e` is
/// `W_neigh x_u`, `W_neigh x_u + P f_e + p` or `W_neigh concat(x_u, f_e)`.
///
/// Unless `max_after_weights`, the reduction comes first and the weights meet only its result.
template <class Ctx>
class TensorSageLayer {
 public:
  TensorSageLayer(Ctx& ctx, const TensorSageLayerOptions& options)
      : options_(detail::checked_sage_options(options)),
        // The bias follows both weights, as in SageLayer, unless W_neigh is inside a maximum.
        self_(ctx, {options.in, options.out, options.bias && weights_first()}, options.kernel,
              options.axes),
        neighbors_(ctx,
                   {options.in + (has(EdgeFeatures::spatial) ? options.edge_channels : 0),
                    options.out, options.bias && !weights_first()},
                   options.kernel, options.axes) {
    if (has(EdgeFeatures::vector)) {
      edge_.emplace(EdgeProjection{{ctx, options.out, options.edge_channels},
                                   {ctx, options.out, 1, Init::zeros}});
    }
    if (options.residual && options.in != options.out) {
      shortcut_.emplace(ctx, LinearOptions{options.in, options.out, false}, 1, options.axes);
    }
  }

  /// From a row for each of the block's sources to a row for each of its destinations. Edge weights
  /// and edge features are the block's.
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block,
                         Activation activation = {}) const {
    if constexpr (detail::JoinsSage<Ctx>) {
      if (const auto weights = linear_weights()) {
        if (const auto y = detail::joined_sage(x, block, *weights, activation)) return *y;
      }
    }
    if (options_.edge_channels == 0) return apply(x, nullptr, block, activation);
    StoredRows rows = block.details().edge_features;
    if (block.num_edges() == 0) {
      rows = {.layout = edge_layout(x, block)};
    } else if (rows.layout.rows == 0) {
      detail::fail("TensorSageLayer: the block has no edge features; give the loader a store of ",
                   "them, or make the layer with .edge_channels = 0");
    }
    return (*this)(x, x.tape().edge_input(rows).of_edges(block), block, activation);
  }

  /// The same with other edge features, such as learned ones: a row for each of the block's edges.
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Tensor<Ctx>& edge_features, const Block& block,
                         Activation activation = {}) const {
    x.tape().check_owns(edge_features, "TensorSageLayer");
    if (edge_features.layout() != edge_layout(x, block)) {
      detail::fail("TensorSageLayer: the edge features are ",
                   detail::layout_text(edge_features.layout()), ", but the layer takes ",
                   detail::layout_text(edge_layout(x, block)),
                   "; give a row for each edge, and set .edge_channels and .edge_features to suit");
    }
    return apply(x, &edge_features, block, activation);
  }

  /// The reduction, if the layer sees its neighbours only through that of their input rows.
  std::optional<Reduce> neighbor_reduce() const {
    if (weights_first() || options_.edge_channels != 0) return std::nullopt;
    return options_.reduce;
  }

  /// As SageLayer's.
  bool is_linear_per_position() const {
    return options_.reduce != Reduce::max && options_.kernel == 1 && !options_.normalize &&
           options_.edge_channels == 0;
  }

  /// As SageLayer's.
  std::optional<detail::SageWeights<Ctx>> linear_weights() const {
    if (!is_linear_per_position() || options_.residual) return std::nullopt;
    return {{self_.weight(), neighbors_.weight(), neighbors_.bias(), options_.reduce}};
  }

  /// For the library: the steps of a layer that has no neighbor_reduce(). Empty if a maximum is
  /// taken over messages that depend on the edges' features.
  std::optional<detail::SplitLayer<Ctx>> split(bool relu) const {
    const bool has_edges = options_.edge_channels != 0;
    if (weights_first() == has_edges) return std::nullopt;
    detail::SplitLayer<Ctx> layer{
        {.reduce = options_.reduce, .has_side_rows = true, .has_edge_features = has_edges}, {}, {}};
    if (!weights_first()) {
      layer.weigh_and_finish = [*this, relu](const Tensor<Ctx>& others, const Block&,
                                             const detail::SideRows& side) {
        const Tensor<Ctx> own = others.tape().input(side.own);
        return weigh(own, detail::with_weight_scaling(others), edge_totals(others.tape(), side),
                     {relu});
      };
    }
    if (weights_first() || (edge_ && options_.reduce != Reduce::max && options_.kernel == 1)) {
      layer.project = [*this](const Tensor<Ctx>& x) { return project(x); };
      layer.finish = [*this, relu](const Tensor<Ctx>& others, const Block&,
                                   const detail::SideRows& side) {
        return finish_projected(others, side, {relu});
      };
    }
    return layer;
  }

  const TensorSageLayerOptions& options() const { return options_; }

  /// As TGraphX names them.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = {{"W_self.weight", self_.weight(), self_.shape()}};
    if (const auto bias = (weights_first() ? self_ : neighbors_).bias()) {
      all.push_back({"W_self.bias", *bias, {options_.out}});
    }
    all.push_back({"W_neigh.weight", neighbors_.weight(), neighbors_.shape()});
    if (edge_) {
      all.push_back(
          {"edge_bias_proj.weight", edge_->weight, {options_.out, options_.edge_channels}});
      all.push_back({"edge_bias_proj.bias", edge_->bias, {options_.out}});
    }
    if (shortcut_) all.push_back({"res_proj.weight", shortcut_->weight(), shortcut_->shape()});
    return all;
  }

 private:
  /// `P f + p`. Since p is weighted and reduced as f is, it is the weight of a feature that is 1.
  struct EdgeProjection {
    Parameter<Ctx> weight;
    Parameter<Ctx> bias;

    Tensor<Ctx> operator()(const Tensor<Ctx>& features, const Tensor<Ctx>& ones) const {
      return detail::Affine<Ctx, 2>{{{{features, weight}, {ones, bias}}}, {}}("TensorSageLayer",
                                                                              {});
    }
  };

  /// Each destination's in-edges, reduced.
  struct EdgeTotals {
    std::optional<Tensor<Ctx>> features{};
    std::optional<Tensor<Ctx>> ones{};  ///< For an EdgeProjection.
  };

  bool weights_first() const {
    return options_.reduce == Reduce::max && options_.max_after_weights;
  }
  bool has(EdgeFeatures kind) const {
    return options_.edge_channels != 0 && options_.edge_features == kind;
  }

  Layout edge_layout(const Tensor<Ctx>& x, const Block& block) const {
    return {block.num_edges(), options_.edge_channels,
            has(EdgeFeatures::spatial) ? x.layout().grid : Grid{}};
  }

  Tensor<Ctx> apply(const Tensor<Ctx>& x, const Tensor<Ctx>* f, const Block& block,
                    Activation activation) const {
    if (x.channels() != options_.in) {
      detail::fail("TensorSageLayer: the input is ", detail::layout_text(x.layout()),
                   ", but the layer takes ", options_.in,
                   " channels; make it with .in = ", x.channels());
    }
    // In this order, the aggregate's gradient reaches x first, and x's needs no clearing.
    const Tensor<Ctx> own = destinations(x, block);
    if (weights_first()) {
      const Tensor<Ctx> first = self_(own);
      return finish(first + detail::with_weight_scaling(largest_message(x, f, block)), own,
                    activation);
    }
    const auto reduced = [&](const Tensor<Ctx>& on_edges) {
      return detail::with_weight_scaling(aggregate_edges(on_edges, block, options_.reduce));
    };
    const Tensor<Ctx> others = detail::with_weight_scaling(aggregate(x, block, options_.reduce));
    EdgeTotals edges;
    if (edge_) edges.ones = reduced(detail::ones(x.tape(), block.num_edges()));
    if (f != nullptr) edges.features = reduced(*f);
    return weigh(own, others, edges, activation);
  }

  /// The layer from its reductions on, unless `max_after_weights`.
  Tensor<Ctx> weigh(const Tensor<Ctx>& own, Tensor<Ctx> others, const EdgeTotals& edges,
                    Activation activation) const {
    if (edges.features && !edge_) others = concat(others, *edges.features);
    if (options_.kernel == 1 && !edge_ && !options_.normalize && !options_.residual)
      return products(own, others, activation);
    return finish(with_edge_term(products(own, others, {}), edges), own, activation);
  }

  Tensor<Ctx> with_edge_term(const Tensor<Ctx>& y, const EdgeTotals& edges) const {
    if (!edge_ || !edges.features || !edges.ones) return y;
    return add_to_positions(y, (*edge_)(*edges.features, *edges.ones));
  }

  /// What follows the sum of the terms.
  Tensor<Ctx> finish(Tensor<Ctx> y, const Tensor<Ctx>& own, Activation activation) const {
    if (options_.normalize) y = l2_normalize(y);
    if (options_.residual) y = y + (shortcut_ ? (*shortcut_)(own) : own);
    return activate(y, activation);
  }

  EdgeTotals edge_totals(Tape<Ctx>& tape, const detail::SideRows& side) const {
    if (options_.edge_channels == 0) return {};
    return {detail::with_weight_scaling(tape.input(side.edge_features)),
            detail::with_weight_scaling(tape.input(side.edge_weights))};
  }

  /// `W_self x + b`
  Tensor<Ctx> own_term(const Tensor<Ctx>& x) const {
    if (weights_first()) return self_(x);
    return detail::Affine<Ctx, 1>{{{{x, self_.weight()}}}, neighbors_.bias()}("TensorSageLayer",
                                                                              {});
  }

  /// A residual needs the node's row as it came, so W_self then waits for finish_projected().
  typename detail::SplitLayer<Ctx>::Projected project(const Tensor<Ctx>& x) const {
    const Tensor<Ctx> messages =
        weights_first()
            ? neighbors_(x)
            : detail::Affine<Ctx, 1>{{{{x, neighbors_.weight()}}}, {}}("TensorSageLayer", {});
    return {messages, options_.residual ? x : own_term(x)};
  }

  Tensor<Ctx> finish_projected(const Tensor<Ctx>& others, const detail::SideRows& side,
                               Activation activation) const {
    const Tensor<Ctx> own = others.tape().input(side.own);
    const Tensor<Ctx> first = options_.residual ? own_term(own) : own;
    const Tensor<Ctx> y = first + detail::with_weight_scaling(others);
    return finish(with_edge_term(y, edge_totals(others.tape(), side)), own, activation);
  }

  Tensor<Ctx> products(const Tensor<Ctx>& own, const Tensor<Ctx>& others,
                       Activation activation) const {
    if (options_.kernel == 1) {
      return detail::Affine<Ctx, 2>{{{{own, self_.weight()}, {others, neighbors_.weight()}}},
                                    neighbors_.bias()}("TensorSageLayer", activation);
    }
    const Tensor<Ctx> first = self_(own);
    return first + neighbors_(others);
  }

  Tensor<Ctx> largest_message(const Tensor<Ctx>& x, const Tensor<Ctx>* f,
                              const Block& block) const {
    if (f == nullptr) return aggregate(neighbors_(x), block, Reduce::max);
    if (!edge_)
      return aggregate_edges(neighbors_(concat(at_sources(x, block), *f)), block, Reduce::max);
    const Tensor<Ctx> offsets = (*edge_)(*f, detail::ones(x.tape(), block.num_edges()));
    const Tensor<Ctx> messages = add_to_positions(at_sources(neighbors_(x), block), offsets);
    return aggregate_edges(messages, block, Reduce::max);
  }

  TensorSageLayerOptions options_;
  detail::SageWeight<Ctx> self_;
  detail::SageWeight<Ctx> neighbors_;
  std::optional<EdgeProjection> edge_;
  std::optional<detail::SageWeight<Ctx>> shortcut_;
};

}  // namespace sagebrush
