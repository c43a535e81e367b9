#include "run_program.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("train records a run, keeps a path as text, and does not record again on resuming") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset data;
  const test::TempDir folder;
  test::fs::copy(data.path(), folder / "<img src=x>&");
  const std::string train = "train '<img src=x>&' --json --fanouts 2,2 --hidden 4 --epochs ";
  const nlohmann::json result =
      run_program(folder, train + "2 --save run --metrics lines --trace trace --report page")
          .last_json();
  CHECK(result.at("loss") == run_program(folder, train + "2").last_json().at("loss"));

  const nlohmann::json end = test::Ran{0, test::read_file(folder / "lines"), ""}.last_json();
  for (const char* const key :
       {"steps", "loss", "nodes_per_second", "edges_per_second", "best_epoch"})
    CHECK(end.at(key) == result.at(key));
  CHECK(end.at("test").at("accuracy") == result.at("test_accuracy"));
  CHECK(test::read_file(folder / "trace").find("\"checkpoint\"") != std::string::npos);

  const std::string page = test::read_file(folder / "page");
  CHECK(test::lacking(page, {"Training on &#60;img src=x&#62;&#38;", "The bottleneck is",
                             "Loss by epoch", "Time per phase"}) == test::nothing);
  for (const char* const foreign : {"<img", "<script", "<link", "href", "url("})
    CHECK(page.find(foreign) == std::string::npos);

  CHECK(run_program(folder, train + "3 --resume run").status == 0);
  CHECK((test::read_file(folder / "page") == page));
}

TEST_CASE("train refuses a recording that it cannot write, before it opens the dataset") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const auto check = [&](const char* flags, int status, std::string_view message) {
    const test::Ran ran = run_program(folder, std::string("train absent ") + flags);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {message}) == test::nothing);
  };
  check("--report nowhere/page", 1, "nowhere/page");
  check("--metrics .", 1, "a folder");
  check("--trace run --save ./run", 2, "--trace: it would replace the file of --save");
  check("--metrics a --report a", 2, "--metrics: it would replace the file of --report");
  CHECK(test::count_entries(folder.path()) == 0);
}
