#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/backend.hpp"

namespace sagebrush {
namespace kernel {

/// `(x - mean) * inverse_deviation * gain + bias`, and then perhaps ReLU. Each array has a number
/// for each channel.
template <class R>
struct BatchNorm {
  R* mean = nullptr;
  R* inverse_deviation = nullptr;
  const R* gain = nullptr;
  const R* bias = nullptr;
  bool relu = false;
  R* gain_gradient = nullptr;
  R* bias_gradient = nullptr;
};

/// Two sums for each channel: every channel's first, and then every channel's second.
struct ChannelSums {
  std::span<double> values{};
  /// The number of values that each channel has in the whole batch. 0: the batch is normalised by
  /// the running statistics, and the sums are not read.
  double count = 0;

  constexpr std::size_t channels() const { return values.size() / 2; }
};

template <class R>
struct RunningStatistics {
  R* mean = nullptr;
  R* variance = nullptr;
  double epsilon = 0;
  double momentum = 0;  ///< 0: they stay as they are.

  /// batch_norm_statistics() for one channel. It is constexpr so that a device can run it.
  constexpr void settle(std::size_t c, const ChannelSums& sums, const BatchNorm<R>& norm) const {
    double center = mean[c];
    double spread = variance[c];
    if (sums.count != 0) {
      const double* const values = sums.values.data();
      center = values[c] / sums.count;
      spread = (values[sums.channels() + c] / sums.count) - (center * center);
      spread = std::max(spread, 0.0);  // It keeps a NaN.
      const double unbiased = spread * sums.count / (sums.count - 1);
      const auto next_mean = static_cast<R>(mean[c] + (momentum * (center - mean[c])));
      const auto next = static_cast<R>(variance[c] + (momentum * (unbiased - variance[c])));
      if (momentum != 0 && std::isfinite(next_mean) && std::isfinite(next)) {
        mean[c] = next_mean;
        variance[c] = next;
      }
    }
    norm.mean[c] = static_cast<R>(center);
    norm.inverse_deviation[c] = static_cast<R>(1 / std::sqrt(spread + epsilon));
  }
};

/// Row v gets `own * x[v] + neighbors * (sum over v's edges e of weight[e] * x[source[e]])`, less
/// the first term if x has no row v. On the reversed edges, it is its own gradient. A backend may
/// offer it as `sum_with_own`.
struct OwnAndNeighbors {
  Adjacency edges{};
  const float* own = nullptr;
  float neighbors = 1;
};

}  // namespace kernel

/// A Backend with the kernels of BatchNorm, GinLayer and the products of tensors.
template <class B, class T = float>
concept BatchNormBackend =
    Backend<B, T> &&
    requires(B& b, TensorView<const T> x, TensorView<const T> dy, TensorView<T> out, Sink<T> dx,
             const kernel::BatchNorm<Real<T>>& norm, const kernel::ChannelSums& sums,
             const kernel::RunningStatistics<Real<T>>& running, std::span<double> totals,
             std::size_t counted_rows, Real<T>* total) {
      // Each channel's sum over all rows and positions, and then its sum of squares. The variance
      // that they give must be accurate also where the mean is large beside the deviation.
      b.channel_sums(x, totals);
      // Calls running.settle() for each channel, which fills the norm's mean and inverse deviation.
      b.batch_norm_statistics(sums, running, norm);
      b.batch_norm(x, norm, out);
      // With z = (x - mean) * inverse_deviation, and g = dy where any ReLU passed: the sums of g,
      // and then of g * z. It also adds them to the gradients of the bias and the gain.
      b.batch_norm_gradient_sums(x, norm, dy, totals);
      // dx = g * gain * inverse_deviation. In the first `counted_rows`, g is first reduced by
      // (first sum + z * second sum) / count.
      b.batch_norm_backward(x, norm, dy, sums, counted_rows, dx);

      // dx = x * dy, element by element.
      b.multiply_elements(x, dy, dx);
      // Adds the sum of those products to one number.
      b.add_inner_product(x, dy, total);
    };

}  // namespace sagebrush
