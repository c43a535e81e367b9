// What import keeps of a table's names and task, and what it warns of.

#include "support/importing.hpp"
#include "support/toy_dataset.hpp"

namespace {

using NameList = std::vector<std::string>;

sb::ImportSources table_on_a_path(const test::Desk& desk, std::string_view table) {
  return {.edges = desk.file("e.csv", "0,1\n1,2\n2,0\n"), .features = desk.file("x.csv", table)};
}

}  // namespace

TEST_CASE("Import keeps the names of columns and the task, also through a second import") {
  const test::Desk desk;
  auto sources = table_on_a_path(
      desk, "id,age,price,size,rooms\n0,.5,300000,2,3\n1,.1,250000,3,4\n2,.7,508957,1,2\n");
  sources.labels.columns = {"rooms", "price"};
  sources.task = sb::Task::regression;
  desk.import(sources);
  sb::Schema expected{.shape = {2},
                      .feature_names = {"age", "size"},
                      .task = sb::Task::regression,
                      .outputs = 2,
                      .class_names = {"rooms", "price"}};
  CHECK(sb::Dataset::open(desk / "out").schema() == expected);
  CHECK(sb::Dataset::open(desk / "out", {.labelled = false}).schema() == expected);
  CHECK(sb::class_names(sb::Dataset::open(desk / "out")).empty());

  sb::import_dataset(desk / "out", desk / "again",
                     {.order = sb::NodeOrder::rcm, .dtype = sb::DType::int8});
  expected.dtype = sb::DType::int8;
  CHECK(sb::Dataset::open(desk / "again").schema() == expected);

  sources.labels.columns = {"price"};
  sources.features.columns = {"size", "age"};
  desk.import(sources);
  const auto one = sb::Dataset::open(desk / "out");
  CHECK(one.task() == sb::Task::regression);
  CHECK(one.targets()[2][0] == 508957);
  CHECK(one.schema().feature_names == NameList{"size", "age"});
}

TEST_CASE("Names of columns are distinct, and fit one line") {
  const test::Desk desk;
  const auto names_in = [&](std::string_view table) {
    return desk.import(table_on_a_path(desk, table)).dataset.schema().feature_names;
  };
  const std::string rows = ".5,.5,.5,.5,.5\n.1,.1,.1,.1,.1\n.2,.2,.2,.2,.2\n";
  CHECK(names_in(rows).empty());
  CHECK(names_in("a,a.1,a,,\"b\nc\"\n" + rows) == NameList{"a", "a.1", "a.2", "unnamed", "b c"});

  auto dataset = sb::Dataset::open(desk / "out");
  sb::save_npy(desk / "other.npy", std::vector<float>(6), {3, 2});
  dataset.set_features(sb::AnyFeatureStore::open(desk / "other.npy"));
  CHECK(dataset.schema().feature_names.empty());
  test::write_file(desk / "out/feature_names.txt", "a\n");
  CHECK_FAILS(sb::Dataset::open(desk / "out"), "feature_names.txt", "1 names for 5 columns");
}

TEST_CASE("One-hot columns name their classes, and a task that the labels cannot have is refused") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e.csv", "0,1\n1,2\n2,0\n"),
                            .labels = desk.file("y.csv", "id,red,blue\n0,0,1\n1,1,0\n2,0,1\n")};
  CHECK(desk.import(sources).dataset.schema().class_names == NameList{"red", "blue"});
  CHECK(sb::Dataset::open(desk / "out", {.labelled = false}).schema().task == sb::Task::multilabel);
  sources.task = sb::Task::multiclass;
  CHECK(desk.import(sources).labels() == "0=blue 1=red 2=blue");

  sources.labels = desk.file("y.csv", "id,red,blue\n0,0,1\n1,7,0\n2,0,1\n");
  sources.task = sb::Task::multilabel;
  CHECK_FAILS(desk.import(sources), "y.csv", "node 1 has 7");
}

TEST_CASE("A dataset folder can be imported with another task") {
  const test::ToyDataset folder;
  const test::TempDir dir;
  sb::import_dataset(folder.path(), dir / "classes");
  sb::import_dataset(dir / "classes", dir / "targets", {.task = sb::Task::regression});
  CHECK(sb::Dataset::open(dir / "classes").classes() == 3);
  CHECK(sb::Dataset::open(dir / "targets").targets()[299][0] == 2);
}

TEST_CASE("A stray class number is blamed on its file, by every path") {
  const sb::Label stray = GENERATE(65535, 2'000'000'000);
  const test::ToyDataset folder;
  const test::TempDir dir;
  std::vector<sb::Label> labels = sb::load_npy<sb::Label>(folder / "labels.npy");
  labels[5] = stray;
  sb::save_npy(folder / "labels.npy", labels);
  const std::string path = folder / "labels.npy";
  CHECK_FAILS(sb::Dataset::open(folder.path()), path, "node 5", std::to_string(stray), "4 classes");
  CHECK_FAILS(sb::Dataset::open(folder.path(), {.task = sb::Task::multiclass}), path, "node 5");
  CHECK_FAILS(sb::import_dataset(folder.path(), dir / "out"), path,
              "--labels-missing " + std::to_string(stray));
  const sb::ImportSummary mended = sb::import_files({.edges = {folder / "edge_index.npy"},
                                                     .labels = {path},
                                                     .missing_labels = {std::to_string(stray)}},
                                                    dir / "out");
  CHECK(mended.outputs == 3);
  CHECK(sb::Dataset::open(dir / "out").labels()[5] == -1);
  CHECK(sb::Dataset::open(folder.path(), {.task = sb::Task::regression}).classes() == 1);

  sb::save_npy(folder / "labels.npy", std::vector<double>(labels.begin(), labels.end()));
  CHECK_FAILS(sb::Dataset::open(folder.path()), path, "node 5", "class");
}

TEST_CASE("Many classes are fine if they have nodes") {
  std::vector<sb::Label> labels(10'000);
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<sb::Label>(10 * i);
  CHECK_NOTHROW(sb::detail::check_class_numbers("labels.npy", labels));
}

TEST_CASE("Import warns of splits that overlap") {
  const test::ToyDataset folder;
  const test::Desk desk;
  CHECK(sb::import_dataset(folder.path(), desk / "a").warnings.empty());
  sb::save_npy(folder / "test_idx.npy", std::vector{150, 151});
  const auto warnings = [](const sb::ImportSummary& summary) {
    return test::sorted_words(summary.warnings);
  };
  CHECK_SAYS(warnings(sb::import_dataset(folder.path(), desk / "b")), "overlap",
             "test_idx.npy) share 2 nodes");
  CHECK_SAYS(warnings(sb::import_dataset(desk / "b", desk / "c")), "overlap");
  CHECK_SAYS(warnings(desk.import({.edges = {folder / "edge_index.npy"},
                                   .train = {folder / "train_idx.npy"},
                                   .test = {folder / "test_idx.npy"},
                                   .nodes = 300})
                          .summary),
             "overlap", "test_idx.npy) share 2 nodes");
}

TEST_CASE("Import warns when the stored type rounds a column's differences away") {
  const test::Desk desk;
  const auto warning_for = [&](std::int64_t step, std::optional<sb::DType> dtype) {
    std::string table = "id,same,opened\n";
    for (int i = 0; i < 3; ++i)
      table += sb::detail::text(i, ",0.1,", 1'700'000'001 + (i * step), "\n");
    return test::sorted_words(
        desk.import(table_on_a_path(desk, table), {.dtype = dtype}).summary.warnings);
  };
  CHECK(warning_for(86'400, std::nullopt).empty());
  CHECK_SAYS(warning_for(10, std::nullopt), "x.csv", "('opened')", "within 20", "subtract");
  CHECK_SAYS(warning_for(86'400, sb::DType::bfloat16), "('opened')", "store float32");
  CHECK_SAYS(warning_for(86'400, sb::DType::int8), "('opened')", "store float32");
}
