#pragma once

// The microkernels of convolutions, window pooling and layer normalisation. Their table is apart
// from Microkernels, so that a program with none of those layers compiles none of them.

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

/// One tap of a pooling window, for `positions` positions of `channels` floats. The steps between
/// positions count floats.
struct TapRun {
  /// What a maximum's winners start as.
  static constexpr std::uint32_t no_tap = ~std::uint32_t{0};

  const float* source = nullptr;
  std::size_t source_step = 0;
  float* target = nullptr;
  std::size_t target_step = 0;
  std::size_t positions = 0;
  std::size_t channels = 0;
  std::uint32_t tap = 0;
  std::size_t ahead = 0;  ///< The source is prefetched this many floats further on.
};

/// Some whole positions for layer normalisation. `out` may be `x`, or the output's gradient.
struct NormRun {
  static constexpr std::size_t most_positions = 128;

  const float* x = nullptr;
  float* out = nullptr;  ///< The result, or the input's gradient.
  std::size_t positions = 0;
  std::size_t channels = 0;
  const float* gain = nullptr;
  float epsilon = 0;
  bool accumulate = false;
  std::size_t ahead = 0;  ///< The inputs are prefetched this many floats further on.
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
  void (*add_tap)(const TapRun&);
  /// Keeps the maxima in the target, and their taps in `winners`, which is laid out like it.
  void (*compete_tap)(const TapRun&, std::uint32_t* winners);
  /// Adds where this tap won. `winners` is laid out like the source.
  void (*add_won_tap)(const TapRun&, const std::uint32_t* winners);
  void (*normalize)(const NormRun&, const float* bias);
  /// Also adds to `sums`: the gain's gradient, and then the bias's.
  void (*normalize_backward)(const NormRun&, const float* dy, float* sums);
};

}  // namespace sagebrush::detail::cpu
