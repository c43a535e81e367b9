#include <sys/stat.h>

#include <sagebrush/io/npy.hpp>

#include "support/files.hpp"
#include "support/inputs.hpp"

TEST_CASE("npy headers of every version and spelling are read") {
  const test::TempDir dir;
  const std::string data = test::bytes_of<std::int16_t>({1, -2, 3, 4, 5});
  const auto read = [&](const std::string& header, int version = 1) {
    return sb::load_npy<int>(
        test::write_file(dir / "a.npy", test::npy_with_header(header, data, version)));
  };
  const std::vector expected = {1, -2, 3, 4, 5};
  const std::string usual = "{'descr': '<i2', 'fortran_order': False, 'shape': (5,), }";
  for (const int version : {1, 2, 3}) CHECK(read(usual, version) == expected);
  CHECK(read(usual + std::string(70'000, ' '), 2) == expected);
  CHECK(read(R"({"shape":(5L,1L),"fortran_order":True,"descr":"<i2"})") == expected);
  CHECK_FAILS(read(usual, 4), "a.npy", "version 4");
  CHECK(sb::load_npy<int>(test::write_file(dir / "b.npy", test::npy("<f4", "(0, 3)", ""))).empty());
}

TEST_CASE("load_npy gives the right values in Fortran order and big-endian") {
  const test::TempDir dir;
  // a[i][j][k] = 100i + 10j + k, with i fastest in the file.
  const std::string cube =
      test::bytes_of<std::uint8_t>({0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121});
  CHECK(sb::load_npy<int>(
            test::write_file(dir / "f.npy", test::npy("|u1", "(2, 3, 2)", cube, true))) ==
        std::vector{0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121});
  const std::string big = test::bytes_of<std::uint8_t>({0x3F, 0xC0, 0, 0, 0xC1, 0x20, 0, 0});
  CHECK(sb::load_npy<float>(test::write_file(dir / "b.npy", test::npy(">f4", "(2,)", big))) ==
        std::vector{1.5F, -10.0F});
}

TEST_CASE("load_npy refuses values that its type cannot hold") {
  const test::TempDir dir;
  sb::save_npy(dir / "ids.npy", std::vector<std::int64_t>{4, -1});
  CHECK_FAILS(sb::load_npy<sb::NodeId>(dir / "ids.npy"), "ids.npy", "element 1 is -1", "uint32");
  sb::save_npy(dir / "labels.npy", std::vector{3.0, 2.5});
  CHECK_FAILS(sb::load_npy<sb::Label>(dir / "labels.npy"), "element 1 is 2.5");
  sb::save_npy(dir / "bytes.npy", std::vector<std::uint8_t>{1, 0, 1});
  CHECK_FAILS(sb::load_npy<sb::NodeId>(dir / "bytes.npy"), "boolean mask");
  test::write_file(dir / "mask.npy", test::npy("|b1", "(2,)", "\1\1"));
  CHECK_FAILS(sb::load_npy<sb::NodeId>(dir / "mask.npy"), "boolean mask", "flatnonzero");
}

TEST_CASE("What is not a numeric npy file is refused with the reason") {
  const test::TempDir dir;
  const auto read = [&](const std::string& bytes) {
    return sb::load_npy<float>(test::write_file(dir / "a.npy", bytes));
  };
  CHECK_FAILS(read(""), "a.npy", "empty");
  CHECK_FAILS(read("1,2,3\n"), "not an .npy file");
  CHECK_FAILS(read("PK\3\4 and so on"), "zip archive");
  CHECK_FAILS(read(test::npy("|O", "(1,)", "12345678")), "pickled");
  CHECK_FAILS(read(test::npy("|V2", "(1,)", "12")), "untyped", "bfloat16");
  CHECK_FAILS(read(test::npy("<c8", "(1,)", "12345678")), "'<c8'");
  CHECK_FAILS(read(test::npy("<f4", "(-1,)", "")), "damaged");
  CHECK_FAILS(read(test::npy("<f4", "(4294967296, 4294967296)", "")), "no file can hold");
  CHECK_FAILS(read(test::npy("<f4", "(1,)", "12345678")), "4 bytes, but 8 follow");
  CHECK_FAILS(read(test::npy_with_header("{'descr': '<f4', 'shape': (0,)}", "")), "fortran_order");
  CHECK_FAILS(sb::load_npy<float>(dir / "absent.npy"), "absent.npy", "No such file");
  CHECK_FAILS(sb::load_npy<float>(dir.path()), "a folder");
  REQUIRE(::mkfifo((dir / "pipe").c_str(), 0600) == 0);
  CHECK_FAILS(sb::load_npy<float>(dir / "pipe"), "a pipe");
}

TEST_CASE("A damaged npy file is read whole or refused") {
  const test::TempDir dir;
  const std::string good =
      test::npy("<i2", "(3, 2)", test::bytes_of<std::int16_t>({1, 2, 3, 4, 5, 6}));
  for (std::size_t size = 0; size < good.size(); ++size) {
    CHECK_FAILS(sb::load_npy<int>(test::write_file(dir / "a.npy", good.substr(0, size))), "a.npy");
  }
  test::Random random(1);
  std::size_t refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bad = good;
    bad[random.below(good.size() - 12)] = static_cast<char>(random.below(256));
    test::write_file(dir / "a.npy", bad);
    std::size_t size = 6;
    const std::string error =
        test::error_of([&] { size = sb::load_npy<double>(dir / "a.npy").size(); });
    REQUIRE(size == 6);
    if (error.find("a.npy") != std::string::npos) ++refused;
  }
  CHECK(refused > 1800);
}

TEST_CASE("save_npy writes the header that NumPy documents") {
  const test::TempDir dir;
  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  sb::save_npy(dir / "a.npy", values, {2, 3});
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, ), }";
  header.resize(4080, ' ');
  CHECK(test::read_file(dir / "a.npy") == test::npy_with_header(header, test::bytes_of(values)));
  CHECK_FAILS(sb::save_npy(dir / "a.npy", values, {4}), "6 values", "[4]");
  CHECK_FAILS(sb::save_npy(dir / "absent/a.npy", values), "absent/a.npy", "cannot create");
}
