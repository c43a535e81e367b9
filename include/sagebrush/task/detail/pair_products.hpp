#pragma once

#include <cstddef>
#include <numeric>
#include <span>

#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/products.hpp"

namespace sagebrush::detail {

/// `count` rows of `x`, of which the i-th is its row `row_of(i)`.
template <class Ctx>
Tensor<Ctx> pick_rows(const Tensor<Ctx>& x, std::size_t count,
                      FunctionRef<std::size_t(std::size_t)> row_of) {
  Tape<Ctx>& tape = x.tape();
  const std::span<EdgeId> offsets = tape.template allocate_on_host<EdgeId>(count + 1);
  const std::span<NodeId> rows = tape.template allocate_on_host<NodeId>(count);
  std::iota(offsets.begin(), offsets.end(), EdgeId{0});
  for (std::size_t i = 0; i < count; ++i) rows[i] = static_cast<NodeId>(row_of(i));
  const Adjacency edges = tape.finish({.offsets = offsets, .sources = rows});
  const auto y = tape.allocate(x.layout().with_rows(count));
  tape.backend().aggregate(x.values(), edges, Reduce::sum, y);
  const auto backward = [&tape, x, edges](auto dy) {
    const Adjacency reversed = tape.reversed(edges, x.rows(), Reduce::sum);
    tape.backend().aggregate_backward(dy, reversed, tape.gradient_of(x));
  };
  return tape.record(y, x.needs_gradient(), backward).of_nodes({});
}

/// A parameter in the precision of activations.
template <class Ctx>
Tensor<Ctx> as_tensor(Tape<Ctx>& tape, const Parameter<Ctx>& parameter) {
  using T = typename Ctx::Scalar;
  using R = Real<T>;
  const TensorView<T> y = tape.allocate(Layout{parameter.rows(), parameter.columns()});
  tape.backend().scale(TensorView<const R>{parameter.values().data, y.layout}, {1}, Sink<T>{y});
  const auto backward = [&tape, parameter](TensorView<T> dy) {
    tape.backend().scale(dy, {1}, Sink<R>{{parameter.gradient().data, dy.layout}, true});
  };
  return tape.record(y, true, backward).of_nodes({});
}

/// The product of two tensors, element by element. A backend may lack that kernel.
template <class Ctx>
Tensor<Ctx> pair_product([[maybe_unused]] const Tensor<Ctx>& a,
                         [[maybe_unused]] const Tensor<Ctx>& b) {
  if constexpr (BatchNormBackend<typename Ctx::BackendType, typename Ctx::Scalar>) {
    return a * b;
  } else {
    fail("fit: DistMult and the labels of edges need a BatchNormBackend; use another backend");
  }
}

}  // namespace sagebrush::detail
