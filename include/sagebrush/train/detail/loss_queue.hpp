#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "sagebrush/backend/detail/buffer.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush::detail {

/// The losses of the steps that a backend has queued. Reading one would wait for all of them, so
/// they add up in its memory, and are read together.
template <class Ctx>
class LossQueue {
  using B = typename Ctx::BackendType;
  using R = Real<typename Ctx::Scalar>;

 public:
  explicit LossQueue(Ctx& ctx)
      : backend_(ctx.backend()), losses_(backend_, ctx.budget(), "the losses") {
    if constexpr (requires { B::queued_steps; }) losses_.grow(B::queued_steps);
    losses_.grow(1);
  }

  void add(const Loss<Ctx>& loss) {
    backend_.add(loss.values(), Sink<R>{{&losses_.span()[steps_], {1, 1}}, true});
  }

  /// Returns whether it is full.
  bool end_step() { return ++steps_ == losses_.span().size(); }

  std::vector<double> take() {
    std::vector<R> taken(std::exchange(steps_, 0));
    backend_.copy(taken.data(), losses_.span().data(), taken.size() * sizeof(R));
    backend_.zero(losses_.span().data(), losses_.span().size_bytes());
    return {taken.begin(), taken.end()};
  }

 private:
  B& backend_;
  Buffer<B, R> losses_;
  std::size_t steps_ = 0;
};

}  // namespace sagebrush::detail
