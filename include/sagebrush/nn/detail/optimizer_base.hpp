#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/backend/detail/buffer.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/optimizer_state.hpp"

namespace sagebrush::detail {

[[gnu::noinline]] inline void check_setting(
    const char* owner, const char* name, double value,
    double limit = std::numeric_limits<double>::infinity()) {
  if (value >= 0 && value < limit) return;
  fail(owner, ": ", name, " is ", value, "; give a number of at least 0",
       std::isinf(limit) ? "" : text(" and below ", limit));
}

/// What all optimizers share: the learning rate, clipping, loss scaling, and saving their state.
template <class Ctx>
class OptimizerBase {
 public:
  float lr() const { return lr_; }
  void set_lr(float lr) {
    check_setting(name_, "the learning rate", lr);
    lr_ = lr;
  }

  /// The steps taken, without those that loss scaling skipped. Blocks.
  std::uint64_t steps() const { return control().steps; }

  /// The last step's gradient norm before clipping; 0 unless it clips or scales the loss. Blocks.
  float gradient_norm() const { return static_cast<float>(control().norm); }

 protected:
  using Value = Real<typename Ctx::Scalar>;
  using Array = Buffer<typename Ctx::BackendType, Value>;

  OptimizerBase(Ctx& ctx, const char* name, float lr, float clip_norm)
      : ctx_(&ctx),
        name_(name),
        clip_norm_(clip_norm),
        control_(ctx.backend(), ctx.budget(), "the optimizer's counters") {
    set_lr(lr);
    check_setting(name, "the clipping norm", clip_norm);
  }

  Ctx& context() const { return *ctx_; }

  /// Decides the coming step in the backend's memory, and adapts the loss scale.
  const kernel::StepControl<Value>* prepare_step(Value beta1 = 0, Value beta2 = 0) {
    ctx_->data_record().note_training(ctx_->parameters().size());
    control_.grow(1);
    ctx_->backend().prepare_step(kernel::StepPlan<Value>{.gradients = ctx_->gradients(),
                                                         .clip_norm = clip_norm_,
                                                         .beta1 = beta1,
                                                         .beta2 = beta2,
                                                         .scaler = ctx_->loss_scaler(),
                                                         .control = control_.span().data()});
    return control_.span().data();
  }

  /// Calls `update(offset, size)` for the parameters that the step must reach. Only weight decay
  /// would move the untrained ones, whose gradients are 0, so without it one call covers all.
  template <class Update>
  void for_each_run(float weight_decay, Update update) const {
    if (weight_decay == 0) {
      update(0, ctx_->parameters().size());
    } else {
      ctx_->parameter_groups().for_each_trained_run(update);
    }
  }

  template <class A>
  struct Named {
    const char* name;
    A* array;
  };

  OptimizerState save(std::span<const Named<const Array>> arrays) const {
    OptimizerState state{.numbers = {{"lr", lr_}, {"steps", static_cast<double>(steps())}}};
    for (const auto& [name, array] : arrays) {
      std::vector<Value> values(ctx_->parameters().size());
      ctx_->backend().copy(values.data(), array->span().data(), array->span().size_bytes());
      state.arrays[name].assign(values.begin(), values.end());
    }
    if (ctx_->loss_scaler() != nullptr) {
      const kernel::LossScaler scaler = download(ctx_->loss_scaler());
      state.numbers["loss_scale"] = scaler.scale;
      state.numbers["finite_steps"] = static_cast<double>(scaler.finite_steps);
      state.numbers["skipped_steps"] = static_cast<double>(scaler.skipped_steps);
    }
    return state;
  }

  /// Changes nothing unless all of `state` fits.
  void load(const OptimizerState& state, std::span<const Named<Array>> arrays) {
    check_arrays(state, arrays);
    const auto lr = static_cast<float>(number(state, "lr", 0, std::numeric_limits<float>::max()));
    const kernel::StepControl<Value> control{.steps = count(state, "steps")};
    // A run may resume in another precision, and then has no use for a scale, or starts afresh.
    const bool scaled = ctx_->loss_scaler() != nullptr && state.numbers.contains("loss_scale");
    kernel::LossScaler scaler = download(ctx_->loss_scaler());
    if (scaled) {
      scaler.scale = static_cast<float>(
          number(state, "loss_scale", kernel::LossScaler::least, kernel::LossScaler::most));
      scaler.finite_steps = count(state, "finite_steps");
      scaler.skipped_steps = count(state, "skipped_steps");
    }
    control_.grow(1);
    for (const auto& entry : arrays) entry.array->grow(ctx_->parameters().size());

    lr_ = lr;
    ctx_->backend().copy(control_.span().data(), &control, sizeof(control));
    if (scaled) ctx_->backend().copy(ctx_->loss_scaler(), &scaler, sizeof(scaler));
    for (const auto& [name, array] : arrays) {
      const std::vector<Value> values(state.arrays.at(name).begin(), state.arrays.at(name).end());
      ctx_->backend().copy(array->span().data(), values.data(), array->span().size_bytes());
    }
  }

 private:
  template <class U>
  U download(const U* from) const {
    U value;
    if (from != nullptr) ctx_->backend().copy(&value, from, sizeof(value));
    return value;
  }
  kernel::StepControl<Value> control() const { return download(control_.span().data()); }

  void check_arrays(const OptimizerState& state, std::span<const Named<Array>> arrays) const {
    const auto present = [&](const auto& entry) { return state.arrays.contains(entry.name); };
    if (state.arrays.size() != arrays.size() ||
        !std::all_of(arrays.begin(), arrays.end(), present)) {
      fail(name_, "::restore: the state is another kind of optimizer's; ",
           "resume with the optimizer and the momentum that saved it");
    }
    for (const auto& [name, values] : state.arrays) {
      if (values.size() == ctx_->parameters().size()) continue;
      fail(name_, "::restore: \"", name, "\" has ", values.size(), " values, but there are ",
           ctx_->parameters().size(), " parameters; make the model that was saved first");
    }
  }

  double number(const OptimizerState& state, const char* name, double least, double most) const {
    const auto found = state.numbers.find(name);
    if (found != state.numbers.end() && found->second >= least && found->second <= most) {
      return found->second;
    }
    fail(name_, "::restore: \"", name, "\" is missing, or not from ", least, " to ", most,
         "; pass what state() returned");
  }
  std::uint64_t count(const OptimizerState& state, const char* name) const {
    return static_cast<std::uint64_t>(number(state, name, 0, 0x1p53));
  }

  Ctx* ctx_;
  const char* name_;
  float lr_ = 0;
  float clip_norm_;
  Buffer<typename Ctx::BackendType, kernel::StepControl<Value>> control_;
};

/// The budget that an optimizer with this many arrays takes.
template <class Ctx>
std::size_t state_bytes(const Ctx& ctx, std::size_t arrays) {
  using Memory = typename Ctx::BackendType::Arena;
  return Memory::footprint(sizeof(kernel::StepControl<Real<typename Ctx::Scalar>>)) +
         (arrays * Memory::footprint(ctx.parameters().size_bytes()));
}

}  // namespace sagebrush::detail
