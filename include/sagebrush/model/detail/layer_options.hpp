#pragma once

// Translates parts of a ModelSpec into the options of the layers that Network and TensorGraphSage
// both make.

#include <cstddef>

#include "sagebrush/model/detail/check_spec.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/nn/encoder.hpp"
#include "sagebrush/nn/tensor_sage_layer.hpp"

namespace sagebrush::detail {

inline EncoderOptions encoder_options(const InputSpec& input) {
  return {input.shape, input.encoder.channels, input.encoder.kernel, input.encoder.stride};
}

/// `in` is the number of channels of the layer's input.
inline TensorSageLayerOptions sage_options(const ModelSpec& spec, const LayerSpec& layer,
                                           std::size_t in) {
  const Extents& edges = layer.edge_shape;
  return {.in = in,
          .out = layer.out,
          .reduce = layer.reduce,
          .max_after_weights = layer.max_after_weights,
          .normalize = layer.normalize,
          .residual = layer.residual,
          .kernel = layer.kernel,
          .axes = spatial_axes(spec),
          .edge_channels = edges.empty() ? 0 : edges.front(),
          .edge_features = edges.size() > 1 ? EdgeFeatures::spatial : EdgeFeatures::vector};
}

}  // namespace sagebrush::detail
