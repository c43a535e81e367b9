#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>

#include "sagebrush/backend/batch_norm_backend.hpp"

namespace sagebrush::detail::reference {

/// The BatchNormBackend concept's definitions as loops.
class BatchNormKernels {
  template <class T>
  using Input = std::type_identity_t<TensorView<const T>>;

 public:
  template <class T>
  static void channel_sums(TensorView<T> x, std::span<double> sums) {
    const std::size_t channels = x.layout.channels;
    std::fill(sums.begin(), sums.end(), 0.0);
    for (std::size_t i = 0; i < x.layout.size(); ++i) {
      const double value = x.data[i];
      sums[i % channels] += value;
      sums[channels + (i % channels)] += value * value;
    }
  }

  template <class T>
  static void batch_norm_statistics(const kernel::ChannelSums& sums,
                                    const kernel::RunningStatistics<T>& running,
                                    const kernel::BatchNorm<T>& norm) {
    for (std::size_t c = 0; c < sums.channels(); ++c) running.settle(c, sums, norm);
  }

  template <class T>
  static void batch_norm(Input<T> x, const kernel::BatchNorm<T>& norm, TensorView<T> out) {
    for (std::size_t i = 0; i < x.layout.size(); ++i) {
      const double y = element(x, norm, i).y;
      out.data[i] = static_cast<T>(norm.relu && y < 0 ? 0 : y);
    }
  }

  template <class T>
  static void batch_norm_gradient_sums(Input<T> x, const kernel::BatchNorm<T>& norm, Input<T> dy,
                                       std::span<double> sums) {
    const std::size_t channels = x.layout.channels;
    std::fill(sums.begin(), sums.end(), 0.0);
    for (std::size_t i = 0; i < x.layout.size(); ++i) {
      const auto [c, z, y] = element(x, norm, i);
      const double g = !norm.relu || y > 0 ? dy.data[i] : 0;
      sums[c] += g;
      sums[channels + c] += g * z;
    }
    for (std::size_t c = 0; c < channels; ++c) {
      norm.bias_gradient[c] += static_cast<T>(sums[c]);
      norm.gain_gradient[c] += static_cast<T>(sums[channels + c]);
    }
  }

  template <class T>
  static void batch_norm_backward(Input<T> x, const kernel::BatchNorm<T>& norm, Input<T> dy,
                                  const kernel::ChannelSums& sums, std::size_t counted_rows,
                                  Sink<T> dx) {
    for (std::size_t i = 0; i < x.layout.size(); ++i) {
      const auto [c, z, y] = element(x, norm, i);
      double g = !norm.relu || y > 0 ? dy.data[i] : 0;
      if (i < counted_rows * x.layout.row_size())
        g -= (sums.values[c] + (z * sums.values[sums.channels() + c])) / sums.count;
      write(dx, i, g * norm.gain[c] * norm.inverse_deviation[c]);
    }
  }

  template <class T>
  static void multiply_elements(Input<T> a, Input<T> b, Sink<T> out) {
    for (std::size_t i = 0; i < a.layout.size(); ++i) write(out, i, a.data[i] * b.data[i]);
  }

  template <class T>
  static void add_inner_product(Input<std::remove_const_t<T>> a, TensorView<T> b,
                                std::remove_const_t<T>* total) {
    double sum = 0;
    for (std::size_t i = 0; i < a.layout.size(); ++i) sum += double{a.data[i]} * b.data[i];
    *total += static_cast<T>(sum);
  }

 private:
  struct Element {
    std::size_t channel;
    double standardized;
    double y;  // Before any ReLU.
  };

  template <class T>
  static Element element(Input<T> x, const kernel::BatchNorm<T>& norm, std::size_t i) {
    const std::size_t c = i % x.layout.channels;
    const double z = (double{x.data[i]} - norm.mean[c]) * norm.inverse_deviation[c];
    return {c, z, (z * norm.gain[c]) + norm.bias[c]};
  }

  template <class T>
  static void write(Sink<T> sink, std::size_t i, double value) {
    sink.view.data[i] = static_cast<T>(sink.accumulate ? sink.view.data[i] + value : value);
  }
};

}  // namespace sagebrush::detail::reference
