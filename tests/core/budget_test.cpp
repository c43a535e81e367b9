#include <memory>
#include <optional>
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

TEST_CASE("Idle memory stays only while it is wanted and there is room for it") {
  using sb::detail::IdleMemory;
  sb::Budget budget(1000);
  const auto offer = [&](std::size_t bytes) {
    const auto block = std::make_shared<int>();
    IdleMemory::put(budget, block, bytes);
    return std::weak_ptr(block);
  };
  CHECK(offer(100).expired());
  std::optional<IdleMemory> keeper(budget);
  const auto large = offer(600);
  const auto small = offer(100);
  CHECK(IdleMemory::take(budget, 250) == nullptr);
  const std::shared_ptr<void> nearest = IdleMemory::take(budget, 120);
  CHECK((nearest != nullptr && nearest == small.lock()));

  sb::Reservation held(budget, "rows", 400);
  CHECK((!large.expired() && budget.used() == 400 && budget.peak() == 1000));
  held.resize(401);
  CHECK((large.expired() && budget.peak() == 1000));
  CHECK(offer(600).expired());
  const auto last = offer(500);
  CHECK(!last.expired());
  keeper.reset();
  CHECK(last.expired());
}
