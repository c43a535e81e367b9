// Batch normalisation, and the products of two tensors. Sums are in double, and go up a tree whose
// shape depends on the tensor's alone.

#include <algorithm>
#include <cstddef>

#include "sagebrush/cuda/layers/batch_norm_calls.hpp"
#include "sagebrush/cuda/layers/lane_groups.cuh"

namespace sagebrush::detail::gpu::layers {
namespace {

/// One channel. The backward pass finds ReLU's gate by the forward pass's arithmetic.
struct NormChannel {
  __device__ NormChannel(const kernel::BatchNorm<float>& norm, std::size_t c)
      : mean(norm.mean[c]),
        inverse_deviation(norm.inverse_deviation[c]),
        scale(norm.gain[c] * inverse_deviation),
        bias(norm.bias[c]),
        relu(norm.relu) {}

  __device__ float standardized(float x) const { return (x - mean) * inverse_deviation; }
  __device__ float before_relu(float x) const { return fmaf(x - mean, scale, bias); }
  __device__ float passed(float x, float dy) const { return !relu || before_relu(x) > 0 ? dy : 0; }

  float mean;
  float inverse_deviation;
  float scale;
  float bias;
  bool relu;
};

/// A matrix whose row r belongs to group `r % groups`, so that neighbouring threads read
/// neighbouring elements.
struct RowGroups {
  static constexpr std::size_t fan_in = 32;

  /// Each group leaves `outputs` doubles.
  static RowGroups of(const Engine& engine, std::size_t rows, std::size_t width,
                      std::size_t outputs) {
    const std::size_t room = engine.work_bytes() / 2 / (outputs * sizeof(double));
    return {rows, width, std::max<std::size_t>(std::min(ceil_div(rows, fan_in), room), 1)};
  }

  __device__ std::size_t size() const { return rows * width; }
  constexpr std::size_t threads() const { return groups * width; }

  std::size_t rows;
  std::size_t width;
  std::size_t groups;
};

/// `out` is `[groups, 2, width]`.
__global__ void norm_sums_kernel(RowGroups in, In x, kernel::BatchNorm<float> norm, In dy,
                                 double* out) {
  for (std::size_t i = grid_index(); i < in.threads(); i += grid_size()) {
    const std::size_t c = i % in.width;
    double first = 0;
    double second = 0;
    if (dy.data == nullptr) {
      for (std::size_t at = i; at < in.size(); at += in.threads()) {
        const double value = load(x, at);
        first += value;
        second += value * value;
      }
    } else {
      const NormChannel channel(norm, c);
      for (std::size_t at = i; at < in.size(); at += in.threads()) {
        const float value = load(x, at);
        const double g = channel.passed(value, load(dy, at));
        first += g;
        second += g * channel.standardized(value);
      }
    }
    out[(2 * i) - c] = first;
    out[(2 * i) - c + in.width] = second;
  }
}

__global__ void inner_product_kernel(RowGroups in, In a, In b, double* out) {
  for (std::size_t i = grid_index(); i < in.threads(); i += grid_size()) {
    double sum = 0;
    for (std::size_t at = i; at < in.size(); at += in.threads())
      sum += double{load(a, at)} * load(b, at);
    out[i] = sum;
  }
}

/// Where the top of the tree goes, beside its doubles: columns before `split` are added to `first`,
/// and the others to `second`. Null if nowhere.
struct FloatTotals {
  float* first = nullptr;
  float* second = nullptr;
  std::size_t split = 0;
};

__global__ void fold_doubles_kernel(RowGroups in, const double* from, double* to,
                                    FloatTotals totals) {
  for (std::size_t i = grid_index(); i < in.threads(); i += grid_size()) {
    double sum = 0;
    for (std::size_t at = i; at < in.size(); at += in.threads()) sum += from[at];
    to[i] = sum;
    if (totals.first == nullptr) continue;
    float& total = i < totals.split ? totals.first[i] : totals.second[i - totals.split];
    total += static_cast<float>(sum);
  }
}

/// Sums the `rows` rows of `from` into `to`.
void fold_doubles(Engine& engine, const double* from, std::size_t rows, std::span<double> to,
                  const FloatTotals& totals) {
  for (bool is_top = false; !is_top;) {
    const RowGroups in = RowGroups::of(engine, rows, to.size(), to.size());
    is_top = in.groups == 1;
    double* const level = is_top ? to.data() : engine.temporary<double>(in.threads()).data();
    launch("summing doubles", fold_doubles_kernel, grid_for(in.threads(), 128), engine.stream, in,
           from, level, is_top ? totals : FloatTotals());
    from = level;
    rows = in.groups;
  }
}

__global__ void norm_statistics_kernel(kernel::ChannelSums sums,
                                       kernel::RunningStatistics<float> running,
                                       kernel::BatchNorm<float> norm) {
  for (std::size_t c = grid_index(); c < sums.channels(); c += grid_size())
    running.settle(c, sums, norm);
}

template <unsigned N>
__global__ void batch_norm_kernel(std::size_t size, std::size_t channels, In x,
                                  kernel::BatchNorm<float> norm, Out out) {
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    const std::size_t c = i % channels;
    Floats<N> values = load<N>(x, i);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) {
      const float y = NormChannel(norm, c + j).before_relu(values[j]);
      values[j] = norm.relu ? larger(y, 0) : y;
    }
    store(out, i, values);
  }
}

/// The first `counted` elements get the correction, whose `share` is 1 over the batch's count.
template <unsigned N>
__global__ void batch_norm_backward_kernel(std::size_t size, std::size_t channels, In x,
                                           kernel::BatchNorm<float> norm, In dy, const double* sums,
                                           float share, std::size_t counted, Out dx) {
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    const std::size_t c = i % channels;
    const Floats<N> values = load<N>(x, i);
    Floats<N> g = load<N>(dy, i);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) {
      const NormChannel channel(norm, c + j);
      g[j] = channel.passed(values[j], g[j]);
      if (i < counted) {
        const auto slope = static_cast<float>(sums[channels + c + j]);
        g[j] -=
            (static_cast<float>(sums[c + j]) + (channel.standardized(values[j]) * slope)) * share;
      }
      g[j] *= channel.scale;
    }
    store(dx, i, g);
  }
}

template <unsigned N>
__global__ void multiply_elements_kernel(std::size_t size, In a, In b, Out out) {
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    Floats<N> values = load<N>(a, i);
    const Floats<N> factors = load<N>(b, i);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) values[j] *= factors[j];
    store(out, i, values);
  }
}

}  // namespace

void batch_norm_sums(Engine& engine, const Layout& layout, In x,
                     const kernel::BatchNorm<float>& norm, In dy, std::span<double> sums) {
  const Engine::Call call(engine, "batch_norm_sums");
  const RowGroups in =
      RowGroups::of(engine, layout.rows * layout.positions(), layout.channels, sums.size());
  double* const groups = engine.temporary<double>(2 * in.threads()).data();
  launch("batch_norm_sums", norm_sums_kernel, grid_for(in.threads(), 128), engine.stream, in, x,
         norm, dy, groups);
  fold_doubles(engine, groups, in.groups, sums,
               {norm.bias_gradient, norm.gain_gradient, layout.channels});
}

void batch_norm_statistics(Engine& engine, const kernel::ChannelSums& sums,
                           const kernel::RunningStatistics<float>& running,
                           const kernel::BatchNorm<float>& norm) {
  const Engine::Call call(engine, "batch_norm_statistics");
  launch("batch_norm_statistics", norm_statistics_kernel, grid_for(sums.channels(), 128),
         engine.stream, sums, running, norm);
}

void batch_norm(Engine& engine, const Layout& layout, In x, const kernel::BatchNorm<float>& norm,
                Out out) {
  const Engine::Call call(engine, "batch_norm");
  const unsigned pack = pack_for(layout.channels, x, out);
  launch("batch_norm", pack == 4 ? batch_norm_kernel<4> : batch_norm_kernel<1>,
         grid_for(layout.size() / pack), engine.stream, layout.size(), layout.channels, x, norm,
         out);
}

void batch_norm_backward(Engine& engine, const Layout& layout, In x,
                         const kernel::BatchNorm<float>& norm, In dy,
                         const kernel::ChannelSums& sums, std::size_t counted_rows, Out dx) {
  const Engine::Call call(engine, "batch_norm_backward");
  const unsigned pack = pack_for(layout.channels, x, dy, dx);
  launch("batch_norm_backward",
         pack == 4 ? batch_norm_backward_kernel<4> : batch_norm_backward_kernel<1>,
         grid_for(layout.size() / pack), engine.stream, layout.size(), layout.channels, x, norm, dy,
         sums.values.data(), static_cast<float>(1 / std::max(sums.count, 1.0)),
         counted_rows * layout.row_size(), dx);
}

void multiply_elements(Engine& engine, std::size_t size, In a, In b, Out out) {
  const Engine::Call call(engine, "multiply_elements");
  const unsigned pack = pack_for(size, a, b, out);
  launch("multiply_elements", pack == 4 ? multiply_elements_kernel<4> : multiply_elements_kernel<1>,
         grid_for(size / pack), engine.stream, size, a, b, out);
}

// NOLINTNEXTLINE(readability-non-const-parameter): a kernel writes to it
void add_inner_product(Engine& engine, std::size_t size, In a, In b, float* total) {
  const Engine::Call call(engine, "add_inner_product");
  const RowGroups in = RowGroups::of(engine, size, 1, 1);
  double* const groups = engine.temporary<double>(in.groups).data();
  launch("add_inner_product", inner_product_kernel, grid_for(in.groups, 128), engine.stream, in, a,
         b, groups);
  fold_doubles(engine, groups, in.groups, engine.temporary<double>(1), {total, nullptr, 1});
}

}  // namespace sagebrush::detail::gpu::layers
