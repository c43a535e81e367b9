#include <numeric>
#include <sagebrush/core/eigen.hpp>
#include <sagebrush/store/feature_store.hpp>

#include "support/files.hpp"
#include "support/inputs.hpp"

static_assert(sb::FeatureSource<sb::AnyFeatureStore>);
static_assert(sb::FeatureSource<sb::FeatureStore<sb::bf16, sb::Shape<3, sb::dyn>>>);

namespace {

/// Five rows of [2, 3, 4], whose elements count up from 0.
template <class T = float>
sb::FeatureStore<T> counting_store(const test::fs::path& path) {
  std::vector<float> values(120);
  std::iota(values.begin(), values.end(), 0.0F);
  auto writer = sb::FeatureStore<T>::create(path, 5, {2, 3, 4});
  writer.write(0, values);
  return writer.commit();
}

template <class T>
void check_round_trip(std::string_view name) {
  const test::TempDir dir;
  counting_store<T>(dir / "f.npy");
  const auto store = sb::AnyFeatureStore::open(dir / "f.npy");
  CHECK(name_of(store.dtype()) == name);
  const std::vector<sb::NodeId> ids = test::Random(3).ids(20, 5);
  std::vector<double> expected;
  for (const sb::NodeId id : ids) {
    for (sb::NodeId i = 0; i < 24; ++i) expected.push_back((24 * id) + i);
  }
  CHECK(test::relative_error(store.gather<T>(ids), expected) == 0);
  CHECK(test::relative_error(store.gather<float>(ids), expected) == 0);
  CHECK(test::relative_error(store.gather<double>(ids), expected) == 0);
  CHECK(test::relative_error(store.gather<sb::fp16>(ids), expected) == 0);
}

}  // namespace

TEST_CASE("Every dtype is stored and gathered in any order") {
  check_round_trip<float>("float32");
  check_round_trip<double>("float64");
  check_round_trip<sb::fp16>("float16");
  check_round_trip<sb::bf16>("bfloat16");
  check_round_trip<std::int8_t>("int8");
  check_round_trip<std::uint8_t>("uint8");
  check_round_trip<std::int16_t>("int16");
  check_round_trip<std::uint16_t>("uint16");
}

TEST_CASE("Static and mixed and run-time shapes view the same rows") {
  const test::TempDir dir;
  const auto any = counting_store(dir / "f.npy");
  const auto fixed = sb::FeatureStore<float, sb::Shape<2, 3, 4>>::open(dir / "f.npy");
  const sb::FeatureStore<float, sb::Shape<2, sb::dyn, 4>> mixed(any);
  CHECK(any.row(3)(1, 2, 1) == 72 + 12 + 8 + 1);
  CHECK(fixed.row(3)(1, 2, 1) == 93);
  CHECK(mixed.row(3)(1, 2, 1) == 93);
  CHECK(mixed.row(3).extent(1) == 3);
  STATIC_REQUIRE(decltype(fixed.row(0).flat())::extent == 24);
  CHECK(mixed.row(3).data() == any.rows()[3].data());

  using Other = sb::FeatureStore<float, sb::Shape<2, sb::dyn, 5>>;
  CHECK_FAILS(Other(any), "f.npy", "[2, 3, 4]", "[2, dyn, 5]");
  CHECK_FAILS((sb::FeatureStore<float, sb::Shape<24>>(any)), "[2, 3, 4]", "[24]");
  CHECK_FAILS(sb::FeatureStore<sb::fp16>(any), "float32", "float16", "AnyFeatureStore");
}

TEST_CASE("Rows may have any rank") {
  const test::TempDir dir;
  test::write_file(dir / "scalars.npy", test::npy("|u1", "(5,)", "abcde"));
  CHECK(sb::FeatureStore<std::uint8_t, sb::Shape<>>::open(dir / "scalars.npy").row(4)() == 'e');
  test::write_file(dir / "deep.npy", test::npy("|u1", "(1, 1, 2, 1, 1, 1, 2)", "abcd"));
  CHECK(sb::FeatureStore<std::uint8_t>::open(dir / "deep.npy").row(0)(0, 1, 0, 0, 0, 0) == 'c');
  const auto empty =
      sb::AnyFeatureStore::open(test::write_file(dir / "e.npy", test::npy("<f4", "(0, 3)", "")));
  CHECK(empty.size() == 0);
  CHECK(empty.gather<float>({}).empty());
  CHECK_FAILS(
      sb::AnyFeatureStore::open(test::write_file(dir / "z.npy", test::npy("<f4", "(3, 0)", ""))),
      "[0]");
  CHECK_FAILS(
      sb::AnyFeatureStore::open(test::write_file(dir / "s.npy", test::npy("|u1", "()", "a"))),
      "one number");
}

TEST_CASE("Rows are Eigen maps without a copy") {
  const test::TempDir dir;
  const auto store = counting_store(dir / "f.npy");
  const auto row = sb::as_matrix(store.row(1));
  CHECK(row.data() == store.row(1).data());
  CHECK(row.rows() == 2);
  CHECK(row(1, 11) == 47);
  CHECK(sb::as_matrix(store.rows()).sum() == 119 * 60);
  CHECK(sb::as_matrix(counting_store<sb::fp16>(dir / "h.npy").row(1)).cast<float>() == row);
}

TEST_CASE("Ids -1 and N are errors and never the last row") {
  const test::TempDir dir;
  const auto store = counting_store(dir / "f.npy");
  const int minus_one = -1;
  sb::RowLease lease;
  CHECK_FAILS(store.row(5), "f.npy", "no row 5 among its 5");
  CHECK_FAILS(store.row(static_cast<std::size_t>(minus_one)), "no row -1");
  CHECK_FAILS(store.gather<float>(std::vector{0U, static_cast<sb::NodeId>(minus_one)}),
              "no row -1");
  CHECK_FAILS(store.lend(std::vector{5U}, lease), "no row 5");
  CHECK_FAILS(store.gather(std::vector{0U}, sb::Rows<float>{nullptr, 1, 23}), "24 elements");
}

TEST_CASE("A gather that would corrupt a value is refused") {
  const test::TempDir dir;
  auto writer = sb::FeatureStore<float, sb::Shape<1>>::create(dir / "f.npy", 2);
  writer.write(0, std::vector{1.0F, 1e6F});
  CHECK_FAILS(writer.commit().gather<sb::fp16>(std::vector{0U, 1U}), "row 1 holds 1e+06",
              "float16");
}

TEST_CASE("A truncated store is refused with both sizes") {
  const test::TempDir dir;
  const auto store = counting_store(dir / "f.npy");
  test::fs::resize_file(dir / "f.npy", 4096 + 300);
  CHECK_FAILS(sb::AnyFeatureStore::open(dir / "f.npy"), "f.npy", "480 bytes", "ends after 300",
              "row 3", "copy it again");
  CHECK_FAILS(store.gather<float>(std::vector{4U}), "shrank from 4576 to 4396");
}

TEST_CASE("Rows that cannot be read in place name the command that converts them") {
  const test::TempDir dir;
  const auto open = [&](const std::string& bytes) {
    return sb::AnyFeatureStore::open(test::write_file(dir / "f.npy", bytes));
  };
  CHECK_FAILS(open(test::npy("|u1", "(2, 2)", "abcd", true)), "Fortran", "python3 -c", "\"uint8\"");
  CHECK_FAILS(open(test::npy(">f2", "(2, 1)", "abcd")), "big-endian", "python3 -c", "\"float16\"");
  CHECK_FAILS(open(test::npy("<i4", "(1, 1)", "abcd")), "int32", "python3 -c", "\"float32\"");
  CHECK(open(test::npy(">u1", "(4, 1)", "abcd", true)).size() == 4);  // Here neither matters.
}

TEST_CASE("Stores past 2 to the 31 rows or columns read their last element") {
  const test::TempDir dir;
  const auto sparse = [&](std::size_t rows, std::size_t width) {
    const std::string header = test::npy("<i2", sb::detail::text("(", rows, ", ", width, ")"), "");
    test::write_file(dir / "f.npy", header);
    test::patch_file(dir / "f.npy", header.size() + (2 * rows * width) - 2,
                     test::bytes_of<std::int16_t>({-77}));
    return sb::FeatureStore<std::int16_t>::open(dir / "f.npy");
  };
  constexpr sb::NodeId last = (1U << 31U) + 5;
  CHECK(sparse(std::size_t{last} + 1, 3).gather<float>(std::vector{last}) ==
        std::vector{0.0F, 0.0F, -77.0F});
  CHECK(sparse(3, std::size_t{last} + 1).row(2)(last) == -77);
}
