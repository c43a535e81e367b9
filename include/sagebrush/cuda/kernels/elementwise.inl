#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/dropout.cuh"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {
namespace {

template <unsigned N>
__device__ Floats<N> apply(const Elementwise& steps, In x, std::size_t index) {
  Floats<N> values = load<N>(x, index);
  const float factor = steps.factor.product();
  const Floats<N> gate = steps.gate.data != nullptr ? load<N>(steps.gate, index) : filled<N>(1);
  const auto [slope, exponential] = steps.leak;
#pragma unroll
  for (unsigned i = 0; i < N; ++i) {
    float& value = values[i];
    value *= factor;
    if (steps.relu && value < 0)
      value = slope == 0 ? 0 : slope * (exponential ? expm1f(value) : value);
    if (!(gate[i] > 0)) value = slope == 0 ? 0 : value * (exponential ? slope + gate[i] : slope);
  }
  if (steps.dropout.rate != 0) drop(values, steps.dropout, index);
  return values;
}

__global__ void elementwise_kernel(In x, PackedRange<8> range, Elementwise steps, Out out) {
  range.for_each([&](auto size, std::size_t index) {
    store(out, index, apply<decltype(size)::value>(steps, x, index));
  });
}

template <unsigned N>
__device__ void copy_submatrix(const SubmatrixCopy& copy) {
  const Submatrix& from = copy.from;
  const Out to(const_cast<void*>(copy.to.start.data), copy.to.start.dtype, copy.accumulate);
  const std::size_t packs = copy.to.width / N;
  for (std::size_t item = grid_index(); item < copy.to.rows * packs; item += grid_size()) {
    const std::size_t row = item / packs;
    const std::size_t column = (item - (row * packs)) * N;
    const std::size_t index = (row * from.stride) + column;
    Floats<N> values{};
    if (row < from.rows && column < from.width) {
      values = from.start.data != nullptr ? load<N>(from.start, index) : filled<N>(1);
      if (copy.gate.data != nullptr) apply_gate(values, load<N>(copy.gate, index));
#pragma unroll
      for (unsigned i = 0; copy.bias != nullptr && i < N; ++i) values[i] += copy.bias[column + i];
    }
    store(to, (row * copy.to.stride) + column, values);
  }
}

bool has_quads(In start, const Submatrix& shape) {
  const std::size_t bytes = start.dtype == DType::float32 ? 16 : 8;
  return (shape.width | shape.stride) % 4 == 0 &&
         reinterpret_cast<std::uintptr_t>(start.data) % bytes == 0;
}

/// Bit i of `quads` tells whether copy i can move four elements at a time.
__global__ void submatrices_kernel(const __grid_constant__ SubmatrixCopies::List list,
                                   unsigned quads) {
  if ((quads >> blockIdx.y & 1U) != 0) {
    copy_submatrix<4>(list[blockIdx.y]);
  } else {
    copy_submatrix<1>(list[blockIdx.y]);
  }
}

}  // namespace

void SubmatrixCopies::flush() {
  std::size_t most = 0;
  unsigned quads = 0;
  for (unsigned i = 0; i < count_; ++i) {
    const auto& [from, to, accumulate, gate, bias] = list_[i];
    most = std::max(most, to.rows * to.width);
    if (has_quads(from.start, from) && has_quads(gate, from) && has_quads(to.start, to))
      quads |= 1U << i;
  }
  LaunchGrid grid = grid_for(ceil_div(most, 4));
  grid.blocks.y = std::exchange(count_, 0);
  launch(name_, submatrices_kernel, grid, engine_->stream, list_, quads);
}

void elementwise(Engine& engine, In x, std::size_t size, const Elementwise& steps, Out out) {
  const Engine::Call call(engine, "elementwise");
  const PackedRange<8> range(size, are_aligned(x.data, steps.gate.data, out.data));
  launch("elementwise", elementwise_kernel, grid_for(range.items), engine.stream, x, range, steps,
         out);
}

}  // namespace sagebrush::detail::gpu
