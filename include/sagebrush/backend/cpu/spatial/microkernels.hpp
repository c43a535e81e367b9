#pragma once

// The convolutions' microkernels. Their table is apart from Microkernels, so that a program with no
// convolution compiles none of them.

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/spatial/prefetch_list.hpp"

namespace sagebrush::detail::cpu {

/// `out = left * right`, where left's element (i, k) is `data[rows[i] + steps[k]]`. With a window's
/// places as rows and its taps as steps, left is an im2col matrix that is never written out. The
/// other way round, it is that matrix's transpose.
struct GatheredProduct {
  /// A last tile reads up to this many entries past `rows`. They must be valid too.
  static constexpr std::size_t overread = 7;

  const float* data = nullptr;
  std::span<const std::uint32_t> rows{};
  std::span<const std::uint32_t> steps{};
  /// Packed as Product's is, in panels of `panel_rows` rows. Those from `first_step` on are used.
  const float* right = nullptr;
  std::size_t panel_rows = 0;
  std::size_t first_step = 0;
  std::size_t columns = 0;  ///< Whole vectors, and also the stride of `out`.
  float* out = nullptr;
  bool accumulate = false;
  PrefetchList* upcoming = nullptr;
};

/// Moves `count` positions from a product's result to a tensor: adds the bias, applies ReLU, and
/// writes or adds.
struct LineStore {
  const float* from = nullptr;  ///< Each position padded to whole vectors.
  float* to = nullptr;
  std::size_t to_stride = 0;
  std::size_t count = 0;
  std::size_t channels = 0;
  const float* bias = nullptr;
  bool relu = false;
  bool accumulate = false;
};

/// Packs `count` positions of a gated gradient, and zeros up to `rows`, as the rows from
/// `first_row` of a right operand. Adds them to `sums`.
struct LinePack {
  const float* gradient = nullptr;
  kernel::Gate<float> gate{};
  std::size_t count = 0;
  std::size_t channels = 0;
  float* packed = nullptr;
  std::size_t panel_rows = 0;
  std::size_t first_row = 0;
  std::size_t rows = 0;
  float* sums = nullptr;  ///< Padded to whole vectors.
};

/// Winograd's F(4, 3): four outputs of three taps from six products, not twelve (Lavin and Gray
/// 2016). Its points are 0, a, -a, b, -b and infinity. These round less than the usual 1 and 2.
struct Winograd {
  static constexpr std::size_t outputs = 4;
  static constexpr std::size_t taps = 3;
  static constexpr std::size_t products = 6;
  static constexpr float a = 0.75F;
  static constexpr float b = 1.5F;

  /// Works in place on six arrays of whole vectors, `stride` floats apart.
  using Transform = void (*)(float* arrays, std::size_t stride, std::size_t length);
};

struct ConvolutionMicrokernels {
  std::size_t lanes;
  std::size_t panel_width;
  void (*multiply)(const GatheredProduct&);
  void (*store_line)(const LineStore&);
  void (*pack_line)(const LinePack&);
  Winograd::Transform transform_inputs;            ///< Six inputs to six factors.
  Winograd::Transform transform_weights;           ///< Three taps to six factors.
  Winograd::Transform transform_products;          ///< Six products to four outputs.
  Winograd::Transform transform_output_gradients;  ///< The transpose of transform_products.
  Winograd::Transform transform_weight_gradients;  ///< The transpose of transform_weights.
};

}  // namespace sagebrush::detail::cpu
