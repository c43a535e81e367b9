// The kernels that treat every position alike.

#include "sagebrush/cuda/layers/channels.cuh"

#include "sagebrush/cuda/layers/norms.cuh"
#include "sagebrush/cuda/layers/slabs.hpp"

namespace sagebrush::detail::gpu::layers {
namespace {

Positions positions_of(const Layout& layout, unsigned pack) {
  return {layout.rows * layout.positions(), layout.channels, {lanes_for(layout.channels / pack)}};
}

LaunchGrid grid_of(const Positions& in) { return grid_for_groups(in.count, in.group.lanes); }

}  // namespace

void l2_normalize(Engine& engine, const Layout& layout, In x, In dy, float epsilon, Out out) {
  const Engine::Call call(engine, "l2_normalize");
  const unsigned pack = pack_for(layout.channels, x, dy, out);
  const Positions in = positions_of(layout, pack);
  launch("l2_normalize", pack == 4 ? l2_normalize_kernel<4> : l2_normalize_kernel<1>, grid_of(in),
         engine.stream, in, x, dy, epsilon, out);
}

void layer_norm(Engine& engine, const Layout& layout, In x, const kernel::Norm<float>& norm,
                Out out) {
  const Engine::Call call(engine, "layer_norm");
  const unsigned pack = pack_for(layout.channels, x, out);
  const Positions in = positions_of(layout, pack);
  launch("layer_norm", pack == 4 ? layer_norm_kernel<4> : layer_norm_kernel<1>, grid_of(in),
         engine.stream, in, x, norm, out);
}

void layer_norm_backward(Engine& engine, const Layout& layout, In x,
                         const kernel::Norm<float>& norm, In dy, Out dx) {
  const Engine::Call call(engine, "layer_norm_backward");
  if (layout.size() == 0) return;
  const unsigned pack = pack_for(layout.channels, x, dy, dx);
  const Positions in = positions_of(layout, pack);
  const Slabs slabs(
      engine, 2 * in.channels,
      ceil_div(in.count * in.group.lanes, std::size_t{group_block_threads} * norm_rounds));
  launch("layer_norm_backward",
         pack == 4 ? layer_norm_backward_kernel<4> : layer_norm_backward_kernel<1>,
         {slabs.count(), group_block_threads}, engine.stream, in, x, norm, dy, dx, slabs.sums());
  slabs.add_to(norm.gain_gradient, norm.bias_gradient);
}

}  // namespace sagebrush::detail::gpu::layers
