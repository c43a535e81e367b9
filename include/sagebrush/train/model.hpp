#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush {
namespace detail {

template <class M>
using ContextOf = std::remove_reference_t<decltype(std::declval<const M&>().context())>;

}  // namespace detail

/// What fit() and evaluate() take: it maps a batch's input and blocks to the logits of its seeds,
/// and names the context that holds its parameters.
template <class M>
concept Model =
    requires(const M& model, Tensor<detail::ContextOf<M>> x, std::span<const Block> blocks) {
      { model(x, blocks) } -> std::same_as<Tensor<detail::ContextOf<M>>>;
    };

}  // namespace sagebrush
