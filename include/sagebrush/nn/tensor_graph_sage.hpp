#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/core/shape.hpp"
#include "sagebrush/nn/checkpoint.hpp"
#include "sagebrush/nn/encoder.hpp"
#include "sagebrush/nn/sage_stack.hpp"
#include "sagebrush/nn/tensor_sage_layer.hpp"

namespace sagebrush {

struct TensorGraphSageOptions {
  Extents shape{};  ///< A stored row's: its channels, then its spatial axes.

  // As for GraphSage.
  std::size_t hidden = 64;
  std::size_t classes = 0;
  std::size_t layers = 2;
  Reduce reduce = Reduce::mean;
  float dropout = 0;
  bool head = false;
  bool checkpointing = false;

  /// The channels of an Encoder that first turns each row into a vector. Empty: none. With an
  /// encoder and a head, ReLU and dropout follow the last layer too.
  Extents encoder{};
  std::size_t encoder_kernel = 3;
  std::size_t encoder_stride = 2;

  // As for TensorSageLayer.
  std::size_t kernel = 1;
  bool max_after_weights = false;
  bool normalize = false;
  bool residual = false;
  Extents
      edge_shape{};  ///< A row of edge features: a vector, or with the nodes' axes. Empty: none.

  bool operator==(const TensorGraphSageOptions&) const = default;
};

/// GraphSage with everything that sees layout or edges: an encoder, larger kernels and the options
/// of TensorSageLayer. With none of them, it gives GraphSage's bits. It is a LayerwiseModel.
template <class Ctx>
class TensorGraphSage {
 public:
  TensorGraphSage(Ctx& ctx, const TensorGraphSageOptions& options)
      : options_(options), encoder_(make_encoder(ctx, options)), stack_(ctx, options, encoder_) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, std::span<const Block> blocks) const {
    if (!encoder_ || !options_.checkpointing) return stack_(encode(x), blocks);
    return stack_(checkpoint([this](const Tensor<Ctx>& rows) { return encode(rows); }, x), blocks);
  }

  bool has_encoder() const { return encoder_.has_value(); }
  Tensor<Ctx> encode(const Tensor<Ctx>& x) const { return encoder_ ? (*encoder_)(x) : x; }
  std::size_t depth() const { return stack_.depth(); }
  std::optional<Reduce> neighbor_reduce(std::size_t layer) const {
    return stack_.neighbor_reduce(layer);
  }
  Tensor<Ctx> apply_layer(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const {
    return stack_.apply_layer(layer, x, block);
  }

  Ctx& context() const { return stack_.context(); }
  const TensorGraphSageOptions& options() const { return options_; }

  /// Under `encoder.`, `layers.<i>.` and `head.`.
  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all;
    if (encoder_) append_parameters(all, "encoder.", encoder_->named_parameters());
    append_parameters(all, "", stack_.named_parameters());
    return all;
  }

 private:
  using Options = TensorGraphSageOptions;

  struct Stack : detail::SageStack<Ctx, TensorSageLayer<Ctx>> {
    Stack(Ctx& ctx, const Options& o, const std::optional<Encoder<Ctx>>& encoder)
        : detail::SageStack<Ctx, TensorSageLayer<Ctx>>(
              ctx,
              {encoder ? encoder->out() : Layout::of(0, o.shape).channels, o.hidden, o.classes,
               o.layers, o.reduce, o.dropout, o.head, o.checkpointing},
              layer_options(o), encoder && o.head) {}
  };

  static std::optional<Encoder<Ctx>> make_encoder(Ctx& ctx, const Options& o) {
    if (o.encoder.empty()) return std::nullopt;
    return Encoder(ctx, {o.shape, o.encoder, o.encoder_kernel, o.encoder_stride});
  }

  static TensorSageLayerOptions layer_options(const Options& o) {
    const std::size_t axes =
        o.encoder.empty() && !o.shape.empty() ? std::min<std::size_t>(o.shape.size() - 1, 3) : 0;
    if (o.kernel != 1 && axes == 0) {
      detail::fail("TensorGraphSage: a kernel of ", o.kernel, ", but the layers see vectors; ",
                   o.encoder.empty() ? "these rows have no positions"
                                     : "leave out the encoder or the kernel");
    }
    return {
        .max_after_weights = o.max_after_weights,
        .normalize = o.normalize,
        .residual = o.residual,
        .kernel = o.kernel,
        .axes = axes,
        .edge_channels = o.edge_shape.empty() ? 0 : o.edge_shape.front(),
        .edge_features = o.edge_shape.size() > 1 ? EdgeFeatures::spatial : EdgeFeatures::vector};
  }

  Options options_;
  std::optional<Encoder<Ctx>> encoder_;
  Stack stack_;
};

namespace detail {

template <class Ctx>
inline constexpr bool is_built_in_model<TensorGraphSage<Ctx>> = true;

}  // namespace detail
}  // namespace sagebrush
