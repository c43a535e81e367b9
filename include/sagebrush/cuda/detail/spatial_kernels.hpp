#pragma once

#include <cstdint>
#include <span>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/layers/calls.hpp"

namespace sagebrush::detail::gpu {

/// The CUDA backend's kernels over the positions of a row. SpatialBackend says what each computes.
class SpatialKernels : public EngineOwner {
 public:
  using EngineOwner::EngineOwner;

  template <Activation T>
  void convolve(const kernel::Term<T>& term, const kernel::Window& window,
                const kernel::Epilogue<T>& epilogue, TensorView<T> out) {
    layers::convolve(engine_, {term.input.layout, out.layout.channels, window}, term.input,
                     term.weight.data, {epilogue.bias, epilogue.relu, epilogue.dropout}, out);
  }
  template <Activation T>
  void convolve_input_gradient(Input<T> dy, Rows<const float> weight, const kernel::Window& window,
                               Sink<T> dx) {
    layers::convolve_input_gradient(engine_, {dx.view.layout, dy.layout.channels, window}, dy,
                                    weight.data, dx);
  }
  template <Activation T>
  void convolve_weight_gradient(const kernel::Term<T>& term, const kernel::Window& window,
                                Input<T> dy, kernel::Gate<T> gate, std::span<float> bias_gradient) {
    layers::convolve_weight_gradient(engine_, {term.input.layout, dy.layout.channels, window},
                                     term.input, dy, gate.output, gate.scale,
                                     term.weight_gradient.flat(), bias_gradient);
  }

  template <Activation T>
  void pool_windows(Input<T> x, const kernel::Window& window, Reduce reduce, TensorView<T> out,
                    std::uint32_t* winners) {
    layers::pool_windows(engine_, {x.layout, x.layout.channels, window}, x, reduce, out, winners);
  }
  template <Activation T>
  void pool_windows_backward(Input<T> dy, const kernel::Window& window, Reduce reduce,
                             const std::uint32_t* winners, Sink<T> dx) {
    layers::pool_windows_backward(engine_, {dx.view.layout, dy.layout.channels, window}, dy, reduce,
                                  winners, dx);
  }

  template <Activation T>
  void transpose_rows(Input<T> x, Sink<T> out) {
    gpu::transpose_rows(engine_, x.layout, x, out);
  }

  template <Activation T>
  void layer_norm(Input<T> x, const kernel::Norm<T>& norm, TensorView<T> out) {
    layers::layer_norm(engine_, x.layout, x, untyped(norm), out);
  }
  template <Activation T>
  void layer_norm_backward(Input<T> x, const kernel::Norm<T>& norm, Input<T> dy, Sink<T> dx) {
    layers::layer_norm_backward(engine_, x.layout, x, untyped(norm), dy, dx);
  }

 private:
  template <class T>
  static kernel::Norm<float> untyped(const kernel::Norm<T>& norm) {
    return {norm.gain, norm.bias, norm.epsilon, norm.gain_gradient, norm.bias_gradient};
  }
};

}  // namespace sagebrush::detail::gpu
