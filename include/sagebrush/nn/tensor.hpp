#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"

namespace sagebrush {
namespace detail {

/// One value on a tape, of any element type.
struct TapeNode {
  Layout layout{};
  std::size_t element_size = 0;
  const void* values = nullptr;  ///< Null for stored rows until something needs a copy of them.
  StoredRows stored{};
  void* gradient = nullptr;  ///< Null until a gradient arrives.
  bool needs_gradient = false;
  bool discarded = false;  ///< By the checkpoint that it was made in.
  const void* closure = nullptr;
  void (*backward)(const TapeNode&) = nullptr;
  std::size_t parameters_used = 0;  ///< By it and the nodes before it: all lie before this offset.
  TapeNode* previous = nullptr;

  std::size_t bytes() const { return saturating_mul(layout.size(), element_size); }
};

}  // namespace detail

/// A handle to an immutable value on a tape. Used after its tape has ended, it throws.
///
/// Its elements, and its gradient's, are of type U: the context's Scalar, except in a Loss.
template <class Ctx, class U>
class Tensor {
 public:
  using Scalar = U;

  const Layout& layout() const { return node().layout; }
  std::size_t rows() const { return layout().rows; }
  std::size_t channels() const { return layout().channels; }
  bool needs_gradient() const { return node().needs_gradient; }

  Tape<Ctx>& tape() const {
    node();
    return *tape_;
  }

  /// The values, channels-last, in the backend's memory. For a batch's input, the first call copies
  /// every row; operations that can read rows where they lie ask stored() first.
  [[gnu::noinline]] TensorView<const U> values() const {
    const detail::TapeNode& n = node();
    if constexpr (std::is_same_v<U, typename Ctx::Scalar>) {
      if (stored() != nullptr) {
        const TensorView<U> copy = tape_->allocate(n.layout);
        ctx_->backend().gather(n.stored, copy);
        node_->values = copy.data;
      }
    }
    return {static_cast<const U*>(n.values), n.layout};
  }

  /// A batch's input rows, as long as nothing has copied them. Otherwise null.
  const StoredRows* stored() const {
    const detail::TapeNode& n = node();
    return n.values == nullptr && n.stored.addresses != nullptr ? &n.stored : nullptr;
  }

  /// The values, channels-last, copied to the host. Blocks.
  std::vector<U> to_vector() const { return download<U>(values().data); }

  /// The same as floats, whatever the precision.
  std::vector<float> to_floats() const { return download<float>(values().data); }

  /// The one value of a tensor such as a loss. Blocks.
  Real<U> item() const {
    if (layout().size() != 1) {
      detail::fail("Tensor::item: the tensor is ", detail::layout_text(layout()),
                   ", not one number; use to_vector()");
    }
    U value{};
    ctx_->backend().copy(&value, values().data, sizeof(value));
    return value;
  }

  /// The gradient that Tape::backward left on a Tape::variable, copied to the host, without the
  /// loss scale. Blocks.
  std::vector<Real<U>> gradient() const {
    if (!needs_gradient() || node().backward != nullptr) {
      detail::fail("Tensor::gradient: only a variable keeps one; make it with Tape::variable");
    }
    std::vector<Real<U>> out = download<Real<U>>(node().gradient);
    if (tape_->loss_scale_ != nullptr) {
      Real<U> scale = 1;
      ctx_->backend().copy(&scale, tape_->loss_scale_, sizeof(scale));
      for (Real<U>& value : out) value /= scale;
    }
    return out;
  }

 private:
  friend class Tape<Ctx>;
  friend class detail::Checkpoint<Ctx>;

  Tensor(Ctx& ctx, Tape<Ctx>& tape, detail::TapeNode& node)
      : ctx_(&ctx), tape_(&tape), node_(&node), generation_(ctx.generation_) {}

  [[gnu::noinline]] detail::TapeNode& node() const {
    if (generation_ != ctx_->generation_) {
      detail::fail("Tensor: its tape has ended; copy values out with item() or to_vector() first");
    }
    if (node_->discarded) {
      detail::fail("Tensor: it was made inside a checkpoint, which keeps only what it returns");
    }
    return *node_;
  }

  /// Zeros if `from` is null.
  template <class To>
  std::vector<To> download(const void* from) const {
    std::vector<U> out(layout().size());
    if (from != nullptr) ctx_->backend().copy(out.data(), from, out.size() * sizeof(U));
    if constexpr (std::is_same_v<To, U>) {
      return out;
    } else {
      return {out.begin(), out.end()};
    }
  }

  Ctx* ctx_;
  Tape<Ctx>* tape_;
  detail::TapeNode* node_;
  std::uint64_t generation_;
};

/// A tensor in full precision, as losses are. Unless the activations are halves, it is Tensor<Ctx>.
template <class Ctx>
using Loss = Tensor<Ctx, Real<typename Ctx::Scalar>>;

}  // namespace sagebrush
