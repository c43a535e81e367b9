#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/checkpoint.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/pooling.hpp"
#include "sagebrush/nn/target_scaling.hpp"

namespace sagebrush {

struct GraphSageOptions {
  std::size_t in = 0;  ///< The channels of a row: the length of its first axis.
  std::size_t hidden = 64;
  std::size_t classes = 0;
  std::size_t layers = 2;
  Reduce reduce = Reduce::mean;
  float dropout = 0;  ///< After each ReLU.
  /// Whether a linear classifier follows the pooling. Without, the last layer gives the classes.
  bool head = false;
  /// Runs the layers again in the backward pass, to keep less in memory. No result changes.
  bool checkpointing = false;
};

namespace detail {

/// Layers with ReLU and dropout between them, then the mean over positions and perhaps a
/// classifier.
template <class Ctx, class Layer>
class SageStack {
 public:
  Tensor<Ctx> operator()(Tensor<Ctx> x, std::span<const Block> blocks) const {
    if (blocks.size() != layers_.size()) {
      fail("GraphSage: ", blocks.size(), " blocks for ", layers_.size(),
           " layers; give the sampler one fanout for each layer");
    }
    if (options_.checkpointing) {
      const auto layer = [this](std::size_t i, const Tensor<Ctx>& h, const Block& block) {
        return apply_layer(i, h, block);
      };
      x = checkpoint_layers(layer, x, blocks);
    } else {
      for (std::size_t i = 0; i < depth(); ++i) x = apply_layer(i, x, blocks[i]);
    }
    // Within a larger model, these outputs are not the targets.
    return ctx_->data_record().is_built_in ? restore_targets(x) : x;
  }

  // These three make it a LayerwiseModel. The last layer includes the head. It includes the pooling
  // too, unless it is linear at each position: then the mean is taken before it, to the same
  // effect.
  std::size_t depth() const { return layers_.size(); }
  std::optional<Reduce> neighbor_reduce(std::size_t layer) const {
    return layers_.at(layer).neighbor_reduce();
  }
  Tensor<Ctx> apply_layer(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const {
    const bool is_last = layer + 1 == depth();
    const Activation activation =
        is_last && !activates_last_ ? Activation() : Activation{true, options_.dropout};
    const Tensor<Ctx> y = layers_.at(layer)(x, block, activation);
    if (layer + 2 == depth() && !activates_last_ && layers_.back().is_linear_per_position())
      return global_pool(y);
    if (!is_last) return y;
    return head_ ? (*head_)(global_pool(y)) : global_pool(y);
  }

  Ctx& context() const { return *ctx_; }
  const GraphSageOptions& options() const { return options_; }
  std::span<const Layer> layers() const { return layers_; }
  const std::optional<Linear<Ctx>>& head() const { return head_; }

  /// `layers.<i>.` before each layer's names, and `head.` before the classifier's.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all;
    for (std::size_t i = 0; i < depth(); ++i)
      append_parameters(all, text("layers.", i, "."), layers_[i].named_parameters());
    if (head_) append_parameters(all, "head.", head_->named_parameters());
    return all;
  }

 protected:
  /// Each layer is made from `layer`, with its own widths and the options' reduction.
  template <class LayerOptions>
  SageStack(Ctx& ctx, const GraphSageOptions& options, LayerOptions layer, bool activates_last)
      : ctx_(&ctx), options_(options), activates_last_(activates_last) {
    if (options.layers == 0) fail("GraphSage: no layers; give one for each fanout");
    check_dropout_rate(options.dropout);
    layer.reduce = options.reduce;
    for (std::size_t i = 0; i < options.layers; ++i) {
      layer.in = i == 0 ? options.in : options.hidden;
      layer.out = i + 1 == options.layers && !options.head ? options.classes : options.hidden;
      layers_.emplace_back(ctx, layer);
    }
    if (options.head)
      head_.emplace(ctx, LinearOptions{.in = options.hidden, .out = options.classes});
  }

 private:
  Ctx* ctx_;
  GraphSageOptions options_;
  bool activates_last_;
  std::vector<Layer> layers_;
  std::optional<Linear<Ctx>> head_;
};

}  // namespace detail
}  // namespace sagebrush
