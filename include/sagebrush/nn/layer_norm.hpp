#pragma once

#include <cstddef>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

struct LayerNormOptions {
  std::size_t channels = 0;
  float epsilon = 1e-5F;
};

/// Gives the channels at each position a mean of 0 and a variance of 1, and then a learned gain and
/// bias (Ba et al. 2016). It is PyTorch's `LayerNorm(channels)` on a channels-last tensor.
template <class Ctx>
class LayerNorm {
  using T = typename Ctx::Scalar;

 public:
  LayerNorm(Ctx& ctx, const LayerNormOptions& options)
      : epsilon_(checked(options.epsilon)),
        gain_(ctx, 1, options.channels, Init::ones),
        bias_(ctx, 1, options.channels, Init::zeros) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x) const {
    static_assert(SpatialBackend<typename Ctx::BackendType, T>);
    Tape<Ctx>& tape = x.tape();
    if (&tape.context() != &gain_.context()) {
      detail::fail("LayerNorm: the layer and the tape have different contexts; use one for both");
    }
    if (x.channels() != gain_.columns()) {
      detail::fail("LayerNorm: the input is ", detail::layout_text(x.layout()),
                   ", but the layer takes ", gain_.columns(),
                   " channels; make it with .channels = ", x.channels());
    }
    const auto y = tape.allocate(x.layout());
    tape.backend().layer_norm(x.values(), norm(), y);
    return tape.record(y, true, [*this, &tape, x](TensorView<T> dy) {
      tape.backend().layer_norm_backward(x.values(), norm(), dy,
                                         x.needs_gradient() ? tape.gradient_of(x) : Sink<T>{});
    });
  }

  /// Both are `[1, channels]`.
  const Parameter<Ctx>& gain() const { return gain_; }
  const Parameter<Ctx>& bias() const { return bias_; }

  /// The gain is `weight`, as in PyTorch.
  NamedParameters<Ctx> named_parameters() const {
    return {{"weight", gain_, {gain_.columns()}}, {"bias", bias_, {bias_.columns()}}};
  }

 private:
  static float checked(float epsilon) {
    if (epsilon > 0) return epsilon;
    detail::fail("LayerNorm: an epsilon of ", epsilon, "; give one above 0");
  }

  kernel::Norm<T> norm() const {
    return {gain_.values().flat(), bias_.values().flat(), epsilon_, gain_.gradient().flat(),
            bias_.gradient().flat()};
  }

  float epsilon_;
  Parameter<Ctx> gain_;
  Parameter<Ctx> bias_;
};

}  // namespace sagebrush
