#pragma once

#include <cstddef>
#include <sagebrush/sagebrush.hpp>
#include <span>

namespace test {

/// A GraphSage with no head whose first layer keeps its hidden images, so that a few rows are
/// enough to fill a small budget.
template <class Ctx>
struct UnfusedSage : sagebrush::GraphSage<Ctx> {
  using Tensor = sagebrush::Tensor<Ctx>;

  UnfusedSage(Ctx& ctx, const sagebrush::GraphSageOptions& options)
      : sagebrush::GraphSage<Ctx>(ctx, options) {}

  Tensor apply_layer(std::size_t layer, const Tensor& x, const sagebrush::Block& block) const {
    if (x.stored() != nullptr && layer + 2 == this->depth())
      return global_pool(this->layers()[layer](x, block, {true, this->options().dropout}));
    return sagebrush::GraphSage<Ctx>::apply_layer(layer, x, block);
  }

  Tensor operator()(Tensor x, std::span<const sagebrush::Block> blocks) const {
    for (std::size_t i = 0; i < blocks.size(); ++i) x = apply_layer(i, x, blocks[i]);
    return x;
  }
};

}  // namespace test
