#include <algorithm>
#include <utility>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"
#include "sagebrush/cuda/kernels/reduce.cuh"

namespace sagebrush::detail::gpu {
namespace {

__global__ void squares_kernel(const float* values, PackedRange<4> range, double* sums) {
  double sum = 0;
  range.for_each([&](auto size, std::size_t index) {
    constexpr unsigned n = decltype(size)::value;
    const Floats<n> pack = load<n>(values + index);
#pragma unroll
    for (unsigned i = 0; i < n; ++i) sum += double{pack[i]} * pack[i];
  });
  sum = block_reduce(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

/// One warp.
__global__ void decide_kernel(std::span<const double> sums, kernel::StepPlan<float> plan) {
  double sum = 0;
  for (std::size_t i = threadIdx.x; i < sums.size(); i += warp_size) sum += sums[i];
  sum = warp_reduce(sum);
  if (threadIdx.x == 0) plan.decide(sum);
}

/// The gradients that a step uses, which it leaves as zeros.
template <unsigned N, class Step>
__device__ Floats<N> take_gradients(const Step& step, std::size_t index, const Floats<N>& values) {
  Floats<N> gradients = load<N>(&step.gradients[index]);
  store(&step.gradients[index], Floats<N>{});
#pragma unroll
  for (unsigned i = 0; i < N; ++i) {
    gradients[i] = (gradients[i] * step.control->factor) + (step.weight_decay * values[i]);
  }
  return gradients;
}

__global__ void sgd_kernel(kernel::SgdStep<float> step, const StepRates* rates,
                           PackedRange<4> range) {
  range.for_each([&](auto size, std::size_t index) {
    constexpr unsigned n = decltype(size)::value;
    Floats<n> values = load<n>(&step.values[index]);
    Floats<n> direction = take_gradients(step, index, values);
    if (step.control->skip) return;
    if (!step.velocity.empty()) {
      const Floats<n> velocity = load<n>(&step.velocity[index]);
#pragma unroll
      for (unsigned i = 0; i < n; ++i) direction[i] += step.momentum * velocity[i];
      store(&step.velocity[index], direction);
    }
#pragma unroll
    for (unsigned i = 0; i < n; ++i) values[i] -= rates->lr * direction[i];
    store(&step.values[index], values);
  });
}

__global__ void adam_kernel(kernel::AdamStep<float> step, const StepRates* rates,
                            PackedRange<4> range) {
  const kernel::StepControl<float> control = *step.control;
  range.for_each([&](auto size, std::size_t index) {
    constexpr unsigned n = decltype(size)::value;
    Floats<n> values = load<n>(&step.values[index]);
    Floats<n> mean = load<n>(&step.mean[index]);
    Floats<n> square = load<n>(&step.square[index]);
    const Floats<n> gradients = take_gradients(step, index, values);
    if (control.skip) return;
#pragma unroll
    for (unsigned i = 0; i < n; ++i) {
      mean[i] = (step.beta1 * mean[i]) + ((1 - step.beta1) * gradients[i]);
      square[i] = (step.beta2 * square[i]) + ((1 - step.beta2) * gradients[i] * gradients[i]);
      values[i] = (values[i] * rates->shrink) -
                  (rates->lr * mean[i] * control.mean_correction /
                   (sqrtf(square[i] * control.square_correction) + step.epsilon));
    }
    store(&step.values[index], values);
    store(&step.mean[index], mean);
    store(&step.square[index], square);
  });
}

}  // namespace

void prepare_step(Engine& engine, const kernel::StepPlan<float>& plan) {
  const Engine::Call call(engine, "prepare_step");
  constexpr std::size_t threads = 256;
  constexpr std::size_t most_blocks = 1024;
  const PackedRange<4> range(plan.needs_norm() ? plan.gradients.size() : 0,
                             are_aligned(plan.gradients.data()));
  const std::span<double> sums =
      engine.temporary<double>(std::min(ceil_div(range.items, 4 * threads), most_blocks));
  launch("the gradients' norm", squares_kernel, grid_for(sums.size() * threads, threads),
         engine.stream, plan.gradients.data(), range, sums.data());
  launch("prepare_step", decide_kernel, {1, warp_size}, engine.stream, sums, plan);
}

void sgd(Engine& engine, kernel::SgdStep<float> step) {
  const Engine::Call call(engine, "sgd");
  const PackedRange<4> range(
      step.values.size(),
      are_aligned(step.values.data(), step.gradients.data(), step.velocity.data()));
  const StepRates* const rates = engine.keep({std::exchange(step.lr, 0.0F)});
  launch("sgd", sgd_kernel, grid_for(range.items), engine.stream, step, rates, range);
}

void adam(Engine& engine, kernel::AdamStep<float> step) {
  const Engine::Call call(engine, "adam");
  const PackedRange<4> range(
      step.values.size(),
      are_aligned(step.values.data(), step.gradients.data(), step.mean.data(), step.square.data()));
  const StepRates* const rates =
      engine.keep({std::exchange(step.lr, 0.0F), std::exchange(step.shrink, 1.0F)});
  launch("adam", adam_kernel, grid_for(range.items), engine.stream, step, rates, range);
}

}  // namespace sagebrush::detail::gpu
