// A user's GPU code, in a .cpp file. Prints 1.5, or why it cannot.

#include <cstdio>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/nn/elementwise.hpp>
#include <vector>

int main() try {
  namespace sb = sagebrush;
  sb::Context<sb::Cuda> ctx;
  sb::Tape tape(ctx);
  const std::vector<float> values = {1.5F};
  std::printf("%g\n", static_cast<double>(relu(tape.constant({1, 1}, values)).item()));
} catch (const sagebrush::Error& error) {
  std::puts(error.what());
}
