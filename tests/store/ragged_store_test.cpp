#include <sagebrush/store/ragged_writer.hpp>

#include "support/child_process.hpp"
#include "support/file_size_limit.hpp"
#include "support/inputs.hpp"
#include "support/store_bytes.hpp"

static_assert(sb::FeatureSource<sb::RaggedStore>);

namespace {

/// Rows of two channels and lengths 2, 0 and 1.
std::string ragged_bytes(const std::vector<std::uint64_t>& offsets = {0, 2, 2, 3},
                         std::uint32_t version = 1) {
  return test::store_header("SAGERAGG", version, "int16", {3, 2, 2}) +
         test::bytes_of(std::vector<std::int16_t>{1, 2, 3, 4, 5, -6, 0, 0}) + test::words(offsets);
}

std::vector<float> gather_ragged(const sb::RaggedStore& store, const std::vector<sb::NodeId>& ids) {
  return store.gather<float>(ids);
}

template <class T>
void check_ragged_dtype() {
  constexpr std::size_t lines = 6;
  const test::TempDir dir;
  test::Random random(sizeof(T));
  sb::RaggedWriter writer(dir / "f.ragged", sb::dtype_of<T>, {2, 3, sb::dyn});
  std::vector<std::vector<float>> rows(20);
  for (std::size_t id = 0; id < rows.size(); ++id) {
    rows[id].resize(lines * (id == 7 ? 9 : random.below(9)));
    for (float& value : rows[id]) value = static_cast<float>(1 + random.below(100));
    writer.append(rows[id]);
  }
  const sb::RaggedStore longest = writer.commit();
  CHECK(test::vector_of(longest.row_shape()) == sb::Extents{2, 3, 9});

  sb::RowLease lease;  // Reused, so that its staging buffer holds old values.
  for (const auto& [store, padding] :
       {std::pair(longest.padded_to(12, 101), 101.0F), std::pair(longest, 0.0F),
        std::pair(longest.padded_to(4), 0.0F)}) {
    const std::vector<sb::NodeId> ids = random.ids(40, rows.size());
    store.lend(ids, lease);
    std::vector<float> expected;
    std::vector<float> lent;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::size_t length = rows[ids[i]].size() / lines;
      CHECK(store.length(ids[i]) == length);
      const auto* next = reinterpret_cast<const T*>(lease.addresses()[i]);
      for (std::size_t line = 0; line < lines; ++line) {
        for (std::size_t at = 0; at < store.row_shape()[2]; ++at) {
          expected.push_back(at < length ? rows[ids[i]][(line * length) + at] : padding);
          lent.push_back(static_cast<float>(*next++));
        }
      }
    }
    CHECK(gather_ragged(store, ids) == expected);
    CHECK(lent == expected);
  }
}

}  // namespace

TEST_CASE("A ragged store of version 1 is read and written as the manual lays it out") {
  const test::TempDir dir;
  const auto store = sb::RaggedStore::open(test::write_file(dir / "a.ragged", ragged_bytes()));
  CHECK(gather_ragged(store, {2, 1, 0}) == std::vector<float>{5, 0, -6, 0, 0, 0, 0, 0, 1, 2, 3, 4});
  CHECK(test::vector_of(store.row<std::int16_t>(0)[1]) == std::vector<std::int16_t>{3, 4});
  CHECK(test::vector_of(store.row<std::int16_t>(2).flat()) == std::vector<std::int16_t>{5, -6});

  sb::RaggedWriter writer(dir / "b.ragged", sb::DType::int16, {2, sb::dyn});
  writer.append(std::vector<float>{1, 2, 3, 4});
  writer.append(std::vector<double>{});
  writer.append(std::vector<std::int16_t>{5, -6});
  writer.commit();
  CHECK(test::read_file(dir / "b.ragged") == ragged_bytes());
}

TEST_CASE("Ragged rows of every dtype are padded and cut as asked") {
  check_ragged_dtype<float>();
  check_ragged_dtype<double>();
  check_ragged_dtype<sb::fp16>();
  check_ragged_dtype<sb::bf16>();
  check_ragged_dtype<std::int8_t>();
  check_ragged_dtype<std::uint8_t>();
  check_ragged_dtype<std::int16_t>();
  check_ragged_dtype<std::uint16_t>();
}

TEST_CASE("A ragged store refuses what does not fit") {
  const test::TempDir dir;
  const auto store = sb::RaggedStore::open(test::write_file(dir / "a.ragged", ragged_bytes()));
  CHECK_FAILS(store.length(3), "a.ragged", "no row 3 among its 3");
  CHECK_FAILS(store.row<float>(0), "int16", "float32");
  CHECK_FAILS(store.padded_to(0), "[2, 0]");
  CHECK_FAILS(store.padded_to(2, 0.5), "int16 cannot hold the padding 0.5");
  CHECK_FAILS(store.gather<std::uint8_t>(std::vector<sb::NodeId>{2}), "row 2 holds -6");
  CHECK_FAILS(store.gather(std::vector<sb::NodeId>{2}, sb::Rows<float>{}), "room for 0");

  CHECK_FAILS(sb::RaggedWriter(dir / "b", sb::DType::int8, {sb::dyn, 2}), "last axis dyn");
  CHECK_FAILS(sb::RaggedWriter(dir / "b", sb::DType::int8, {}), "last axis dyn");
  sb::RaggedWriter writer(dir / "b", sb::DType::int8, {2, sb::dyn});
  CHECK_FAILS(writer.append(std::vector<float>(3)), "row 0 has 3 values", "multiple of 2");
  CHECK_FAILS(writer.append(std::vector<float>{1, 200}), "row 0 holds 200", "int8");
  CHECK(writer.commit().size() == 0);
  CHECK_FAILS(writer.commit(), "has committed");
}

TEST_CASE("A damaged ragged store is an error") {
  const test::TempDir dir;
  const auto read = [&](const std::string& bytes) {
    return gather_ragged(sb::RaggedStore::open(test::write_file(dir / "f", bytes)), {0, 1, 2});
  };
  CHECK_FAILS(read(ragged_bytes({0, 2, 1, 3})), "offsets of row 1 are damaged");
  CHECK_FAILS(read(ragged_bytes({0, 3, 3, 3})), "offsets of row 0 are damaged");
  CHECK_FAILS(read(ragged_bytes({0, 2, 4, 3})), "offsets of row 1 are damaged");
  CHECK_FAILS(read(ragged_bytes({0, ~0UL, 2, 3})), "offsets of row 0 are damaged");
  CHECK_FAILS(read(ragged_bytes({0, 2, 2, ~0UL})), "do not fit");
  CHECK_FAILS(read(ragged_bytes({1, 2, 2, 3})), "do not fit");
  CHECK_FAILS(read(ragged_bytes({0, 2, 2, 3}, 2)), "version 2");
  CHECK_FAILS(read(test::npy("<f4", "(0,)", "")), "not a ragged store", "FeatureStore");

  const std::string whole = ragged_bytes();
  for (std::size_t at = 0; at < 160; ++at) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ 1);
    CHECK_FAILS(read(bytes), dir.path().native());
  }
  for (std::size_t size = 4090; size < whole.size(); ++size) {
    CHECK_FAILS(read(whole.substr(0, size)), "copy the file again");
  }

  const auto store = sb::RaggedStore::open(test::write_file(dir / "f", whole));
  test::fs::resize_file(dir / "f", 100);
  CHECK_FAILS(gather_ragged(store, {0}), "shrank");
}

TEST_CASE("A full disk or a killed ragged writer leaves the earlier store") {
  const test::TempDir dir;
  const auto path = test::write_file(dir / "f.ragged", ragged_bytes());
  const test::SharedCounter written;
  test::ChildProcess child([&] {
    sb::RaggedWriter doomed(path, sb::DType::float32, {sb::dyn});
    doomed.append(std::vector<float>(5000));
    ++*written;
    return ::pause() == 0;
  });
  REQUIRE(written.reaches(1));
  REQUIRE(child.kill());

  sb::RaggedWriter writer(path, sb::DType::float32, {sb::dyn});
  writer.append(std::vector<float>{1, 2});
  const std::string error = test::error_of([&] {
    const test::FileSizeLimit limit(6000);
    writer.append(std::vector<float>(1000, 9));
  });
  CHECK(test::lacking(error, {"f.ragged", "make room"}).empty());
  CHECK(test::read_file(path) == ragged_bytes());
  writer.append(std::vector<float>{3});
  CHECK(gather_ragged(writer.commit(), {0, 1}) == std::vector<float>{1, 2, 3, 0});
  CHECK(test::count_entries(dir.path()) == 1);
}
