#pragma once

// An optimizer updates every trained parameter of its context, and clears their gradients.
// Gradients of several backward passes add up until then. In fp16 a step also divides them by the
// loss scale, is skipped if they overflowed, and adapts the scale. No step waits for the backend.

#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/detail/optimizer_base.hpp"

namespace sagebrush {

struct SgdOptions {
  float lr = 0.01F;
  float momentum = 0;
  float weight_decay = 0;  ///< The L2 term, added to the gradient.
  float clip_norm = 0;     ///< Scales all gradients down to at most this L2 norm. 0: never.
};

/// Stochastic gradient descent, as torch.optim.SGD.
template <class Ctx>
class Sgd : public detail::OptimizerBase<Ctx> {
  using Base = detail::OptimizerBase<Ctx>;
  using Array = typename Base::Array;

 public:
  explicit Sgd(Ctx& ctx, const SgdOptions& options = {})
      : Base(ctx, "Sgd", options.lr, options.clip_norm),
        options_(options),
        velocity_(ctx.backend(), ctx.budget(), "SGD's velocities") {
    detail::check_setting("Sgd", "the momentum", options.momentum, 1);
    detail::check_setting("Sgd", "the weight decay", options.weight_decay);
  }

  void step() {
    Ctx& ctx = this->context();
    if (options_.momentum != 0) velocity_.grow(ctx.parameters().size());
    const auto* const control = this->prepare_step();
    this->for_each_run(options_.weight_decay, [&](std::size_t offset, std::size_t size) {
      ctx.backend().sgd(kernel::SgdStep<typename Base::Value>{
          .values = ctx.parameters().subspan(offset, size),
          .gradients = ctx.gradients().subspan(offset, size),
          .velocity =
              options_.momentum != 0 ? velocity_.span().subspan(offset, size) : velocity_.span(),
          .lr = this->lr(),
          .momentum = options_.momentum,
          .weight_decay = options_.weight_decay,
          .control = control});
    });
  }

  /// With momentum, it has the array "velocity". Both block.
  OptimizerState state() const {
    const typename Base::template Named<const Array> velocity{"velocity", &velocity_};
    return this->save({&velocity, options_.momentum != 0 ? 1U : 0U});
  }
  void restore(const OptimizerState& state) {
    const typename Base::template Named<Array> velocity{"velocity", &velocity_};
    this->load(state, {&velocity, options_.momentum != 0 ? 1U : 0U});
  }

 private:
  SgdOptions options_;
  Array velocity_;
};

struct AdamOptions {
  float lr = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;  ///< The L2 term, added to the gradient, unless it is decoupled.
  /// AdamW (Loshchilov and Hutter, 2019): each step shrinks the weights by `lr * weight_decay`.
  bool decoupled = false;
  float clip_norm = 0;  ///< Scales all gradients down to at most this L2 norm. 0: never.
};

/// Adam (Kingma and Ba, 2015), as torch.optim.Adam or torch.optim.AdamW.
template <class Ctx>
class Adam : public detail::OptimizerBase<Ctx> {
  using Base = detail::OptimizerBase<Ctx>;
  using Array = typename Base::Array;

 public:
  explicit Adam(Ctx& ctx, const AdamOptions& options = {})
      : Base(ctx, "Adam", options.lr, options.clip_norm),
        options_(options),
        mean_(ctx.backend(), ctx.budget(), "Adam's moments"),
        square_(ctx.backend(), ctx.budget(), "Adam's moments") {
    detail::check_setting("Adam", "beta1", options.beta1, 1);
    detail::check_setting("Adam", "beta2", options.beta2, 1);
    if (!std::isnormal(options.epsilon) || options.epsilon < 0) {
      detail::fail("Adam: epsilon is ", options.epsilon, "; give a small positive number");
    }
    detail::check_setting("Adam", "the weight decay", options.weight_decay);
  }

  void step() {
    using R = typename Base::Value;
    Ctx& ctx = this->context();
    mean_.grow(ctx.parameters().size());
    square_.grow(ctx.parameters().size());
    const R decay = options_.weight_decay;
    const auto* const control = this->prepare_step(options_.beta1, options_.beta2);
    this->for_each_run(options_.weight_decay, [&](std::size_t offset, std::size_t size) {
      ctx.backend().adam(
          kernel::AdamStep<R>{.values = ctx.parameters().subspan(offset, size),
                              .gradients = ctx.gradients().subspan(offset, size),
                              .mean = mean_.span().subspan(offset, size),
                              .square = square_.span().subspan(offset, size),
                              .lr = this->lr(),
                              .beta1 = options_.beta1,
                              .beta2 = options_.beta2,
                              .epsilon = options_.epsilon,
                              .weight_decay = options_.decoupled ? 0 : decay,
                              .shrink = options_.decoupled ? 1 - (this->lr() * decay) : 1,
                              .control = control});
    });
  }

  /// It has the arrays "mean" and "square". Both block.
  OptimizerState state() const {
    using Entry = typename Base::template Named<const Array>;
    return this->save(std::array{Entry{"mean", &mean_}, Entry{"square", &square_}});
  }
  void restore(const OptimizerState& state) {
    using Entry = typename Base::template Named<Array>;
    this->load(state, std::array{Entry{"mean", &mean_}, Entry{"square", &square_}});
  }

 private:
  AdamOptions options_;
  Array mean_;
  Array square_;
};

/// What an optimizer with these options takes from the context's budget at its first step.
template <class Ctx>
std::size_t optimizer_bytes(const Ctx& ctx, const SgdOptions& options) {
  return detail::state_bytes(ctx, options.momentum != 0 ? 1 : 0);
}
template <class Ctx>
std::size_t optimizer_bytes(const Ctx& ctx, const AdamOptions& /*options*/) {
  return detail::state_bytes(ctx, 2);
}

}  // namespace sagebrush
