#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/cuda/detail/edge_kernels.hpp"
#include "sagebrush/cuda/layers/batch_norm_calls.hpp"

namespace sagebrush::detail::gpu {

/// The CUDA backend's kernels of the BatchNormBackend concept, which says what each computes.
class BatchNormKernels : public EdgeKernels {
 public:
  using EdgeKernels::EdgeKernels;

  template <class T>
  void channel_sums(TensorView<T> x, std::span<double> sums) {
    layers::batch_norm_sums(engine_, x.layout, x, {}, {}, sums);
  }
  void batch_norm_statistics(const kernel::ChannelSums& sums,
                             const kernel::RunningStatistics<float>& running,
                             const kernel::BatchNorm<float>& norm) {
    layers::batch_norm_statistics(engine_, sums, running, norm);
  }
  template <Activation T>
  void batch_norm(Input<T> x, const kernel::BatchNorm<float>& norm, TensorView<T> out) {
    layers::batch_norm(engine_, x.layout, x, norm, out);
  }
  template <class T>
  void batch_norm_gradient_sums(Input<std::remove_const_t<T>> x,
                                const kernel::BatchNorm<float>& norm, TensorView<T> dy,
                                std::span<double> sums) {
    layers::batch_norm_sums(engine_, x.layout, x, norm, dy, sums);
  }
  template <Activation T>
  void batch_norm_backward(Input<T> x, const kernel::BatchNorm<float>& norm, Input<T> dy,
                           const kernel::ChannelSums& sums, std::size_t counted_rows, Sink<T> dx) {
    layers::batch_norm_backward(engine_, x.layout, x, norm, dy, sums, counted_rows, dx);
  }

  template <Activation T>
  void multiply_elements(Input<T> a, Input<T> b, Sink<T> out) {
    layers::multiply_elements(engine_, a.layout.size(), a, b, out);
  }
  template <class T>
  void add_inner_product(Input<std::remove_const_t<T>> a, TensorView<T> b, float* total) {
    layers::add_inner_product(engine_, a.layout.size(), a, b, total);
  }
};

}  // namespace sagebrush::detail::gpu
