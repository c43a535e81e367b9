// What the program says of a dataset, and features that it cannot map.

#include <sagebrush/io/npy.hpp>

#include "run_program.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("info shows the names and the task that import kept") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::write_file(work / "e.csv", "0,1\n1,2\n2,0\n");
  test::write_file(work / "x.csv",
                   "id,age,gr\xC3\xB6\xC3\x9F,label\n0,.5,2,3\n1,.1,3,4\n2,.7,1,2\n");
  REQUIRE(run_program(work, "import --edges e.csv --features x.csv classes").status == 0);
  REQUIRE(run_program(work, "import --edges e.csv --features x.csv --task regression a").status ==
          0);
  REQUIRE(run_program(work, "import classes b --task regression").status == 0);
  for (const std::string name : {"a", "b"}) {
    const nlohmann::json info = run_program(work, "info --json " + name).last_json();
    CHECK(info["task"] == "regression");
    CHECK(info["feature_names"].size() == 2);
    CHECK(info["feature_names"][0] == "age");
  }
  CHECK(test::lacking(run_program(work, "info a").out,
                      {"columns    age, gr", "named      label"}) == test::nothing);
}

TEST_CASE("info and import warn of splits that overlap") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const test::TempDir work;
  sb::save_npy(folder / "test_idx.npy", std::vector{150, 151});
  const std::string data = sb::detail::text("'", folder.path(), "'");
  for (const std::string& words : {"info --json " + data, "import --json " + data + " a",
                                   "import " + data + " b --undirected"}) {
    const test::Ran ran = run_program(work, words);
    CHECK(ran.status == 0);
    CHECK(test::lacking(ran.err, {"warning", "overlap", "share 2 nodes"}) == test::nothing);
  }
}

TEST_CASE("The program trains on features that are larger than its limit on addresses") {
  SKIP_IF_SANITIZED("a sanitizer reserves terabytes");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  constexpr std::size_t nodes = 1U << 18U;
  const test::ToyDataset folder;
  std::vector<sb::Label> labels = sb::load_npy<sb::Label>(folder / "labels.npy");
  labels.resize(nodes, -1);
  sb::save_npy(folder / "labels.npy", labels);
  const std::string header =
      sb::detail::format_npy_header(sb::detail::NpyType::of<float>(), sb::Extents{nodes, 1024});
  test::write_file(folder / "features.npy", header);
  test::fs::resize_file(folder / "features.npy", header.size() + (nodes * 4096));  // A sparse GiB.

  const std::string flags = "train . --json --epochs 1 --threads 2 --hidden 4 --reader ";
  for (const char* reader : {"auto", "pread"}) {
    const test::Ran ran = run_program(folder, flags + reader, "ulimit -v 400000");
    INFO(ran.err);
    REQUIRE(ran.status == 0);
    CHECK(ran.last_json()["bytes_read"] > 0);
  }
}
