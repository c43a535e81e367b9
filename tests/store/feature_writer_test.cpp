#include <sys/wait.h>

#include <csignal>
#include <sagebrush/store/feature_store.hpp>
#include <thread>

#include "support/file_size_limit.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

using Pairs = sb::FeatureStore<float, sb::Shape<2>>;

Pairs one_pair(const test::fs::path& path, float value) {
  auto writer = Pairs::create(path, 1);
  writer.write(0, std::vector{value, value});
  return writer.commit();
}

}  // namespace

TEST_CASE("A commit needs every row and takes chunks in any order") {
  const test::TempDir dir;
  test::Random random(2);
  for (int round = 0; round < 10; ++round) {
    constexpr std::size_t rows = 12;
    auto writer = Pairs::create(dir / "f.npy", rows);
    std::vector<float> expected(2 * rows);
    for (auto gap = expected.begin(); gap != expected.end();
         gap = std::find(gap, expected.end(), 0)) {
      CHECK_FAILS(writer.commit(),
                  sb::detail::text("row ", (gap - expected.begin()) / 2, " of 12"));
      const std::size_t first = random.below(rows);
      const auto chunk = random.reals(2 * random.below(std::min<std::size_t>(5, rows - first + 1)));
      writer.write(first, chunk);
      std::copy(chunk.begin(), chunk.end(), &expected[2 * first]);
    }
    CHECK(test::vector_of(writer.commit().rows().flat()) == expected);
    CHECK_FAILS(writer.write(0, expected), "has committed");
  }
}

TEST_CASE("Threads may write different rows", "[threads]") {
  const test::TempDir dir;
  const auto values = test::Random(1).reals(800);
  auto writer = Pairs::create(dir / "f.npy", 400);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (std::size_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (std::size_t row = t; row < 400; row += 4)
        writer.write(row, std::span(values).subspan(2 * row, 2));
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(test::vector_of(writer.commit().rows().flat()) == values);
}

TEST_CASE("A writer refuses what does not fit") {
  const test::TempDir dir;
  auto writer = sb::FeatureStore<std::int8_t, sb::Shape<2>>::create(dir / "f.npy", 3);
  CHECK_FAILS(writer.write(0, std::vector<float>(3)), "3 values are not whole rows");
  CHECK_FAILS(writer.write(2, std::vector<float>(4)), "passes the end, at 3");
  CHECK_FAILS(writer.write(1, std::vector{0.0F, 0.0F, 0.0F, 200.0F}), "row 2 holds 200", "int8");
  CHECK_FAILS(Pairs::create(dir / "g.npy", 3, {4}), "[4]", "[2]");
  CHECK_FAILS(Pairs::create(dir / "f.npy", 1), "another writer");
}

TEST_CASE("bf16 keeps its bits and its dtype") {
  const test::TempDir dir;
  std::vector<sb::bf16> all(0x10000);
  for (std::size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<std::uint16_t>(i);
  auto writer = sb::FeatureStore<sb::bf16>::create(dir / "f.npy", 256, {256});
  writer.write(0, all);
  writer.commit();
  const auto store = sb::FeatureStore<sb::bf16>::open(dir / "f.npy");
  CHECK(test::bytes_of(test::vector_of(store.rows().flat())) == test::bytes_of(all));
  CHECK_FAILS(sb::FeatureStore<sb::fp16>::open(dir / "f.npy"), "rows are bfloat16");
}

TEST_CASE("Only a commit replaces a store and its readers keep the old rows") {
  const test::TempDir dir;
  const Pairs old = one_pair(dir / "f.npy", 1);
  Pairs::create(dir / "f.npy", 1).write(0, std::vector{2.0F, 2.0F});
  CHECK(Pairs::open(dir / "f.npy").row(0)(0) == 1);
  CHECK(test::count_entries(dir.path()) == 1);
  CHECK(one_pair(dir / "f.npy", 3).row(0)(0) == 3);
  CHECK(old.row(0)(0) == 1);
}

TEST_CASE("A full disk is an error that loses nothing") {
  const test::TempDir dir;
  one_pair(dir / "f.npy", 1);
  const auto values = test::Random(1).reals(4000);
  auto writer = Pairs::create(dir / "f.npy", 2000);
  const std::string error = test::error_of([&] {
    const test::FileSizeLimit limit(10'000);
    writer.write(0, values);
  });
  CHECK(test::lacking(error, {"f.npy", "cannot write", "make room"}).empty());
  CHECK_FAILS(writer.commit(), "row 0 of 2000 has not been written");
  CHECK(Pairs::open(dir / "f.npy").row(0)(1) == 1);

  writer.write(0, values);  // With room again, the same writer carries on.
  CHECK(test::vector_of(writer.commit().rows().flat()) == values);
}

TEST_CASE("A killed writer leaves the old store and nothing else that opens") {
  const test::TempDir dir;
  one_pair(dir / "f.npy", 1);
  const pid_t child = ::fork();
  if (child == 0) {
    auto writer = Pairs::create(dir / "f.npy", 100);
    writer.write(0, std::vector<float>(200, 2));
    std::raise(SIGKILL);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  REQUIRE(WIFSIGNALED(status));
  CHECK(Pairs::open(dir / "f.npy").row(0)(1) == 1);
  CHECK_FAILS(Pairs::open(dir / "f.npy.partial"), "never committed");
  test::fs::copy(dir / "f.npy.partial", dir / "renamed.npy");
  CHECK_FAILS(Pairs::open(dir / "renamed.npy"), "not an .npy file");

  CHECK(one_pair(dir / "f.npy", 3).size() == 1);
  CHECK_FALSE(test::fs::exists(dir / "f.npy.partial"));
}
