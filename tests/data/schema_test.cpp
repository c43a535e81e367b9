#include <cmath>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/warnings.hpp>

#include "support/importing.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("A dataset describes its rows and labels") {
  const test::ToyDataset folder({3, 2, 4});
  auto dataset = sb::Dataset::open(folder.path());
  CHECK(dataset.schema() == sb::Schema{.shape = {3, 2, 4}, .outputs = 3});

  sb::save_npy(folder / "other.npy", std::vector<std::int16_t>(600), {300, 2});
  dataset.set_features(sb::AnyFeatureStore::open(folder / "other.npy"));
  CHECK(dataset.schema() == sb::Schema{.shape = {2}, .dtype = sb::DType::int16, .outputs = 3});
}

TEST_CASE("Class names are known without the labels, and do not name targets") {
  const test::Desk desk;
  desk.import({.edges = desk.file("e.txt", "0 1\n1 2\n"),
               .labels = desk.file("y.csv", "id,label\n0,dog\n1,cat\n2,dog\n")});
  const sb::Schema expected{.shape = {1}, .outputs = 2, .class_names = {"cat", "dog"}};
  CHECK(sb::Dataset::open(desk / "out").schema() == expected);
  CHECK(sb::Dataset::open(desk / "out", {.labelled = false}).schema() == expected);
  CHECK(sb::Dataset::open(desk / "out", {.task = sb::Task::regression}).schema() ==
        sb::Schema{.shape = {1}, .task = sb::Task::regression, .outputs = 1});

  test::write_file(desk / "out/class_names.txt", "cat\n");
  CHECK_FAILS(sb::Dataset::open(desk / "out"), "class_names.txt", "1 names", "need 2");
}

TEST_CASE("Classes and target columns can be renumbered") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const std::vector<sb::Label> places{3, 0, 1};
  const auto moved = sb::detail::with_classes(dataset, places, 4, {"a", "b", "c", "d"});
  CHECK(moved.classes() == 4);
  CHECK(moved.schema().outputs == 4);
  CHECK(moved.schema().class_names.at(3) == "d");
  CHECK(dataset.labels()[299] == 2);
  CHECK(moved.labels()[299] == 1);
  CHECK(moved.resident_bytes() > dataset.resident_bytes());
  CHECK_FAILS(sb::detail::with_classes(dataset, places, 3, {}), "below 3");

  std::vector<float> targets(600, 0.5F);
  targets[2] = 1.5F;
  targets[3] = 2.5F;
  sb::save_npy(folder / "labels.npy", targets, {300, 2});
  const auto wider = sb::detail::with_classes(sb::Dataset::open(folder.path()),
                                              std::vector<sb::Label>{2, 0}, 3, {});
  CHECK(wider.targets()[1][0] == 2.5F);
  CHECK(std::isnan(wider.targets()[1][1]));
  CHECK(wider.targets()[1][2] == 1.5F);
}

TEST_CASE("Splits that share nodes are named with their counts") {
  const test::ToyDataset folder;
  CHECK(!sb::split_overlap_warning(sb::Dataset::open(folder.path())));

  sb::save_npy(folder / "train_idx.npy", std::vector{5, 6, 7, 7});
  sb::save_npy(folder / "val_idx.npy", std::vector{7, 7, 8, 9});
  sb::save_npy(folder / "test_idx.npy", std::vector{8, 9, 10});
  CHECK(sb::split_overlap_warning(sb::Dataset::open(folder.path())).value_or("") ==
        folder.path().string() +
            ": the splits overlap, which inflates the scores: train_idx.npy and val_idx.npy share "
            "1 node, val_idx.npy and test_idx.npy share 2 nodes; put each node in one split");
}
