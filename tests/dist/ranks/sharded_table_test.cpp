#include "sagebrush/dist/sharded_table.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "sagebrush/store/feature_store.hpp"
#include "support/check.hpp"
#include "support/files.hpp"
#include "support/world.hpp"

namespace {

static_assert(sb::FeatureSource<sb::ShardedTable>);

/// The three layouts, and then shards on disk. Each moves only a few rows at a time.
sb::ShardOptions table_kind(int kind) {
  return {.layout = static_cast<sb::ShardLayout>(std::min(kind, 2)),
          .memory = kind == 3 ? 1U : 0U,
          .scratch = std::filesystem::temp_directory_path(),
          .staging_bytes = 100};
}

/// The parts leave the last rank with no rows.
sb::Ownership table_ownership(int kind, std::size_t rows, int ranks) {
  if (kind == 0) return sb::Ownership::ranges(rows, ranks);
  if (kind == 1) return sb::Ownership::hashed(rows, ranks);
  std::vector<std::uint32_t> parts(rows);
  const auto used = static_cast<std::uint64_t>(std::max(ranks - 1, 1));
  for (std::size_t id = 0; id < rows; ++id) {
    parts[id] = static_cast<std::uint32_t>(sb::RandomKey(3).below(id, used));
  }
  return sb::Ownership::parts(sb::Partition(parts, static_cast<std::size_t>(ranks)), ranks);
}

std::vector<sb::NodeId> every_row(std::size_t rows) {
  std::vector<sb::NodeId> ids(rows);
  std::iota(ids.begin(), ids.end(), 0U);
  return ids;
}

template <class T>
std::vector<T> table_draws(sb::RandomKey key, std::size_t count, std::size_t bound) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(key.below(i, bound));
  return values;
}

/// Each rank writes its own copy of a store whose values count up from 0.
sb::AnyFeatureStore counting_store(const test::TempDir& folder, std::size_t rows,
                                   std::size_t width) {
  std::vector<float> values(rows * width);
  std::iota(values.begin(), values.end(), 0.0F);
  auto writer = sb::FeatureStore<float>::create(folder / "rows.npy", rows, {width});
  writer.write(0, values);
  return writer.commit();
}

/// Every rank replays what all of them scatter on `local`. Rank 1 scatters nothing.
void scatter_both(const sb::ShardedTable& table, std::vector<float>& local, bool add) {
  const std::size_t width = table.row_size();
  for (int rank = 0; rank < test::world().size(); ++rank) {
    const sb::RandomKey key = sb::RandomKey(add ? 1 : 2).derive(static_cast<std::uint64_t>(rank));
    const auto ids = table_draws<sb::NodeId>(key, rank == 1 ? 0 : 30, table.size());
    const auto values = table_draws<float>(key.derive(0), ids.size() * width, add ? 4 : 50);
    for (std::size_t i = 0; i < values.size(); ++i) {
      float& value = local[(ids[i / width] * width) + (i % width)];
      value = (add ? value : 0) + values[i];
    }
    if (rank != test::world().rank()) continue;
    if (add) {
      table.scatter_add(ids, values);
    } else {
      table.scatter(ids, values);
    }
  }
}

TEST_CASE("A sharded table equals a local one, for every layout and dtype") {
  const sb::Ranks& ranks = test::world();
  const int kind = GENERATE(0, 1, 2, 3);
  const int code = GENERATE(0, 1, 2, 3, 4, 5, 6);
  CAPTURE(kind, code);
  constexpr std::size_t rows = 41;
  constexpr std::size_t width = 3;
  sb::Budget budget(sb::MiB(16));
  {
    const auto table = sb::ShardedTable::zeros(
        budget, ranks, static_cast<sb::DType>(code), {width},
        table_ownership((kind + code) % 3, rows, ranks.size()), table_kind(kind));
    std::vector<float> local(rows * width);
    CHECK(table.gather<float>(every_row(rows)) == local);
    for (const bool add : {false, true}) {
      scatter_both(table, local, add);
      CHECK(table.gather<float>(every_row(rows)) == local);
    }
    CHECK(table.gather<float>({}).empty());
    const std::vector<sb::NodeId> repeated = {40, 0, 40};
    const std::vector<std::int16_t> whole = table.gather<std::int16_t>(repeated);
    for (std::size_t i = 0; i < whole.size(); ++i) {
      CHECK(static_cast<float>(whole[i]) == local[(repeated[i / width] * width) + (i % width)]);
    }
  }
  CHECK(budget.used() == 0);
}

TEST_CASE("Scattered sums round in rank order") {
  const sb::Ranks& ranks = test::world();
  sb::Budget budget(sb::MiB(16));
  const auto table = sb::ShardedTable::zeros(budget, ranks, sb::DType::float32, {},
                                             sb::Ownership::ranges(1, ranks.size()));
  // Whatever is added while the large term is there is lost.
  const std::vector<float> terms =
      ranks.rank() == 0 ? std::vector{1.F, 1e9F}
                        : std::vector{-1e9F / static_cast<float>(ranks.size() - 1), 1.F};
  table.scatter_add(std::vector<sb::NodeId>{0, 0}, terms);
  float expected = 0;
  for (const float term : all_gather(ranks, terms)) expected += term;
  CHECK(table.gather<float>(every_row(1)) == std::vector{expected});
}

TEST_CASE("Layouts differ in which shards a rank can address") {
  const sb::Ranks& ranks = test::world();
  const int kind = GENERATE(0, 1, 2, 3);
  const test::TempDir folder;
  sb::Budget budget(sb::MiB(64));
  const auto ownership = sb::Ownership::hashed(21, ranks.size());
  const auto table = sb::ShardedTable::load(budget, ranks, counting_store(folder, 21, 1), ownership,
                                            table_kind(kind));
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const bool reachable = kind < 2 || (kind == 2 && rank == ranks.rank());
    const std::span<const std::byte> shard = table.shard(rank);
    REQUIRE(shard.size() == (reachable ? 4 * ownership.count(rank) : 0));
    if (kind == 0) CHECK(shard.data() == table.shard(0).data() + (4 * ownership.start(rank)));
    for (std::size_t index = 0; index < shard.size() / 4; ++index) {
      CHECK(reinterpret_cast<const float*>(shard.data())[index] ==
            static_cast<float>(ownership.id(rank, index)));
    }
  }
}

TEST_CASE("Threads borrow rows at their own pace, and a rank may borrow none") {
  const sb::Ranks& ranks = test::world();
  const int kind = GENERATE(1, 2, 3);
  const test::TempDir folder;
  sb::Budget budget(sb::MiB(64));
  const sb::AnyFeatureStore store = counting_store(folder, 500, 5);
  const auto table = sb::ShardedTable::load(
      budget, ranks, store, sb::Ownership::hashed(500, ranks.size()), table_kind(kind));
  std::atomic<int> wrong = 0;
  const auto borrow = [&](sb::RandomKey key) {
    sb::RowLease lease;
    for (std::uint64_t batch = key.below(0, 5); batch < 8; ++batch) {
      const auto ids = table_draws<sb::NodeId>(key.derive(batch), key.below(batch, 60), 500);
      table.lend(ids, lease);
      const std::vector<float> expected = store.gather<float>(ids);
      for (std::size_t i = 0; i < ids.size(); ++i) {
        const auto* row = reinterpret_cast<const float*>(lease.addresses()[i]);
        if (!std::equal(row, row + 5, &expected[5 * i])) ++wrong;
      }
    }
  };
  std::vector<std::thread> threads(ranks.rank() == 0 ? 0 : 3);
  const sb::RandomKey key(static_cast<std::uint64_t>(ranks.rank()));
  for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::thread(borrow, key.derive(i));
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("A table larger than its budget is saved, and loads on other ranks") {
  const sb::Ranks& ranks = test::world();
  const test::TempDir folder;
  constexpr std::size_t rows = 1201;
  const sb::AnyFeatureStore store = counting_store(folder, rows, 1001);
  std::vector<char> name(folder.path().native().begin(), folder.path().native().end());
  broadcast(ranks, std::span(name));
  const auto path = std::filesystem::path(name.begin(), name.end()) / "saved.npy";
  const std::vector<sb::NodeId> some = {1200, 0, 77, 601};

  sb::Budget budget(sb::MiB(1));
  const auto table = sb::ShardedTable::load(
      budget, ranks, store, sb::Ownership::hashed(rows, ranks.size()), {.scratch = folder.path()});
  CHECK(table.shard(ranks.rank()).empty());
  CHECK((table.gather<float>(some) == store.gather<float>(some)));  // Now they are cached.
  table.scatter_add(some, std::vector<std::int8_t>(some.size() * 1001, 1));
  std::vector<float> expected = store.gather<float>(every_row(rows));
  for (const std::size_t id : some) {
    for (std::size_t i = 0; i < 1001; ++i)
      expected[(id * 1001) + i] += static_cast<float>(ranks.size());
  }
  sb::RowLease lease;
  table.lend(every_row(rows), lease);  // More than the cache holds.
  std::vector<float> lent;
  for (const std::byte* row : lease.addresses()) {
    std::copy_n(reinterpret_cast<const float*>(row), 1001, std::back_inserter(lent));
  }
  CHECK((lent == expected));
  table.save(path);

  const sb::Ranks fewer = ranks.split(ranks.rank() == 0 ? 0 : 1, 0);
  sb::Budget ample(sb::MiB(64));
  const auto again = sb::ShardedTable::load(ample, fewer, sb::AnyFeatureStore::open(path),
                                            sb::Ownership::ranges(rows, fewer.size()));
  CHECK((again.gather<float>(every_row(rows)) == expected));
  barrier(ranks);
}

TEST_CASE("A table follows its store's row order and scales") {
  const sb::Ranks& ranks = test::world();
  const test::TempDir folder;
  sb::Budget budget(sb::MiB(64));
  const sb::AnyFeatureStore store =
      counting_store(folder, 3, 2).decoded({.positions = {2, 0, 1}, .scales = {0.5F, 2}});
  const auto table =
      sb::ShardedTable::load(budget, ranks, store, sb::Ownership::ranges(3, ranks.size()));
  const std::vector<float> expected = {2, 10, 0, 2, 1, 6};
  CHECK(table.gather<float>(every_row(3)) == expected);
  CHECK_FAILS(table.scatter(every_row(3), expected), "quantised");
  table.save(folder / "saved.npy");
  if (ranks.rank() == 0) {
    CHECK(sb::AnyFeatureStore::open(folder / "saved.npy").gather<float>(every_row(3)) == expected);
  }
}

TEST_CASE("Mirrors of the hottest remote rows save their bytes, and follow a scatter") {
  const sb::Ranks& ranks = test::world();
  const test::TempDir folder;
  sb::Budget budget(sb::MiB(64));
  const sb::AnyFeatureStore store = counting_store(folder, 200, 3);
  const auto ownership = sb::Ownership::hashed(200, ranks.size());
  std::vector<float> heat(200);
  std::iota(heat.begin(), heat.end(), 1.0F);
  sb::ShardOptions options = table_kind(GENERATE(2, 3));
  options.mirror_bytes = 40 * store.row_bytes();
  options.heat = heat;
  const auto table = sb::ShardedTable::load(budget, ranks, store, ownership, options);

  std::vector<sb::NodeId> hot;
  for (sb::NodeId id = 199; hot.size() < 41; --id) {
    if (ownership.owner(id) != ranks.rank()) hot.push_back(id);
  }
  const std::vector<std::uint64_t> before = ranks.bytes_sent();
  CHECK(table.gather<float>(std::span(hot).first(40)) ==
        store.gather<float>(std::span(hot).first(40)));
  const bool silent = ranks.bytes_sent() == before;
  CHECK(all_reduce(ranks, silent ? 0 : 1) == 0);
  CHECK(table.gather<float>(hot) == store.gather<float>(hot));
  CHECK(table.counters().hits == 80);
  CHECK(table.counters().misses == 1);

  std::vector<float> local = store.gather<float>(every_row(200));
  scatter_both(table, local, false);
  CHECK(table.gather<float>(every_row(200)) == local);
}

TEST_CASE("One rank's mistake with a table is an error on all, and leaves it usable") {
  const sb::Ranks& ranks = test::world();
  const bool culprit = ranks.rank() == 1;
  sb::Budget budget(sb::MiB(16));
  const auto ownership = sb::Ownership::ranges(8, ranks.size());
  const auto make = [&](const sb::Ownership& owners, const sb::ShardOptions& options = {}) {
    return sb::ShardedTable::zeros(budget, ranks, sb::DType::int8, {1}, owners, options);
  };
  CHECK_FAILS(make(sb::Ownership::ranges(8, 9)), "8 rows on 9 ranks");
  CHECK_FAILS(make(culprit ? sb::Ownership::hashed(8, ranks.size()) : ownership), "ranks differ");
  CHECK_FAILS(make(ownership, {.mirror_bytes = 4}), "heat for each of the 8 rows");
  CHECK_FAILS(
      make(ownership, {.memory = 1, .scratch = culprit ? "/no/such" : table_kind(3).scratch}),
      "/no/such");
  CHECK_THROWS_AS(
      make(ownership, {.layout = sb::ShardLayout::chunked, .memory = culprit ? 1U : 0U}),
      sb::BudgetError);
  CHECK_FAILS(make(ownership).gather<float>(every_row(9)), "no row 8");

  const sb::ShardedTable table = make(ownership);
  const std::vector<sb::NodeId> ids = {7};
  CHECK_FAILS(table.scatter(std::vector{culprit ? 8U : 0U}, std::vector{1.F}), "no row 8");
  CHECK_FAILS(table.scatter(ids, std::vector<float>(culprit ? 2 : 1)), "2 values to 1 rows");
  CHECK_FAILS(table.scatter(ids, std::vector{0.5F}), "row 7 would hold 0.5", "int8");
  CHECK_FAILS(table.scatter_add(ids, std::vector{100.F}), "row 7 would hold 200");
  CHECK_FAILS(table.save("/no/such/rows.npy"), "/no/such");
  CHECK(table.gather<float>(ids) == std::vector{100.F});
}

}  // namespace
