#include <cmath>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/names.hpp>
#include <sagebrush/store/file_reader.hpp>
#include <vector>

#include <sagebrush/data/import.hpp>
#include "support/toy_dataset.hpp"

namespace {

sb::Graph path_of_four(std::size_t nodes = 4) {
  return sb::Graph::from_edges(std::vector<sb::NodeId>{0, 1, 2}, std::vector<sb::NodeId>{1, 2, 3},
                               {.num_nodes = nodes});
}

sb::Dataset four_nodes(sb::Supervision supervision, sb::Splits splits = {},
                       sb::DatasetExtras extras = {}) {
  return sb::Dataset::from(path_of_four(),
                           sb::MemoryStore(std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7}, {2}),
                           std::move(supervision), std::move(splits), std::move(extras));
}

}  // namespace

TEST_CASE("A MemoryStore owns or views its rows") {
  std::vector<std::int16_t> values = {1, 2, 3, 4, 5, 6};
  const sb::AnySource owner = sb::MemoryStore(values, {2});
  const sb::AnySource viewer = sb::MemoryStore::view(values, {1, 3});
  values[5] = 60;
  CHECK(owner.gather<float>(std::vector<sb::NodeId>{2, 0}) == std::vector<float>{5, 6, 1, 2});
  CHECK(viewer.gather<float>(std::vector<sb::NodeId>{1}) == std::vector<float>{4, 5, 60});
  CHECK(viewer.memory().resident == 12);
  CHECK(owner.file() == nullptr);
  sb::RowLease lease;
  CHECK_FAILS(owner.lend(std::vector<sb::NodeId>{3}, lease), "no row 3", "among its 3");
  CHECK_FAILS(sb::MemoryStore(values, {4}), "6 values", "[4]");
  CHECK_FAILS(sb::MemoryStore(values, {0}), "6 values", "[0]");
}

TEST_CASE("A dataset made from parts describes itself") {
  const sb::Dataset classes =
      four_nodes({.labels = {0, 1, -1, 1}, .names = {"cat", "dog", "fox"}},
                 {.train = {0, 1}, .test = {3}}, {.name = "pets", .feature_names = {"x", "y"}});
  CHECK(classes.schema() == sb::Schema{.shape = {2},
                                       .feature_names = {"x", "y"},
                                       .outputs = 3,
                                       .class_names = {"cat", "dog", "fox"}});
  CHECK(classes.classes() == 3);
  CHECK(test::vector_of(classes.test()) == std::vector<sb::NodeId>{3});
  CHECK(classes.val().empty());
  CHECK(classes.has_features());
  CHECK(sb::node_ids(classes).at(3) == "3");
  CHECK_FAILS(classes.features(), "pets", "source()");

  const sb::Dataset flags = four_nodes({.targets = {0, 1, 1, 1, NAN, NAN, 1, 0}});
  CHECK(flags.task() == sb::Task::multilabel);
  CHECK(flags.classes() == 2);
  CHECK(test::vector_of(flags.labels()) == std::vector<sb::Label>{0, 0, -1, 0});
  CHECK(flags.train().size() + flags.val().size() + flags.test().size() == 3);

  const sb::Dataset prices = four_nodes({.targets = {7, 8, 9, 10}, .task = sb::Task::regression});
  CHECK(prices.targets()[2][0] == 9);

  const sb::Dataset bare =
      sb::Dataset::from(path_of_four().with_weights({1, 2, 3}), sb::NoFeatures(4));
  CHECK_FALSE(bare.has_features());
  CHECK(bare.schema().edge_weights);
  CHECK(bare.train().empty());
}

TEST_CASE("Parts that disagree are refused, in words that name no file") {
  const std::vector<sb::Label> labels = {0, 1, 0, 1};
  CHECK_FAILS(four_nodes({.labels = {0, 1}}), "the dataset", "2 labels for 4 rows");
  CHECK_FAILS(four_nodes({.targets = {0, 1, 0}}), "3 targets for 4 rows");
  CHECK_FAILS(four_nodes({.labels = labels, .targets = {0, 1, 0, 1}}), "both");
  CHECK_FAILS(four_nodes({.labels = labels, .task = sb::Task::regression}), "give targets");
  CHECK_FAILS(four_nodes({.task = sb::Task::links}), "LinkTask");
  CHECK_FAILS(four_nodes({.labels = {0, 1, 0, 999'999}}), "node 3", "999999");
  CHECK_FAILS(four_nodes({.targets = {0, 1, 2, 1}, .task = sb::Task::multilabel}), "node 2 has 2");
  CHECK_FAILS(four_nodes({.targets = {0.5F, INFINITY, 0.5F, 0.5F}}), "node 1", "NaN");
  CHECK_FAILS(four_nodes({.labels = labels, .names = {"cat"}}), "1 names for 2 classes");
  CHECK_FAILS(four_nodes({.targets = {0.5F, 0.5F, 0.5F, 1}, .names = {"a", "b"}}), "2 names for 1");
  CHECK_FAILS(four_nodes({.labels = labels}, {.val = {4}}), "validation split names node 4");
  CHECK_FAILS(four_nodes({}, {}, {.feature_names = {"x"}}), "1 names for 2 columns");
  CHECK_FAILS(sb::Dataset::from(path_of_four(), sb::NoFeatures(3)), "3 rows", "4 nodes");
  CHECK_FAILS(sb::Dataset::from(path_of_four(), sb::NoFeatures(5), {.labels = {0, 0, 0, 0, 0}}),
              "num_nodes = 5");
  CHECK(sb::detail::split_overlap(four_nodes({.labels = labels}, {{0, 1}, {1}}))
            .ends_with("the training split and the validation split share 1 node"));

  const test::TempDir dir;
  sb::save_npy(dir / "e.npy", std::vector<float>(4), {4, 1});
  CHECK_FAILS(four_nodes({}, {}, {.edge_features = sb::AnyFeatureStore::open(dir / "e.npy")}),
              "e.npy", "4 rows", "3 edges");
}

TEST_CASE("A dataset guards its source's file, also after it gets another graph") {
  const test::ToyDataset folder;
  const test::TempDir elsewhere;
  sb::save_npy(elsewhere / "rows.npy", std::vector<float>(4), {4, 1});
  sb::Budget budget(sb::MiB(16));
  const sb::Dataset wrapped = sb::Dataset::from(
      path_of_four(), sb::FileReader(budget, sb::AnyFeatureStore::open(elsewhere / "rows.npy")));
  CHECK_FAILS(sb::detail::check_replaceable(elsewhere / "rows.npy"), "rows.npy");
  std::filesystem::resize_file(elsewhere / "rows.npy", 10);
  CHECK_FAILS(wrapped.check_unchanged(), "rows.npy");

  const sb::Dataset other = sb::Dataset::open(folder.path()).with_graph(path_of_four(300));
  CHECK_FAILS(sb::detail::check_replaceable(folder / "labels.npy"), "labels.npy");
  CHECK(other.name() == folder.path());
  CHECK(other.graph().num_edges() == 3);
  CHECK(other.schema() == sb::Schema{.shape = {6}});
  CHECK((other.train().empty() && other.labels()[0] == -1));
  CHECK_FAILS(other.with_graph(path_of_four(301)), "300 rows", "301 nodes");
}

TEST_CASE("A folder that was imported without features says so") {
  const test::TempDir dir;
  const std::size_t nodes = 20'000;  // More than are compared at a time.
  const sb::SourceFile edges{test::write_file(dir / "e.txt", "0 1\n1 2\n")};
  sb::import_files({.edges = edges}, dir / "none");
  CHECK_FALSE(sb::Dataset::open(dir / "none", {.labelled = false}).has_features());

  for (const std::size_t odd_one : {std::size_t{16'384}, nodes - 1}) {
    std::vector<float> column(nodes, 1);
    column[odd_one] = 2;
    sb::save_npy(dir / "x.npy", column, {nodes, 1});
    const auto out = dir.path() / std::to_string(odd_one);
    sb::import_files({.edges = edges, .features = {dir / "x.npy"}}, out);
    CHECK(sb::Dataset::open(out, {.labelled = false}).has_features());
  }
}
