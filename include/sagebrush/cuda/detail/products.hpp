#pragma once

// Products through cuBLAS. Tensor cores need every row to start at a multiple of 16 bytes, so a
// layer's operands are first copied side by side into padded matrices, and make one product.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"

namespace sagebrush::detail::gpu {

template <class T>
Rows<T> slab_of(Rows<T> matrix, std::size_t first, std::size_t most) {
  return {matrix.data + (first * matrix.width), std::min(most, matrix.count - first), matrix.width};
}

/// `[x_1, x_2, 1] * [W_1, W_2, b]^T` and its gradients, within one Engine::Call. Rows that need a
/// copy go in slabs, so that temporaries are bounded and stay in the L2 cache.
template <class T>
class Product {
 public:
  /// `joined`, if given, has the inputs side by side already, with a column of ones after them.
  Product(Engine& engine, std::span<const kernel::Term<T>> terms, std::size_t outputs,
          bool has_bias, std::optional<Rows<const T>> joined = {})
      : engine_(engine), terms_(terms), joined_(joined), outputs_(outputs) {
    std::size_t channels = has_bias ? 1 : 0;
    for (const auto& term : terms) channels += term.input.layout.channels;
    if (!joined && terms.size() == 1 && !has_bias && is_padded(terms.front().input.by_position()))
      joined_ = terms.front().input.by_position();
    width_ = joined_ ? joined_->width : padded(channels);
  }

  /// cuBLAS's own ReLU may turn a NaN into 0, so it is used only if that is allowed.
  void forward(const kernel::Epilogue<T>& epilogue, Rows<T> out, bool may_drop_nan = false) {
    const Rows<const T> w = weights(epilogue.bias);
    const bool copies = !is_padded(out);
    const std::size_t slab = slab_rows(out.count, !joined_, copies);
    const Rows<T> x_room = room<T>(joined_ ? 0 : slab, width_);
    const Rows<T> y_room = room<T>(copies ? slab : 0, w.count);
    // Dropout's scale goes into the sums, so that they are rounded once.
    const GemmOptions options{
        .transpose_b = true, .tf32 = engine_.tf32, .scale = epilogue.dropout.scale()};
    const bool fuses = epilogue.relu && may_drop_nan && epilogue.dropout.rate == 0;
    bool is_finished = fuses || (!epilogue.relu && epilogue.dropout.rate == 0);
    for (std::size_t first = 0; first < out.count; first += slab) {
      const Rows<T> y = slab_of(out, first, slab);
      const Rows<const T> x = inputs(first, y.count, x_room, !epilogue.bias.empty());
      const Rows<T> sums = copies ? slab_of(y_room, 0, y.count) : y;
      copies_.flush();
      if (!fuses || !engine_.blas.rectified_gemm(x, w, sums, options)) {
        engine_.blas.gemm(x, w, sums, options);
        is_finished = is_finished && !fuses;
      }
      if (copies) copies_.add({columns(sums, 0, outputs_), columns(y)});
      copies_.flush();
    }
    if (is_finished) return;
    const kernel::Dropout mask = engine_.mirror(epilogue.dropout);
    elementwise(engine_, out.data, out.size(),
                {.factor = {1 - mask.rate}, .relu = epilogue.relu, .dropout = mask}, out.data);
  }

  /// Adds to the terms' gradients and to `bias`, by the time of the next flush().
  void add_gradients(Rows<const T> dy, kernel::Gate<T> gate, std::span<float> bias) {
    if (dy.count == 0) return;
    const bool copies = gate.output != nullptr || !is_padded(dy);
    const std::size_t slab = slab_rows(dy.count, !joined_, copies);
    const Rows<T> x_room = room<T>(joined_ ? 0 : slab, width_);
    const Rows<T> dy_room = room<T>(copies ? slab : 0, padded(outputs_));
    const Rows<float> sums = room<float>(padded(outputs_), width_);
    const std::size_t parts = parts_for(sums.size(), slab);
    float* const partials =
        room<float>(1, (parts * sums.size()) + Columns(engine_, 1, parts, sums.size()).room()).data;
    for (std::size_t first = 0; first < dy.count; first += slab) {
      const Rows<const T> g = gradient(dy, first, slab, gate.output, dy_room);
      const Rows<const T> x = inputs(first, g.count, x_room, !bias.empty());
      copies_.flush();
      add_product(g, x, gate.scale, sums, first != 0, partials);
    }
    std::size_t column = 0;
    const auto add = [&](Rows<float> to) {
      copies_.add({columns(slab_of(sums, 0, outputs_), column, to.width), columns(to), true});
      column += to.width;
    };
    for (const auto& term : terms_) add(term.weight_gradient);
    if (!bias.empty()) add({bias.data(), outputs_, 1});
  }

  /// `dx = scale * dy * [W_1, W_2]`, for as many columns as `dx` has.
  void input_gradient(Rows<const T> dy, float scale, Rows<T> dx, bool accumulate) {
    const Rows<const T> w = weights({});
    const bool copies = dx.width != width_ || !is_padded(dx);
    const std::size_t slab = slab_rows(dy.count, copies, !is_padded(dy));
    const Rows<T> dy_room = room<T>(is_padded(dy) ? 0 : slab, w.count);
    const Rows<float> dx_room = room<float>(copies ? slab : 0, width_);
    for (std::size_t first = 0; first < dy.count; first += slab) {
      const Rows<const T> g = gradient(dy, first, slab, nullptr, dy_room);
      const Rows<T> to = slab_of(dx, first, slab);
      copies_.flush();
      const GemmOptions options{
          .accumulate = accumulate && !copies, .tf32 = engine_.tf32, .scale = scale};
      if (!copies) {
        engine_.blas.gemm(g, w, to, options);
        continue;
      }
      const Rows<float> sums = slab_of(dx_room, 0, g.count);
      engine_.blas.gemm(g, w, sums, options);
      copies_.add({columns(sums, 0, dx.width), columns(to), accumulate});
    }
  }

  void flush() { copies_.flush(); }

 private:
  static std::size_t padded(std::size_t width) { return round_up(width, 16 / sizeof(T)); }
  static bool is_padded(Rows<const T> matrix) {
    return matrix.width == padded(matrix.width) && are_aligned(matrix.data);
  }

  template <class U>
  static Submatrix columns(Rows<U> matrix, std::size_t first = 0, std::size_t count = too_large) {
    return {matrix.data + first, matrix.count, std::min(count, matrix.width - first), matrix.width};
  }

  template <class U>
  Rows<U> room(std::size_t rows, std::size_t width) {
    return {engine_.temporary<U>(rows * width).data(), rows, width};
  }

  /// A multiple of 8 that keeps the copies within Engine::work_bytes(), and counts within an int.
  std::size_t slab_rows(std::size_t rows, bool copies_inputs, bool copies_outputs) const {
    const std::size_t copied =
        (copies_inputs ? width_ : 0) + (copies_outputs ? padded(outputs_) : 0);
    std::size_t most = std::size_t{std::numeric_limits<int>::max()} / (width_ + padded(outputs_));
    if (copied != 0) most = std::min(most, engine_.work_bytes() / sizeof(float) / copied);
    return std::min(rows, std::max<std::size_t>(most / 8, 1) * 8);
  }

  /// Copies `part(term)` of each term, and then any `last` column, side by side into `to`.
  template <class Part>
  Rows<const T> join(Part part, std::optional<Submatrix> last, Rows<T> to) {
    std::size_t column = 0;
    for (const auto& term : terms_) {
      const Submatrix from = part(term);
      const bool pads = !last && &term == &terms_.back();
      copies_.add({from, columns(to, column, pads ? too_large : from.width)});
      column += from.width;
    }
    if (last) copies_.add({*last, columns(to, column)});
    return to;
  }

  Rows<const T> weights(std::span<const float> bias) {
    return join([](const auto& term) { return columns(term.weight); },
                bias.empty() ? std::nullopt : std::optional(Submatrix{bias.data(), outputs_, 1, 1}),
                room<T>(padded(outputs_), width_));
  }

  Rows<const T> inputs(std::size_t first, std::size_t count, Rows<T> to, bool has_ones) {
    if (joined_) return slab_of(*joined_, first, count);
    return join(
        [=](const auto& term) { return columns(slab_of(term.input.by_position(), first, count)); },
        has_ones ? std::optional(Submatrix{{}, count, 1, 0}) : std::nullopt, slab_of(to, 0, count));
  }

  /// A slab of `dy` as it is, or gated and padded in `to` if that has any rows.
  Rows<const T> gradient(Rows<const T> dy, std::size_t first, std::size_t most, const T* gate,
                         Rows<T> to) {
    const Rows<const T> g = slab_of(dy, first, most);
    if (to.count == 0) return g;
    to.count = g.count;
    copies_.add(
        {columns(g), columns(to), false, gate != nullptr ? gate + (first * dy.width) : gate});
    return to;
  }

  /// A small weight gradient is one tile to cuBLAS, which could leave it to one multiprocessor. So
  /// its rows are cut into this many parts, whose products run side by side: none, or at least two.
  std::size_t parts_for(std::size_t size, std::size_t rows) const {
    constexpr std::size_t tile = std::size_t{128} * 128;
    constexpr std::size_t least_rows = 512;
    constexpr std::size_t most_parts = 256;
    const std::size_t parts =
        std::min({rows / least_rows, most_parts, engine_.work_bytes() / sizeof(float) / size});
    return size <= tile && parts > 1 ? parts : 0;
  }

  /// `sums = scale * g^T x`. `partials` holds the parts' products, and then their reduction's room.
  void add_product(Rows<const T> g, Rows<const T> x, float scale, Rows<float> sums, bool accumulate,
                   float* partials) {
    std::size_t done = 0;
    if (const std::size_t parts = parts_for(sums.size(), g.count); parts != 0) {
      const std::size_t rows = g.count / parts / 8 * 8;
      engine_.blas.gemm(slab_of(g, 0, rows), slab_of(x, 0, rows),
                        Rows<float>{partials, sums.count, sums.width},
                        {.transpose_a = true, .tf32 = engine_.tf32, .batches = parts});
      Columns(engine_, 1, parts, sums.size())
          .sum(partials, scale, {sums.data, accumulate}, partials + (parts * sums.size()));
      done = parts * rows;
    }
    engine_.blas.gemm(slab_of(g, done, too_large), slab_of(x, done, too_large), sums,
                      {.transpose_a = true,
                       .accumulate = accumulate || done != 0,
                       .tf32 = engine_.tf32,
                       .scale = scale});
  }

  Engine& engine_;
  std::span<const kernel::Term<T>> terms_;
  std::optional<Rows<const T>> joined_;
  std::size_t outputs_;
  std::size_t width_ = 0;
  SubmatrixCopies copies_{engine_, "padding matrices"};
};

}  // namespace sagebrush::detail::gpu
