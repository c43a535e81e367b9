#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/detail/batch_share.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

struct BatchNormOptions {
  std::size_t channels = 0;
  float epsilon = 1e-5F;
  float momentum = 0.1F;  ///< The weight of each batch in the running statistics.
};

/// Gives each channel a mean of 0 and a variance of 1 over a batch's rows and positions, and then a
/// learned gain and bias (Ioffe and Szegedy, 2015). It is PyTorch's BatchNorm1d, 2d and 3d.
///
/// In training, the statistics are those of the batch's seeds, or of every node of its graphs, also
/// when a budget or ranks cut the batch. Evaluation uses the running statistics, and so does a
/// batch that is too small to have its own.
template <class Ctx>
class BatchNorm {
  using T = typename Ctx::Scalar;
  using R = Real<T>;

 public:
  BatchNorm(Ctx& ctx, const BatchNormOptions& options)
      : options_(checked(options)),
        gain_(ctx, 1, options.channels, Init::ones),
        bias_(ctx, 1, options.channels, Init::zeros),
        mean_(Parameter<Ctx>::untrained(ctx, options.channels, Init::zeros)),
        variance_(Parameter<Ctx>::untrained(ctx, options.channels, Init::ones)) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, Activation activation = {}) const {
    static_assert(BatchNormBackend<typename Ctx::BackendType, T>);
    check(x);
    Tape<Ctx>& tape = x.tape();
    const TensorView<const T> input = x.values();
    const auto y = tape.allocate(x.layout());
    R* const moments = tape.template allocate<R>(2 * x.channels()).data();
    const kernel::BatchNorm<R> norm{
        moments,         moments + x.channels(), gain_.values().data,  bias_.values().data,
        activation.relu, gain_.gradient().data,  bias_.gradient().data};
    kernel::RunningStatistics<R> running{mean_.values().data, variance_.values().data,
                                         options_.epsilon};
    kernel::ChannelSums sums{tape.template allocate<double>(2 * x.channels())};
    if (!tape.training()) {
      tape.backend().batch_norm_statistics(sums, running, norm);
      tape.backend().batch_norm(input, norm, y);
      return dropout(tape.record(y), activation.dropout);
    }

    const detail::BatchShare share("BatchNorm", x);
    const TensorView<const T> counted{input.data, input.layout.with_rows(share.rows())};
    tape.backend().channel_sums(counted, sums.values);
    sums.count = static_cast<double>(counted.by_position().count);
    const bool is_new = add_up(tape, share, detail::Direction::forward, sums);
    if (sums.count < (share.counts_seeds() ? fewest_of_seeds : 2)) sums.count = 0;
    if (is_new) running.momentum = options_.momentum;
    tape.backend().batch_norm_statistics(sums, running, norm);
    tape.backend().batch_norm(input, norm, y);
    const auto backward = [x, norm, sums, share](TensorView<T> dy) {
      pass_back(x, norm, sums, share, dy);
    };
    return dropout(tape.record(y, true, backward), activation.dropout);
  }

  /// Each is `[1, channels]`. No optimizer changes the running statistics.
  const Parameter<Ctx>& gain() const { return gain_; }
  const Parameter<Ctx>& bias() const { return bias_; }
  const Parameter<Ctx>& running_mean() const { return mean_; }
  const Parameter<Ctx>& running_variance() const { return variance_; }

  /// As PyTorch names them.
  NamedParameters<Ctx> named_parameters() const {
    const Extents shape = {options_.channels};
    return {{"weight", gain_, shape},
            {"bias", bias_, shape},
            {"running_mean", mean_, shape},
            {"running_var", variance_, shape}};
  }

 private:
  /// A few seeds may be nearly alike, and their variance would then blow up their neighbours' rows.
  static constexpr double fewest_of_seeds = 16;

  static BatchNormOptions checked(const BatchNormOptions& options) {
    if (!std::isfinite(options.epsilon) || options.epsilon <= 0)
      detail::fail("BatchNorm: an epsilon of ", options.epsilon, "; give one above 0");
    const bool is_share = options.momentum >= 0 && options.momentum <= 1;
    if (!is_share)
      detail::fail("BatchNorm: a momentum of ", options.momentum, "; give one from 0 to 1");
    return options;
  }

  void check(const Tensor<Ctx>& x) const {
    if (&x.tape().context() != &gain_.context())
      detail::fail("BatchNorm: the layer and the tape have different contexts; use one for both");
    if (x.channels() != options_.channels) {
      detail::fail("BatchNorm: the input is ", detail::layout_text(x.layout()),
                   ", but the layer takes ", options_.channels,
                   " channels; make it with .channels = ", x.channels());
    }
  }

  /// Turns this part's sums and count into the batch's. Returns what BatchShare::add_up() does.
  static bool add_up(Tape<Ctx>& tape, const detail::BatchShare& share, detail::Direction direction,
                     kernel::ChannelSums& sums) {
    if (share.is_whole()) return share.add_up(direction, {});
    std::vector<double> values(sums.values.size() + 1, sums.count);
    tape.backend().copy(values.data(), sums.values.data(), sums.values.size_bytes());
    const bool completes = share.add_up(direction, values);
    tape.backend().copy(sums.values.data(), values.data(), sums.values.size_bytes());
    if (direction == detail::Direction::forward) sums.count = values.back();
    return completes;
  }

  static void pass_back(const Tensor<Ctx>& x, const kernel::BatchNorm<R>& norm,
                        kernel::ChannelSums sums, const detail::BatchShare& share,
                        TensorView<const T> dy) {
    Tape<Ctx>& tape = x.tape();
    tape.backend().batch_norm_gradient_sums(x.values(), norm, dy, sums.values);
    if (!x.needs_gradient()) return;
    if (sums.count != 0) add_up(tape, share, detail::Direction::backward, sums);
    tape.backend().batch_norm_backward(x.values(), norm, dy, sums,
                                       sums.count != 0 ? share.rows() : 0, tape.gradient_of(x));
  }

  BatchNormOptions options_;
  Parameter<Ctx> gain_;
  Parameter<Ctx> bias_;
  Parameter<Ctx> mean_;
  Parameter<Ctx> variance_;
};

}  // namespace sagebrush
