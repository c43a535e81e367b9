#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/weight_gradient.hpp"

namespace sagebrush::detail::cpu {

/// The scratch arena, held to what the planner sets aside for a layer with these weights.
class Workers {
 public:
  Workers(Executor& executor, Rows<const float> weight) : executor_(executor), weight_(weight) {
    executor.scratch.reset();
  }

  /// In floats, whatever the number of threads.
  std::size_t assured() const { return allowed(1); }

  /// Calls `body(task, buffer)` for each task, on as many threads as have room for a buffer of
  /// `floats` beside the `shared` floats already taken. A buffer starts as zeros.
  void run(std::size_t tasks, std::size_t floats, std::size_t shared,
           FunctionRef<void(std::size_t task, float* buffer)> body) const {
    const std::size_t threads = executor_.pool.size();
    const std::size_t stride = round_up(floats, 16);
    const std::size_t room = allowed(threads) - std::min(shared, allowed(threads));
    const std::size_t workers = std::clamp<std::size_t>(room / stride, 1, threads);
    float* const buffers = allocate<float>(executor_.scratch, workers * stride).data();
    std::atomic<std::size_t> next = 0;
    executor_.for_tasks(std::min(workers, tasks), [&](std::size_t worker, std::size_t) {
      float* const buffer = buffers + (worker * stride);
      std::fill_n(buffer, floats, 0.0F);
      for (std::size_t task = next++; task < tasks; task = next++) body(task, buffer);
    });
  }

 private:
  std::size_t allowed(std::size_t threads) const {
    return WeightGradient<float>::scratch_bytes(weight_.count, weight_.width, threads) /
           sizeof(float);
  }

  Executor& executor_;
  Rows<const float> weight_;
};

}  // namespace sagebrush::detail::cpu
