// An embedding's lookup, backward pass and Adam step on random rows, in memory and behind a cache
// of a share of the table, whose file is in the page cache. One process, one thread.

#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/dist/embedding.hpp>
#include <span>
#include <vector>

#include "inputs.hpp"

namespace bench {
namespace {

void embedding_step(benchmark::State& state) {
  constexpr std::size_t rows = 500'000;
  constexpr std::size_t width = 64;
  constexpr std::size_t batch = 20'000;
  constexpr std::size_t batches = 50;
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = rows, .width = width},
                      {.memory = rows * width * 3 * sizeof(float) * argument(state, 0) / 100});
  const std::vector<sb::NodeId> ids = random_ids(batch * batches, rows, 1);
  const std::vector<float> gradient(batch * width, 0.5F);
  const auto step = [&] {
    sb::Tape tape(ctx);
    tape.backward(table(tape, std::span(ids).subspan(table.steps() % batches * batch, batch)),
                  gradient);
    table.step();
  };
  while (table.steps() < batches) step();  // Fills the file.
  for ([[maybe_unused]] auto iteration : state) step();
  report_rate(state, "rows", batch);
}

BENCHMARK(embedding_step)
    ->ArgName("percent_in_memory")
    ->Arg(100)
    ->Arg(10)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bench
