#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/model/detail/layer_stack.hpp"
#include "sagebrush/nn/sage_layer.hpp"
#include "sagebrush/nn/sage_stack.hpp"

namespace sagebrush {

/// SAGE layers with ReLU and dropout between them, then the mean over positions.
///
/// It is a preset: it gives the bits of the Network with its `spec()`. It compiles faster than
/// that, and runs on any Backend.
template <class Ctx>
class GraphSage : public detail::LayerStack<Ctx> {
 public:
  GraphSage(Ctx& ctx, const GraphSageOptions& options)
      : detail::LayerStack<Ctx>(ctx, spec_of(options), "GraphSage"), options_(options) {
    std::size_t width = options.in;
    for (const LayerSpec& layer : this->spec().layers) {
      const SageLayerOptions own{std::exchange(width, layer.out), layer.out, layer.reduce};
      this->add_layer(sage_layers_.emplace_back(ctx, own));
    }
    this->add_head();
  }

  const GraphSageOptions& options() const { return options_; }
  std::span<const SageLayer<Ctx>> layers() const { return sage_layers_; }

 private:
  static ModelSpec spec_of(const GraphSageOptions& o) {
    return ModelSpec::stack(
        {{o.in}, o.hidden, o.classes, o.layers, o.reduce, o.dropout, o.head, o.checkpointing});
  }

  GraphSageOptions options_;
  std::vector<SageLayer<Ctx>> sage_layers_;
};

namespace detail {

template <class Ctx>
inline constexpr bool is_built_in_model<GraphSage<Ctx>> = true;

}  // namespace detail
}  // namespace sagebrush
