#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/window.hpp"

namespace sagebrush {

struct ConvOptions {
  std::size_t in = 0;
  std::size_t out = 0;
  PerAxis kernel = 3;
  PerAxis stride = 1;
  PerAxis padding = 0;  ///< Zeros on each side.
  bool bias = true;
  /// Spatial axes: 1, 2 or 3. 0: as many as the lists above have, or 2 if none is a list.
  std::size_t axes = 0;
};

/// PyTorch's Conv1d, Conv2d and Conv3d. It needs a SpatialBackend.
template <class Ctx>
class Conv {
  using T = typename Ctx::Scalar;

 public:
  Conv(Ctx& ctx, const ConvOptions& options)
      : window_("Conv", options.kernel, options.stride, options.padding, options.axes, 2),
        weight_(ctx, options.out, detail::saturating_mul(options.in, window_.get().taps())) {
    if (options.bias) bias_.emplace(ctx, 1, options.out, Init::zeros);
  }

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, Activation activation = {}) const {
    static_assert(SpatialBackend<typename Ctx::BackendType, T>);
    Tape<Ctx>& tape = x.tape();
    if (&tape.context() != &weight_.context()) {
      detail::fail("Conv: the layer and the tape have different contexts; use one for both");
    }
    const Layout layout = output(x.layout());
    // Only ReLU's output shows the dropout mask, which the fused backward pass relies on.
    const kernel::Dropout mask =
        detail::next_mask(x, layout.row_size(), activation.relu ? activation.dropout : 0);
    const auto y = tape.allocate(layout);
    kernel::Epilogue<T> epilogue{.relu = activation.relu, .dropout = mask};
    if (bias_) epilogue.bias = bias_->values().flat();
    tape.backend().convolve(term(x), window_.get(), epilogue, y);

    const kernel::Gate<T> gate{activation.relu ? y.data : nullptr, mask.scale()};
    const Tensor<Ctx> out =
        tape.record(y, true, [*this, x, gate](TensorView<T> dy) { backward(x, gate, dy); });
    return activation.relu ? out : dropout(out, activation.dropout);
  }

  /// The layout of the result for this input. Throws if the layer cannot take it.
  Layout output(const Layout& input) const {
    if (input.channels != in()) {
      detail::fail("Conv: the input is ", detail::layout_text(input), ", but the layer takes ",
                   in(), " channels; make it with .in = ", input.channels);
    }
    return window_.output(input.with_channels(weight_.rows()));
  }

  /// `[out, in * taps]`, which is PyTorch's `[out, in, kernel...]`.
  const Parameter<Ctx>& weight() const { return weight_; }

  /// `[1, out]`
  const std::optional<Parameter<Ctx>>& bias() const { return bias_; }

  NamedParameters<Ctx> named_parameters() const {
    Extents shape = {weight_.rows(), in()};
    for (const std::size_t length : window_.extents(window_.get().size)) shape.push_back(length);
    NamedParameters<Ctx> all = {{"weight", weight_, shape}};
    if (bias_) all.push_back({"bias", *bias_, {bias_->columns()}});
    return all;
  }

 private:
  std::size_t in() const { return weight_.columns() / window_.get().taps(); }

  kernel::Term<T> term(const Tensor<Ctx>& x) const {
    return {x.values(), weight_.values(), weight_.gradient()};
  }

  void backward(const Tensor<Ctx>& x, kernel::Gate<T> gate, TensorView<T> dy) const {
    Tape<Ctx>& tape = x.tape();
    if (x.needs_gradient()) {
      // A first layer, which is the largest, never comes here: its gate stays fused below.
      if (gate.output != nullptr) tape.backend().relu_backward(gate, dy, Sink<T>{dy});
      gate = {};
      tape.backend().convolve_input_gradient(dy, weight_.values(), window_.get(),
                                             tape.gradient_of(x));
    }
    tape.backend().convolve_weight_gradient(
        term(x), window_.get(), dy, gate, bias_ ? bias_->gradient().flat() : std::span<Real<T>>());
  }

  detail::CheckedWindow window_;
  Parameter<Ctx> weight_;
  std::optional<Parameter<Ctx>> bias_;
};

}  // namespace sagebrush
