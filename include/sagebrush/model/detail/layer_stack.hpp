#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/check_spec.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/nn/checkpoint.hpp"
#include "sagebrush/nn/detail/fused_sage.hpp"
#include "sagebrush/nn/detail/pair_head.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/pooling.hpp"
#include "sagebrush/nn/target_scaling.hpp"

namespace sagebrush::detail {

/// The forward pass of every built-in model. It is a LayerwiseModel.
///
/// It knows no kind of layer. Network and the presets each add their own, so that a program
/// compiles only the layers that its model can have, and needs only their kernels.
template <class Ctx>
class LayerStack {
 public:
  Tensor<Ctx> operator()(Tensor<Ctx> x, std::span<const Block> blocks) const {
    if (read_out_ && blocks.size() != depth() + 1) {
      fail(name_, ": ", blocks.size(), " blocks for ", depth(), " layers and a readout; give it ",
           "a GraphSampler with one fanout for each layer");
    }
    if (!read_out_ && blocks.size() != depth()) {
      fail(name_, ": ", blocks.size(), " blocks for ", depth(),
           " layers; give the sampler one fanout for each layer");
    }
    if (all_layers_) {
      x = apply_head(all_layers_(x, blocks));
    } else if (spec_.checkpointing) {
      if (encode_) x = checkpoint([this](const Tensor<Ctx>& rows) { return encode_(rows); }, x);
      const auto layer = [this](std::size_t i, const Tensor<Ctx>& h, const Block& block) {
        return apply_layer(i, h, block);
      };
      x = checkpoint_layers(layer, x, blocks.first(depth()));
    } else {
      x = encode(x);
      for (std::size_t i = 0; i < depth(); ++i) x = apply_layer(i, x, blocks[i]);
    }
    if (read_out_) x = apply_head(read_out_(x, blocks.back()));
    // Within a larger model, these outputs are not the targets.
    return ctx_->data_record().is_built_in ? restore_targets(x) : x;
  }

  bool has_encoder() const { return static_cast<bool>(encode_); }
  Tensor<Ctx> encode(const Tensor<Ctx>& x) const { return encode_ ? encode_(x) : x; }
  std::size_t depth() const { return layers_.size(); }
  std::optional<Reduce> neighbor_reduce(std::size_t layer) const {
    return layers_.at(layer).neighbor_reduce;
  }

  /// The last layer includes the mean over positions, and the head unless a readout comes first. If
  /// that layer commutes with the mean, the layer before it takes the mean, which gives the same
  /// result with less work.
  Tensor<Ctx> apply_layer(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const {
    const LayerSpec& own = spec_.layers.at(layer);
    if (const auto& weights = layers_[layer].weights; weights && own.relu && pools_early(layer)) {
      if (const auto pooled = pooled_sage(x, block, *weights, own.dropout)) return *pooled;
    }
    return after_layer(layer, layers_[layer].apply(x, block, {own.relu, own.dropout}));
  }

  /// For the library: apply_layer() in steps, or null if the layer has none. Not for training,
  /// since it has no dropout.
  std::shared_ptr<const SplitLayer<Ctx>> split(std::size_t layer) const {
    const Layer& own = layers_.at(layer);
    std::optional<SplitLayer<Ctx>> steps;
    if (own.weights) return std::make_shared<SplitLayer<Ctx>>(split_sage(layer, *own.weights));
    if (own.split) steps = own.split(spec_.layers[layer].relu);
    if (!steps) return nullptr;
    for (auto* const step : {&steps->finish, &steps->weigh_and_finish}) {
      if (!*step) continue;
      *step = [this, layer, apply = *step](const Tensor<Ctx>& x, const Block& block,
                                           const SideRows& side) {
        return after_layer(layer, apply(x, block, side));
      };
    }
    return std::make_shared<SplitLayer<Ctx>>(std::move(*steps));
  }

  Ctx& context() const { return *ctx_; }
  const ModelSpec& spec() const { return spec_; }
  const std::optional<Linear<Ctx>>& head() const { return head_; }
  /// For the library: the head, if there is one.
  Tensor<Ctx> apply_head(const Tensor<Ctx>& x) const { return head_ ? (*head_)(x) : x; }

  /// For the library: what scores a pair of its outputs.
  const PairHead<Ctx>& pair_head() const { return pair_head_; }

  /// The names start with `encoder.`, `layers.<i>.`, `readout.` or `head.`.
  NamedParameters<Ctx> named_parameters() const { return parameters_; }

 protected:
  using Encode = std::function<Tensor<Ctx>(const Tensor<Ctx>&)>;

  /// Checks `spec`. The derived class then adds the encoder, each layer and the head, in that
  /// order, which decides the initial weights. `name` starts messages.
  LayerStack(Ctx& ctx, ModelSpec spec, const char* name)
      : ctx_(&ctx), spec_(std::move(spec)), name_(name) {
    check_spec(spec_, name);
  }

  /// Sets the stage that makes the first layer's input from a batch's rows.
  void set_encode(Encode stage) { encode_ = std::move(stage); }
  const Encode& encode_stage() const { return encode_; }

  /// Sets what runs in place of that stage and of the layers, which then only count.
  void set_all_layers(std::function<Tensor<Ctx>(const Tensor<Ctx>&, std::span<const Block>)> apply,
                      NamedParameters<Ctx> parameters) {
    all_layers_ = std::move(apply);
    parameters_ = std::move(parameters);
  }

  /// Adds `encoder` as that stage, and returns the length of its vectors.
  template <class AnyEncoder>
  std::size_t add_encoder(AnyEncoder encoder) {
    append_parameters(parameters_, "encoder.", encoder.named_parameters());
    const std::size_t width = encoder.out();
    set_encode(std::move(encoder));
    return width;
  }

  /// Adds the layer that `spec().layers[depth()]` describes.
  template <class AnyLayer>
  void add_layer(const AnyLayer& layer) {
    const LayerSpec& own = spec_.layers.at(depth());
    append_parameters(parameters_, text("layers.", depth(), "."), layer.named_parameters());
    layers_.push_back({layer, layer.neighbor_reduce(),
                       layer.is_linear_per_position() && !own.relu && own.dropout == 0});
    if constexpr (requires { layer.linear_weights(); })
      layers_.back().weights = layer.linear_weights();
    if constexpr (requires { layer.split(true); })
      layers_.back().split = [layer](bool relu) { return layer.split(relu); };
  }

  /// It comes between the last layer and the head.
  void add_readout(std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&)> apply,
                   NamedParameters<Ctx> parameters = {}) {
    read_out_ = std::move(apply);
    append_parameters(parameters_, "readout.", std::move(parameters));
  }

  void add_head() {
    const HeadSpec& own = spec_.head;
    if (own.outputs != 0) {
      const LinearOptions shape{.in = spec_.layers.back().out, .out = own.outputs};
      append_parameters(parameters_, "head.", head_.emplace(*ctx_, shape).named_parameters());
    }
    const std::size_t width = spec_.outputs();
    if (own.relations != 0) {
      pair_head_.relations.emplace(*ctx_, own.relations, width, Init::ones);
      parameters_.push_back({"head.relations", *pair_head_.relations, {own.relations, width}});
    }
    if (own.edge_outputs == 0) return;
    pair_head_.edges.emplace(*ctx_, LinearOptions{.in = width, .out = own.edge_outputs});
    pair_head_.meaning = {own.edge_outputs, own.edge_classes, own.edge_mean, own.edge_deviation};
    append_parameters(parameters_, "head.edges.", pair_head_.edges->named_parameters());
  }

 private:
  struct Layer {
    std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&, Activation)> apply;
    std::optional<Reduce> neighbor_reduce;
    bool commutes_with_pooling = false;
    std::optional<SageWeights<Ctx>> weights{};
    std::function<std::optional<SplitLayer<Ctx>>(bool relu)> split{};
  };

  SplitLayer<Ctx> split_sage(std::size_t layer, const SageWeights<Ctx>& weights) const {
    return {{.reduce = weights.reduce},
            [weights, name = name_](const Tensor<Ctx>& x) -> typename SplitLayer<Ctx>::Projected {
              return {Affine<Ctx, 1>{{{{x, weights.neighbors}}}, {}}(name, {}),
                      Affine<Ctx, 1>{{{{x, weights.self}}}, weights.bias}(name, {})};
            },
            [this, layer](const Tensor<Ctx>& x, const Block& block, const SideRows&) {
              const Tensor<Ctx> own = destinations(x, block);
              const Tensor<Ctx> y =
                  own + with_weight_scaling(aggregate(x, block, spec_.layers[layer].reduce));
              return after_layer(layer, spec_.layers[layer].relu ? relu(y) : y);
            },
            [this, layer](const Tensor<Ctx>& x, const Block& block, const SideRows&) {
              return apply_layer(layer, x, block);
            }};
  }

  bool pools_early(std::size_t layer) const {
    return layer + 2 == depth() && layers_.back().commutes_with_pooling;
  }

  Tensor<Ctx> after_layer(std::size_t layer, const Tensor<Ctx>& y) const {
    if (pools_early(layer)) return global_pool(y);
    if (layer + 1 != depth()) return y;
    return read_out_ ? global_pool(y) : apply_head(global_pool(y));
  }

  Ctx* ctx_;
  ModelSpec spec_;
  const char* name_;
  Encode encode_;
  std::vector<Layer> layers_;
  std::function<Tensor<Ctx>(const Tensor<Ctx>&, std::span<const Block>)> all_layers_;
  std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&)> read_out_;
  std::optional<Linear<Ctx>> head_;
  PairHead<Ctx> pair_head_;
  NamedParameters<Ctx> parameters_;
};

}  // namespace sagebrush::detail
