#include <algorithm>
#include <cstdint>
#include <sagebrush/graph/detail/radix_sort.hpp>
#include <vector>

#include "support/inputs.hpp"

namespace {

void check_radix_sort(std::size_t size, std::uint64_t mask, bool skewed) {
  test::Random random(size);
  std::vector<std::uint64_t> keys(size);
  for (std::uint64_t& key : keys) {
    key = random.below(~std::size_t{0}) & mask;
    if (skewed && random.below(4) != 0) key &= 0xFFFFFU;
  }
  std::vector<std::uint64_t> expected = keys;
  std::sort(expected.begin(), expected.end());
  std::vector<std::uint64_t> sorted(size);
  sb::detail::RadixSort::sort(keys, sorted);
  CHECK((sorted == expected));
}

}  // namespace

TEST_CASE("The radix sort agrees with std::sort whichever bits vary") {
  check_radix_sort(GENERATE(0U, 1U, 600U, 40'000U),
                   GENERATE(0UL, 1UL, ~0UL, 0x8000'0000'0000'0001UL, 0x0001'FFFF'0001'FFFFUL),
                   false);
}

TEST_CASE("The radix sort shares its buckets, and a huge one, between threads", "[threads]") {
  check_radix_sort(1U << 20U, 0x0000'FFFF'0000'FFFFUL, true);
}
