#pragma once

#include <cstdint>
#include <span>

#include "sagebrush/backend/cpu/dispatch.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/spatial/convolution.hpp"
#include "sagebrush/backend/cpu/spatial/convolution_gradient.hpp"
#include "sagebrush/backend/cpu/spatial/layer_norm.hpp"
#include "sagebrush/backend/cpu/spatial/transpose_rows.hpp"
#include "sagebrush/backend/cpu/spatial/window_pool.hpp"
#include "sagebrush/backend/spatial.hpp"

namespace sagebrush::detail::cpu {

/// The CPU backend's kernels over the positions of a row. SpatialBackend says what each computes.
class SpatialKernels : public ExecutorOwner {
 public:
  template <Storage T>
  void convolve(const kernel::Term<T>& term, const kernel::Window& window,
                const kernel::Epilogue<T>& epilogue, TensorView<T> out) {
    Convolution(executor_, table(out.layout), reader(term.input), term.weight,
                {term.input.layout, out.layout, window, false},
                {epilogue.bias, epilogue.relu, epilogue.dropout}, writer<T>({out}))
        .run();
  }
  template <Storage T>
  void convolve_input_gradient(Input<T> dy, Rows<const float> weight, const kernel::Window& window,
                               Sink<T> dx) {
    Convolution(executor_, table(dx.view.layout), reader(dy), weight,
                {dy.layout, dx.view.layout, window, true}, {}, writer(dx))
        .run();
  }
  template <Storage T>
  void convolve_weight_gradient(const kernel::Term<T>& term, const kernel::Window& window,
                                Input<T> dy, kernel::Gate<T> gate, std::span<float> bias_gradient) {
    ConvolutionGradient(executor_, table(dy.layout), reader(term.input),
                        {term.input.layout, dy.layout, window, false},
                        {reader(dy), reader<T>({gate.output, dy.layout}), gate.scale},
                        term.weight_gradient, bias_gradient)
        .run();
  }

  template <Storage T>
  void pool_windows(Input<T> x, const kernel::Window& window, Reduce reduce, TensorView<T> out,
                    std::uint32_t* winners) {
    WindowPool(table(x.layout), reader(x), {x.layout, out.layout, window, false}, reduce,
               writer<T>({out}))
        .forward(executor_, winners);
  }
  template <Storage T>
  void pool_windows_backward(Input<T> dy, const kernel::Window& window, Reduce reduce,
                             const std::uint32_t* winners, Sink<T> dx) {
    WindowPool(table(dy.layout), reader(dy), {dy.layout, dx.view.layout, window, true}, reduce,
               writer(dx))
        .backward(executor_, winners);
  }

  template <Storage T>
  void transpose_rows(Input<T> x, Sink<T> out) {
    cpu::transpose_rows(executor_, reader(x), writer(out));
  }

  template <Storage T>
  void layer_norm(Input<T> x, const kernel::Norm<T>& norm, TensorView<T> out) {
    Normalization(executor_, table(x.layout), reader(x), in_float(norm)).forward(writer<T>({out}));
  }
  template <Storage T>
  void layer_norm_backward(Input<T> x, const kernel::Norm<T>& norm, Input<T> dy, Sink<T> dx) {
    Normalization(executor_, table(x.layout), reader(x), in_float(norm))
        .backward(reader(dy), writer(dx));
  }

 protected:
  using ExecutorOwner::ExecutorOwner;

  /// For an instruction set from outside the library, which no name would find.
  void use(const ConvolutionMicrokernels& table) { table_ = &table; }

 private:
  /// The vectors run along the channels of `layout`.
  const ConvolutionMicrokernels& table(const Layout& layout) const {
    if (table_ != nullptr) return *table_;
    return convolution_microkernels_for(executor_.micro.for_width(layout.channels));
  }

  template <class T>
  FloatReader reader(TensorView<const T> view) const {
    return {executor_.micro, view};
  }
  template <class T>
  FloatWriter writer(Sink<T> sink) const {
    return {executor_.micro, sink};
  }
  template <class T>
  static kernel::Norm<float> in_float(const kernel::Norm<T>& norm) {
    return {norm.gain, norm.bias, norm.epsilon, norm.gain_gradient, norm.bias_gradient};
  }

  const ConvolutionMicrokernels* table_ = nullptr;
};

}  // namespace sagebrush::detail::cpu
