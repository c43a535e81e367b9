// Data, pipeline and hybrid parallelism: the bytes that each sends, and its time.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {

std::string parallelism(const Bench& bench) {
  struct Layout {
    const char* name;
    int ranks;
    int stages;
  };
  constexpr std::array<Layout, 6> layouts = {{{"1 process", 1, 1},
                                              {"2: data", 2, 1},
                                              {"2: pipeline", 2, 2},
                                              {"4: data", 4, 1},
                                              {"4: hybrid, 2 by 2", 4, 2},
                                              {"4: pipeline", 4, 4}}};
  constexpr int rounds = 3;
  constexpr int steps = 12;
  constexpr int warmup = 2;
  report::BarChart sent{"Traffic between ranks", "MB a step, from all ranks"};
  report::BarChart time{"Time, with one thread a rank", "ms a step"};
  report::BarChart work{"Work", "Rows computed a step, without a pipeline's replays"};
  for (const Layout& layout : layouts) sent.rows.emplace_back(layout.name);
  time.rows = work.rows = sent.rows;

  bench.generate(noisy_task());
  double drift = 0;
  for (const auto& [name, sampling] :
       {std::pair{"neighbor", "--batch-size 128"},
        std::pair{"cluster", "--sampler cluster --sample-nodes 4000"}}) {
    std::array<std::vector<Run>, layouts.size()> runs;
    for (std::size_t turn = 0; turn < rounds * layouts.size(); ++turn) {
      const Layout& layout = layouts.at(turn % layouts.size());
      const Words flags = words(sampling, " --fanouts 5,5,5,5 --hidden 128 --lr 0.001 --no-eval",
                                " --threads 1 --workers 0 --steps ", steps, " --warmup ", warmup,
                                " --stages ", layout.stages);
      runs.at(turn % layouts.size()).push_back(bench.train(flags, layout.ranks));
    }
    for (report::BarChart* const chart : {&sent, &time, &work}) chart->series.push_back({name});
    for (const std::vector<Run>& repeats : runs) {
      std::vector<double> times;
      times.reserve(repeats.size());
      for (const Run& run : repeats) times.push_back(run["step_ms"]);
      time.series.back().values.push_back(median(times));
      sent.series.back().values.push_back(repeats[0].bytes_sent() / 1e6 / (steps + warmup));
      work.series.back().values.push_back(repeats[0].rows_computed());
      drift = std::max(drift, std::abs(repeats[0]["loss"] - runs[0][0]["loss"]));
    }
  }
  print(work);
  std::printf("\nThe last loss is within %.1g of one process's.\n", drift);
  return figure({sent, time});
}

}  // namespace bench
