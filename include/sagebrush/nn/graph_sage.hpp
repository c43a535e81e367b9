#pragma once

#include "sagebrush/nn/sage_layer.hpp"
#include "sagebrush/nn/sage_stack.hpp"

namespace sagebrush {

/// SAGE layers with ReLU and dropout between them, then the mean over positions: logits for seeds.
/// It is a LayerwiseModel.
template <class Ctx>
class GraphSage : public detail::SageStack<Ctx, SageLayer<Ctx>> {
 public:
  GraphSage(Ctx& ctx, const GraphSageOptions& options)
      : detail::SageStack<Ctx, SageLayer<Ctx>>(ctx, options, SageLayerOptions(), false) {}
};

namespace detail {

template <class Ctx>
inline constexpr bool is_built_in_model<GraphSage<Ctx>> = true;

}  // namespace detail
}  // namespace sagebrush
