#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

/// A point on a tape, to rewind to and to replay from.
template <class Ctx>
class Checkpoint {
 public:
  template <class Function, class U>
  static auto run(const Function& function, const Tensor<Ctx, U>& x) {
    Tape<Ctx>& tape = x.tape();
    const Checkpoint start(tape);
    auto y = function(x);
    tape.check_owns(y, "checkpoint");
    if (!start.outlasts(*y.owners_)) y.owners_ = &unknown_owners;
    if (!start.precedes(y.node())) {
      start.rewind(start.mark_, [](auto) {});
      return y;
    }
    const bool needs_gradient = y.needs_gradient();
    auto values = y.values();
    values.data = static_cast<decltype(values.data)>(start.keep_only(y.node()));
    auto result = tape.record(values, needs_gradient, [start, function, x](auto dy) {
      const Checkpoint now = start.resume();
      const auto again = function(x);
      start.finish_replay(now, again.node(), dy.layout, dy.data);
    });
    result.owners_ = y.owners_;
    return result;
  }

 private:
  explicit Checkpoint(Tape<Ctx>& tape)
      : tape_(&tape),
        last_(tape.last_),
        mark_(tape.memory_.used()),
        key_(tape.key_),
        step_key_(tape.step_key_),
        keys_drawn_(tape.keys_drawn_) {
    tape.last_read_ = {};  // A replay would not see the same.
  }

  /// False if they lie in memory that was taken after this point.
  bool outlasts(const RowOwners& owners) const {
    const auto is_freed = [&](const void* array) { return tape_->memory_.lies_past(mark_, array); };
    return !is_freed(owners.nodes.data()) && !is_freed(owners.edges.offsets.data()) &&
           !is_freed(owners.edges.sources.data());
  }

  bool precedes(const TapeNode& node) const {
    const TapeNode* n = tape_->last_;
    while (n != last_ && n != &node) n = n->previous;
    return n != last_;
  }

  const void* keep_only(const TapeNode& result) const {
    const void* values = result.values;
    rewind(mark_, [&](auto save) { values = save(values, result.bytes()); });
    return values;
  }

  /// Puts the tape back to this point, memory apart, and returns the point where it was.
  Checkpoint resume() const {
    const Checkpoint now(*tape_);
    tape_->last_ = last_;
    tape_->key_ = key_;
    tape_->step_key_ = step_key_;
    tape_->keys_drawn_ = keys_drawn_;
    forget_copies();
    return now;
  }

  /// Passes `gradient` back through the replayed operations. Of all their memory, only the new
  /// gradients of older tensors stay, and they take the place of `gradient` if that was on top.
  void finish_replay(const Checkpoint& now, TapeNode& result, const Layout& layout,
                     void* gradient) const {
    if (!precedes(result) || result.layout != layout) {
      fail("checkpoint: the function gave another tensor when it was replayed; ",
           "let it depend only on its argument and on what it captures by value");
    }
    result.gradient = gradient;
    Tape<Ctx>::propagate(&result, last_);

    const auto& memory = tape_->memory_;
    const std::size_t start = memory.offset_of(gradient);
    const bool on_top = start + memory.padded(result.bytes()) == now.mark_;
    rewind(on_top ? start : now.mark_, [&](auto save) {
      for (std::size_t from = now.mark_; TapeNode* node = lowest_gradient(from);) {
        from = memory.offset_of(node->gradient) + 1;
        node->gradient = save(node->gradient, node->bytes());
      }
    });
    tape_->last_ = now.last_;
    tape_->key_ = now.key_;
    tape_->step_key_ = now.step_key_;
    tape_->keys_drawn_ = now.keys_drawn_;
  }

  /// The older tensor whose gradient is the first at or past offset `from`, or null.
  [[gnu::noinline]] TapeNode* lowest_gradient(std::size_t from) const {
    TapeNode* lowest = nullptr;
    for (TapeNode* n = last_; n != nullptr; n = n->previous) {
      if (n->gradient == nullptr || n->bytes() == 0) continue;
      if (tape_->memory_.offset_of(n->gradient) < from) continue;
      if (lowest == nullptr || n->gradient < lowest->gradient) lowest = n;
    }
    return lowest;
  }

  template <class Survivors>
  void rewind(std::size_t mark, Survivors survivors) const {
    for (TapeNode*& n = tape_->last_; n != last_; n = n->previous) n->discarded = true;
    forget_copies();
    tape_->memory_.rewind(mark, survivors);
  }

  /// Stored rows that were copied after this point are read where they lie again.
  [[gnu::noinline]] void forget_copies() const {
    for (TapeNode* n = last_; n != nullptr; n = n->previous) {
      if (n->stored.addresses == nullptr || n->values == nullptr) continue;
      if (tape_->memory_.offset_of(n->values) >= mark_) n->values = nullptr;
    }
  }

  Tape<Ctx>* tape_;
  TapeNode* last_;
  std::size_t mark_;
  RandomKey key_;
  RandomKey step_key_;
  std::uint64_t keys_drawn_;
};

}  // namespace detail

/// `function(x)`, of which only the result stays in memory. The backward pass runs it again, with
/// the same dropout masks, so the gradients are the same bit for bit (Chen et al., 2016).
///
/// `function` is copied. It may capture tensors, blocks and numbers, and pointers to what lives
/// until Tape::backward has returned. Checkpoints nest. An evaluating tape just calls it.
template <class Function, class Ctx, class U>
auto checkpoint(Function function, const Tensor<Ctx, U>& x) {
  static_assert(std::is_trivially_destructible_v<Function>,
                "A checkpoint's function is never destroyed: capture layers by reference.");
  if (!x.tape().training()) return function(x);
  return detail::Checkpoint<Ctx>::run(function, x);
}

namespace detail {

/// `x = layer(i, x, blocks[i])` for each block, in checkpointed segments. `layer` is copied.
///
/// One output stays for each segment, and a replayed layer takes about four times an output's
/// memory, so the best length is half the square root of the depth.
template <class Ctx, class Layer>
Tensor<Ctx> checkpoint_layers(Layer layer, Tensor<Ctx> x, std::span<const Block> blocks) {
  std::size_t length = 1;
  while (4 * length * length < blocks.size()) ++length;
  blocks = x.tape().keep(blocks);
  for (std::size_t first = 0; first < blocks.size(); first += length) {
    const std::size_t end = std::min(first + length, blocks.size());
    const auto segment = [layer, blocks, first, end](Tensor<Ctx> h) {
      for (std::size_t i = first; i < end; ++i) h = layer(i, h, blocks[i]);
      return h;
    };
    x = checkpoint(segment, x);
  }
  return x;
}

}  // namespace detail
}  // namespace sagebrush
