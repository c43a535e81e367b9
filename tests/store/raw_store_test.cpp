#include <sagebrush/store/feature_store.hpp>
#include <sagebrush/store/metadata.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

TEST_CASE("A raw file opens with the shape that accounts for it") {
  using Store = sb::FeatureStore<std::int16_t>;
  const test::TempDir dir;
  const std::string data = test::bytes_of<std::int16_t>({1, 2, 3, 4, 5, 6});
  const auto path = test::write_file(dir / "f.bin", data);
  CHECK(Store::open_raw(path, {2, 3}).row(1)(2) == 6);
  CHECK_FAILS(Store::open_raw(path, {2, 2}), "f.bin", "takes 8 bytes", "has 12");
  CHECK_FAILS(Store::open_raw(path, {7}), "takes 14 bytes", "has 12");
  CHECK_FAILS(Store::open(path), "not an .npy file", "open_raw");
  CHECK_FAILS(sb::open_with_metadata(path), "no metadata.json");
  CHECK(Store::open_raw(test::write_file(dir / "empty.bin", ""), {0, 3}).size() == 0);

  const std::string wrapped = test::npy("<i2", "(2, 3)", data);
  test::write_file(dir / "f.npy", wrapped);
  CHECK_FAILS(Store::open_raw(dir / "f.npy", {2, 3}), "is an .npy file", "takes 12", "has 92");
  CHECK_FAILS(Store::open_raw(dir / "f.npy", {wrapped.size() / 2}), "is an .npy file");
}

TEST_CASE("A raw file opens with its metadata however that is spelled") {
  const test::TempDir dir;
  const auto path =
      test::write_file(dir / "features.bin", test::bytes_of<float>({1, 2, 3, 4, 5, 6, 7, 8}));
  const auto shape_with = [&](const std::string& json, const char* name = "metadata.json") {
    test::write_file(dir / name, json);
    const sb::FeatureStore<float> store(sb::open_with_metadata(path));
    return sb::detail::text(store.size(), " of ", sb::shape_text(store.row_shape()));
  };
  CHECK(shape_with(R"({"shape": [2, 4], "dtype": "float32"})") == "2 of [4]");
  CHECK(shape_with(R"({"shape": [2, 4], "dtype": "torch.float32", "num_nodes": 2})") == "2 of [4]");
  CHECK(shape_with(R"({"shape": [4], "dtype": "<class 'numpy.float32'>", "num_nodes": 2})") ==
        "2 of [4]");
  CHECK(shape_with(R"({"shape": [2, 2], "dtype": "float32", "num_nodes": 2})") == "2 of [2, 2]");
  CHECK(shape_with("\xEF\xBB\xBF{\r\n\"shape\": [8, 1], \"dtype\": \"float32\"}\r\n") ==
        "8 of [1]");

  CHECK_FAILS(shape_with(R"({"shape": [3, 4], "dtype": "float32"})"), "metadata.json", "48", "32");
  CHECK_FAILS(shape_with(R"({"shape": [2, 4], "dtype": "float32", "num_nodes": 3})"), "32");
  CHECK_FAILS(shape_with(R"({"shape": [2, -4], "dtype": "float32"})"), "whole numbers");
  CHECK_FAILS(shape_with(R"({"shape": [2, 4], "dtype": "complex64"})"), "complex64");
  CHECK_FAILS(shape_with(R"({"shape": [2, 4]})"), "no dtype");
  CHECK_FAILS(shape_with(R"({"dtype": "float32"})"), "no shape");
  CHECK_FAILS(shape_with(std::string(100'000, '[')), "metadata.json", "not a JSON object");

  CHECK(shape_with(R"({"shape": [4, 2], "dtype": "float32"})", "features_metadata.json") ==
        "4 of [2]");
}
