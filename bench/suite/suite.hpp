#pragma once

#include <filesystem>
#include <string>

#include "bench.hpp"

namespace bench {

/// Times training steps in memory and beyond it, and prints a table.
void quick(const Bench& bench);

// Each experiment prints its numbers, and returns its figure as SVG.
std::string fanout(const Bench& bench);
std::string parallelism(const Bench& bench);
std::string caches(const Bench& bench);
std::string cost(const Bench& bench);
std::string memory(const Bench& bench);

/// Draws the ratios in the table of workloads of a Markdown page.
std::string speed_chart(const std::filesystem::path& page);

/// A task that takes many neighbours to solve: a row says little, and many edges join two classes.
inline Synthetic noisy_task() {
  return {.nodes = 50'000,
          .row_shape = {32},
          .classes = 10,
          .community = 500,
          .inside = 0.6F,
          .signal = 0.15F,
          .train = 0.2,
          .val = 0.2};
}

}  // namespace bench
