#pragma once

// A model of the user's own behind one type, so that a Predictor needs no template parameter.

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/model_weights.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush::detail::serving {

using HostContext = Context<Cpu>;

struct OwnModel {
  std::size_t depth = 0;
  std::size_t outputs = 0;
  std::function<void(const SavedModel&)> load{};
  std::function<Tensor<HostContext>(const Tensor<HostContext>&, std::span<const Block>)> forward{};
};

using MakeOwnModel = std::function<OwnModel(HostContext&)>;

/// Wraps a function from a context to a model. If a Predictor cannot serve that model, it stops the
/// compiler with one sentence that says why.
template <class Make>
MakeOwnModel own_model_from(Make make) {
  using M = std::invoke_result_t<const Make&, HostContext&>;
  if constexpr (!Model<M>) {
    refuse_model<M>();
  } else if constexpr (!requires(const M& model) {
                         { model.depth() } -> std::convertible_to<std::size_t>;
                         { model.outputs() } -> std::convertible_to<std::size_t>;
                         model.named_parameters();
                       }) {
    static_assert(never<M>,
                  "Sagebrush: a Predictor needs the model's `std::size_t depth() const`, "
                  "`std::size_t outputs() const` and `named_parameters() const`");
  } else if constexpr (requires(const M& model, const Dataset& data) { model.attach(data); }) {
    static_assert(
        never<M>,
        "Sagebrush: a Predictor cannot call the model's attach(), since its threads share "
        "a dataset that may change; score this model with infer()");
  } else {
    return [make = std::move(make)](HostContext& ctx) {
      const std::shared_ptr<const M> model(new M(make(ctx)));  // It need not be movable.
      return OwnModel{model->depth(), model->outputs(),
                      [model](const SavedModel& saved) {
                        load_weights(*model, saved.weights, saved.path.native());
                      },
                      [model](const Tensor<HostContext>& x, std::span<const Block> blocks) {
                        return (*model)(x, blocks);
                      }};
    };
  }
}

}  // namespace sagebrush::detail::serving
