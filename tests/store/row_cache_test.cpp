#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <bit>
#include <list>
#include <map>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/store/file_reader.hpp>
#include <sagebrush/store/row_cache.hpp>
#include <thread>

#include "support/files.hpp"
#include "support/inputs.hpp"

static_assert(sb::FeatureSource<sb::FileReader> && sb::FeatureSource<sb::RowCache>);

namespace {

using Trace = std::vector<std::vector<sb::NodeId>>;
using sb::CachePolicy;

struct DiskRows {
  DiskRows(std::size_t count, std::size_t floats, bool numpy_header = false)
      : width(floats),
        values(test::Random(1).reals(count * floats)),
        store(write(count, numpy_header)) {}

  sb::AnyFeatureStore write(std::size_t count, bool numpy_header) const {
    sb::save_npy(dir / "f.npy", values, {count, width});
    if (numpy_header) {
      test::write_file(
          dir / "f.npy",
          test::npy("<f4", sb::detail::text("(", count, ", ", width, ")"), test::bytes_of(values)));
    }
    return sb::AnyFeatureStore::open(dir / "f.npy");
  }

  bool holds(const sb::RowLease& lease, const std::vector<sb::NodeId>& ids) const {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto* row = reinterpret_cast<const float*>(lease.addresses()[i]);
      if (!std::equal(row, row + width, &values[ids[i] * width])) return false;
    }
    return true;
  }

  /// A cache of exactly `slots` rows, whose window has room for `window` uses.
  template <class Source>
  sb::RowCache cache(Source source, std::size_t slots, sb::RowCacheOptions options,
                     std::size_t window = 4096) {
    struct Sized : sb::RowCache {
      Sized(sb::Budget& b, sb::AnySource s, sb::RowCacheOptions o,
            const sb::detail::CacheSizes& sizes)
          : RowCache(b, std::move(s), std::move(o), &sizes) {}
    };
    const std::size_t uses = options.policy == CachePolicy::look_ahead ? window : 0;
    const Sized sized(budget, sb::AnySource(std::move(source)), std::move(options), {slots, uses});
    return static_cast<const sb::RowCache&>(sized);
  }

  /// Announces as much as the window takes, as a loader does.
  std::size_t misses(const Trace& trace, std::size_t slots, sb::RowCacheOptions options,
                     std::size_t window = 4096) {
    const sb::RowCache rows = cache(store, slots, std::move(options), window);
    sb::RowLease lease;
    std::size_t announced = 0;
    bool right = true;
    for (const auto& ids : trace) {
      while (rows.forecast() != nullptr && announced < trace.size() &&
             rows.forecast()->announce(trace[announced]))
        ++announced;
      rows.lend(ids, lease);
      right = right && holds(lease, ids);
    }
    CHECK(right);
    return rows.counters().misses;
  }

  test::TempDir dir;
  std::size_t width;
  std::vector<float> values;
  sb::AnyFeatureStore store;
  sb::Budget budget{sb::MiB(256)};
};

Trace random_trace(test::Random& random, std::size_t batches, std::size_t most, std::size_t rows) {
  Trace trace(batches);
  for (auto& ids : trace) ids = random.ids(1 + random.below(most), 1 + random.below(rows));
  return trace;
}

/// The fewest misses of any policy that holds each batch whole, by trying every set of rows.
std::size_t fewest_possible_misses(const Trace& trace, int slots) {
  std::map<unsigned, int> best = {{0, 0}};
  for (const auto& ids : trace) {
    unsigned needed = 0;
    for (const sb::NodeId id : ids) needed |= 1U << id;
    std::map<unsigned, int> next;
    for (const auto& [held, misses] : best) {
      const int total = misses + std::popcount(needed & ~held);
      for (unsigned kept = held;; kept = (kept - 1) & held) {
        if (std::popcount(kept | needed) <= slots) {
          int& entry = next.try_emplace(kept | needed, total).first->second;
          entry = std::min(entry, total);
        }
        if (kept == 0) break;
      }
    }
    best = next;
  }
  const auto by_misses = [](const auto& a, const auto& b) { return a.second < b.second; };
  return static_cast<std::size_t>(std::min_element(best.begin(), best.end(), by_misses)->second);
}

/// LRU or SIEVE over single rows, as their definitions read.
std::size_t textbook_misses(const Trace& trace, std::size_t slots, bool sieve) {
  std::list<std::pair<sb::NodeId, bool>> queue;
  auto hand = queue.end();
  std::size_t misses = 0;
  for (const auto& ids : trace) {
    const auto found =
        std::find_if(queue.begin(), queue.end(), [&](auto& e) { return e.first == ids[0]; });
    if (found != queue.end()) {
      found->second = sieve;
      if (!sieve) queue.splice(queue.end(), queue, found);
      continue;
    }
    ++misses;
    bool wrapped = hand == queue.end() || !sieve;
    while (queue.size() == slots) {
      if (wrapped) hand = queue.begin();
      hand = std::exchange(hand->second, false) ? std::next(hand) : queue.erase(hand);
      wrapped = hand == queue.end();
    }
    queue.emplace_back(ids[0], false);
  }
  return misses;
}

/// Makes io_uring fail on this thread and its children, as Docker's default profile does.
bool forbid_io_uring() {
  std::array<sock_filter, 4> code = {{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_io_uring_setup},
                                      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{4, code.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

TEST_CASE("Every reader gives the stored bytes", "[threads]") {
  const auto method =
      GENERATE(sb::ReadMethod::automatic, sb::ReadMethod::pread, sb::ReadMethod::mmap);
  const auto [count, width] =
      GENERATE(std::pair(3000U, 25U), std::pair(300U, 2048U), std::pair(3U, 96U * 96 * 64));
  DiskRows rows(count, width, GENERATE(false, true));
  const sb::FileReader reader(rows.budget, rows.store, {.method = method, .queue_depth = 8});
  std::vector<sb::NodeId> ids = test::Random(2).ids(std::min(count, 200U), count);
  ids.push_back(count - 1);
  sb::RowLease lease;
  reader.lend(ids, lease);
  CHECK(rows.holds(lease, ids));
  CHECK(reader.counters().bytes >= width * sizeof(float));
  const std::vector<sb::NodeId> past_the_end = {count};
  CHECK_FAILS(reader.lend(past_the_end, lease), "f.npy", "no row");

  test::fs::resize_file(rows.dir / "f.npy", test::fs::file_size(rows.dir / "f.npy") - 1);
  CHECK_FAILS(reader.lend(ids, lease), "f.npy", "shrank");
}

TEST_CASE("Where io_uring is forbidden the reader falls back to threads", "[threads]") {
  DiskRows rows(100, 128);
  const std::vector<sb::NodeId> ids = {99, 3, 50};
  std::optional<sb::FileReader> reader;
  std::thread([&] {
    if (forbid_io_uring())
      reader.emplace(rows.budget, rows.store, sb::FileReaderOptions{sb::ReadMethod::uring});
  }).join();
  SKIP_IF(!reader.has_value(), "seccomp is not available");
  sb::RowLease lease;
  reader->lend(ids, lease);
  CHECK(reader->method() == sb::ReadMethod::pread);
  CHECK(rows.holds(lease, ids));
}

TEST_CASE("A cache of any size and policy gives the same bytes to leases that overlap") {
  const auto policy =
      GENERATE(CachePolicy::look_ahead, CachePolicy::sieve, CachePolicy::lru, CachePolicy::hot_set);
  DiskRows rows(64, 1024);
  // Nothing, under one row, a few rows, exactly the data, and more.
  const auto [bytes, capacity] =
      GENERATE(std::pair(0U, 0U), std::pair(4095U, 0U), std::pair(100'000U, 16U),
               std::pair(64U * (4096 + 40), 64U), std::pair(9'000'000U, 64U));
  const sb::RowCache cache(rows.budget, rows.store,
                           {.bytes = bytes, .policy = policy, .hot = {0, 1, 2}});
  CHECK(cache.capacity() == capacity);
  CHECK(rows.budget.used() <= bytes);
  test::Random random(3);
  const Trace trace = random_trace(random, 200, 12, 64);
  std::array<sb::RowLease, 2> leases;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < trace.size(); ++i) {
    if (cache.forecast() != nullptr && i % 50 == 0) cache.forecast()->clear();
    if (cache.forecast() != nullptr && i % 7 != 0) cache.forecast()->announce(trace[i]);
    cache.lend(trace[i], leases.at(i % 2));
    if (!rows.holds(leases.at(i % 2), trace[i])) ++wrong;
    if (i > 0 && !rows.holds(leases.at((i - 1) % 2), trace[i - 1])) ++wrong;
  }
  CHECK(wrong == 0);
  CHECK((cache.counters().hits == 0) == (capacity == 0));
  CHECK_FAILS(cache.lend(std::vector{64U}, leases[0]), "no row 64");
}

TEST_CASE("The look-ahead cache misses as rarely as a brute-force search allows") {
  DiskRows rows(9, 1);
  test::Random random(4);
  std::size_t ahead_of_lru = 0;
  for (int round = 0; round < 40; ++round) {
    const int slots = 3 + (round % 3);
    const Trace trace = random_trace(random, 40, round % 2 == 0 ? 1 : 3, 9);
    const std::size_t misses = rows.misses(trace, static_cast<std::size_t>(slots), {});
    CHECK(misses == fewest_possible_misses(trace, slots));
    if (misses < rows.misses(trace, static_cast<std::size_t>(slots), {.policy = CachePolicy::lru}))
      ++ahead_of_lru;
  }
  CHECK(ahead_of_lru > 20);
}

TEST_CASE("A sliding window over thousands of batches stays near the whole trace's misses") {
  DiskRows rows(200, 1);
  test::Random random(5);
  const Trace trace = random_trace(random, 3000, 8, 200);
  const std::size_t widest = rows.misses(trace, 30, {}, 20'000);
  const std::size_t sliding = rows.misses(trace, 30, {}, 480);
  CHECK(widest <= sliding);
  CHECK(sliding < widest + (widest / 50));
  CHECK(sliding < rows.misses(trace, 30, {.policy = CachePolicy::lru}) * 3 / 4);
}

TEST_CASE("LRU and SIEVE evict as their definitions say") {
  DiskRows rows(60, 1);
  test::Random random(6);
  const Trace trace = random_trace(random, 3000, 1, 60);
  for (const std::size_t slots : {1U, 7U, 25U}) {
    CHECK(rows.misses(trace, slots, {.policy = CachePolicy::lru}) ==
          textbook_misses(trace, slots, false));
    CHECK(rows.misses(trace, slots, {.policy = CachePolicy::sieve}) ==
          textbook_misses(trace, slots, true));
  }
}

TEST_CASE("A hot set stays through a scan") {
  DiskRows rows(20, 1);
  Trace scans;
  for (sb::NodeId i = 0; i < 60; ++i) scans.push_back({i % 20});
  CHECK(rows.misses(scans, 4, {.policy = CachePolicy::lru}) == 60);
  CHECK(rows.misses(scans, 4, {.policy = CachePolicy::hot_set, .hot = {17, 2, 9}}) == 60 - (2 * 3));
}

TEST_CASE("A cache keeps nothing from a read that failed") {
  DiskRows rows(40, 256);
  const std::string whole = test::read_file(rows.dir / "f.npy");
  const auto policy = GENERATE(CachePolicy::look_ahead, CachePolicy::sieve);
  const sb::RowCache cache =
      rows.cache(sb::FileReader(rows.budget, rows.store), 4, {.policy = policy});
  const std::vector<sb::NodeId> ids = {1, 39, 20};
  sb::RowLease lease;
  const auto time = test::fs::last_write_time(rows.dir / "f.npy");
  test::fs::resize_file(rows.dir / "f.npy", 8192);
  CHECK_FAILS(cache.lend(ids, lease), "shrank");
  test::patch_file(rows.dir / "f.npy", 0, whole);
  test::fs::last_write_time(rows.dir / "f.npy", time);
  cache.lend(ids, lease);
  CHECK(rows.holds(lease, ids));
}
