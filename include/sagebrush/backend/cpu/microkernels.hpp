#pragma once

// The line between the CPU backend's drivers, which split work and are compiled once, and its
// microkernels (simd/), which do the arithmetic and are compiled once per instruction set.

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/core/dtype.hpp"

namespace sagebrush::detail::cpu {

/// Part of a product's left operand, read in place: (i, k) is `data[i * row_step + k * step]`.
struct Strip {
  const float* data = nullptr;
  std::size_t row_step = 0;
  std::size_t step = 0;
  std::size_t depth = 0;
};

/// `out = [left strips, side by side] * right`, then the options in the order listed.
struct Product {
  std::span<const Strip> left{};
  /// Packed: panels of `panel_width` columns, each row-major over the strips' whole depth. The
  /// last panel is padded with zeros to whole vectors.
  const float* right = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  float* out = nullptr;
  std::size_t out_stride = 0;
  bool accumulate = false;
  const float* bias = nullptr;  ///< Padded to whole vectors.
  bool relu = false;
  /// What the caller reads next. It is prefetched a little at a time, under the arithmetic.
  std::array<std::span<const float>, 3> upcoming{};
};

/// `out = transpose(left) * right`, skipping the zeros of `left`.
struct SparseProduct {
  static constexpr std::size_t most_depth = 64;
  static constexpr std::size_t most_width = 112;

  const float* left = nullptr;   ///< `[depth, rows]`, packed as a Product's `right` is.
  const float* right = nullptr;  ///< `[depth, width]`, aligned.
  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t width = 0;  ///< Whole vectors: from half of `sparse_vectors` to all of them.
  float* out = nullptr;
  std::size_t out_stride = 0;
  bool accumulate = false;
  std::array<std::span<const float>, 4> upcoming{};
};

/// Packs rows of a gated gradient as a product's right operand, and adds them to `sums`.
template <class T>
struct GradientPack {
  const T* gradient = nullptr;
  kernel::Gate<T> gate{};
  std::size_t stride = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  float* packed = nullptr;
  float* sums = nullptr;  ///< Padded to whole vectors.
};

/// Adds `factors * relu(transpose(inputs) * weights + bias)` to `sums`, over all positions. With
/// `slopes`, it also adds the derivatives of that by the weights, and then by the bias.
struct RectifiedSum {
  static constexpr std::size_t most_positions = 64;
  static constexpr std::size_t room_size = most_positions * 32;

  const float* inputs = nullptr;  ///< `[depth, positions]`. The depth is even.
  std::size_t input_stride = 0;
  std::size_t depth = 0;
  std::size_t positions = 0;
  std::size_t width = 0;           ///< Whole vectors.
  const float* weights = nullptr;  ///< `[depth, width]`
  const float* bias = nullptr;
  const float* factors = nullptr;  ///< `[positions, width]`
  std::size_t factor_stride = 0;
  float* sums = nullptr;
  float* slopes = nullptr;  ///< `[depth + 1, width]`
  std::size_t slope_stride = 0;
  float* room = nullptr;
};

/// Reduces elements `[first, first + length)` of some rows into `out`.
struct Reduction {
  /// More rows take several calls. That bounds the streams read side by side, and the rounding.
  static constexpr std::size_t most_rows = 16;
  static constexpr std::array<float, most_rows> ones = {1, 1, 1, 1, 1, 1, 1, 1,
                                                        1, 1, 1, 1, 1, 1, 1, 1};

  std::span<const std::byte* const> rows{};
  const float* weights = ones.data();
  std::size_t first = 0;
  std::size_t length = 0;
  float* out = nullptr;
  bool resume = false;  ///< Whether `out` already holds the result of earlier rows.
  float divisor = 1;
  /// If any, a number for each element of `out`, which is subtracted from the rows as they load.
  /// Subtracting from the sum instead would lose the signal of rows that lie far from zero.
  const float* centers = nullptr;
};

/// Adds `factor * shares` to `out` where `weight * x` is the maximum. Null shares are all 1.
struct Winners {
  const float* x = nullptr;
  float weight = 1;
  const float* maximum = nullptr;
  const float* shares = nullptr;
  float factor = 1;
  float* out = nullptr;
  std::size_t length = 0;
};

/// A run of elements of an elementwise kernel's input and output.
struct ElementRun {
  const float* x = nullptr;
  float* out = nullptr;
  std::size_t length = 0;
  bool accumulate = false;
};

/// Some positions and channels of a batch normalisation: `(x - mean) * scale + bias`.
struct NormTile {
  const float* x = nullptr;
  const float* dy = nullptr;
  float* out = nullptr;    ///< It may be `x`.
  std::size_t stride = 0;  ///< Of all three.
  std::size_t rows = 0;
  std::size_t columns = 0;
  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* bias = nullptr;
  bool relu = false;
  bool accumulate = false;
};

struct NeighborSums {
  Rows<const float> x{};
  kernel::OwnAndNeighbors terms{};
  float* out = nullptr;
  bool accumulate = false;
};

struct Microkernels {
  using ByDType = std::array<void (*)(const Reduction&), dtype_names.size()>;

  /// The kernels for rows of `width` elements. Rows that would leave every vector ragged go to a
  /// narrower instruction set, if there is one that gives the same bits.
  const Microkernels& for_width(std::size_t width) const {
    return width < lanes && narrower != nullptr ? *narrower : *this;
  }

  std::string_view name;
  const Microkernels* narrower;
  std::size_t lanes;
  std::size_t panel_width;
  std::size_t sparse_vectors;
  void (*multiply)(const Product&);
  void (*multiply_sparse)(const SparseProduct&);
  void (*pack_gradient)(const GradientPack<float>&);
  void (*sum_rectified)(const RectifiedSum&);
  ByDType sum;
  ByDType max;
  void (*add_to_winners)(const Winners&);
  void (*scale)(const ElementRun&, float factor);
  void (*scale_each)(const ElementRun&, const float* factors);
  void (*relu)(const ElementRun&);
  void (*gate)(const ElementRun&, kernel::Gate<float>);
  void (*dropout)(const ElementRun&, const kernel::Dropout&, std::size_t first_index);
  float (*inner_product)(const float*, const float*, std::size_t length);
  void (*sum_with_own)(const NeighborSums&, std::size_t first_row, std::size_t end_row);
  /// Adds to each column's sums of `x - mean`, and of its square.
  void (*norm_sums)(const NormTile&, float* sums, float* squares);
  void (*norm_forward)(const NormTile&);
  /// With g = dy where any ReLU passed: adds to the sums of g, and of `g * (x - mean)`.
  void (*norm_gradient_sums)(const NormTile&, float* sums, float* products);
  /// `(g - offsets - (x - mean) * slopes) * scale`
  void (*norm_backward)(const NormTile&, const float* offsets, const float* slopes);
  void (*sgd)(const kernel::SgdStep<float>&, std::size_t first, std::size_t length);
  void (*adam)(const kernel::AdamStep<float>&, std::size_t first, std::size_t length);
};

/// A matrix to convert. The strides count elements.
template <class From, class To>
struct Conversion {
  const From* from = nullptr;
  std::size_t from_stride = 0;
  To* to = nullptr;
  std::size_t to_stride = 0;
  std::size_t rows = 1;
  std::size_t columns = 0;

  /// The same as one row, if its rows touch on both sides.
  Conversion joined() const {
    if (from_stride != columns || to_stride != columns) return *this;
    return {.from = from, .to = to, .columns = rows * columns};
  }
};

/// The microkernels for H, which is bf16 or fp16.
template <class H>
struct HalfKernels {
  void (*widen)(const Conversion<H, float>&);
  void (*narrow)(const Conversion<float, H>&, bool accumulate);
  void (*pack_gradient)(const GradientPack<H>&, const Microkernels& target);
};

}  // namespace sagebrush::detail::cpu
