#pragma once

#include <type_traits>

#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/detail/dropout_mask.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

/// `factor * x`, as a tensor of To.
template <class To, class Ctx, class From>
Tensor<Ctx, To> scaled(const Tensor<Ctx, From>& x, Real<From> factor) {
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.template allocate<To>(x.layout());
  tape.backend().scale(x.values(), {factor}, Sink<To>{y});
  return tape.record(y, x.needs_gradient(), [&tape, x, factor](auto dy) {
    tape.backend().scale(dy, {factor}, tape.gradient_of(x));
  });
}

}  // namespace detail

/// `x` in the precision of a loss. Unless it is in halves, that is `x` itself.
template <class Ctx, class U>
Loss<Ctx> full_precision(const Tensor<Ctx, U>& x) {
  if constexpr (detail::Half<U>) {
    return detail::scaled<float>(x, 1);
  } else {
    return x;
  }
}

template <class Ctx, class U>
Tensor<Ctx, U> operator*(const Tensor<Ctx, U>& x, Real<U> factor) {
  return detail::scaled<U>(x, factor);
}

template <class Ctx, class U>
Tensor<Ctx, U> operator*(Real<U> factor, const Tensor<Ctx, U>& x) {
  return x * factor;
}

template <class Ctx, class U>
Tensor<Ctx, U> operator+(const Tensor<Ctx, U>& a, const Tensor<Ctx, U>& b) {
  Tape<Ctx>& tape = a.tape();
  tape.check_owns(b, "operator+");
  if (a.layout() != b.layout()) {
    detail::fail("operator+: ", detail::layout_text(a.layout()), " and ",
                 detail::layout_text(b.layout()),
                 " differ; destinations(x, block) cuts a layer's input to its output's rows");
  }
  const auto sum = tape.template allocate<U>(a.layout());
  tape.backend().add(a.values(), Sink<U>{sum, false});
  tape.backend().add(b.values(), Sink<U>{sum, true});
  return tape.record(sum, a.needs_gradient() || b.needs_gradient(), [&tape, a, b](auto dy) {
    if (a.needs_gradient()) tape.backend().add(dy, tape.gradient_of(a));
    if (b.needs_gradient()) tape.backend().add(dy, tape.gradient_of(b));
  });
}

/// A loss plus a tensor of halves is a loss.
template <class Ctx, class U, class V>
  requires(!std::is_same_v<U, V>)
Loss<Ctx> operator+(const Tensor<Ctx, U>& a, const Tensor<Ctx, V>& b) {
  const Loss<Ctx> first = full_precision(a);
  return first + full_precision(b);
}

/// The rows of `a`, then those of `b`.
template <class Ctx, class U>
Tensor<Ctx, U> concat_rows(const Tensor<Ctx, U>& a, const Tensor<Ctx, U>& b) {
  Tape<Ctx>& tape = a.tape();
  tape.check_owns(b, "concat_rows");
  if (a.layout().with_rows(0) != b.layout().with_rows(0)) {
    detail::fail("concat_rows: ", detail::layout_text(a.layout()), " and ",
                 detail::layout_text(b.layout()), "; give them the same positions and channels");
  }
  const auto y = tape.template allocate<U>(a.layout().with_rows(a.rows() + b.rows()));
  tape.backend().add(a.values(), Sink<U>{{y.data, a.layout()}});
  tape.backend().add(b.values(), Sink<U>{{y.data + a.layout().size(), b.layout()}});
  const auto backward = [&tape, a, b](auto dy) {
    if (a.needs_gradient()) tape.backend().add({dy.data, a.layout()}, tape.gradient_of(a));
    if (!b.needs_gradient()) return;
    tape.backend().add({dy.data + a.layout().size(), b.layout()}, tape.gradient_of(b));
  };
  return tape.record(y, a.needs_gradient() || b.needs_gradient(), backward).of_nodes(a.nodes());
}

template <class Ctx>
Tensor<Ctx> relu(const Tensor<Ctx>& x) {
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate(x.layout());
  tape.backend().relu(x.values(), y);
  return tape.record(y, x.needs_gradient(), [&tape, x, y](auto dy) {
    tape.backend().relu_backward({y.data}, dy, tape.gradient_of(x));
  });
}

/// Zeroes each element with probability `rate`, and scales the rest to keep the mean. Returns `x`
/// itself when the tape is evaluating.
template <class Ctx>
Tensor<Ctx> dropout(const Tensor<Ctx>& x, float rate) {
  Tape<Ctx>& tape = x.tape();
  const kernel::Dropout mask = detail::next_mask(x, x.layout().row_size(), rate);
  if (mask.rate == 0) return x;
  const auto y = tape.allocate(x.layout());
  tape.backend().dropout(x.values(), mask, Sink<typename Ctx::Scalar>{y});
  return tape.record(y, x.needs_gradient(), [&tape, x, mask](auto dy) {
    tape.backend().dropout(dy, mask, tape.gradient_of(x));
  });
}

}  // namespace sagebrush
