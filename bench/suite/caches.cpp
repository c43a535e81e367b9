// Cache policies against on-demand reads, as the graph's edges gather on fewer nodes.

#include <array>
#include <cstddef>
#include <cstdio>
#include <string>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {

std::string caches(const Bench& bench) {
  constexpr std::array policies = {"look-ahead", "degree", "presample", "sieve", "lru", "sweep"};
  report::LineChart chart{"Rows read from the disk",
                          {"Skew: the Zipf exponent of the degrees"},
                          {.label = "% of the rows that batches ask for", .from_zero = true}};
  for (const char* const policy : policies)
    chart.lines.push_back({.name = policy, .markers = true});
  chart.lines.push_back({.name = "on demand", .dashed = true, .colour = 7});

  for (const double skew : {0.0, 0.3, 0.6, 0.9}) {
    bench.generate({.nodes = 40'000, .row_shape = {1024}, .skew = skew});
    chart.x.ticks.push_back(skew);
    std::printf("skew %.1f: slots and split steps:", skew);
    for (std::size_t i = 0; i < policies.size(); ++i) {
      // With no workers, the order of reads is fixed, and so are the misses.
      const Run run =
          bench.train(words("--cache ", policies.at(i), " --memory 48MiB --workers 0 --threads 1",
                            " --fanouts 5,5 --batch-size 16 --hidden 8 --epochs 1 --no-eval"));
      const double requests = run.rows_read() * run["steps"];
      chart.lines[i].points.push_back({skew, 100 * run["cache_misses"] / requests});
      std::printf("  %s %.0f, %.0f", policies.at(i), run["cache_rows"], run["split_steps"]);
    }
    std::printf("\n");
    chart.lines.back().points.push_back({skew, 100});  // With no cache, each request is a read.
  }
  return figure({chart});
}

}  // namespace bench
