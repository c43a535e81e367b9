// The kernels that see where a position lies.

#include <algorithm>

#include "sagebrush/cuda/layers/convolution.cuh"
#include "sagebrush/cuda/layers/convolution_gradient.cuh"
#include "sagebrush/cuda/layers/lane_groups.cuh"
#include "sagebrush/cuda/layers/slabs.hpp"
#include "sagebrush/cuda/layers/window_pool.cuh"

namespace sagebrush::detail::gpu::layers {
namespace {

Geometry convolution_geometry(const WindowShape& shape) {
  const Geometry geometry(shape);
  Geometry::check(std::max(shape.in.channels, shape.out) * shape.window.taps(),
                  "weights for a channel");
  return geometry;
}

Patches patches_of(In values, const Box& grid, unsigned channels) {
  return {values, grid, channels, pack_for(channels, values)};
}

void run_convolution(Engine& engine, const WindowShape& shape, bool backward, In from,
                     const float* weight, const kernel::Epilogue<float>& epilogue, Out to) {
  const Geometry g = convolution_geometry(shape);
  if (g.rows == 0) return;
  const auto packed = engine.temporary<float>(shape.out * shape.in.channels * shape.window.taps());
  launch("pack_weights", pack_weights_kernel, grid_for(packed.size()), engine.stream, weight, g,
         backward, packed.data());

  const unsigned channels = backward ? g.in_channels : g.out_channels;
  Convolution job{.geometry = g,
                  .backward = backward,
                  .patches = backward ? patches_of(from, g.out, g.out_channels)
                                      : patches_of(from, g.in, g.in_channels),
                  .weights = packed.data(),
                  .epilogue = {epilogue.bias, epilogue.relu, engine.mirror(epilogue.dropout)},
                  .result = to,
                  .grid = backward ? g.in : g.out,
                  .channels = channels,
                  .pack = pack_for(channels, to),
                  .tile_width = tile_width_for(channels),
                  .phases = {1, 1, 1},
                  .tiles = 0};
  Box points = g.out;
  if (backward) {
    job.phases = each_axis([](unsigned a, unsigned b) { return std::min(a, b); }, g.in, g.stride);
    points = each_axis([](unsigned a, unsigned b) { return ((a - 1) / b) + 1; }, g.in, g.stride);
  }
  job.tiles = ceil_div(channels, job.tile_width) * job.phases.size() *
              ceil_div(g.rows * points.size(), job.tile_height());
  launch("convolve", convolution_kernel, grid_for(job.tiles * tile_threads, tile_threads),
         engine.stream, job);
}

}  // namespace

void convolve(Engine& engine, const WindowShape& shape, In x, const float* weight,
              const kernel::Epilogue<float>& epilogue, Out out) {
  const Engine::Call call(engine, "convolve");
  run_convolution(engine, shape, false, x, weight, epilogue, out);
}

void convolve_input_gradient(Engine& engine, const WindowShape& shape, In dy, const float* weight,
                             Out dx) {
  const Engine::Call call(engine, "convolve_input_gradient");
  run_convolution(engine, shape, true, dy, weight, {}, dx);
}

void convolve_weight_gradient(Engine& engine, const WindowShape& shape, In x, In dy, In gate,
                              float gate_scale, std::span<float> weight, std::span<float> bias) {
  const Engine::Call call(engine, "convolve_weight_gradient");
  const Geometry g = convolution_geometry(shape);
  if (g.rows == 0) return;
  WeightGradient job{.geometry = g,
                     .patches = patches_of(x, g.in, g.in_channels),
                     .dy = dy,
                     .gate = gate,
                     .gate_scale = gate_scale,
                     .pack = pack_for(g.out_channels, dy, gate),
                     .tile_width = tile_width_for(g.out_channels),
                     .sums = nullptr};
  const std::size_t tiles = job.tiles_down() * ceil_div(g.out_channels, job.tile_width);
  // A block takes at least two steps, to repay adding up its groups.
  const Slabs slabs(engine, weight.size() + g.out_channels,
                    ceil_div(g.rows * g.out.size(), std::size_t{2} * job.step()), tiles);
  job.sums = slabs.sums();
  launch("convolve_weight_gradient", weight_gradient_kernel,
         {{static_cast<unsigned>(tiles), slabs.count()}, tile_threads}, engine.stream, job);
  slabs.add_to(weight, bias);
}

void pool_windows(Engine& engine, const WindowShape& shape, In x, Reduce reduce, Out out,
                  std::uint32_t* winners) {
  const Engine::Call call(engine, "pool_windows");
  const Geometry g(shape);
  const unsigned pack = are_aligned(winners) ? pack_for(g.in_channels, x, out) : 1;
  launch("pool_windows", pack == 4 ? pool_windows_kernel<4> : pool_windows_kernel<1>,
         grid_for(g.rows * g.out.size() * g.in_channels / pack), engine.stream, g, x, reduce, out,
         winners);
}

void pool_windows_backward(Engine& engine, const WindowShape& shape, In dy, Reduce reduce,
                           const std::uint32_t* winners, Out dx) {
  const Engine::Call call(engine, "pool_windows_backward");
  const Geometry g(shape);
  const unsigned pack = pack_for(g.in_channels, dy, dx);
  launch("pool_windows_backward",
         pack == 4 ? pool_windows_backward_kernel<4> : pool_windows_backward_kernel<1>,
         grid_for(shape.in.size() / pack), engine.stream, g, dy, reduce, winners, dx);
}

}  // namespace sagebrush::detail::gpu::layers
