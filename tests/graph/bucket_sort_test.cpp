#include <cstdint>
#include <sagebrush/graph/detail/bucket_sort.hpp>
#include <span>
#include <vector>

#include "support/check.hpp"

TEST_CASE("Keys are handed on in order, however their buckets fill", "[threads]") {
  const auto [count, spread] = GENERATE(table<std::size_t, std::uint64_t>(
      {{0, 1}, {5000, 9}, {(1U << 20U) + 77, 50'000}, {(1U << 20U) + 5, 3}}));
  // A key's place decides it, so the sorted keys are known without sorting.
  const auto key_at = [count = count, spread = spread](std::uint64_t place) {
    return (place * spread / count << 32U) | (place / 2);
  };
  std::vector<std::uint64_t> keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = key_at(i * 1'000'003 % count);

  std::size_t seen = 0;
  std::size_t wrong = 0;
  sb::detail::BucketSort::drain(keys, [&](std::span<std::uint64_t> sorted) {
    for (const std::uint64_t key : sorted) wrong += key != key_at(seen++) ? 1U : 0U;
  });
  CHECK(seen == count);
  CHECK(wrong == 0);
  if (spread > 1000) {
    CHECK_FAILS(sb::detail::BucketSort::drain(keys, [](auto) { sb::detail::fail("a full disk"); }),
                "a full disk");
  }
}
