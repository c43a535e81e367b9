#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <sagebrush/io/detail/row_sorter.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

TEST_CASE("Rows that come in any order are given back in order, from memory or through a file") {
  const test::TempDir scratch;
  test::Random random(1);
  std::size_t through_file = 0;
  for (int trial = 0; trial < 40; ++trial) {
    const std::size_t width = 1 + random.below(5);
    const sb::detail::RowSorter::Size size{1 + random.below(3000), width * sizeof(std::uint32_t),
                                           4000 + random.below(30'000)};
    if (!size.is_feasible()) continue;
    through_file += size.fits() ? 0U : 1U;
    std::vector<std::uint32_t> expected(size.count * width);
    std::iota(expected.begin(), expected.end(), 7U);
    std::vector<std::size_t> order(size.count);
    std::iota(order.begin(), order.end(), std::size_t{0});
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.below(i + 1)]);

    sb::detail::RowSorter sorter(size, scratch.path());
    for (const std::size_t row : order)
      sorter.add(row, std::as_bytes(std::span(expected).subspan(row * width, width)));
    std::vector<std::uint32_t> found;
    sorter.finish([&](std::size_t first, std::span<const std::byte> rows) {
      REQUIRE(first * width == found.size());
      found.resize(found.size() + (rows.size() / sizeof(std::uint32_t)));
      std::memcpy(&found[first * width], rows.data(), rows.size());
    });
    CHECK(found == expected);
  }
  CHECK(through_file > 5);
}
