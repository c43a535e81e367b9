#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/backend/detail/buffer.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush::detail {

/// The losses of the steps that a backend has queued. Reading one would wait for all of them, so
/// they add up in its memory, and are read together.
///
/// The sum of step i, counting from 1, is element i. A backend with `queue_loss` counts the steps
/// in element 0, so that its kernel has the same arguments in every step.
template <class Ctx>
class LossQueue {
  using B = typename Ctx::BackendType;
  using R = Real<typename Ctx::Scalar>;
  static constexpr bool counts_steps = requires { &B::queue_loss; };

 public:
  explicit LossQueue(Ctx& ctx)
      : ctx_(ctx),
        backend_(ctx.backend()),
        losses_(backend_, ctx.budget(), "the losses"),
        counts_(backend_, ctx.budget(), "the losses") {
    if constexpr (requires { B::queued_steps; }) capacity_ = B::queued_steps;
    losses_.grow(capacity_ + 1);
  }

  void add(const Loss<Ctx>& loss) {
    if constexpr (counts_steps) {
      backend_.queue_loss(loss.values().data, !std::exchange(has_loss_, true), losses_.span());
    } else {
      backend_.add(loss.values(), Sink<R>{{&losses_.span()[steps_ + 1], {1, 1}}, true});
    }
  }

  /// The same for the sizes of batches that only the device knows.
  void add_counts([[maybe_unused]] std::span<const float> counts) {
    if constexpr (std::is_same_v<R, float>) {
      counts_.grow(counts.size());
      const Layout layout{1, counts.size()};
      backend_.add(TensorView<const R>{counts.data(), layout},
                   Sink<R>{{counts_.span().data(), layout}, true});
    }
  }

  /// Returns whether it is full.
  bool end_step() {
    if constexpr (counts_steps) {
      if (!std::exchange(has_loss_, false)) backend_.queue_loss(nullptr, true, losses_.span());
    }
    return ++steps_ == capacity_;
  }

  std::vector<double> take() {
    if constexpr (requires { backend_.accelerator(); }) show_nan_weights();
    has_loss_ = false;
    const std::vector<R> taken = drain(losses_.span(), 1, std::exchange(steps_, 0));
    return {taken.begin(), taken.end()};
  }

  std::vector<float> take_counts() {
    if (counts_.span().empty()) return {};
    return drain(counts_.span(), 0, counts_.span().size());
  }

 private:
  /// A GPU's ReLU may hide a NaN from the loss, but not from the weights. So this adds 0 times the
  /// largest weight to the last loss.
  void show_nan_weights() {
    const std::span<R> weights = ctx_.parameters();
    if (steps_ == 0 || weights.empty()) return;
    largest_.grow(1);
    const TensorView<R> largest{largest_.span().data(), {1, 1}};
    backend_.pool(TensorView<const R>{weights.data(), {1, 1, {1, 1, weights.size()}}}, Reduce::max,
                  largest);
    backend_.scale(largest, {0}, Sink<R>{{&losses_.span()[steps_], {1, 1}}, true});
  }

  template <class U>
  std::vector<U> drain(std::span<U> sums, std::size_t first, std::size_t count) {
    std::vector<U> taken(count);
    backend_.copy(taken.data(), sums.data() + first, count * sizeof(U));
    backend_.zero(sums.data(), sums.size_bytes());
    return taken;
  }

  Ctx& ctx_;
  B& backend_;
  Buffer<B, R> losses_;
  Buffer<B, float> counts_;
  Buffer<B, R> largest_{backend_, ctx_.budget(), "the losses"};
  std::size_t capacity_ = 1;
  std::size_t steps_ = 0;
  bool has_loss_ = false;  // In this step.
};

}  // namespace sagebrush::detail
