#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"

namespace sagebrush {
namespace detail {

/// One value on a tape, in the tape's arena.
template <class T>
struct TapeNode {
  Layout layout{};
  const T* values = nullptr;  ///< Null for stored rows until something needs a copy of them.
  StoredRows stored{};
  T* gradient = nullptr;  ///< Null until a gradient arrives.
  bool needs_gradient = false;
  const void* closure = nullptr;
  void (*backward)(const void* closure, TensorView<T> gradient) = nullptr;
  TapeNode* previous = nullptr;
};

}  // namespace detail

/// A handle to an immutable value on a tape. Used after its tape has ended, it throws.
template <class Ctx>
class Tensor {
 public:
  using Scalar = typename Ctx::Scalar;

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
  [[gnu::noinline]] TensorView<const Scalar> values() const {
    detail::TapeNode<Scalar>& n = node();
    if (stored() != nullptr) {
      const TensorView<Scalar> copy = tape_->allocate(n.layout);
      ctx_->backend().gather(n.stored, copy);
      n.values = copy.data;
    }
    return {n.values, n.layout};
  }

  /// A batch's input rows, as long as nothing has copied them. Otherwise null.
  const StoredRows* stored() const {
    const detail::TapeNode<Scalar>& n = node();
    return n.values == nullptr && n.stored.addresses != nullptr ? &n.stored : nullptr;
  }

  /// The values, channels-last, copied to the host. Blocks.
  std::vector<Scalar> to_vector() const { return download(values().data); }

  /// The one value of a tensor such as a loss. Blocks.
  Scalar item() const {
    if (layout().size() != 1) {
      detail::fail("Tensor::item: the tensor is ", detail::layout_text(layout()),
                   ", not one number; use to_vector()");
    }
    Scalar value{};
    ctx_->backend().copy(&value, values().data, sizeof(value));
    return value;
  }

  /// The gradient that Tape::backward left on a Tape::variable, copied to the host. Blocks.
  std::vector<Scalar> gradient() const {
    if (!needs_gradient() || node().backward != nullptr) {
      detail::fail("Tensor::gradient: only a variable keeps one; make it with Tape::variable");
    }
    return download(node().gradient);
  }

 private:
  friend class Tape<Ctx>;

  Tensor(Ctx& ctx, Tape<Ctx>& tape, detail::TapeNode<Scalar>& node)
      : ctx_(&ctx), tape_(&tape), node_(&node), generation_(ctx.generation_) {}

  [[gnu::noinline]] detail::TapeNode<Scalar>& node() const {
    if (generation_ != ctx_->generation_) {
      detail::fail("Tensor: its tape has ended; copy values out with item() or to_vector() first");
    }
    return *node_;
  }

  /// Zeros if `from` is null.
  std::vector<Scalar> download(const Scalar* from) const {
    std::vector<Scalar> out(layout().size());
    if (from != nullptr) ctx_->backend().copy(out.data(), from, out.size() * sizeof(Scalar));
    return out;
  }

  Ctx* ctx_;
  Tape<Ctx>* tape_;
  detail::TapeNode<Scalar>* node_;
  std::uint64_t generation_;
};

}  // namespace sagebrush
