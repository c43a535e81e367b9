#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"

namespace sagebrush {
namespace detail {

/// What a tensor's rows stand for, as far as that is known. Dropout draws its masks by it.
struct RowOwners {
  /// The nodes of the first rows. For a tensor on edges, those of the block's sources.
  std::span<const NodeId> nodes{};
  Adjacency edges{};  ///< If any, the tensor has a row for each of these.

  bool are_edges() const { return !edges.offsets.empty(); }
};
inline constexpr RowOwners unknown_owners{};

/// One value on a tape, of any element type.
struct TapeNode {
  Layout layout{};
  std::size_t element_size = 0;
  const void* values = nullptr;  ///< Null for stored rows until something needs a copy of them.
  StoredRows stored{};
  void* gradient = nullptr;  ///< Null until a gradient arrives.
  /// For a ReLU's output, if not null: whether `gradient` is already 0 where the output is.
  bool* is_gated = nullptr;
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

  /// The node of each row, for as many of the first rows as that is known of.
  ///
  /// A batch's input and the results of a block's operations know theirs. Any other operation's
  /// result takes those of the last tensor that it read, unless it has more rows than that.
  std::span<const NodeId> nodes() const {
    const std::size_t count = rows();
    return owners_->nodes.first(owners_->are_edges() ? 0 : std::min(count, owners_->nodes.size()));
  }

  /// The same tensor, with row i as node `ids[i]`'s, so that dropout masks it as it would in any
  /// other part of the batch. `ids` must live until Tape::backward has returned.
  [[gnu::noinline]] Tensor of_nodes(std::span<const NodeId> ids) const {
    return owned_by({.nodes = ids.first(std::min(rows(), ids.size()))});
  }

  /// The same for a tensor with a row for each of the block's edges.
  Tensor of_edges(const Block& block) const {
    if (rows() != block.num_edges()) {
      detail::fail("Tensor::of_edges: ", detail::layout_text(layout()), " for a block of ",
                   block.num_edges(), " edges; give a row for each edge");
    }
    return owned_by({block.nodes(), block.edges()});
  }

  /// The values, channels-last, in the backend's memory. For a batch's input, the first call copies
  /// every row; operations that can read rows where they lie ask stored() first.
  [[gnu::noinline]] TensorView<const U> values() const {
    const detail::TapeNode& n = node();
    tape_->note_read(*owners_, n.layout.rows);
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
  [[gnu::noinline]] const StoredRows* stored() const {
    const detail::TapeNode& n = node();
    tape_->note_read(*owners_, n.layout.rows);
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
  friend const detail::RowOwners& owners_of(const Tensor& x) { return *x.owners_; }

  Tensor(Ctx& ctx, Tape<Ctx>& tape, detail::TapeNode& node)
      : ctx_(&ctx), tape_(&tape), node_(&node), generation_(ctx.generation_) {}

  Tensor owned_by(const detail::RowOwners& owners) const {
    Tensor same = *this;
    same.owners_ = tape_->memory_.keep(owners);
    return same;
  }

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
  const detail::RowOwners* owners_ = &detail::unknown_owners;
};

/// A tensor in full precision, as losses are. Unless the activations are halves, it is Tensor<Ctx>.
template <class Ctx>
using Loss = Tensor<Ctx, Real<typename Ctx::Scalar>>;

}  // namespace sagebrush
