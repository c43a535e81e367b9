#pragma once

// Seeded inputs for the microbenchmarks.

#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <sagebrush/core/detail/arena.hpp>
#include <sagebrush/core/ids.hpp>
#include <sagebrush/core/layout.hpp>
#include <sagebrush/core/random.hpp>
#include <vector>

namespace bench {

namespace sb = sagebrush;

inline std::size_t argument(const benchmark::State& state, std::size_t index) {
  return static_cast<std::size_t>(state.range(index));
}

inline std::vector<sb::NodeId> random_ids(std::size_t count, std::size_t bound,
                                          std::uint64_t seed) {
  const sb::RandomKey key(seed);
  std::vector<sb::NodeId> ids(count);
  for (std::size_t i = 0; i < count; ++i) ids[i] = static_cast<sb::NodeId>(key.below(i, bound));
  return ids;
}

/// Tensors of random values, in the kind of memory that a tape gives its kernels.
class Tensors {
 public:
  template <class T = float>
  sb::TensorView<T> make(const sb::Layout& layout) {
    const auto values = sb::detail::allocate<T>(arena_, layout.size());
    const sb::RandomKey key(++made_);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = T(key.uniform(i) - 0.5F);
    return {values.data(), layout};
  }

  sb::Budget& budget() { return budget_; }

 private:
  sb::Budget budget_{sb::GiB(8)};
  sb::detail::Arena arena_{budget_, "the benchmark's tensors"};
  std::uint64_t made_ = 0;
};

/// Reports `amount` of work per iteration as a rate.
inline void report_rate(benchmark::State& state, const char* name, std::size_t amount) {
  state.counters[name] = {static_cast<double>(amount),
                          benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace bench
