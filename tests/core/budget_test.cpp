#include <sagebrush/core/budget.hpp>

#include "support/check.hpp"

TEST_CASE("A budget keeps the use and the peak of each purpose") {
  sb::Budget budget(100);
  sb::Reservation rows(budget, "rows", 30);
  {
    const sb::Reservation tables(budget, "tables", 5);
    const sb::Reservation more_rows(budget, std::string("rows").c_str(), 40);
  }
  rows.resize(10);
  CHECK_FAILS(rows.resize(101), "rows need 91 bytes");

  std::string pools;
  for (const sb::Pool& pool : budget.pools())
    pools += sb::detail::text(pool.name, " ", pool.used, " ", pool.peak, ";");
  CHECK(pools == "rows 10 70;tables 0 5;");
  CHECK(budget.used() == 10);
  CHECK(budget.peak() == 75);
}
