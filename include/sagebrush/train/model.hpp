#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

template <class M>
using ContextOf = std::remove_reference_t<decltype(std::declval<const M&>().context())>;

template <class M>
using TensorOf = Tensor<ContextOf<M>>;

}  // namespace detail

/// What fit() and evaluate() take: it maps a batch's input and blocks to the outputs of its seeds,
/// and names the context that holds its parameters.
template <class M>
concept Model = requires(const M& model, detail::TensorOf<M> x, std::span<const Block> blocks) {
  { model(x, blocks) } -> std::same_as<detail::TensorOf<M>>;
};

/// A model that can also run one layer at a time, each on the last one's output alone.
///
/// It may have `encode(x)`, which precedes the first layer and sees no edges; and `has_encoder()`,
/// if that is known only at run time. If its training is more than those layers in turn, it says so
/// with `keeps_history()`.
template <class M>
concept LayerwiseModel = Model<M> && requires(const M& model, std::size_t layer,
                                              detail::TensorOf<M> x, const Block& block) {
  { model.depth() } -> std::convertible_to<std::size_t>;
  { model.apply_layer(layer, x, block) } -> std::same_as<detail::TensorOf<M>>;
  // A reduction, if the layer sees its neighbours only through that of their input rows. Those of a
  // node that has too many for the budget are then reduced in pieces, beforehand.
  { model.neighbor_reduce(layer) } -> std::convertible_to<std::optional<Reduce>>;
};

namespace detail {

template <class M>
bool has_encoder(const M& model) {
  if constexpr (requires { model.has_encoder(); }) return model.has_encoder();
  return requires(TensorOf<M> x) { model.encode(x); };
}

template <class M>
TensorOf<M> encode(const M& model, const TensorOf<M>& x) {
  if constexpr (requires { model.encode(x); }) {
    if (has_encoder(model)) return model.encode(x);
  }
  return x;
}

/// The forward pass, with regression targets still in the units that the model learns in.
template <class M>
TensorOf<M> scaled_outputs(const M& model, const TensorOf<M>& x, std::span<const Block> blocks) {
  const ScopedFlag scaled(model.context().data_record().restores_targets, false);
  return model(x, blocks);
}

template <class M>
void check_stages([[maybe_unused]] const M& model, [[maybe_unused]] std::size_t blocks,
                  std::size_t stages) {
  if constexpr (requires { model.keeps_history(); }) {
    if (model.keeps_history())
      fail("fit: a pipeline cannot keep the history of control variates; use one stage");
  }
  if constexpr (LayerwiseModel<M>) {
    if (model.depth() != blocks) {
      fail("fit: ", blocks, " blocks for ", model.depth(),
           " layers; give the sampler one fanout for each layer");
    }
    if (stages > blocks)
      fail("fit: ", stages, " stages for ", blocks, " layers; ask for at most one for each layer");
  } else {
    fail("fit: ", stages, " stages, but the model cannot run one layer at a time; make it a ",
         "LayerwiseModel, or use one stage");
  }
}

}  // namespace detail
}  // namespace sagebrush
