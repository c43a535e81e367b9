#include <cstdio>
#include <sagebrush/sagebrush.hpp>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  const auto dataset = sb::Dataset::open(argc > 1 ? argv[1] : "build/demo-data");
  sb::Context<sb::Cpu> ctx({.memory = sb::GiB(2)});  // The features may be far larger.
  const sb::GraphSage model(ctx, {.in = 8, .hidden = 32, .classes = dataset.classes()});
  const auto result = sb::fit(model, dataset, {.fanouts = {10, 10}, .epochs = 10});
  std::printf("test accuracy %.1f%%\n", 100 * result.test_accuracy.value_or(0));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
