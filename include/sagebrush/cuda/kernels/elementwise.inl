#include <cstddef>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/narrow.hpp"
#include "sagebrush/cuda/kernels/dropout.cuh"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {
namespace {

template <unsigned N>
__device__ Floats<N> apply(const Elementwise& steps, In x, std::size_t index) {
  Floats<N> values = load<N>(x, index);
  const float factor = steps.factor.product();
#pragma unroll
  for (unsigned i = 0; i < N; ++i) values[i] *= factor;
  if (!steps.bias.empty()) {
    std::size_t column = index % steps.bias.size();
#pragma unroll
    for (unsigned i = 0; i < N; ++i) {
      values[i] += steps.bias[column];
      if (++column == steps.bias.size()) column = 0;
    }
  }
  if (steps.relu) {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) values[i] = values[i] < 0 ? 0 : values[i];
  }
  if (steps.gate.data != nullptr) {
    const Floats<N> gate = load<N>(steps.gate, index);
#pragma unroll
    for (unsigned i = 0; i < N; ++i) values[i] = gate[i] > 0 ? values[i] : 0;
  }
  if (steps.dropout.rate != 0) drop(values, steps.dropout, steps.first + index);
  return values;
}

__global__ void elementwise_kernel(In x, PackedRange<8> range, Elementwise steps, Out out) {
  range.for_each([&](auto size, std::size_t index) {
    store(out, index, apply<decltype(size)::value>(steps, x, index));
  });
}

void queue(const Stream& stream, In x, std::size_t size, const Elementwise& steps, Out out) {
  const PackedRange<8> range(size, are_aligned(x.data, steps.gate.data, out.data));
  launch("elementwise", elementwise_kernel, grid_for(range.items), stream, x, range, steps, out);
}

}  // namespace

void elementwise(Engine& engine, In x, std::size_t size, const Elementwise& steps, Out out) {
  const Engine::Call call(engine, "elementwise");
  queue(engine.stream, x, size, steps, out);
}

template <class T>
void narrow(const Stream& stream, std::span<const float> values, T* out) {
  queue(stream, values.data(), values.size(), {}, out);
}
template void narrow(const Stream&, std::span<const float>, fp16*);
template void narrow(const Stream&, std::span<const float>, bf16*);

}  // namespace sagebrush::detail::gpu
