#pragma once

// Products through cuBLAS. Rows go in slabs, so that temporaries are bounded and stay in the L2
// cache, and so that no count outgrows cuBLAS's integers.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <type_traits>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"

namespace sagebrush::detail::gpu {

template <class T>
Rows<T> slab_of(Rows<T> matrix, std::size_t first, std::size_t most) {
  return {matrix.data + (first * matrix.width), std::min(most, matrix.count - first), matrix.width};
}

/// The rows of a slab, a multiple of 8 so that slabs are aligned alike. Each takes
/// `temporary_bytes`, and has `width` elements in its widest matrix.
inline std::size_t slab_rows(const Engine& engine, std::size_t width, std::size_t temporary_bytes) {
  std::size_t rows = std::size_t{std::numeric_limits<int>::max()} / width;
  if (temporary_bytes != 0) rows = std::min(rows, engine.work_bytes() / temporary_bytes);
  return std::max<std::size_t>(rows / 8, 1) * 8;
}

template <class T>
std::size_t widest_matrix(std::span<const kernel::Term<T>> terms, std::size_t outputs) {
  for (const auto& term : terms) outputs = std::max(outputs, term.input.layout.channels);
  return outputs;
}

/// Master weights as Ts, aligned for tensor cores: themselves, or a copy in `room`, which a call
/// with `is_filled` finds there.
template <class T>
Rows<const T> weights_as(Engine& engine, Rows<const float> weights, T* room, bool is_filled) {
  if constexpr (std::is_same_v<T, float>) {
    if (are_aligned(weights.data)) return weights;
  }
  if (!is_filled) elementwise(engine, weights.data, weights.size(), {}, room);
  return {room, weights.count, weights.width};
}

/// Adds terms' products up. Halves are summed in a temporary of floats, and so are rounded once.
template <class T>
void linear(Engine& engine, std::span<const kernel::Term<T>> terms,
            const kernel::Epilogue<T>& epilogue, Rows<T> out) {
  const Engine::Call call(engine, "linear");
  const bool has_epilogue = !epilogue.bias.empty() || epilogue.relu || epilogue.dropout.rate != 0;
  const bool in_place = std::is_same_v<T, float> || (terms.size() == 1 && !has_epilogue);
  const std::size_t slab =
      slab_rows(engine, widest_matrix(terms, out.width), in_place ? 0 : out.width * sizeof(float));
  float* const sums =
      engine.temporary<float>(in_place ? 0 : std::min(slab, out.count) * out.width).data();

  // Every term's weights, each at a multiple of 16 bytes.
  const auto padded = [](const auto& term) { return round_up(term.weight.size(), 8); };
  std::size_t size = 0;
  for (const auto& term : terms) size += padded(term);
  T* const weights = engine.temporary<T>(size).data();
  const kernel::Dropout mask = engine.mirror(epilogue.dropout);

  for (std::size_t first = 0; first < out.count; first += slab) {
    const Rows<T> y = slab_of(out, first, slab);
    T* copy = weights;
    for (const auto& term : terms) {
      const Rows<const T> w = weights_as(engine, term.weight, copy, first != 0);
      const Rows<const T> x = slab_of(term.input.by_position(), first, slab);
      const GemmOptions options{
          .transpose_b = true, .accumulate = copy != weights, .tf32 = engine.tf32};
      if (in_place) {
        engine.blas.gemm(x, w, y, options);
      } else {
        engine.blas.gemm(x, w, Rows<float>{sums, y.count, y.width}, options);
      }
      copy += padded(term);
    }
    if (in_place && !has_epilogue) continue;
    elementwise(
        engine, in_place ? In(y.data) : In(sums), y.size(),
        {.bias = epilogue.bias, .relu = epilogue.relu, .dropout = mask, .first = first * out.width},
        y.data);
  }
}

template <class T>
void linear_input_gradient(Engine& engine, Rows<const T> dy, Rows<const float> weights,
                           Sink<T> dx) {
  const Engine::Call call(engine, "linear_input_gradient");
  const Rows<const T> w =
      weights_as(engine, weights, engine.temporary<T>(weights.size()).data(), false);
  const std::size_t slab = slab_rows(engine, std::max(w.count, w.width), 0);
  for (std::size_t first = 0; first < dy.count; first += slab) {
    engine.blas.gemm(slab_of(dy, first, slab), w, slab_of(dx.view.by_position(), first, slab),
                     {.accumulate = dx.accumulate, .tf32 = engine.tf32});
  }
}

/// A small weight gradient is one tile to cuBLAS, which could leave it to one multiprocessor. So
/// its rows are cut into this many parts, whose products run side by side: none, or at least two.
inline std::size_t gradient_parts(const Engine& engine, std::size_t size, std::size_t rows) {
  constexpr std::size_t tile = std::size_t{128} * 128;
  constexpr std::size_t least_rows = 512;
  constexpr std::size_t most_parts = 256;
  const std::size_t parts =
      std::min({rows / least_rows, most_parts, engine.work_bytes() / sizeof(float) / size});
  return size <= tile && parts > 1 ? parts : 0;
}

/// `gradient += scale * g^T x`. `room` holds the parts' products, and then their reduction's room.
template <class T>
void add_gradient(Engine& engine, Rows<const T> g, Rows<const T> x, float scale,
                  Rows<float> gradient, float* room) {
  std::size_t done = 0;
  if (const std::size_t parts = gradient_parts(engine, gradient.size(), g.count); parts != 0) {
    const std::size_t rows = g.count / parts / 8 * 8;
    engine.blas.gemm(slab_of(g, 0, rows), slab_of(x, 0, rows),
                     Rows<float>{room, gradient.count, gradient.width},
                     {.transpose_a = true, .tf32 = engine.tf32, .batches = parts});
    Columns(engine, 1, parts, gradient.size())
        .sum(room, scale, {gradient.data, true}, room + (parts * gradient.size()));
    done = parts * rows;
  }
  engine.blas.gemm(slab_of(g, done, too_large), slab_of(x, done, too_large), gradient,
                   {.transpose_a = true, .accumulate = true, .tf32 = engine.tf32, .scale = scale});
}

template <class T>
void linear_weight_gradient(Engine& engine, std::span<const kernel::Term<T>> terms,
                            Rows<const T> dy, kernel::Gate<T> gate,
                            std::span<float> bias_gradient) {
  const Engine::Call call(engine, "linear_weight_gradient");
  const bool gated = gate.output != nullptr;
  const float scale = gated ? gate.scale : 1;  // It goes into the sums, where nothing rounds it.
  const std::size_t slab = std::min(dy.count, slab_rows(engine, widest_matrix(terms, dy.width),
                                                        gated ? dy.width * sizeof(T) : 0));
  T* const passed = engine.temporary<T>(gated ? slab * dy.width : 0).data();
  std::size_t room_size = bias_gradient.empty() ? 0 : Columns(engine, 1, slab, dy.width).room();
  for (const auto& term : terms) {
    const std::size_t size = term.weight_gradient.size();
    const std::size_t parts = gradient_parts(engine, size, slab);
    room_size = std::max(room_size, (parts * size) + Columns(engine, 1, parts, size).room());
  }
  float* const room = engine.temporary<float>(room_size).data();

  for (std::size_t first = 0; first < dy.count; first += slab) {
    Rows<const T> g = slab_of(dy, first, slab);
    if (gated) {
      elementwise(engine, g.data, g.size(), {.gate = gate.output + (first * dy.width)}, passed);
      g.data = passed;
    }
    for (const auto& term : terms) {
      add_gradient(engine, g, slab_of(term.input.by_position(), first, slab), scale,
                   term.weight_gradient, room);
    }
    if (bias_gradient.empty()) continue;
    Columns(engine, 1, g.count, g.width).sum(g.data, scale, {bias_gradient.data(), true}, room);
  }
}

}  // namespace sagebrush::detail::gpu
