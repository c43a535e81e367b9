#pragma once

// The operations of a layer over node types and relations.

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// The sum of parameters of one shape, for one step. A single one is used where it lies.
template <class Ctx>
class ParameterSum {
  using R = Real<typename Ctx::Scalar>;

 public:
  /// `parts` must outlive the tape.
  ParameterSum(Tape<Ctx>& tape, std::span<const Parameter<Ctx>> parts)
      : parts_(parts), values_(parts.front().values()), gradient_(parts.front().gradient()) {
    if (parts.size() == 1) return;
    values_.data = tape.template allocate<R>(values_.size()).data();
    for (const Parameter<Ctx>& part : parts)
      tape.backend().add(read(part.values()), Sink<R>{view(values_), &part != parts.data()});
    if (!tape.training()) return;
    gradient_.data = tape.template allocate<R>(values_.size()).data();
    tape.backend().zero(gradient_.data, gradient_.flat().size_bytes());
  }

  Rows<R> values() const { return values_; }
  Rows<R> gradient() const { return gradient_; }

  /// Adds gradient() to each part's.
  void share_gradient(Tape<Ctx>& tape) const {
    if (parts_.size() == 1) return;
    for (const Parameter<Ctx>& part : parts_)
      tape.backend().add(read(gradient_), Sink<R>{view(part.gradient()), true});
  }

 private:
  static TensorView<R> view(Rows<R> rows) { return {rows.data, {rows.count, rows.width}}; }
  static TensorView<const R> read(Rows<R> rows) { return view(rows); }

  std::span<const Parameter<Ctx>> parts_;
  Rows<R> values_;
  Rows<R> gradient_;
};

/// `own * (sum of roots)^T + sum of biases + sum of message * weight^T`, and then any ReLU and
/// dropout, as one product. The parameters must outlive the tape.
template <class Ctx>
Tensor<Ctx> typed_affine(const Tensor<Ctx>& own, std::span<const Parameter<Ctx>> roots,
                         std::span<const Parameter<Ctx>> biases,
                         std::span<const WeightedInput<Ctx>> messages, bool rectifies,
                         const kernel::Dropout& mask) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = own.tape();
  const ParameterSum<Ctx> root(tape, roots);
  const ParameterSum<Ctx> bias(tape, biases);
  std::vector<kernel::Term<T>> listed = {{own.values(), root.values(), root.gradient()}};
  std::vector<Tensor<Ctx>> tensors = {own};
  for (const auto& [x, weight] : messages) {
    listed.push_back({x.values(), weight.values(), weight.gradient()});
    tensors.push_back(x);
  }
  const auto terms = tape.keep(std::span<const kernel::Term<T>>(listed));
  const auto inputs = tape.keep(std::span<const Tensor<Ctx>>(tensors));
  const auto y = tape.allocate(own.layout().with_channels(root.values().count));
  const kernel::Epilogue<T> epilogue{bias.values().flat(), rectifies,
                                     rectifies ? mask : kernel::Dropout()};
  tape.backend().linear(terms, epilogue, y);

  const kernel::Gate<T> whole{rectifies ? y.data : nullptr, epilogue.dropout.scale()};
  const Tensor<Ctx> out =
      tape.record(y, true, [&tape, terms, inputs, root, bias, whole](TensorView<T> dy) {
        kernel::Gate<T> gate = whole;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          if (!inputs[i].needs_gradient()) continue;
          if (gate.output != nullptr) tape.backend().relu_backward(gate, dy, Sink<T>{dy});
          gate = {};
          tape.backend().linear_input_gradient(dy, terms[i].weight, tape.gradient_of(inputs[i]));
        }
        tape.backend().linear_weight_gradient(terms, dy, gate, bias.gradient().flat());
        root.share_gradient(tape);
        bias.share_gradient(tape);
      });
  if (rectifies || mask.rate == 0) return out;
  const auto dropped = tape.allocate(y.layout);
  tape.backend().dropout(out.values(), mask, Sink<T>{dropped});
  return tape.record(dropped, true, [&tape, out, mask](TensorView<T> dy) {
    tape.backend().dropout(dy, mask, tape.gradient_of(out));
  });
}

/// Reduces the rows of `x` along `edges`, whose destinations need not be among the sources.
template <class Ctx>
Tensor<Ctx> aggregate_across(const Tensor<Ctx>& x, const Adjacency& edges, Reduce reduce) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate(x.layout().with_rows(edges.rows()));
  if (const StoredRows* stored = x.stored()) {
    tape.backend().gather_aggregate(*stored, edges, reduce, y);
    return tape.record(y);
  }
  tape.backend().aggregate(x.values(), edges, reduce, y);
  return tape.record(y, x.needs_gradient(), [&tape, x, y, edges, reduce](TensorView<T> dy) {
    const Adjacency reversed = tape.reversed(edges, x.rows(), reduce);
    if (reduce == Reduce::max) {
      tape.backend().aggregate_max_backward(x.values(), y, dy, edges, reversed,
                                            tape.gradient_of(x));
    } else {
      tape.backend().aggregate_backward(dy, reversed, tape.gradient_of(x));
    }
  });
}

/// The first `count` rows of `x`. Unlike destinations(), it takes the same steps at every size.
template <class Ctx>
Tensor<Ctx> leading_rows(const Tensor<Ctx>& x, std::size_t count) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  const Layout layout = x.layout().with_rows(count);
  if (const StoredRows* stored = x.stored()) {
    const auto y = tape.allocate(layout);
    tape.backend().gather(*stored, y);
    return tape.record(y);
  }
  return tape.record({x.values().data, layout}, x.needs_gradient(), [&tape, x](TensorView<T> dy) {
    const Sink<T> dx = tape.gradient_of(x);
    const auto rest = dx.view.flat().subspan(dy.layout.size());
    if (!dx.accumulate && !rest.empty()) tape.backend().zero(rest.data(), rest.size_bytes());
    tape.backend().add(dy, Sink<T>{{dx.view.data, dy.layout}, dx.accumulate});
  });
}

/// The rows of each of `parts` in turn. They have one width, and all need gradients.
template <class Ctx>
Tensor<Ctx> stack_rows(std::span<const Tensor<Ctx>> parts) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = parts.front().tape();
  std::size_t rows = 0;
  for (const Tensor<Ctx>& part : parts) rows += part.rows();
  const auto y = tape.allocate(parts.front().layout().with_rows(rows));
  T* to = y.data;
  for (const Tensor<Ctx>& part : parts) {
    tape.backend().add(part.values(), Sink<T>{{to, part.layout()}});
    to += part.layout().size();
  }
  return tape.record(y, true, [&tape, kept = tape.keep(parts)](TensorView<T> dy) {
    const T* from = dy.data;
    for (const Tensor<Ctx>& part : kept) {
      tape.backend().add(TensorView<const T>{from, part.layout()}, tape.gradient_of(part));
      from += part.layout().size();
    }
  });
}

}  // namespace sagebrush::detail
