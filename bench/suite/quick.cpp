// Training steps on data shaped like the peers' workloads, in memory and beyond it.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "suite.hpp"

namespace bench {
namespace {

void time_steps(const Bench& bench, const char* name, const std::string& flags) {
  constexpr int rounds = 3;
  const Words all = words(flags, " --lr 0.001 --no-eval");
  std::vector<Run> runs;
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    runs.push_back(bench.train(all));
    times.push_back(runs.back()["step_ms"]);
  }
  const Run& run = runs.back();
  std::printf("%-36s %9.1f %8.1f %8.1f %11.0f %9.0f", name, median(times),
              *std::min_element(times.begin(), times.end()),
              *std::max_element(times.begin(), times.end()), run.rows_read(), run.peak_mib());
  if (const double requests = run["cache_hits"] + run["cache_misses"]; requests > 0)
    std::printf(" %10.0f%%", 100 * run["cache_hits"] / requests);
  std::printf("\n");
}

}  // namespace

void quick(const Bench& bench) {
  std::printf("%-36s %9s %8s %8s %11s %9s %11s\n", "Features", "ms a step", "least", "most",
              "input rows", "peak MiB", "cache hits");
  bench.generate({.nodes = 1'000'000, .mean_degree = 26, .row_shape = {100}, .classes = 47});
  time_steps(bench, "1M vectors of 100, in memory",
             "--fanouts 15,10,5 --hidden 256 --batch-size 1024 --steps 20 --warmup 3");

  const std::string images = "--fanouts 10,10 --hidden 32 --batch-size 64 --steps 200";
  bench.generate({.nodes = 100'000, .row_shape = {8, 16, 16}});
  time_steps(bench, "100k images of 8x16x16, in memory", images + " --warmup 3");
  // Direct reads bypass the page cache, so the budget alone puts these on the disk.
  time_steps(bench, "The same 781 MiB, within 256 MiB", images + " --memory 256MiB");

  bench.generate({.nodes = 8000, .mean_degree = 10, .row_shape = {1, 32, 32, 32}});
  time_steps(bench, "8k volumes, 1000 MiB within 256 MiB",
             "--fanouts 5,5 --hidden 8 --batch-size 16 --steps 100 --memory 256MiB");
}

}  // namespace bench
