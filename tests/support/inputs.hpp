#pragma once

// Seeded inputs. They come from the standard generator, so that they owe nothing to the library.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <sagebrush/core/block.hpp>
#include <vector>

#include "support/check.hpp"

namespace test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }

  /// In (-1, 1), never 0, and exact in float.
  float real() { return ((static_cast<float>(below(1U << 20U)) + 0.5F) * 0x1p-19F) - 1; }

  template <class T = float>
  std::vector<T> reals(std::size_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = T(real());
    return values;
  }

  std::vector<sb::NodeId> ids(std::size_t count, std::size_t bound) {
    std::vector<sb::NodeId> values(count);
    for (sb::NodeId& value : values) value = static_cast<sb::NodeId>(below(bound));
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

/// The arrays behind a block. Destination 0 has no edges, destination 1 the most, and duplicate
/// edges are likely.
struct RandomBlock {
  RandomBlock(Random& random, std::size_t source_count, std::size_t destinations,
              std::size_t most_edges, bool weighted)
      : num_sources(source_count) {
    for (std::size_t v = 0; v < destinations; ++v) {
      std::size_t degree = v == 1 ? most_edges : random.below(std::min<std::size_t>(most_edges, 6));
      if (v == 0) degree = 0;
      for (const sb::NodeId source : random.ids(degree, num_sources)) {
        sources.push_back(source);
        // Powers of two keep ties the same in float and in double.
        constexpr std::array<float, 4> choices = {0.5F, 1, 2, -1};
        if (weighted) weights.push_back(choices.at(random.below(4)));
      }
      offsets.push_back(sources.size());
    }
  }

  sb::Adjacency edges() const { return {offsets, sources, weights}; }
  sb::Block block() const { return {num_sources, edges()}; }

  std::size_t num_sources;
  std::vector<sb::EdgeId> offsets{0};
  std::vector<sb::NodeId> sources;
  std::vector<float> weights;
};

}  // namespace test
