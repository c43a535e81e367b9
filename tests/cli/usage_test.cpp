// What the program says to a newcomer: examples, suggestions, and the names that outputs may have.

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cli/run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// The arguments of each example in a command's help.
std::vector<std::string> examples_in_help(const test::TempDir& folder, const std::string& command) {
  const std::string start = "  sagebrush ";
  std::istringstream lines(run_program(folder, command + " --help").out);
  std::vector<std::string> examples;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start + command) && line.find("[OPTIONS]") == std::string::npos)
      examples.push_back(line.substr(start.size()));
  }
  return examples;
}

}  // namespace

TEST_CASE("Each command's help has examples, and they all work") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  std::string cites = "source,target\n";
  std::string papers = "id,a,b,label\n";
  std::string ratings = "userId,movieId,rating,timestamp\n";
  for (int i = 0; i < 60; ++i) {
    cites += sb::detail::text("p", i, ",p", (i + 2) % 60, "\n");
    papers += sb::detail::text("p", i, ",", i % 2, ",0.", i, i % 2 == 0 ? ",even\n" : ",odd\n");
    ratings += sb::detail::text(i % 11, ",", i % 13, ",", i % 5, ",", 964'982'703 + i, "\n");
  }
  test::write_file(folder / "cites.csv", cites);
  test::write_file(folder / "papers.csv", papers);
  test::write_file(folder / "ratings.csv", ratings);
  for (const char* command :
       {"import", "train", "info", "evaluate", "predict", "export", "partition"}) {
    const std::vector<std::string> examples = examples_in_help(folder, command);
    CHECK(!examples.empty());
    for (const std::string& example : examples) {
      const test::Ran ran = run_program(folder, example);
      INFO(example << " gave " << ran.err);
      CHECK(ran.status == 0);
    }
  }
  const std::string help = run_program(folder, "train --help").out;
  CHECK(test::lacking(help, {"rate [0.01]", "layers [64]", "[sage]"}) == test::nothing);
  CHECK(help.find("{}") == std::string::npos);
}

TEST_CASE("A mistyped command, flag or value gets the nearest one") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"trian .", "train"},
      {"eval .", "evaluate"},
      {"help", "--help"},
      {"train . --epoch 3", "--epochs"},
      {"train . -epochs 3", "--epochs"},
      {"train . --batch_size=3", "--batch-size"},
      {"train . --num-layers 3", "--layers"},
      {"train . --learning-rate 0.1", "--lr"},
      {"train . --fanouts -1,-1 --hiden 3", "--hidden"},
      {"predict . --modle m --out p.csv", "--model"},
      {"import --edges e.csv --label-columns y out", "--labels-columns"},
      {"train . --arch GCN", "gcn"},
      {"train . --arch graphsage", "sage"},
      {"train . --sampler neighbour", "neighbor"},
      {"train . --class-weights balance", "balanced"},
      {"import . out --task regresion", "regression"},
      {"evaluate . --model m --split validation", "val"},
      {"frobnicate", ""},
      {"train . --quantum", ""},
      {"train . --arch transformer", ""}};
  for (const auto& [arguments, meant] : cases) {
    const test::Ran ran = run_program(folder, arguments);
    INFO(arguments << " gave " << ran.err);
    CHECK(ran.status == 2);
    CHECK(ran.err.ends_with(meant.empty() ? "; see --help\n"
                                          : "; did you mean " + meant + "? See --help\n"));
  }
}

TEST_CASE("An output with another format's extension is refused before any input is read") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir empty;
  const std::string predict = "predict absent --model m --out ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {predict + "x.parquet", ".csv"},
      {predict + "x.csv.gz", ".csv"},
      {predict + "x.Csv", ".csv"},
      {predict + "x.jpg", ".png"},
      {predict + "x.nii --picture x.pdf", ".png"},
      {predict + "x.csv --attention x.npy", ".csv"},
      {"train absent --save m.pt", "leave out .pt"},
      {"train absent --metrics m.csv", ".jsonl"},
      {"train absent --trace t.html", ".json"},
      {"train absent --report r.pdf", ".html"},
      {"export m --as pyg --out w.pt", ".safetensors"},
      {"partition absent --parts 2 --out parts.npy", "leave out .npy"},
      {"import absent data.h5", "leave out .h5"}};
  for (const auto& [arguments, cure] : cases) {
    const test::Ran ran = run_program(empty, arguments);
    INFO(arguments << " gave " << ran.err);
    CHECK(ran.status == 2);
    CHECK(test::lacking(ran.err, {cure}) == test::nothing);
  }
  CHECK(test::count_entries(empty.path()) == 0);

  const test::ToyDataset folder;
  for (const char* arguments :
       {"train . --steps 1 --no-eval --save run.ckpt --metrics lr0.01 --report R.HTML",
        "predict . --model run.ckpt --out P.CSV", "import . data.v2"})
    CHECK(run_program(folder, arguments).status == 0);
  // A run that was saved under such a name goes on.
  test::fs::rename(folder / "run.ckpt", folder / "run.pt");
  CHECK(run_program(folder, "train . --resume run.pt --steps 2").status == 0);
}
