#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/folders/recognise.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

using NodeList = std::vector<sb::NodeId>;

/// Every layout below holds this graph: the one in the fixtures edge_index.pt and labels.pt.
const std::vector<float> square_features{0, 1, 2, 3, 4, 5, 6, 7};

void check_is_square(const sb::Dataset& dataset) {
  CHECK(dataset.features().gather<float>(NodeList{0, 1, 2, 3}) == square_features);
  CHECK(test::vector_of(dataset.labels()) == std::vector<sb::Label>{0, 1, 2, 1});
  CHECK(dataset.graph().num_edges() == 5);
  CHECK(test::vector_of(dataset.graph().neighbors(2)) == NodeList{0, 1});
}

void write_raw_square(const test::TempDir& dir) {
  for (const char* name : {"edge_index.pt", "labels.pt"})
    test::fs::copy(test::fs::path(test::fixtures_folder) / "arrays" / name, dir / name);
  test::write_file(dir / "features.bin", test::bytes_of(square_features));
  test::write_file(dir / "metadata.json", R"({"shape": [2], "dtype": "float32", "num_nodes": 4})");
}

std::string long_tensor(const std::vector<std::int64_t>& values, bool deflate = false) {
  return test::torch_file(test::pickled_tensor("LongStorage", 0, {values.size()}, {1}),
                          test::bytes_of(values), deflate);
}

}  // namespace

TEST_CASE("Raw rows with .pt files open as they are") {
  const test::TempDir dir;
  const test::TempDir scratch;
  write_raw_square(dir);
  const auto dataset = sb::Dataset::open(dir.path());
  check_is_square(dataset);
  CHECK(dataset.train().size() + dataset.val().size() + dataset.test().size() == 4);
  CHECK(sb::Dataset::open(dir.path(), {1, scratch.path()}).graph().degree(2) == 2);

  test::write_file(dir / "val_idx.pt", long_tensor({2}));
  CHECK_FAILS(sb::Dataset::open(dir.path()), "train_idx.pt", "No such file");
  sb::save_npy(dir / "train_idx.npy", NodeList{3, 0});
  CHECK(test::vector_of(sb::Dataset::open(dir.path()).train()) == NodeList{3, 0});
  CHECK(test::vector_of(sb::Dataset::open(dir.path()).val()) == NodeList{2});

  test::write_file(dir / "labels.pt", long_tensor({0, 1, 2}));
  CHECK_FAILS(sb::Dataset::open(dir.path()), "labels.pt", "[3]", "4 rows");
  test::write_file(dir / "labels.pt", long_tensor({0, 1, 2, 1}, true));
  CHECK_FAILS(sb::Dataset::open(dir.path()), "labels.pt", "compressed", "import");
}

TEST_CASE("A random split deals out each class in its shares, fairly") {
  std::vector<sb::Label> labels(200);
  for (std::size_t v = 0; v < labels.size(); ++v)
    labels[v] = v < 100 ? 7 : static_cast<sb::Label>(v % 2) - 1;
  std::vector<double> validated(100);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const auto splits = sb::detail::random_split(labels, {0.5, 0.1, 0.2}, seed);
    std::vector<std::size_t> counts(6);
    std::vector<int> uses(labels.size());
    for (std::size_t split = 0; split < 3; ++split) {
      for (const sb::NodeId node : splits[split]) {
        ++counts[(2 * split) + (node / 100)];
        uses[node] += labels[node] < 0 ? 2 : 1;
        if (split == 1 && node < 100) ++validated[node];
      }
    }
    REQUIRE(counts == std::vector<std::size_t>{50, 25, 10, 5, 20, 10});
    REQUIRE(*std::max_element(uses.begin(), uses.end()) == 1);
  }
  CHECK(test::looks_uniform(validated));
}
