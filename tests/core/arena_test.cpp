#include <cstring>
#include <sagebrush/core/detail/arena.hpp>

#include "support/check.hpp"

TEST_CASE("An arena grows in place and reuses its memory") {
  sb::Budget budget(sb::MiB(64));
  sb::detail::Arena arena(budget, "tests");
  std::byte* const first = arena.allocate(3);
  std::memset(first, 7, 3);
  std::byte* const second = arena.allocate(sb::MiB(9));
  std::memset(second, 1, sb::MiB(9));
  CHECK(second == first + 64);
  CHECK(first[2] == std::byte{7});
  CHECK(budget.used() == sb::MiB(10));

  arena.reset();
  CHECK(arena.allocate(sb::MiB(9)) == first);
  CHECK(budget.used() == sb::MiB(10));

  arena.release();
  CHECK(budget.used() == 0);
  CHECK(budget.peak() == sb::MiB(10));
}

TEST_CASE("An arena refuses to pass its budget and stays usable") {
  sb::Budget budget(sb::MiB(4));
  {
    sb::detail::Arena arena(budget, "the tests' bytes");
    CHECK_FAILS(arena.allocate(sb::MiB(5)), "budget of 4.0 MiB", "the tests' bytes need 6.0 MiB",
                "raise the budget");
    CHECK_THROWS_AS(sb::detail::allocate<double>(arena, std::size_t{1} << 62U), sb::BudgetError);
    std::memset(arena.allocate(sb::MiB(4)), 0, sb::MiB(4));
    CHECK(budget.used() == budget.limit());
  }
  CHECK(budget.used() == 0);
}
