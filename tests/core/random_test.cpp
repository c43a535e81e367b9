#include <map>
#include <sagebrush/core/random.hpp>
#include <set>

#include "support/check.hpp"

TEST_CASE("Random keys match SplitMix64's published sequence") {
  // The generator seeded with 0 first gives this, which is the state of our key for seed 0.
  std::uint64_t x = 0xE220A8397B1DCDAFU;
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
  CHECK(sb::RandomKey(0).bits(0) == (x ^ (x >> 31U)));
}

TEST_CASE("Nearby seeds and paths give unrelated numbers") {
  std::set<std::uint64_t> seen;
  std::vector<double> pairs(64);
  for (std::uint64_t i = 0; i < 4096; ++i) {
    const sb::RandomKey key = sb::RandomKey(i % 16).derive(i / 16 % 16).derive(i / 256);
    for (std::uint64_t j = 0; j < 4; ++j) seen.insert(key.bits(j));
    ++pairs[(8 * key.below(0, 8)) + static_cast<std::size_t>(8 * key.derive(0).uniform(0))];
  }
  CHECK(seen.size() == 16384);
  CHECK(test::looks_uniform(pairs));
}

TEST_CASE("A shuffle makes every order equally likely") {
  std::map<std::vector<int>, double> orders;
  for (std::uint64_t seed = 0; seed < 4800; ++seed) {
    std::vector<int> items = {0, 1, 2, 3};
    sb::detail::shuffle(std::span(items), sb::RandomKey(seed));
    ++orders[items];
  }
  std::vector<double> counts(24);
  REQUIRE(orders.size() == counts.size());
  std::transform(orders.begin(), orders.end(), counts.begin(), [](auto& o) { return o.second; });
  CHECK(test::looks_uniform(counts));
  counts[0] *= 2;
  CHECK_FALSE(test::looks_uniform(counts));
}
