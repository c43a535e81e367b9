// Keeps more values alive than a thread of so large a block has registers. It must not build.

__global__ void __launch_bounds__(1024) spill(volatile float* values) {
  constexpr int count = 96;
  float kept[count];
#pragma unroll
  for (int i = 0; i < count; ++i) kept[i] = values[i];
#pragma unroll
  for (int i = 0; i < count; ++i) values[i] = kept[count - 1 - i];
}
