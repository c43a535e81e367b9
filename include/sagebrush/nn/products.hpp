#pragma once

// Products of a tensor with another tensor, or with a learned number.

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// The product of two tensors of one layout, element by element.
template <class Ctx>
Tensor<Ctx> operator*(const Tensor<Ctx>& a, const Tensor<Ctx>& b) {
  using T = typename Ctx::Scalar;
  static_assert(BatchNormBackend<typename Ctx::BackendType, T>);
  Tape<Ctx>& tape = a.tape();
  tape.check_owns(b, "operator*");
  if (a.layout() != b.layout()) {
    detail::fail("operator*: ", detail::layout_text(a.layout()), " and ",
                 detail::layout_text(b.layout()),
                 " differ; give both tensors the same rows, positions and channels");
  }
  const TensorView<const T> left = a.values();
  const TensorView<const T> right = b.values();
  const auto y = tape.allocate(a.layout());
  tape.backend().multiply_elements(left, right, Sink<T>{y});
  return tape.record(y, a.needs_gradient() || b.needs_gradient(), [&tape, a, b](TensorView<T> dy) {
    if (a.needs_gradient()) tape.backend().multiply_elements(b.values(), dy, tape.gradient_of(a));
    if (b.needs_gradient()) tape.backend().multiply_elements(a.values(), dy, tape.gradient_of(b));
  });
}

/// `x` times a learned number, such as `Parameter(ctx, 1, 1, Init::ones)`.
template <class Ctx>
Tensor<Ctx> operator*(const Tensor<Ctx>& x, const Parameter<Ctx>& factor) {
  using T = typename Ctx::Scalar;
  static_assert(BatchNormBackend<typename Ctx::BackendType, T>);
  Tape<Ctx>& tape = x.tape();
  if (&tape.context() != &factor.context())
    detail::fail("operator*: the parameter and the tape have different contexts; use one for both");
  if (factor.rows() != 1 || factor.columns() != 1) {
    detail::fail("operator*: a parameter of ", factor.rows(), " by ", factor.columns(),
                 " is not one number; make it 1 by 1, or use a Linear");
  }
  const kernel::Factor<Real<T>> number{.variable = factor.values().data};
  const auto y = tape.allocate(x.layout());
  tape.backend().scale(x.values(), number, Sink<T>{y});
  return tape.record(y, true, [&tape, x, factor, number](TensorView<T> dy) {
    if (factor.is_trained())
      tape.backend().add_inner_product(x.values(), dy, factor.gradient().data);
    if (x.needs_gradient()) tape.backend().scale(dy, number, tape.gradient_of(x));
  });
}

template <class Ctx>
Tensor<Ctx> operator*(const Parameter<Ctx>& factor, const Tensor<Ctx>& x) {
  return x * factor;
}

}  // namespace sagebrush
