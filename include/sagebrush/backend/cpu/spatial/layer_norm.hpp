#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "sagebrush/backend/cpu/quads.hpp"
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
                       for_each_quad(channels_, [=](auto c) {
                         c.put(z, (c.get(z) * scale * c.get(gain)) + c.get(bias));
                       });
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
  /// Calls `body(first element, elements)` for runs of whole positions among `count` from `first`.
  void for_chunks(std::size_t first, std::size_t count,
                  FunctionRef<void(std::size_t, std::size_t)> body) const {
    const std::size_t end = std::min(first + count, positions_);
    for (; first < end; first += chunk_) {
      body(first * channels_, std::min(chunk_, end - first) * channels_);
    }
  }

  template <class Term>
  float mean(Term term) const {
    return sum_quads(channels_, term) / static_cast<float>(channels_);
  }

  /// Takes its mean from one position, and returns the factor that gives it a variance of 1.
  float centre(const float* x, float* z) const {
    const float middle = mean([=](auto c) { return c.get(x); });
    const float variance = mean([=](auto c) {
      const auto centred = c.get(x) - middle;
      c.put(z, centred);
      return centred * centred;
    });
    return 1 / std::sqrt(variance + norm_.epsilon);
  }

  /// Turns one position's `g` from the output's gradient to the input's, and adds to `sums`.
  void differentiate(float scale, float* z, float* g, float* sums) const {
    const float* const gain = norm_.gain.data();
    float* const bias_sums = sums + channels_;
    const float middle = mean([=](auto c) {
      const auto normal = c.get(z) * scale;
      const auto given = c.get(g);
      const auto gained = given * c.get(gain);
      c.put(z, normal);
      c.put(sums, c.get(sums) + (given * normal));
      c.put(bias_sums, c.get(bias_sums) + given);
      c.put(g, gained);
      return gained;
    });
    const float slope = mean([=](auto c) { return c.get(g) * c.get(z); });
    for_each_quad(channels_,
                  [=](auto c) { c.put(g, (c.get(g) - middle - (slope * c.get(z))) * scale); });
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
