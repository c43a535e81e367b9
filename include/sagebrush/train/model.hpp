#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush {
namespace detail {

template <class M>
using ContextOf = std::remove_reference_t<decltype(std::declval<const M&>().context())>;

template <class M>
using TensorOf = Tensor<ContextOf<M>>;

}  // namespace detail

/// What fit() and evaluate() take: it maps a batch's input and blocks to the logits of its seeds,
/// and names the context that holds its parameters.
template <class M>
concept Model = requires(const M& model, detail::TensorOf<M> x, std::span<const Block> blocks) {
  { model(x, blocks) } -> std::same_as<detail::TensorOf<M>>;
};

/// A model that can also run one layer at a time, each on the last one's output alone.
template <class M>
concept LayerwiseModel = Model<M> && requires(const M& model, std::size_t layer,
                                              detail::TensorOf<M> x, const Block& block) {
  { model.depth() } -> std::convertible_to<std::size_t>;
  { model.apply_layer(layer, x, block) } -> std::same_as<detail::TensorOf<M>>;
  // The layer must see its neighbours only through this reduction of their input rows. Those of a
  // node that has too many for the budget are then reduced in pieces, beforehand.
  { model.neighbor_reduce(layer) } -> std::same_as<Reduce>;
};

}  // namespace sagebrush
