#pragma once

// An optimizer updates every parameter of its context in one pass, and clears their gradients.
// Gradients of several backward passes add up until then.

#include <cmath>
#include <cstdint>
#include <limits>

#include "sagebrush/backend/buffer.hpp"
#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush {
namespace detail {

inline void check_setting(const char* name, double value,
                          double limit = std::numeric_limits<double>::infinity()) {
  if (value >= 0 && value < limit) return;
  fail(name, " is ", value, "; give a number of at least 0",
       std::isinf(limit) ? "" : text(" and below ", limit));
}

template <class Ctx>
using StateBuffer = Buffer<typename Ctx::BackendType, Real<typename Ctx::Scalar>>;

}  // namespace detail

struct SgdOptions {
  float lr = 0.01F;
  float momentum = 0;
  float weight_decay = 0;  ///< The L2 term, added to the gradient.
};

/// Stochastic gradient descent, as torch.optim.SGD.
template <class Ctx>
class Sgd {
 public:
  explicit Sgd(Ctx& ctx, const SgdOptions& options = {})
      : ctx_(&ctx), options_(options), velocity_(ctx.backend(), ctx.budget(), "SGD's velocities") {
    detail::check_setting("Sgd: the learning rate", options.lr);
    detail::check_setting("Sgd: the momentum", options.momentum, 1);
    detail::check_setting("Sgd: the weight decay", options.weight_decay);
  }

  void step() {
    if (options_.momentum != 0) velocity_.grow(ctx_->parameters().size());
    ctx_->backend().sgd(
        kernel::SgdStep<Real<typename Ctx::Scalar>>{.values = ctx_->parameters(),
                                                    .gradients = ctx_->gradients(),
                                                    .velocity = velocity_.span(),
                                                    .lr = options_.lr,
                                                    .momentum = options_.momentum,
                                                    .weight_decay = options_.weight_decay});
  }

 private:
  Ctx* ctx_;
  SgdOptions options_;
  detail::StateBuffer<Ctx> velocity_;
};

struct AdamOptions {
  float lr = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;  ///< The L2 term, added to the gradient.
};

/// Adam (Kingma and Ba, 2015), as torch.optim.Adam.
template <class Ctx>
class Adam {
 public:
  explicit Adam(Ctx& ctx, const AdamOptions& options = {})
      : ctx_(&ctx),
        options_(options),
        mean_(ctx.backend(), ctx.budget(), "Adam's moments"),
        square_(ctx.backend(), ctx.budget(), "Adam's moments") {
    detail::check_setting("Adam: the learning rate", options.lr);
    detail::check_setting("Adam: beta1", options.beta1, 1);
    detail::check_setting("Adam: beta2", options.beta2, 1);
    if (!std::isnormal(options.epsilon) || options.epsilon < 0) {
      detail::fail("Adam: epsilon is ", options.epsilon, "; give a small positive number");
    }
    detail::check_setting("Adam: the weight decay", options.weight_decay);
  }

  void step() {
    using R = Real<typename Ctx::Scalar>;
    mean_.grow(ctx_->parameters().size());
    square_.grow(ctx_->parameters().size());
    ++steps_;
    const auto correction = [this](double beta) {
      return static_cast<R>(1 / (1 - std::pow(beta, static_cast<double>(steps_))));
    };
    ctx_->backend().adam(kernel::AdamStep<R>{.values = ctx_->parameters(),
                                             .gradients = ctx_->gradients(),
                                             .mean = mean_.span(),
                                             .square = square_.span(),
                                             .lr = options_.lr,
                                             .beta1 = options_.beta1,
                                             .beta2 = options_.beta2,
                                             .epsilon = options_.epsilon,
                                             .weight_decay = options_.weight_decay,
                                             .mean_correction = correction(options_.beta1),
                                             .square_correction = correction(options_.beta2)});
  }

 private:
  Ctx* ctx_;
  AdamOptions options_;
  detail::StateBuffer<Ctx> mean_;
  detail::StateBuffer<Ctx> square_;
  std::uint64_t steps_ = 0;
};

}  // namespace sagebrush
