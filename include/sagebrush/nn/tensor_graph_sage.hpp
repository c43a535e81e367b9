#pragma once

#include <cstddef>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/layer_options.hpp"
#include "sagebrush/model/detail/layer_stack.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush {

template <class Ctx>
class Network;

using TensorGraphSageOptions = StackOptions;

/// GraphSage with everything that sees layout or edges: an encoder, larger kernels and the options
/// of TensorSageLayer. With none of them, it gives GraphSage's bits.
///
/// It is a preset: it gives the bits of the Network with its `spec()`, and compiles faster.
template <class Ctx>
class TensorGraphSage : public detail::LayerStack<Ctx> {
 public:
  TensorGraphSage(Ctx& ctx, const TensorGraphSageOptions& options)
      : detail::LayerStack<Ctx>(ctx, ModelSpec::stack(checked(options)), "TensorGraphSage"),
        options_(options) {
    const ModelSpec& own = this->spec();
    std::size_t width =
        options.encoder.empty()
            ? Layout::of(0, options.shape).channels
            : this->add_encoder(Encoder(ctx, detail::encoder_options(own.inputs.front())));
    for (const LayerSpec& layer : own.layers) {
      const std::size_t in = std::exchange(width, layer.out);
      this->add_layer(TensorSageLayer(ctx, detail::sage_options(own, layer, in)));
    }
    this->add_head();
  }

  /// Shares the weights of a Network of SAGE layers, such as SavedModel::rebuild() returns.
  TensorGraphSage(const Network<Ctx>& network)
      // NOLINTNEXTLINE(cppcoreguidelines-slicing): such a network has no degrees and no embedding
      : detail::LayerStack<Ctx>(network), options_(checked(network.options())) {}

  const TensorGraphSageOptions& options() const { return options_; }

 private:
  static TensorGraphSageOptions checked(TensorGraphSageOptions options) {
    if (options.arch == Arch::sage && options.embedding == 0 && options.readout == Readout::none)
      return options;
    detail::fail("TensorGraphSage: it has only SAGE layers over stored features; ",
                 "use Network for another architecture, an embedding or a readout");
  }

  TensorGraphSageOptions options_;
};

namespace detail {

template <class Ctx>
inline constexpr bool is_built_in_model<TensorGraphSage<Ctx>> = true;

}  // namespace detail
}  // namespace sagebrush
