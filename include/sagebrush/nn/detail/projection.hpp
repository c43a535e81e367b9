#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush::detail {

/// The parameters of a layer that computes `W_self x_v + W_neighbors reduce(x_u) + b`, where the
/// reduction is a sum or a mean.
template <class Ctx>
struct SageWeights {
  Parameter<Ctx> self;
  Parameter<Ctx> neighbors;
  std::optional<Parameter<Ctx>> bias;
};

/// Such a layer in two steps. Inference applies the weights to every row first, where that makes
/// the rows that it has to move narrower.
template <class Ctx>
struct Projection {
  std::size_t channels = 0;  ///< Of both products.
  std::function<Tensor<Ctx>(const Tensor<Ctx>&)> for_self;
  std::function<Tensor<Ctx>(const Tensor<Ctx>&)> for_neighbors;
  /// The rest of the layer. Its destinations' rows are `for_self`'s, and its edges come from rows
  /// of `for_neighbors`.
  std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&)> finish;
};

}  // namespace sagebrush::detail
