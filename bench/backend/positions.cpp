// Layer normalisation, and pooling over 2x2 windows, on images.
// bench/compare_positions.py reads the shapes from their names, and times PyTorch on them.

#include <cstdint>
#include <sagebrush/backend/cpu.hpp>
#include <span>
#include <string>
#include <vector>

#include "inputs.hpp"

namespace bench {
namespace {

struct Images {
  explicit Images(const benchmark::State& state)
      : cpu(tensors.budget(), argument(state, 3)),
        layout{argument(state, 0), argument(state, 1), {1, argument(state, 2), argument(state, 2)}},
        x(tensors.make(layout)),
        y(tensors.make(layout)),
        dx(tensors.make(layout)),
        pooled(tensors.make({layout.rows, layout.channels, window.output(layout.grid)})),
        winners(pooled.layout.size()),
        norm{channels(), channels(), 1e-5F, channels(), channels()} {
    pool();
  }

  std::span<float> channels() { return tensors.make({1, layout.channels}).flat(); }
  void pool() { cpu.pool_windows<float>(x, window, sb::Reduce::max, pooled, winners.data()); }

  void time(benchmark::State& state, sb::detail::FunctionRef<void()> pass) const {
    pass();
    for ([[maybe_unused]] auto iteration : state) {
      pass();
      benchmark::ClobberMemory();
    }
    state.SetLabel(std::string(cpu.name()));
  }

  Tensors tensors;
  sb::Cpu cpu;
  sb::kernel::Window window{{1, 2, 2}, {1, 2, 2}};
  sb::Layout layout;
  sb::TensorView<float> x;
  sb::TensorView<float> y;
  sb::TensorView<float> dx;
  sb::TensorView<float> pooled;
  std::vector<std::uint32_t> winners;
  sb::kernel::Norm<float> norm;
};

void layer_norm(benchmark::State& state) {
  Images i(state);
  i.time(state, [&] { i.cpu.layer_norm<float>(i.x, i.norm, i.y); });
}

void layer_norm_backward(benchmark::State& state) {
  Images i(state);
  i.time(state, [&] { i.cpu.layer_norm_backward<float>(i.x, i.norm, i.y, {i.dx}); });
}

void max_pool(benchmark::State& state) {
  Images i(state);
  i.time(state, [&] { i.pool(); });
}

void max_pool_backward(benchmark::State& state) {
  Images i(state);
  i.time(state, [&] {
    i.cpu.pool_windows_backward<float>(i.pooled, i.window, sb::Reduce::max, i.winners.data(),
                                       {i.dx});
  });
}

void image_shapes(benchmark::internal::Benchmark* b) {
  b->ArgNames({"rows", "channels", "side", "threads"});
  b->Unit(benchmark::kMillisecond)->UseRealTime();
  for (const std::int64_t threads : {1, 2}) {
    b->Args({512, 8, 16, threads});
    b->Args({256, 32, 16, threads});
    b->Args({16, 128, 32, threads});
  }
}

BENCHMARK(layer_norm)->Apply(image_shapes);
BENCHMARK(layer_norm_backward)->Apply(image_shapes);
BENCHMARK(max_pool)->Apply(image_shapes);
BENCHMARK(max_pool_backward)->Apply(image_shapes);

}  // namespace
}  // namespace bench
