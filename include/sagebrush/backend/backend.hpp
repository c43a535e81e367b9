#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/targets.hpp"

namespace sagebrush {

/// A device's memory, and the kernels that compute on it with activations of type T.
///
/// Kernels know nothing of the tape, check nothing, and write only to the memory they are given
/// and to their own scratch arena. They are called from one thread, and take effect in order.
/// Each sums in an order that depends on its arguments alone, so that results repeat exactly.
/// Sums are in Real<T>, and are rounded to T once, at their end.
///
/// Blocks, labels, targets, pairs, masks' ids and lists of stored rows may be in host memory. A
/// backend whose memory is not the host's has a `device_budget()`, and may say how many
/// `queued_steps` it likes to have in flight before their losses are read.
template <class B, class T = float>
concept Backend =
    std::constructible_from<B, Budget&, std::size_t /*threads*/, typename B::Options> &&
    std::constructible_from<typename B::Arena, Budget&, const char*, std::size_t /*capacity*/> &&
    requires(typename B::Arena& arena, std::size_t bytes) {
      { arena.allocate(bytes) } -> std::same_as<std::byte*>;
      // Allocations lie end to end, each aligned thus. Rewinding leaves their contents alone.
      { B::Arena::alignment } -> std::convertible_to<std::size_t>;
      { B::Arena::footprint(bytes) } -> std::convertible_to<std::size_t>;
      arena.rewind(bytes);
      arena.reset();
      arena.release();
    } &&
    requires(B& b, void* to, const void* from, std::size_t bytes, TensorView<const T> x,
             TensorView<const T> y, TensorView<const T> dy, TensorView<T> out, Sink<T> dx,
             const StoredRows& stored, const Adjacency& edges, const Adjacency& reversed,
             const kernel::Reversed& room, Reduce reduce, std::span<const kernel::Term<T>> terms,
             const kernel::Epilogue<T>& epilogue, kernel::Gate<T> gate, kernel::Dropout mask,
             Rows<const Real<T>> weight, std::span<Real<T>> bias_gradient,
             const kernel::Classes& classes, const Targets& targets, kernel::Penalty penalty,
             const kernel::Pairs& pairs, TensorView<Real<T>> full, Sink<Real<T>> dfull,
             kernel::Factor<Real<T>> factor, const kernel::StepPlan<Real<T>>& plan,
             const kernel::SgdStep<Real<T>>& sgd, const kernel::AdamStep<Real<T>>& adam) {
      // The kernels in use, such as "avx2".
      { b.name() } -> std::convertible_to<std::string_view>;

      // The most scratch memory that a layer with weights of this shape needs; and giving it back.
      { b.scratch_bytes(bytes, bytes) } -> std::convertible_to<std::size_t>;
      b.trim();

      // Either side of a copy may be host memory. A copy to the host blocks.
      b.copy(to, from, bytes);
      // To a lower address of the backend's, which may overlap the source.
      b.move(to, from, bytes);
      b.zero(to, bytes);

      // The first rows of `stored`, centered and scaled, then converted to T and to channels-last.
      b.gather(stored, out);
      // The same conversion and an aggregation in one pass, with no copy of the sources.
      b.gather_aggregate(stored, edges, reduce, out);
      // out[v] = reduce over v's edges e of weight[e] * x[source[e]].
      b.aggregate(x, edges, reduce, out);
      // Lists the edges by source, in their order. A mean's divisor goes into the weights.
      b.reverse(edges, reduce, room);
      // For sum and mean: a weighted sum over the reversed edges, so it needs no atomics.
      b.aggregate_backward(dy, reversed, dx);
      // `out` holds dy on entry, and is overwritten.
      b.aggregate_max_backward(x, y, out, edges, reversed, dx);

      // out = epilogue(sum over terms of input * weight^T), at every position.
      b.linear(terms, epilogue, out);
      // dx = dy * weight.
      b.linear_input_gradient(dy, weight, dx);
      // With g = gate(dy): adds g^T * input to each term's gradient, and g's sum to the bias's.
      b.linear_weight_gradient(terms, dy, gate, bias_gradient);

      // Elementwise. The result may be the input itself.
      b.add(x, dx);
      // Either side may be in full precision, so it also converts.
      b.scale(x, factor, dx);
      b.scale(x, factor, dfull);
      b.scale(full, factor, dx);
      b.relu(x, out);
      b.relu_backward(gate, dy, dx);
      b.dropout(x, mask, dx);

      // Reduces each row over its positions.
      b.pool(x, reduce, out);
      b.pool_backward(x, y, dy, reduce, dx);

      // The sum over labelled rows of share * -log softmax(x)[label].
      b.cross_entropy(x, classes, full);
      b.cross_entropy_backward(x, classes, full, dx);
      // The sum over present targets of weight * penalty, over targets.divisor(). x may be in full
      // precision too.
      b.target_loss(x, targets, penalty, full);
      b.target_loss_backward(x, targets, penalty, full, dx);
      b.target_loss_backward(full, targets, penalty, full, dfull);

      // The dot product of each pair of rows.
      b.pair_scores(x, pairs, full);
      // Lists each row's partners, in the pairs' order, with their pair's number as the weight.
      b.list_partners(pairs, full, room);

      // Takes the gradients' norm if the plan needs it, and calls plan.decide().
      b.prepare_step(plan);
      b.sgd(sgd);
      b.adam(adam);
    };

}  // namespace sagebrush
