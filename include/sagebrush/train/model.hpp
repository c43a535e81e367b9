#pragma once

#include <concepts>
#include <cstddef>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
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
///
/// It may have `attach(dataset)`, which fit(), evaluate() and infer() call before they run it.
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
inline constexpr bool never = false;

/// Stops the compiler with one sentence that says why M is not a LayerwiseModel, or no Model at
/// all. fit(), evaluate() and infer() each have an overload that only calls this.
template <class M>
[[noreturn]] void refuse_model() {
  using Blocks = std::span<const Block>;
  if constexpr (requires(const M& pointer) { pointer->context(); }) {
    static_assert(never<M>,
                  "Sagebrush: this is a pointer to a model; pass the model itself, as *model");
  } else if constexpr (!requires(M& model) { model.context(); }) {
    static_assert(never<M>,
                  "Sagebrush: the model has no public context(); add `Ctx& context() const`, which "
                  "returns the Context that holds its parameters");
  } else if constexpr (!requires(const M& model) { model.context(); }) {
    static_assert(
        never<M>,
        "Sagebrush: the context() of the model is not const; declare it `Ctx& context() const`");
  } else if constexpr (!requires(const M& model) { model.context().data_record(); }) {
    static_assert(never<M>,
                  "Sagebrush: the context() of the model must return its Context by a reference "
                  "that is not const");
  } else if constexpr (!requires(M& model, TensorOf<M> x, Blocks blocks) { model(x, blocks); }) {
    static_assert(
        never<M>,
        "Sagebrush: the model cannot be called with a tensor and blocks; add `Tensor<Ctx> "
        "operator()(const Tensor<Ctx>& x, std::span<const Block> blocks) const`");
  } else if constexpr (!requires(const M& model, TensorOf<M> x, Blocks blocks) {
                         model(x, blocks);
                       }) {
    static_assert(never<M>,
                  "Sagebrush: the call operator of the model is not const; write `const` after its "
                  "parameters");
  } else if constexpr (!Model<M>) {
    static_assert(never<M>,
                  "Sagebrush: the call operator of the model must return a Tensor<Ctx>, by value");
  } else if constexpr (!requires(const M& model) {
                         { model.depth() } -> std::convertible_to<std::size_t>;
                       }) {
    static_assert(never<M>,
                  "Sagebrush: infer() runs one layer at a time, so the model needs `std::size_t "
                  "depth() const`");
  } else if constexpr (!requires(const M& model, TensorOf<M> x, const Block& block) {
                         {
                           model.apply_layer(model.depth(), x, block)
                         } -> std::same_as<TensorOf<M>>;
                       }) {
    static_assert(
        never<M>,
        "Sagebrush: infer() runs one layer at a time, so the model needs `Tensor<Ctx> "
        "apply_layer(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const`");
  } else {
    static_assert(
        never<M>,
        "Sagebrush: infer() runs one layer at a time, so the model needs `std::optional<Reduce> "
        "neighbor_reduce(std::size_t layer) const`, which may return nothing");
  }
  std::abort();
}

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

/// Whether the model is a Network with node types.
template <class M>
bool has_types([[maybe_unused]] const M& model) {
  if constexpr (requires { model.typed(); }) return model.typed() != nullptr;
  return false;
}

[[noreturn]] inline void refuse_untyped_model(const std::string& dataset) {
  fail(dataset, ": it has node types, which this model cannot take; use a Network of sage or rgcn ",
       "layers from spec_for()");
}

/// Tells a model which dataset it is about to run on, if it has `attach(dataset)`.
template <class M, class Data>
void attach([[maybe_unused]] const M& model, [[maybe_unused]] const Data& dataset) {
  if constexpr (requires { dataset.has_types(); }) {
    if (dataset.has_types() && !has_types(model)) refuse_untyped_model(dataset.name());
  }
  if constexpr (requires { model.attach(dataset); }) {
    model.context().data_record().is_attached_for_fit = false;
    model.attach(dataset);
  }
}

/// Attaches the model to fit()'s dataset again, if anything has been attached since the last call.
template <class M, class Data>
void keep_attached(const M& model, const Data& dataset) {
  if (model.context().data_record().is_attached_for_fit) return;
  attach(model, dataset);
  model.context().data_record().is_attached_for_fit = true;
}

/// The forward pass, with regression targets still in the units that the model learns in.
template <class M>
TensorOf<M> scaled_outputs(const M& model, const TensorOf<M>& x, std::span<const Block> blocks) {
  const ScopedFlag scaled(model.context().data_record().restores_targets, false);
  return model(x, blocks);
}

template <class M>
bool keeps_history([[maybe_unused]] const M& model) {
  if constexpr (requires { model.keeps_history(); }) return model.keeps_history();
  return false;
}

template <class M>
void check_stages(const M& model, [[maybe_unused]] std::size_t blocks, std::size_t stages) {
  if (has_types(model)) fail("fit: a pipeline cannot take node types; use one stage");
  if (keeps_history(model))
    fail("fit: a pipeline cannot keep the history of control variates; use one stage");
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
