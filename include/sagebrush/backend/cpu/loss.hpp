#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/sums.hpp"
#include "sagebrush/core/targets.hpp"

namespace sagebrush::detail::cpu {

/// The log of a row's softmax. The largest logit is taken out first, so nothing overflows.
template <class T>
class LogSoftmax {
 public:
  explicit LogSoftmax(std::span<const T> logits)
      : logits_(logits), largest_(*std::max_element(logits.begin(), logits.end())) {
    float sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest_);
    log_sum_ = std::log(sum);
  }

  float operator[](std::size_t c) const { return (logits_[c] - largest_) - log_sum_; }

 private:
  std::span<const T> logits_;
  float largest_;
  float log_sum_;
};

/// An exponential takes about as long as streaming this many elements.
inline constexpr std::size_t exp_cost = 8;

template <class T>
float cross_entropy(Executor& executor, Rows<const T> logits, const kernel::Classes& classes) {
  const std::span<const Label> labels = classes.labels;
  executor.scratch.reset();
  const std::span<float> losses = allocate<float>(executor.scratch, logits.count);
  executor.for_ranges(
      logits.count, logits.width * exp_cost, [&](std::size_t first, std::size_t end) {
        for (std::size_t i = first; i < end; ++i) {
          const auto label = static_cast<std::size_t>(labels[i]);
          losses[i] =
              labels[i] < 0 ? 0 : -classes.share<float>(i) * LogSoftmax<T>(logits[i])[label];
        }
      });
  return static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0));
}

template <class T>
void cross_entropy_backward(Executor& executor, Rows<const T> logits,
                            const kernel::Classes& classes, float upstream, Sink<T> sink) {
  const std::span<const Label> labels = classes.labels;
  const Rows<T> dx = sink.view.by_node();
  executor.for_ranges(logits.count, logits.width * exp_cost,
                      [&](std::size_t first, std::size_t end) {
                        for (std::size_t i = first; i < end; ++i) {
                          if (!sink.accumulate) std::fill_n(dx[i].data(), dx.width, T{});
                          if (labels[i] < 0) continue;
                          const LogSoftmax<T> log_softmax(logits[i]);
                          const float factor = upstream * classes.share<float>(i);
                          for (std::size_t c = 0; c < dx.width; ++c) {
                            const float target = std::cmp_equal(c, labels[i]) ? 1 : 0;
                            dx[i][c] = T(dx[i][c] + (factor * (std::exp(log_softmax[c]) - target)));
                          }
                        }
                      });
}

/// Row i's part in a mean over the targets that are present.
inline float share_of(const Targets& targets, std::size_t i) {
  return (targets.weights().empty() ? 1 : targets.weights()[i]) /
         static_cast<float>(targets.divisor());
}

inline float cost(kernel::Penalty penalty, float x, float target) {
  if (penalty == kernel::Penalty::squared) return (x - target) * (x - target);
  return (std::max(x, 0.0F) - (x * target)) + std::log1p(std::exp(-std::abs(x)));
}

inline float slope(kernel::Penalty penalty, float x, float target) {
  if (penalty == kernel::Penalty::squared) return 2 * (x - target);
  return (1 / (1 + std::exp(-x))) - target;
}

template <class T>
float target_loss(Executor& executor, Rows<const T> x, const Targets& targets,
                  kernel::Penalty penalty) {
  const auto sum_rows = [&](std::size_t first, std::size_t end) {
    double sum = 0;
    for (std::size_t i = first; i < end; ++i) {
      for (std::size_t c = 0; c < x.width; ++c) {
        const float target = targets[i][c];
        if (!std::isnan(target)) sum += share_of(targets, i) * cost(penalty, x[i][c], target);
      }
    }
    return sum;
  };
  return static_cast<float>(sum_of_ranges(executor, x.count, x.width * exp_cost, sum_rows));
}

template <class T>
void target_loss_backward(Executor& executor, Rows<const T> x, const Targets& targets,
                          kernel::Penalty penalty, float upstream, Sink<T> sink) {
  const Rows<T> dx = sink.view.by_node();
  executor.for_ranges(x.count, x.width * exp_cost, [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      if (!sink.accumulate) std::fill_n(dx[i].data(), dx.width, T{});
      for (std::size_t c = 0; c < x.width; ++c) {
        const float target = targets[i][c];
        if (std::isnan(target)) continue;
        dx[i][c] =
            T(dx[i][c] + (upstream * share_of(targets, i) * slope(penalty, x[i][c], target)));
      }
    }
  });
}

}  // namespace sagebrush::detail::cpu
