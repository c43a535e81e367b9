// A user's GPU code, in a .cpp file. Prints 1.5, or why it cannot.

#include <cstdio>
#include <sagebrush/cuda/detail/blas.hpp>

int main() try {
  namespace sb = sagebrush;
  namespace gpu = sb::detail::gpu;
  gpu::open_device();
  sb::Budget budget(sb::MiB(64));
  const gpu::Stream stream;
  const gpu::Blas blas(budget, stream);
  const gpu::PinnedMemory in(budget, "inputs", sizeof(float));
  const gpu::PinnedMemory out(budget, "outputs", sizeof(sb::bf16));
  in.as<float>()[0] = 1.5F;
  probes::narrow(stream, in.as<float>(), out.as<sb::bf16>().data());
  stream.synchronize();
  std::printf("%g\n", static_cast<double>(out.as<sb::bf16>()[0]));
} catch (const sagebrush::Error& error) {
  std::puts(error.what());
}
