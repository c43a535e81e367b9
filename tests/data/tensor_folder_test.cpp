// Folders of .pt files, and the checksums of what a dataset reads.

#include <sagebrush/data/import.hpp>
#include <sagebrush/data/names.hpp>

#include "support/importing.hpp"
#include "support/packing.hpp"
#include "support/toy_dataset.hpp"

namespace {

template <class T>
void save_tensor(const test::fs::path& path, const std::vector<T>& storage,
                 const sb::Extents& shape, const sb::Extents& strides) {
  const char* const kind = std::is_integral_v<T> ? "IntStorage" : "FloatStorage";
  test::write_file(path, test::torch_file(test::pickled_tensor(kind, 0, shape, strides),
                                          test::bytes_of(storage)));
}

/// Three nodes, with the edges 2>0, 0>1 and 1>0, in that order.
void write_tensor_folder(const test::TempDir& folder, bool raw_features) {
  const std::vector<float> features{1, 2, 3};
  if (raw_features) {
    test::write_file(folder / "features.bin", test::bytes_of(features));
    test::write_file(folder / "metadata.json", R"({"shape": [3, 1], "dtype": "float32"})");
  } else {
    sb::save_npy(folder / "features.npy", features, {3, 1});
  }
  save_tensor<int>(folder / "edge_index.pt", {2, 0, 1, 0, 1, 0}, {2, 3}, {3, 1});
  save_tensor<int>(folder / "labels.pt", {0, 1, 1, 77}, {3}, {1});  // A view of a longer storage.
  save_tensor<int>(folder / "train_idx.pt", {0, 2}, {2}, {1});
  save_tensor<float>(folder / "edge_weight.pt", {20, 1, 10}, {3}, {1});
  save_tensor<float>(folder / "edge_features.pt", {2, 0, 1, 0, 1, 0}, {3, 2},
                     {1, 3});  // Transposed.
}

/// Flips the lowest bit of the first of these bytes in the file.
void flip_bit_of(const test::fs::path& path, const std::string& bytes) {
  const std::size_t at = test::read_file(path).rfind(bytes);
  REQUIRE(at != std::string::npos);
  test::patch_file(path, at, std::string(1, static_cast<char>(bytes[0] ^ 1)));
}

}  // namespace

TEST_CASE("Our CRC-32 is zlib's") {
  std::string bytes;
  for (const std::size_t size : {0U, 1U, 7U, 8U, 9U, 100U, 65'536U, 150'001U}) {
    while (bytes.size() < size) bytes += static_cast<char>(bytes.size() * bytes.size() % 251);
    CHECK(sb::detail::Crc32::of(sb::detail::Blob::in_memory("bytes", bytes)) ==
          crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
  }
}

TEST_CASE("Edge weights and edge features in .pt files are used, with or without import") {
  const test::TempDir folder;
  const test::TempDir dir;
  write_tensor_folder(folder, GENERATE(true, false));
  sb::import_dataset(folder.path(), dir / "out");
  for (const test::fs::path& path : {folder.path(), dir / "out"}) {
    const auto dataset = sb::Dataset::open(path, {.scratch = dir.path()});
    // By edge id: 1>0, 2>0, 0>1.
    CHECK(test::vector_of(dataset.graph().weights()) == std::vector<float>{10, 20, 1});
    std::vector<float> rows;
    if (const auto& edges = dataset.edge_features())
      rows = edges->gather<float>(std::vector{0U, 1U, 2U});
    CHECK(rows == std::vector<float>{1, 0, 2, 0, 0, 1});
  }
}

TEST_CASE("A .pt file beside .npy files is used too") {
  const test::ToyDataset folder;
  const test::TempDir dir;
  save_tensor(folder / "edge_weight.pt", std::vector<float>(3576, 2), {3576}, {1});
  sb::import_dataset(folder.path(), dir / "out");
  CHECK(sb::Dataset::open(folder.path()).graph().weights().size() == 3576);
  CHECK(sb::Dataset::open(dir / "out").graph().weights().size() == 3576);
}

TEST_CASE("A damaged .pt file is refused, with or without import") {
  const auto [name, bytes] = GENERATE(
      table<std::string, std::string>({{"labels.pt", test::bytes_of<int>({0, 1, 1, 77})},
                                       {"edge_index.pt", test::bytes_of<int>({0, 1, 0, 1, 0})},
                                       {"edge_weight.pt", test::bytes_of<float>({20, 1, 10})},
                                       {"edge_features.pt", test::bytes_of<float>({2, 0, 1})}}));
  const test::TempDir folder;
  const test::TempDir dir;
  write_tensor_folder(folder, true);
  flip_bit_of(folder.path() / name, bytes);
  CHECK_FAILS(sb::Dataset::open(folder.path()), name, "checksum is wrong");
  CHECK_FAILS(sb::import_dataset(folder.path(), dir / "out"), name, "checksum is wrong");
}

TEST_CASE("A prepared folder's damage is found by whatever reads the file whole") {
  const test::Desk desk;
  const auto damage = [&](const char* name, const std::string& bytes) {
    desk.import({.edges = desk.file("e.csv", "source,target,weight\nann,bob,3\nbob,cy,5\n"),
                 .labels = desk.file("y.csv", "id,label\nann,0\nbob,1\ncy,2\n")});
    flip_bit_of(desk / "out" / name, bytes);
    CHECK_FAILS(sb::import_dataset(desk / "out", desk / "again"), name, "checksum");
  };
  damage("labels.npy", test::bytes_of<int>({0, 1, 2}));
  CHECK_FAILS(sb::Dataset::open(desk / "out"), "labels.npy", "checksum");
  CHECK_NOTHROW(sb::Dataset::open(desk / "out", {.labelled = false}));
  damage("edge_weight.npy", test::bytes_of<float>({3, 5}));
  CHECK_FAILS(sb::Dataset::open(desk / "out"), "edge_weight.npy", "checksum");
  damage("node_ids.txt", "bob");
  CHECK_FAILS(sb::node_ids(sb::Dataset::open(desk / "out")), "node_ids.txt", "checksum");
  damage("features.npy", test::bytes_of<float>({1}));

  // NumPy writes a shorter header, so this file is plainly another, and no damaged one.
  test::write_file(desk / "out/labels.npy",
                   test::npy("<i4", "(3,)", test::bytes_of<int>({1, 1, 0})));
  CHECK(sb::Dataset::open(desk / "out").classes() == 2);
}
