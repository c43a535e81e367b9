#include <sagebrush/store/live_writer.hpp>

#include "support/child_process.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

/// Commit n appends row n - 1 and rewrites row n / 2, both filled with n. So the number of rows
/// tells which commit a reader has, and that tells every value. A row spans several pages.
struct LiveHistory {
  static constexpr std::size_t width = 2500;

  LiveHistory() { (void)sb::LiveWriter::create(path, sb::DType::float32, {width}); }

  static void commit_next(sb::LiveWriter& writer) {
    const std::size_t n = writer.size() + 1;
    const std::vector<float> row(width, static_cast<float>(n));
    writer.append(row);
    writer.write(n / 2, row);
    n % 7 == 0 ? writer.compact() : writer.commit();
  }

  static bool is_one_commit(const sb::LiveStore& store) {
    std::vector<float> expected(store.size());
    for (std::size_t n = 1; n <= store.size(); ++n) {
      expected[n - 1] = expected[n / 2] = static_cast<float>(n);
    }
    for (std::size_t id = 0; id < store.size(); ++id) {
      const float* row = store.row<float>(id).data();
      if (std::any_of(row, row + width, [&](float x) { return x != expected[id]; })) return false;
    }
    return true;
  }

  /// Follows the store until it has `rows`, and counts the commits that it has seen.
  bool follow(std::size_t rows, std::atomic<std::size_t>& seen) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    for (auto store = sb::LiveStore::open(path); std::chrono::steady_clock::now() < deadline;) {
      const sb::LiveStore next = store.refreshed();
      if (next.size() < store.size() || !is_one_commit(store) || !is_one_commit(next)) return false;
      seen = next.size();
      if (next.size() == rows) return true;
      store = next;
    }
    return false;
  }

  test::TempDir dir;
  test::fs::path path = dir / "f.live";
};

}  // namespace

TEST_CASE("Reader processes see only whole commits of a writer process") {
  constexpr std::size_t commits = 60;
  const LiveHistory history;
  const test::SharedCounter first_seen;
  const test::SharedCounter second_seen;
  test::ChildProcess first([&] { return history.follow(commits, *first_seen); });
  test::ChildProcess second([&] { return history.follow(commits, *second_seen); });
  test::ChildProcess writing([&] {
    auto writer = sb::LiveWriter::open(history.path);
    while (writer.size() < commits) {
      // The readers keep up, so that they do overlap the writes.
      if (writer.size() % 5 == 0 &&
          !(first_seen.reaches(writer.size()) && second_seen.reaches(writer.size()))) {
        return false;
      }
      LiveHistory::commit_next(writer);
    }
    return true;
  });
  REQUIRE(writing.succeeds());
  CHECK(first.succeeds());
  CHECK(second.succeeds());
}

TEST_CASE("A live writer killed at random points loses no commit and tears no row") {
  test::Random random(4);
  for (int store = 0; store < 10; ++store) {
    const LiveHistory history;
    auto reader = sb::LiveStore::open(history.path);
    for (int round = 0; round < 12; ++round) {
      const test::SharedCounter started;
      const test::SharedCounter acknowledged;
      *acknowledged = reader.size();
      test::ChildProcess child([&]() -> bool {
        ++*started;
        for (auto writer = sb::LiveWriter::open(history.path);; *acknowledged = writer.size()) {
          LiveHistory::commit_next(writer);
        }
      });
      REQUIRE(started.reaches(1));
      REQUIRE(acknowledged.reaches(reader.size() + random.below(3)));
      std::this_thread::sleep_for(std::chrono::microseconds(random.below(2U << random.below(12))));
      REQUIRE(child.kill());

      CHECK(LiveHistory::is_one_commit(reader));
      reader = round % 2 == 0 ? reader.refreshed() : sb::LiveStore::open(history.path);
      CHECK(LiveHistory::is_one_commit(reader));
      CHECK(reader.size() >= *acknowledged);
      CHECK(reader.size() <= *acknowledged + 1);
    }
  }
}

TEST_CASE("A live writer in another process keeps others out until it dies") {
  const LiveHistory history;
  const test::SharedCounter opened;
  test::ChildProcess child([&] {
    const auto writer = sb::LiveWriter::open(history.path);
    ++*opened;
    return ::pause() == 0;
  });
  REQUIRE(opened.reaches(1));
  CHECK_FAILS(sb::LiveWriter::open(history.path), "another writer");
  REQUIRE(child.kill());
  CHECK(sb::LiveWriter::open(history.path).size() == 0);
}
