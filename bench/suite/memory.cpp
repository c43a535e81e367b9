// The peak memory of full-batch and of mini-batch training, as the graph grows.

#include <array>
#include <cstddef>
#include <string>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {

std::string memory(const Bench& bench) {
  struct Way {
    const char* name;
    const char* flags;
  };
  constexpr std::array<Way, 3> ways = {{
      {"full batch", "--sampler full --steps 2 --memory 8GiB"},
      {"mini-batches", "--batch-size 256 --steps 10 --memory 8GiB"},
      {"mini-batches within 64 MiB", "--batch-size 256 --steps 10 --memory 64MiB"},
  }};
  constexpr std::size_t channels = 128;
  report::LineChart chart{
      "Peak resident memory", {.label = "Nodes", .log = true}, {.label = "MiB", .log = true}};
  for (const Way& way : ways) chart.lines.push_back({.name = way.name, .markers = true});
  chart.lines.push_back({.name = "the features' size", .dashed = true, .colour = 7});

  for (std::size_t nodes = 25'000; nodes <= 400'000; nodes *= 2) {
    bench.generate({.nodes = nodes, .row_shape = {channels}});
    const auto x = static_cast<double>(nodes);
    chart.x.ticks.push_back(x);
    for (std::size_t i = 0; i < ways.size(); ++i) {
      const Run run = bench.train(words(ways.at(i).flags, " --hidden 256 --threads 2 --no-eval"));
      chart.lines[i].points.push_back({x, run.peak_mib()});
    }
    chart.lines.back().points.push_back({x, x * channels * sizeof(float) / 0x1p20});
  }
  return figure({chart});
}

}  // namespace bench
