#pragma once

#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// Reduces each row over its positions, to a vector of its channels. Vectors pass unchanged.
template <class Ctx>
Tensor<Ctx> global_pool(const Tensor<Ctx>& x, Reduce reduce = Reduce::mean) {
  if (x.layout().positions() == 1) return x;
  Tape<Ctx>& tape = x.tape();
  const auto y = tape.allocate({.rows = x.rows(), .channels = x.channels()});
  tape.backend().pool(x.values(), reduce, y);
  return tape.record(y, x.needs_gradient(), [&tape, x, y, reduce](auto dy) {
    tape.backend().pool_backward(x.values(), y, dy, reduce, tape.gradient_of(x));
  });
}

}  // namespace sagebrush
