// Accuracy against compute: each sampler's learning curve, over rows computed and over time.

#include <array>
#include <cstddef>
#include <string>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {

std::string cost(const Bench& bench) {
  struct Contender {
    const char* name;
    const char* flags;
  };
  constexpr std::array<Contender, 7> contenders = {{
      {"neighbor 10,10", "--epochs 8"},
      {"neighbor 3,3", "--epochs 12 --fanouts 3,3"},
      {"labor 10,10", "--epochs 8 --sampler labor"},
      {"ladies", "--epochs 8 --sampler ladies"},
      {"cluster", "--epochs 12 --sampler cluster"},
      {"saint-walk", "--epochs 12 --sampler saint-walk"},
      {"full", "--epochs 60 --sampler full"},
  }};
  const report::Axis accuracy{.label = "Validation accuracy, %", .ticks = {0, 20, 40, 60, 80, 100}};
  report::LineChart by_rows{"By work", {.label = "Rows computed", .log = true}, accuracy};
  report::LineChart by_time{"By time", {.label = "Seconds on one core", .log = true}, accuracy};

  bench.generate(noisy_task());
  for (const auto& [name, flags] : contenders) {
    const Run run = bench.train(words(flags, " --batch-size 256 --threads 1 --workers 0"));
    const double epoch_rows =
        run.rows_computed() * run["steps"] / static_cast<double>(run.epochs());
    by_rows.lines.push_back({name});
    by_time.lines.push_back({name});
    double rows = 0;
    double seconds = 0;
    for (std::size_t epoch = 0; epoch < run.epochs(); ++epoch) {
      const double score = 100 * run.in_epoch(epoch, "val_accuracy");
      rows += epoch_rows;
      seconds += run.in_epoch(epoch, "seconds");
      by_rows.lines.back().points.push_back({rows, score});
      by_time.lines.back().points.push_back({seconds, score});
    }
  }
  return figure({by_rows, by_time});
}

}  // namespace bench
