// Fixed against adaptive fanouts: what each buys for the rows that it reads.

#include <string>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {

std::string fanout(const Bench& bench) {
  constexpr int seeds = 3;
  const report::Axis rows{.label = "Input rows a step", .from_zero = true};
  report::LineChart accuracy{"Training with each rule", rows, {"Validation accuracy, %"}};
  report::LineChart error{
      "Sampling error of one frozen model", rows, {.label = "Loss above the exact", .log = true}};

  bench.generate(noisy_task());
  const Words recipe = words("--batch-size 256 --threads 1 --workers 0");
  const std::string model = bench.file("model");
  bench.train(recipe + words("--fanouts -1,-1 --epochs 4 --no-eval") + Words{"--save", model});
  const auto frozen_loss = [&](const Words& sampling) {
    const Words frozen = words("--lr 0 --epochs 1 --no-eval") + Words{"--init", model};
    return bench.train(recipe + frozen + sampling).in_epoch(0, "mean_loss");
  };
  const double exact = frozen_loss(words("--fanouts -1,-1"));

  for (const char* const rule : {"fixed", "degree", "influence"}) {
    accuracy.lines.push_back({.name = rule, .markers = true});
    error.lines.push_back(accuracy.lines.back());
    for (const int k : {2, 4, 8, 16, 32}) {
      const Words sampling = words("--fanout-rule ", rule, " --fanouts ", k, ",", k);
      report::Point mean;
      for (int seed = 0; seed < seeds; ++seed) {
        const Run run = bench.train(recipe + sampling + words("--steps 200 --seed ", seed));
        mean.x += run.rows_read() / seeds;
        mean.y += 100 * run["val_accuracy"] / seeds;
      }
      accuracy.lines.back().points.push_back(mean);
      error.lines.back().points.push_back({mean.x, frozen_loss(sampling) - exact});
    }
  }
  return figure({accuracy, error});
}

}  // namespace bench
