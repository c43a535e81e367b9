#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// What follows a layer. It gives the same result as relu() and dropout(), but inside the layer's
/// own pass, which saves a copy of the output and of its gradient for each.
struct Activation {
  bool relu = false;
  float dropout = 0;
};

namespace detail {

template <class Ctx>
struct WeightedInput {
  Tensor<Ctx> x;
  Parameter<Ctx> weight;
};

/// `activation(bias + sum of x * weight^T)`, as one operation.
template <class Ctx, std::size_t N>
class Affine {
  using T = typename Ctx::Scalar;

 public:
  std::array<WeightedInput<Ctx>, N> inputs;
  std::optional<Parameter<Ctx>> bias;
  bool bias_gets_gradient = true;

  Tensor<Ctx> operator()(const char* layer, Activation activation) const {
    check(layer);
    Tape<Ctx>& tape = inputs[0].x.tape();
    const Layout layout = inputs[0].x.layout().with_channels(inputs[0].weight.rows());
    // Only ReLU's output shows the dropout mask, which the fused backward pass relies on.
    const kernel::Dropout mask =
        next_mask(inputs[0].x, layout.row_size(), activation.relu ? activation.dropout : 0);
    const auto y = tape.allocate(layout);
    kernel::Epilogue<T> epilogue{.relu = activation.relu, .dropout = mask};
    if (bias) epilogue.bias = bias->values().flat();
    tape.backend().linear(terms(), epilogue, y);

    const kernel::Gate<T> gate{activation.relu ? y.data : nullptr, mask.scale()};
    const Tensor<Ctx> out =
        tape.record(y, true, [*this, gate](TensorView<T> dy) { backward(gate, dy); });
    return activation.relu ? out : dropout(out, activation.dropout);
  }

 private:
  void check(const char* layer) const {
    for (const auto& [x, weight] : inputs) {
      if (&x.tape().context() != &weight.context()) {
        fail(layer, ": the layer and the tape have different contexts; use one for both");
      }
      if (x.channels() != weight.columns()) {
        fail(layer, ": the input is ", layout_text(x.layout()), ", but the layer takes ",
             weight.columns(), " channels; make it with .in = ", x.channels());
      }
    }
  }

  std::array<kernel::Term<T>, N> terms() const {
    std::array<kernel::Term<T>, N> out;
    for (std::size_t i = 0; i < N; ++i) {
      out[i] = {inputs[i].x.values(), inputs[i].weight.values(), inputs[i].weight.gradient()};
    }
    return out;
  }

  void backward(kernel::Gate<T> gate, TensorView<T> dy) const {
    Tape<Ctx>& tape = inputs[0].x.tape();
    for (const auto& [x, weight] : inputs) {
      if (!x.needs_gradient()) continue;
      // A first layer, which is the largest, never comes here: its gate stays fused below.
      if (gate.output != nullptr) tape.backend().relu_backward(gate, dy, Sink<T>{dy});
      gate = {};
      tape.backend().linear_input_gradient(dy, weight.values(), tape.gradient_of(x));
    }
    tape.backend().linear_weight_gradient(
        terms(), dy, gate,
        bias && bias_gets_gradient ? bias->gradient().flat() : std::span<Real<T>>());
  }
};

}  // namespace detail

struct LinearOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  bool bias = true;
};

/// `y = W x + b` over the channels, at every position: for images and volumes, a 1x1 convolution.
template <class Ctx>
class Linear {
 public:
  Linear(Ctx& ctx, const LinearOptions& options) : weight_(ctx, options.out, options.in) {
    if (options.bias) bias_.emplace(ctx, 1, options.out, Init::zeros);
  }

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, Activation activation = {}) const {
    return detail::Affine<Ctx, 1>{{{{x, weight_}}}, bias_}("Linear", activation);
  }

  /// `[out, in]`
  const Parameter<Ctx>& weight() const { return weight_; }

  /// `[1, out]`
  const std::optional<Parameter<Ctx>>& bias() const { return bias_; }

  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all = {{"weight", weight_, {weight_.rows(), weight_.columns()}}};
    if (bias_) all.push_back({"bias", *bias_, {bias_->columns()}});
    return all;
  }

 private:
  Parameter<Ctx> weight_;
  std::optional<Parameter<Ctx>> bias_;
};

}  // namespace sagebrush
