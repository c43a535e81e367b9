#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/spatial/microkernels.hpp"
#include "sagebrush/backend/cpu/spatial/workers.hpp"
#include "sagebrush/backend/spatial.hpp"

namespace sagebrush::detail::cpu {

/// Layer normalisation and its gradients. The backward pass works out each position's mean and
/// variance again, which costs less than a second pass over memory would.
class Normalization {
 public:
  Normalization(Executor& executor, const ConvolutionMicrokernels& kernels, const FloatReader& x,
                const kernel::Norm<float>& norm)
      : executor_(executor),
        kernels_(kernels),
        x_(x),
        norm_(norm),
        channels_(x.layout().channels),
        positions_(x.layout().rows * x.layout().positions()),
        chunk_(std::min(round_up(ceil_div(stretch_size, channels_), 4), NormRun::most_positions)),
        workers_(executor, {norm.gain.data(), 1, channels_}) {}

  [[gnu::noinline]] void forward(const FloatWriter& out) const {
    const std::size_t step = ceil_div(Executor::grain, channels_);
    workers_.run(
        ceil_div(positions_, step), chunk_ * channels_, 0, [&](std::size_t task, float* room) {
          for_chunks(task * step, step, [&](std::size_t first, std::size_t length) {
            const NormRun run = run_of(x_.read(first, length, room), length, out, first, room);
            kernels_.normalize(run, norm_.bias.data());
            if (run.out == room) out.write(room, first, length);
          });
        });
  }

  [[gnu::noinline]] void backward(const FloatReader& dy, const FloatWriter& dx) const {
    // Each slab of positions has a partial: the gain's gradient, and then the bias's.
    const std::size_t partial = round_up(2 * channels_, 16);
    const std::size_t most = std::clamp<std::size_t>(workers_.assured() / 2 / partial, 1, 128);
    const std::size_t step =
        std::max(ceil_div(positions_, most), ceil_div(Executor::grain, channels_));
    const std::size_t slabs = ceil_div(positions_, step);
    if (slabs == 0) return;
    const std::span<float> partials = allocate<float>(executor_.scratch, slabs * partial);
    const std::size_t room = chunk_ * channels_;
    workers_.run(slabs, (2 * room) + partial, partials.size(), [&](std::size_t slab, float* z) {
      float* const g = z + room;
      float* const sums = g + room;
      for_chunks(slab * step, step, [&](std::size_t first, std::size_t length) {
        const NormRun run = run_of(x_.read(first, length, z), length, dx, first, g);
        std::fill_n(sums, partial, 0.0F);
        kernels_.normalize_backward(run, dy.read(first, length, g), sums);
        if (dx && run.out == g) dx.write(g, first, length);
        executor_.micro.scale(
            {sums, &partials[slab * partial], partial, first != slab * step * channels_}, 1);
      });
    });
    for (std::size_t slab = 1; slab < slabs; ++slab) {
      executor_.micro.scale({&partials[slab * partial], partials.data(), partial, true}, 1);
    }
    executor_.micro.scale({partials.data(), norm_.gain_gradient.data(), channels_, true}, 1);
    executor_.micro.scale({&partials[channels_], norm_.bias_gradient.data(), channels_, true}, 1);
  }

 private:
  /// Calls `body(first element, elements)` for runs of whole positions among `count` from `first`.
  void for_chunks(std::size_t first, std::size_t count,
                  FunctionRef<void(std::size_t, std::size_t)> body) const {
    const std::size_t end = std::min(first + count, positions_);
    for (; first < end; first += chunk_) {
      body(first * channels_, std::min(chunk_, end - first) * channels_);
    }
  }

  /// The result goes straight to `out` from element `first` on if that holds floats, and otherwise
  /// to `room`.
  // NOLINTNEXTLINE(readability-non-const-parameter): the microkernel writes to it
  NormRun run_of(const float* x, std::size_t length, const FloatWriter& out, std::size_t first,
                 float* room) const {
    const bool is_direct = out.floats() != nullptr;
    return {.x = x,
            .out = is_direct ? out.floats() + first : room,
            .positions = length / channels_,
            .channels = channels_,
            .gain = norm_.gain.data(),
            .epsilon = norm_.epsilon,
            .accumulate = is_direct && out.accumulates(),
            .ahead = x_.lookahead(first + length, length)};
  }

  Executor& executor_;
  const ConvolutionMicrokernels& kernels_;
  const FloatReader& x_;
  const kernel::Norm<float>& norm_;
  std::size_t channels_;
  std::size_t positions_;
  std::size_t chunk_;  // Positions for one call of a microkernel, which takes four at a time.
  Workers workers_;
};

}  // namespace sagebrush::detail::cpu
