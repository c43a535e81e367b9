#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <span>

#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/spatial/workers.hpp"
#include "sagebrush/backend/spatial.hpp"

namespace sagebrush::detail::cpu {

/// Layer normalisation and its gradients. The backward pass works out each position's mean and
/// variance again, which costs less than a second pass over memory would.
class Normalization {
 public:
  Normalization(Executor& executor, const FloatReader& x, const kernel::Norm<float>& norm)
      : executor_(executor),
        x_(x),
        norm_(norm),
        channels_(x.layout().channels),
        positions_(x.layout().rows * x.layout().positions()),
        chunk_(ceil_div(256, channels_)),
        workers_(executor, {norm.gain.data(), 1, channels_}) {}

  [[gnu::noinline]] void forward(const FloatWriter& out) const {
    const std::size_t step = ceil_div(Executor::grain, channels_);
    const float* const gain = norm_.gain.data();
    const float* const bias = norm_.bias.data();
    workers_.run(ceil_div(positions_, step), chunk_ * channels_, 0,
                 [&](std::size_t task, float* y) {
                   for_chunks(task * step, step, [&](std::size_t first, std::size_t length) {
                     const float* const x = x_.read(first, length, y);
                     for (std::size_t at = 0; at < length; at += channels_) {
                       float* const z = y + at;
                       const float scale = centre(x + at, z);
                       for (std::size_t c = 0; c < channels_; ++c)
                         z[c] = (z[c] * scale * gain[c]) + bias[c];
                     }
                     out.write(y, first, length);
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
        const float* const x = x_.read(first, length, z);
        dy.copy(first, length, g);
        std::fill_n(sums, partial, 0.0F);
        for (std::size_t at = 0; at < length; at += channels_) {
          differentiate(centre(x + at, z + at), z + at, g + at, sums);
        }
        if (dx) dx.write(g, first, length);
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
  using Quad [[gnu::vector_size(16)]] = float;

  /// Calls `body(first element, elements)` for runs of whole positions among `count` from `first`.
  void for_chunks(std::size_t first, std::size_t count,
                  FunctionRef<void(std::size_t, std::size_t)> body) const {
    const std::size_t end = std::min(first + count, positions_);
    for (; first < end; first += chunk_) {
      body(first * channels_, std::min(chunk_, end - first) * channels_);
    }
  }

  /// The mean of `a * b` over the channels; of `a` alone if `b` is null.
  float mean(const float* a, const float* b = nullptr) const {
    const auto get = [](const float* from) {
      Quad quad;
      std::memcpy(&quad, from, sizeof(quad));
      return quad;
    };
    Quad sums{};
    std::size_t c = 0;
    for (; c + 4 <= channels_; c += 4) sums += b == nullptr ? get(a + c) : get(a + c) * get(b + c);
    float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (; c < channels_; ++c) sum += b == nullptr ? a[c] : a[c] * b[c];
    return sum / static_cast<float>(channels_);
  }

  /// Takes its mean from one position, and returns the factor that gives it a variance of 1.
  float centre(const float* x, float* z) const {
    const float middle = mean(x);
    for (std::size_t c = 0; c < channels_; ++c) z[c] = x[c] - middle;
    return 1 / std::sqrt(mean(z, z) + norm_.epsilon);
  }

  /// Turns one position's `g` from the output's gradient to the input's, and adds to `sums`.
  void differentiate(float scale, float* __restrict z, float* __restrict g,
                     float* __restrict sums) const {
    const float* const gain = norm_.gain.data();
    for (std::size_t c = 0; c < channels_; ++c) {
      z[c] *= scale;
      sums[c] += g[c] * z[c];
      sums[channels_ + c] += g[c];
      g[c] *= gain[c];
    }
    const float middle = mean(g);
    const float slope = mean(g, z);
    for (std::size_t c = 0; c < channels_; ++c) g[c] = (g[c] - middle - (slope * z[c])) * scale;
  }

  Executor& executor_;
  const FloatReader& x_;
  const kernel::Norm<float>& norm_;
  std::size_t channels_;
  std::size_t positions_;
  std::size_t chunk_;  // Positions that are converted together.
  Workers workers_;
};

}  // namespace sagebrush::detail::cpu
