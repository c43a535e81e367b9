#pragma once

// A convolution, or its input's gradient, as a product of tiles of patches and of weights.

#include <cstddef>

#include "sagebrush/cuda/kernels/dropout.cuh"
#include "sagebrush/cuda/layers/patches.cuh"

namespace sagebrush::detail::gpu::layers {

/// A lattice of positions in the result that all meet the same taps. A convolution is one phase.
/// Its input's gradient has one for each remainder of the stride, so no product is of a skipped
/// tap.
struct StridePhase {
  static __device__ StridePhase forward(const Geometry& g) {
    constexpr Box zeros{0, 0, 0};
    constexpr Box ones{1, 1, 1};
    return {g.out, zeros, ones, zeros - g.padding, g.stride, g.size, zeros, ones, ones};
  }

  /// The one that starts at input position `first`.
  static __device__ StridePhase backward(const Geometry& g, const Box& first) {
    const auto steps = [](unsigned start, unsigned end, unsigned step) {
      return start < end ? ((end - start - 1) / step) + 1 : 0;
    };
    const Box corner =
        each_axis([](unsigned a, unsigned b) { return a / b; }, first + g.padding, g.stride);
    const Box first_tap = first + g.padding - (corner * g.stride);
    return {each_axis(steps, first, g.in, g.stride),
            first,
            g.stride,
            corner,
            {1, 1, 1},
            each_axis(steps, first_tap, g.size, g.stride),
            first_tap,
            g.stride,
            {~0U, ~0U, ~0U}};
  }

  // Point q, tap t: writes `to + q * to_step`, reads `from + q * from_step + t * direction`, and
  // takes the weights of the window's tap `first_tap + t * tap_step`.
  Box points, to, to_step, from, from_step;
  Box taps, first_tap, tap_step, direction;
};

struct Convolution {
  Geometry geometry;
  bool backward;
  Patches patches;
  const float* weights;  ///< `[taps, patches' channels, result's channels]`
  kernel::Epilogue<float> epilogue;
  Out result;
  Box grid;  ///< The result's, as are the next two.
  unsigned channels;
  unsigned pack;
  unsigned tile_width;
  Box phases;
  std::size_t tiles;  ///< In all: by channels, then phases, then positions.

  static constexpr unsigned depth = 16;  ///< The columns of patches in a tile.
  static constexpr unsigned rows_per_thread = 8;
  static constexpr unsigned tile_size = tile_threads * rows_per_thread * 4;

  constexpr unsigned tile_height() const { return tile_size / tile_width; }
};

/// One block's tile of the result.
class ConvolutionTile {
  static constexpr unsigned depth = Convolution::depth;
  static constexpr unsigned pitch = (depth / 4) + 1;  // Neighbouring rows fall in different banks.
  static constexpr unsigned tallest = Convolution::tile_size / 16;

 public:
  // NOLINTBEGIN(*-avoid-c-arrays)
  struct Shared {
    Floats<4> patches[tallest * pitch];  ///< And in the end, the sums.
    Floats<4> weights[depth][widest_tile / 4];
    Part rows[tallest];
    Part columns[depth];
    unsigned targets[tallest];  ///< Each row's position in its row of the result.
    unsigned weight_rows[depth];
  };
  using Sums = Floats<4>[Convolution::rows_per_thread];
  // NOLINTEND(*-avoid-c-arrays)

  __device__ ConvolutionTile(const Convolution& job, const StridePhase& phase, Shared& shared,
                             unsigned first_channel)
      : job_(job), phase_(phase), shared_(shared), first_channel_(first_channel) {}

  /// `first` is its first point, counting through the rows.
  __device__ void compute(std::size_t first) const {
    const Run run(first, phase_.points.size());
    describe_rows(run);
    describe_columns(0);
    __syncthreads();
    Sums sums = {};
    for (unsigned k = 0; k < phase_.taps.size() * job_.patches.channels; k += depth) {
      job_.patches.load_tile<depth, pitch>(run.first_row, shared_.rows, job_.tile_height(),
                                           shared_.columns, shared_.patches);
      load_weights();
      __syncthreads();
      describe_columns(k + depth);
      multiply(sums);
      __syncthreads();
    }
#pragma unroll
    for (unsigned i = 0; i < Convolution::rows_per_thread; ++i) {
      shared_.patches[(i * tile_threads) + threadIdx.x] = sums[i];
    }
    // Each thread reads back its own, so that the epilogue need not be unrolled.
#pragma unroll 1
    for (unsigned i = 0; i < Convolution::rows_per_thread; ++i) {
      finish(run.first_row, own_row(i), shared_.patches[(i * tile_threads) + threadIdx.x]);
    }
    __syncthreads();
  }

 private:
  __device__ unsigned own_pack() const { return threadIdx.x % (job_.tile_width / 4); }
  __device__ unsigned own_row(unsigned i) const {
    return (threadIdx.x / (job_.tile_width / 4)) +
           (i * (job_.tile_height() / Convolution::rows_per_thread));
  }

  __device__ void describe_rows(const Run& run) const {
    for (unsigned m = threadIdx.x; m < job_.tile_height(); m += tile_threads) {
      const Box point = phase_.points.place(run.index(m));
      const bool exists = run.first_row + run.row(m) < job_.geometry.rows;
      shared_.rows[m] = {phase_.from + (point * phase_.from_step),
                         exists ? run.row(m) : Part::none};
      shared_.targets[m] = job_.grid.index(phase_.to + (point * phase_.to_step));
    }
  }

  __device__ void describe_columns(unsigned first) const {
    if (threadIdx.x >= depth) return;
    const unsigned channels = job_.patches.channels;
    const unsigned k = first + threadIdx.x;
    Part column{{}, Part::none};
    if (k < phase_.taps.size() * channels) {
      const Box tap = phase_.taps.place(k / channels);
      column = {tap * phase_.direction, k % channels};
      shared_.weight_rows[threadIdx.x] =
          (job_.geometry.size.index(phase_.first_tap + (tap * phase_.tap_step)) * channels) +
          column.index;
    }
    shared_.columns[threadIdx.x] = column;
  }

  __device__ void load_weights() const {
    constexpr unsigned across = tile_threads / depth;
    const unsigned k = threadIdx.x / across;
    const bool exists = shared_.columns[k].index != Part::none;
    const std::size_t row = exists ? shared_.weight_rows[k] : 0;
    for (unsigned n = threadIdx.x % across; n < job_.tile_width; n += across) {
      const unsigned channel = first_channel_ + n;
      shared_.weights[k][n / 4][n % 4] =
          exists && channel < job_.channels ? job_.weights[(row * job_.channels) + channel] : 0;
    }
  }

  __device__ void multiply(Sums& sums) const {
#pragma unroll
    for (unsigned k = 0; k < depth; k += 4) {
      Floats<4> weights[4];  // NOLINT(*-avoid-c-arrays)
#pragma unroll
      for (unsigned j = 0; j < 4; ++j) weights[j] = shared_.weights[k + j][own_pack()];
#pragma unroll
      for (unsigned i = 0; i < Convolution::rows_per_thread; ++i) {
        const Floats<4> patch = shared_.patches[(own_row(i) * pitch) + (k / 4)];
#pragma unroll
        for (unsigned j = 0; j < 4; ++j) add_scaled(sums[i], patch[j], weights[j]);
      }
    }
  }

  __device__ void finish(std::size_t first_row, unsigned m, Floats<4> values) const {
    const unsigned row = shared_.rows[m].index;
    const unsigned channel = first_channel_ + (4 * own_pack());
    if (row == Part::none || channel >= job_.channels) return;
    const std::size_t index =
        ((((first_row + row) * job_.grid.size()) + shared_.targets[m]) * job_.channels) + channel;
    const kernel::Epilogue<float>& epilogue = job_.epilogue;
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      if (channel + j >= job_.channels) continue;
      if (!epilogue.bias.empty()) values[j] += epilogue.bias.data()[channel + j];
      if (epilogue.relu && values[j] < 0) values[j] = 0;
    }
    if (epilogue.dropout.rate > 0) drop(values, epilogue.dropout, index, job_.channels - channel);
    if (job_.pack == 4) {
      store(job_.result, index, values);
      return;
    }
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      if (channel + j < job_.channels) store(job_.result, index + j, values[j]);
    }
  }

  const Convolution& job_;
  const StridePhase& phase_;
  Shared& shared_;
  unsigned first_channel_;
};

static __global__ void __launch_bounds__(tile_threads, 4)
    convolution_kernel(const Convolution job) {
  __shared__ ConvolutionTile::Shared shared;
  const unsigned across = (job.channels + job.tile_width - 1) / job.tile_width;
  for (std::size_t tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    const std::size_t rest = tile / across;
    const Box start = job.phases.place(static_cast<unsigned>(rest % job.phases.size()));
    const StridePhase phase = job.backward ? StridePhase::backward(job.geometry, start)
                                           : StridePhase::forward(job.geometry);
    const std::size_t first = rest / job.phases.size() * job.tile_height();
    if (first >= job.geometry.rows * phase.points.size()) continue;  // The first phase is larger.
    ConvolutionTile(job, phase, shared, static_cast<unsigned>(tile % across) * job.tile_width)
        .compute(first);
  }
}

/// From `[out, in, taps]` to `[taps, in, out]`, or to `[taps, out, in]` for the input's gradient.
static __global__ void pack_weights_kernel(const float* weights, Geometry g, bool backward,
                                           float* packed) {
  const std::size_t per_tap = std::size_t{g.in_channels} * g.out_channels;
  for (std::size_t i = grid_index(); i < per_tap * g.size.size(); i += grid_size()) {
    const std::size_t pair = i % per_tap;
    const std::size_t from =
        backward ? pair : (pair % g.out_channels * g.in_channels) + (pair / g.out_channels);
    packed[i] = weights[(from * g.size.size()) + (i / per_tap)];
  }
}

}  // namespace sagebrush::detail::gpu::layers
