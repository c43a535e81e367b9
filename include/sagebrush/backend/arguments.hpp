#pragma once

// The plain structs that operations hand to kernels. Pointers are into the backend's memory.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "sagebrush/backend/steps.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/stored_rows.hpp"

namespace sagebrush {

/// How several rows become one. No rows give zero. A mean divides by the number of rows, whatever
/// their weights. Rows that tie for a maximum share its gradient equally, as in PyTorch.
enum class Reduce : std::uint8_t { mean, sum, max };

/// The type of parameters and accumulators when activations are T.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Where a gradient goes. Its first writer assigns, which saves clearing it; later ones add.
template <class T>
struct Sink {
  TensorView<T> view{};
  bool accumulate = false;
};

namespace kernel {

/// Room for the reverse of an Adjacency: one offset per source and one more, the rest per edge.
struct Reversed {
  std::span<EdgeId> offsets{};
  std::span<NodeId> sources{};
  std::span<float> weights{};

  operator Adjacency() const { return {offsets, sources, weights}; }
};

/// A dropout mask. It is a function of the element's place, so it is never stored.
///
/// Elements come in runs, each with 64 bits of the key. With `ids`, a run is a row, and its bits
/// follow from the row's id, wherever in the tensor the row lies.
struct Dropout {
  float rate = 0;
  RandomKey key{};
  /// One for each run, which may be in host memory. Empty: runs count from 0.
  std::span<const NodeId> ids{};
  std::size_t run_size = std::size_t{1} << 16U;
  /// For the library: if set, it is in a GPU's memory, and `parent->derive(child)` replaces `key`.
  const RandomKey* parent = nullptr;
  std::uint64_t child = 0;

  constexpr RandomKey own_key() const { return parent != nullptr ? parent->derive(child) : key; }

  /// Turns a place in a run into 32 random bits. Its 32-bit steps suit any SIMD unit.
  static constexpr std::uint32_t hash(std::uint32_t place, std::uint64_t bits) {
    std::uint32_t x = place + static_cast<std::uint32_t>(bits);
    x = ((x ^ (x >> 16U)) * first_multiplier) ^ static_cast<std::uint32_t>(bits >> 32U);
    x = (x ^ (x >> 15U)) * second_multiplier;
    return x ^ (x >> 16U);
  }
  static constexpr std::uint32_t first_multiplier = 0x7FEB352DU;
  static constexpr std::uint32_t second_multiplier = 0x846CA68BU;

  constexpr std::uint32_t threshold() const { return static_cast<std::uint32_t>(rate * 0x1p32F); }
  constexpr float scale() const { return 1 / (1 - rate); }
  constexpr std::uint64_t run_bits(std::size_t run) const { return run_bits(run, own_key()); }
  /// The same for a caller that keeps own_key() from one run to the next.
  constexpr std::uint64_t run_bits(std::size_t run, RandomKey own) const {
    return own.bits(ids.empty() ? run : ids[run]);
  }
  constexpr bool keeps(std::size_t index) const {
    return hash(static_cast<std::uint32_t>(index % run_size), run_bits(index / run_size)) >=
           threshold();
  }
};

/// A number to multiply by: `value`, times one that lies in the backend's memory, if any.
template <class R>
struct Factor {
  R value = 1;
  const R* variable = nullptr;

  constexpr R product() const { return variable == nullptr ? value : value * *variable; }
};

/// One product in a sum of products. Weights are `[out, in]`, as in PyTorch.
template <class T>
struct Term {
  TensorView<const T> input{};
  Rows<const Real<T>> weight{};
  Rows<Real<T>> weight_gradient{};
};

/// What follows a product while its result is still in cache, in this order.
template <class T>
struct Epilogue {
  std::span<const Real<T>> bias{};
  bool relu = false;
  Dropout dropout{};
};

/// The derivative of ReLU, and of dropout after it, read off their output: `scale` where the
/// output is positive and zero elsewhere. With no output, it is 1.
template <class T>
struct Gate {
  const T* output = nullptr;
  Real<T> scale = 1;
};

/// A SAGE layer with a sum or a mean, as one product. A backend may offer it as `joined_sage`,
/// `joined_sage_backward` and `joined_sage_scatter`.
///
/// Each position of `joined` gets the node's own channels, those of its neighbours, a 1 for the
/// bias, and zeros up to a multiple of 8.
template <class T>
struct JoinedSage {
  static Layout joined_layout(const Layout& own) {
    return own.with_channels(detail::round_up((2 * own.channels) + 1, 8));
  }

  StoredRows rows{};  ///< The sources, unless they are in `terms[0].input`.
  Adjacency edges{};
  Reduce reduce = Reduce::mean;
  float neighbor_factor = 1;
  std::array<Term<T>, 2> terms{};  ///< The node's own weights, and then its neighbours'.
  Epilogue<T> epilogue{};
  std::span<Real<T>> bias_gradient{};
  /// Lets ReLU turn a NaN into 0. The NaN then shows in the weights' gradients.
  bool may_drop_nan = false;
  TensorView<T> joined{};
};

/// A SAGE layer on stored images or volumes, then ReLU, dropout and the mean over positions. A
/// backend may offer it as `pooled_sage` and `pooled_sage_gradient`.
///
/// The mean gives every position the same gradient. So the backward pass needs only each node's
/// slopes, which are its outputs' derivatives by the weights, and not the hidden image.
struct PooledSage {
  static constexpr std::size_t most_channels = 32;
  static constexpr std::size_t most_outputs = 256;

  struct Gradients {
    Rows<float> self;
    Rows<float> neighbors;
    std::span<float> bias;
  };

  StoredRows rows{};
  Adjacency edges{};
  Reduce reduce = Reduce::mean;
  float neighbor_factor = 1;
  Rows<const float> self{};
  Rows<const float> neighbors{};
  std::span<const float> bias{};
  Dropout dropout{};
  std::span<float> slopes{};  ///< The forward pass fills them, unless they are empty.

  /// Whether the kernel takes rows of this shape. It gains only where a row has more positions than
  /// its slopes have rows, and enough to repay starting on a node.
  static bool suits(const Layout& input, std::size_t outputs) {
    return input.channels <= most_channels && outputs <= most_outputs &&
           input.positions() > std::max<std::size_t>(2 * input.channels, 15);
  }

  std::size_t slopes_per_node() const { return slopes_of(0).size(); }

  /// A row for each of the node's own channels, for each of its neighbours', and for the bias.
  Rows<float> slopes_of(std::size_t node) const {
    const std::size_t count = (2 * rows.layout.channels) + 1;
    const std::size_t width = detail::round_up(self.count, 16);
    return {slopes.data() + (node * count * width), count, width};
  }
};

/// What cross-entropy compares logits with. Row i counts `weights[i] * class_weights[labels[i]] /
/// divisor`, or not at all if its label is negative. Empty weights are all 1.
struct Classes {
  std::span<const Label> labels{};
  std::span<const float> weights{};
  std::span<const float> class_weights{};
  double divisor = 1;

  template <class R>
  constexpr R share(std::size_t row) const {
    R weight = weights.empty() ? 1 : weights[row];
    if (!class_weights.empty()) weight *= class_weights[static_cast<std::size_t>(labels[row])];
    return weight / static_cast<R>(divisor);
  }
};

/// What one output costs, given its target.
enum class Penalty : std::uint8_t {
  squared,   ///< `(x - target)^2`
  logistic,  ///< `-target log sigmoid(x) - (1 - target) log sigmoid(-x)`
};

/// Pair i is of rows `left[i]` and `right[i]`.
struct Pairs {
  std::span<const NodeId> left{};
  std::span<const NodeId> right{};
};

}  // namespace kernel
}  // namespace sagebrush
