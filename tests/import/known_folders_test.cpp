#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/import.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

using NodeList = std::vector<sb::NodeId>;

/// Every layout below holds this graph: the one in the fixtures edge_index.pt and labels.pt.
std::vector<float> square_features() { return {0, 1, 2, 3, 4, 5, 6, 7}; }

void check_is_square(const sb::Dataset& dataset) {
  CHECK(dataset.features().gather<float>(NodeList{0, 1, 2, 3}) == square_features());
  CHECK(test::vector_of(dataset.labels()) == std::vector<sb::Label>{0, 1, 2, 1});
  CHECK(dataset.graph().num_edges() == 5);
  CHECK(test::vector_of(dataset.graph().neighbors(2)) == NodeList{0, 1});
}

void write_raw_square(const test::TempDir& dir) {
  for (const char* name : {"edge_index.pt", "labels.pt"})
    test::fs::copy(test::fs::path(test::fixtures_folder) / "arrays" / name, dir / name);
  test::write_file(dir / "features.bin", test::bytes_of(square_features()));
  test::write_file(dir / "metadata.json", R"({"shape": [2], "dtype": "float32", "num_nodes": 4})");
}

std::string long_tensor(const std::vector<std::int64_t>& values, bool deflate = false) {
  return test::torch_file(test::pickled_tensor("LongStorage", 0, {values.size()}, {1}),
                          test::bytes_of(values), deflate);
}

/// Imports `folder` into `dir`/out, and checks it. Returns the summary's notes.
std::string import_square(const test::TempDir& folder, const test::TempDir& dir) {
  const sb::ImportSummary summary =
      sb::import_dataset(folder.path(), dir / "out", {.overwrite = true});
  const auto dataset = sb::Dataset::open(dir / "out");
  check_is_square(dataset);
  CHECK(test::vector_of(dataset.train()) == NodeList{0, 1});
  CHECK(test::vector_of(dataset.val()) == NodeList{2});
  CHECK(test::vector_of(dataset.test()) == NodeList{3});
  CHECK(test::count_entries(dir.path()) == 1);
  std::string notes;
  for (const std::string& note : summary.notes) notes += note + "\n";
  return notes;
}

std::string long_npy(const std::string& shape, const std::vector<std::int64_t>& values) {
  return test::npy("<i8", shape, test::bytes_of(values));
}

std::string square_edges_npy() { return long_npy("(2, 5)", {0, 1, 2, 3, 0, 1, 2, 3, 0, 2}); }
std::string square_edges_csv() { return "0,1\n1,2\n2,3\n3,0\n0,2\n"; }
std::string square_features_npy() {
  return test::npy("<f4", "(4, 2)", test::bytes_of(square_features()));
}

void write_files(const test::TempDir& folder, const test::Members& files) {
  for (const auto& [name, contents] : files) {
    test::fs::create_directories((folder.path() / name).parent_path());
    test::write_file(folder.path() / name,
                     name.ends_with(".gz") ? test::gzipped(contents) : contents);
  }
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

TEST_CASE("Raw rows import as they open, split included") {
  const test::TempDir folder;
  const test::TempDir dir;
  write_raw_square(folder);
  sb::import_dataset(folder.path(), dir / "out");
  const auto imported = sb::Dataset::open(dir / "out");
  const auto opened = sb::Dataset::open(folder.path());
  check_is_square(imported);
  CHECK(test::vector_of(imported.train()) == test::vector_of(opened.train()));
  CHECK(test::vector_of(imported.test()) == test::vector_of(opened.test()));
  test::write_file(folder / "features.bin", "short");
  CHECK_FAILS(sb::import_dataset(folder.path(), dir / "bad"), "features.bin", "takes 32 bytes");
}

TEST_CASE("TGraphX's store imports") {
  const test::TempDir folder;
  const test::TempDir dir;
  write_files(folder, {{"feature_store_metadata.json",
                        R"({"x": {"path": "/moved/x.npy"}, "y": {}, "year": {}})"},
                       {"x.npy", square_features_npy()},
                       {"y.npy", long_npy("(4,)", {0, 1, 2, 1})},
                       {"train_mask.npy", test::npy("|b1", "(4,)", std::string("\1\1\0\0", 4))},
                       {"val_idx.pt", long_tensor({2})},
                       {"test_idx.pt", long_tensor({3})}});
  CHECK_FAILS(import_square(folder, dir), "TGraphX", "no array called edge_index", "--edges");
  write_files(folder, {{"edge_index.npy", square_edges_npy()}});
  CHECK(test::lacking(import_square(folder, dir), {"x.npy", "left out", "'year'"}).empty());
  write_files(folder, {{"train_idx.pt", long_tensor({0})}});
  CHECK_FAILS(import_square(folder, dir), "'train_idx.pt' and 'train_mask.npy'", "--train");
}

TEST_CASE("OGB's layouts import") {
  const test::TempDir folder;
  const test::TempDir dir;
  write_files(folder, {{"raw/edge.csv.gz", square_edges_csv()},
                       {"raw/node-feat.csv.gz", "0,1\n2,3\n4,5\n6,7\n"},
                       {"raw/node-label.csv", "0\n1\n2\n1\n"},
                       {"raw/num-node-list.csv.gz", "4\n"},
                       {"split/time/train.csv.gz", "0\n1\n"},
                       {"split/time/valid.csv.gz", "2\n"},
                       {"split/time/test.csv.gz", "3\n"}});
  CHECK(test::lacking(import_square(folder, dir), {"OGB", "'time'"}).empty());
  test::fs::rename(folder / "split/time", folder / "split/sales_ranking");
  CHECK(sb::import_dataset(folder.path(), dir / "out", {.overwrite = true}).edges == 10);
  test::fs::rename(folder / "split/sales_ranking", folder / "split/time");
  write_files(folder, {{"raw/num-node-list.csv.gz", "2\n2\n"}});
  CHECK_FAILS(import_square(folder, dir), "num-edge-list.csv.gz", "missing");

  test::fs::remove_all(folder / "raw");
  const std::string labels = test::npy("<f4", "(4, 1)", test::bytes_of<float>({0, 1, 2, 1}));
  write_files(folder, {{"raw/data.npz", test::zip({{"edge_index.npy", square_edges_npy()},
                                                   {"node_feat.npy", square_features_npy()},
                                                   {"num_nodes_list.npy", long_npy("(1,)", {4})}},
                                                  true)},
                       {"raw/node-label.npz", test::zip({{"node_label.npy", labels}}, true)}});
  import_square(folder, dir);

  // OGB adds the reverses only to its own datasets in text.
  test::fs::rename(folder / "split/time", folder / "split/sales_ranking");
  import_square(folder, dir);
  write_files(folder, {{"raw/num-node-dict.csv.gz", "author,paper\n1,2\n"}});
  CHECK_FAILS(import_square(folder, dir), "no relation's edges");
}

TEST_CASE("A folder's unsettled part stops the import, until another file replaces it") {
  const test::TempDir folder;
  const test::TempDir dir;
  write_files(folder, {{"raw/edge.csv", square_edges_csv()},
                       {"raw/node-label.csv", "0\n1\n2\n1\n"},
                       {"raw/num-node-list.csv", "4\n"}});
  CHECK_FAILS(import_square(folder, dir), "no folder here has a train.csv.gz", "--train");
  write_files(folder, {{"split/time/train.csv", "0\n1\n"}, {"split/random/train.csv", "3\n"}});
  CHECK_FAILS(import_square(folder, dir), "'random' and 'time'", "--train");

  sb::FoundSources found = sb::find_sources(folder.path(), dir.path()).value_or(sb::FoundSources());
  found.sources.train = {folder / "split/time/train.csv"};
  sb::import_files(found.sources, dir / "out");
  CHECK(test::vector_of(sb::Dataset::open(dir / "out").train()) == NodeList{0, 1});
}

TEST_CASE("GraphBolt's dataset imports, with the labels of its sets") {
  const test::TempDir folder;
  const test::TempDir dir;
  const auto set = [](const std::string& name) {
    return sb::detail::text("  ", name, "_set:\n  - data:\n    - name: seeds\n      path: ", name,
                            ".npy\n    - {name: labels, format: torch, path: ", name, ".pt}\n");
  };
  const std::string yaml =
      "graph:\n  nodes:\n  - num: 4\n  edges:\n  - format: csv\n    path: edges/all.csv\n"
      "feature_data:\n- {domain: node, name: year, path: year.npy}\n"
      "- {domain: node, name: feat, path: feat.npy}\n"
      "tasks:\n- name: links\n  train_set: [{data: [{name: seeds, path: feat.npy}]}]\n"
      "- name: nodes\n" +
      set("train") + set("validation") + set("test");
  write_files(folder, {{"metadata.yaml", yaml},
                       {"edges/all.csv", square_edges_csv()},
                       {"feat.npy", square_features_npy()},
                       {"train.npy", long_npy("(2,)", {0, 1})},
                       {"train.pt", long_tensor({0, 1})},
                       {"validation.npy", long_npy("(1,)", {2})},
                       {"validation.pt", long_tensor({2})},
                       {"test.npy", long_npy("(1,)", {3})},
                       {"test.pt", long_tensor({1})}});
  CHECK(test::lacking(import_square(folder, dir), {"GraphBolt", "'year'", "'links'"}).empty());

  write_files(folder, {{"test.npy", long_npy("(1,)", {2})}});
  CHECK_FAILS(import_square(folder, dir), "test.pt", "node 2 has two different labels");
  write_files(folder, {{"test.npy", long_npy("(1,)", {4})}});
  CHECK_FAILS(import_square(folder, dir), "test.npy", "node 4");
  write_files(folder,
              {{"metadata.yaml", std::string(yaml).insert(yaml.find("  - num"), "  - num: 9\n")}});
  CHECK_FAILS(import_square(folder, dir), "metadata.yaml", "one type of node", "lists 2");
}
