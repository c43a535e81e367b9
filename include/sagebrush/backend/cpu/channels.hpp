#pragma once

// Kernels over the channels of each position, and rectifiers. They are bound by memory, so the
// baseline's vectors serve every processor.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <span>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/backend/cpu/simd/baseline.hpp"
#include "sagebrush/backend/edge_arguments.hpp"

namespace sagebrush::detail::cpu {

/// Calls `body(at, length)` for the stretches of `[first, end)`.
template <class Body>
void for_each_stretch(std::size_t first, std::size_t end, Body body) {
  for (; first < end; first += stretch_size) body(first, std::min(stretch_size, end - first));
}

[[gnu::always_inline]] inline float dot_floats(const float* a, const float* b, std::size_t length) {
  using baseline::load;
  constexpr std::size_t lanes = baseline::lanes;
  baseline::Vec even{};
  baseline::Vec odd{};
  std::size_t i = 0;
  for (; i + (2 * lanes) <= length; i += 2 * lanes) {
    even += load(a + i) * load(b + i);
    odd += load(a + i + lanes) * load(b + i + lanes);
  }
  even += odd;
  float sum = (even[0] + even[2]) + (even[1] + even[3]);
  for (; i < length; ++i) sum += a[i] * b[i];
  return sum;
}

template <class T>
double dot_rows(const Microkernels& micro, const T* a, const T* b, std::size_t length) {
  Room<T> left;
  Room<T> right;
  double sum = 0;
  for_each_stretch(0, length, [&](std::size_t at, std::size_t count) {
    sum += dot_floats(widen(micro, a + at, count, left.data()),
                      widen(micro, b + at, count, right.data()), count);
  });
  return sum;
}

/// `out += factor * x`, for runs too short to repay a microkernel's call.
[[gnu::always_inline]] inline void add_scaled(const float* x, float factor, std::size_t length,
                                              float* out) {
  std::size_t i = 0;
  for (; i + baseline::lanes <= length; i += baseline::lanes)
    baseline::store(out + i, baseline::load(out + i) + (factor * baseline::load(x + i)));
  for (; i < length; ++i) out[i] += factor * x[i];
}

/// `exp(min(x, 0)) - 1`, as `2^n (exp(r) - 1) + (2^n - 1)` with r near 0, where a series is exact.
inline baseline::Vec negative_expm1(baseline::Vec x) {
  using baseline::Vec;
  using Integers [[gnu::vector_size(sizeof(Vec))]] = std::int32_t;
  x = baseline::at_least(baseline::splat(-30), x > 0 ? Vec{} : x);
  const auto whole = __builtin_convertvector((x * std::numbers::log2e_v<float>)-0.5F, Integers);
  const auto n = __builtin_convertvector(whole, Vec);
  constexpr float short_ln2 = 355.0F / 512;  // Its multiples are exact.
  constexpr auto excess = static_cast<float>(short_ln2 - std::numbers::ln2);
  const Vec r = (x - (n * short_ln2)) + (n * excess);
  Vec series = baseline::splat(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1.0F})
    series = (series * r) + term;
  const auto bits = (__builtin_convertvector(whole, baseline::Words) + 127U) << 23U;
  Vec power;
  std::memcpy(&power, &bits, sizeof(power));
  return (power * series * r) + (power - 1);
}

inline void rectify_floats(kernel::Rectifier f, const float* x, std::size_t length, float* out) {
  baseline::for_each_vector(0, length, [=](auto at) {
    const baseline::Vec v = at.get(x);
    at.put(out, v > 0 ? v : f.slope * (f.exponential ? negative_expm1(v) : v));
  });
}

inline void rectify_floats_backward(kernel::Rectifier f, const float* y, const float* dy,
                                    std::size_t length, float* dx) {
  baseline::for_each_vector(0, length, [=](auto at) {
    const baseline::Vec v = at.get(y);
    const baseline::Vec g = at.get(dy);
    at.put(dx, v > 0 ? g : g * (f.slope + (f.exponential ? v : baseline::Vec{})));
  });
}

/// `out = rectifier(x)`; or, given `dy`, the gradient at the input whose output was `x`.
template <class T>
void rectify(Executor& executor, kernel::Rectifier f, const T* x, const T* dy, Sink<T> out) {
  executor.for_ranges(out.view.layout.size(), 2, [&](std::size_t first, std::size_t end) {
    std::array<Room<T>, 2> room;
    Uninitialised<float> result;
    for_each_stretch(first, end, [&](std::size_t at, std::size_t length) {
      const float* const in = widen(executor.micro, x + at, length, room[0].data());
      if (dy == nullptr) {
        rectify_floats(f, in, length, result.data());
      } else {
        rectify_floats_backward(f, in, widen(executor.micro, dy + at, length, room[1].data()),
                                length, result.data());
      }
      narrow(executor.micro, result.data(), length, out.view.data + at, out.accumulate);
    });
  });
}

/// Calls `body(position)` for each position of each row.
inline void for_each_position(Executor& executor, const Layout& layout,
                              FunctionRef<void(std::size_t position)> body) {
  executor.for_ranges(layout.rows * layout.positions(), layout.channels,
                      [&](std::size_t first, std::size_t end) {
                        for (std::size_t p = first; p < end; ++p) body(p);
                      });
}

/// Writes or adds `p * a + q * b` to `out`. `b` may be null.
template <class T, class B>
void combine(const Microkernels& micro, float p, const T* a, float q, const B* b, std::span<T> out,
             bool accumulate) {
  Room<T> room;
  Uninitialised<float> sum;
  for_each_stretch(0, out.size(), [&](std::size_t at, std::size_t length) {
    std::fill_n(sum.data(), length, 0.0F);
    add_scaled(widen(micro, a + at, length, room.data()), p, length, sum.data());
    if (b != nullptr) add_scaled(widen(micro, b + at, length, room.data()), q, length, sum.data());
    narrow(micro, sum.data(), length, out.data() + at, accumulate);
  });
}

/// A task takes some channels down all the rows, so there are no partial sums to merge.
template <class T>
void sum_positions(Executor& executor, Rows<const T> dy, std::span<float> out) {
  constexpr std::size_t columns = 32;
  constexpr std::size_t group = 64;  // Rows that are summed in float.
  executor.for_tasks(ceil_div(dy.width, columns), [&](std::size_t task, std::size_t /*thread*/) {
    const std::size_t at = task * columns;
    const std::size_t length = std::min(columns, dy.width - at);
    std::array<double, columns> total{};
    Room<T, columns> room;
    for (std::size_t first = 0; first < dy.count; first += group) {
      std::array<float, columns> sum{};
      for (std::size_t p = first; p < std::min(first + group, dy.count); ++p)
        add_scaled(widen(executor.micro, &dy[p][at], length, room.data()), 1, length, sum.data());
      for (std::size_t i = 0; i < length; ++i) total[i] += sum[i];
    }
    for (std::size_t i = 0; i < length; ++i) out[at + i] += static_cast<float>(total[i]);
  });
}

/// `out = x / max(|x|, epsilon)`; or, given `dy`, its gradient.
template <class T>
void l2_normalize(Executor& executor, const T* x, const T* dy, float epsilon, Sink<T> out) {
  const Rows<T> to = out.view.by_position();
  for_each_position(executor, out.view.layout, [&](std::size_t p) {
    const T* const row = x + (p * to.width);
    const double square = dot_rows(executor.micro, row, row, to.width);
    const double norm = std::max<double>(std::sqrt(square), epsilon);
    const auto scale = static_cast<float>(1 / norm);
    if (dy == nullptr) {
      combine<T, T>(executor.micro, scale, row, 0, nullptr, to[p], false);
      return;
    }
    const T* const gradient = dy + (p * to.width);
    const double along =
        norm > epsilon ? dot_rows(executor.micro, row, gradient, to.width) / square : 0;
    combine(executor.micro, scale, gradient, static_cast<float>(-along / norm), row, to[p],
            out.accumulate);
  });
}

}  // namespace sagebrush::detail::cpu
