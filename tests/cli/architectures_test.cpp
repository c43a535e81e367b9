// --arch, --heads and --embedding, through every command.

#include <algorithm>
#include <cstddef>
#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <vector>

#include "run_program.hpp"
#include "same_run.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// The share of ToyDataset's test nodes whose largest logit is their class's.
double toy_test_accuracy(const test::fs::path& logits_file) {
  const std::vector<float> logits = sb::load_npy<float>(logits_file);
  std::size_t right = 0;
  for (std::size_t node = 0; node < 80; ++node) {
    const float* row = &logits.at(3 * node);
    right += static_cast<std::size_t>(std::max_element(row, row + 3) - row) == node % 3 ? 1U : 0U;
  }
  return static_cast<double>(right) / 80;
}

/// Imports, as `graph`, 120 nodes with labels and no features. Each edge stays within a class.
void import_featureless_graph(const test::TempDir& folder) {
  test::Random random(3);
  std::string edges = "from,to\n";
  std::string labels = "id,label\n";
  for (std::size_t node = 0; node < 120; ++node) {
    for (int i = 0; i < 4; ++i)
      edges += sb::detail::text("n", node, ",n", (3 * random.below(40)) + (node % 3), "\n");
    labels += sb::detail::text("n", node, ",class", node % 3, "\n");
  }
  test::write_file(folder / "edges.csv", edges);
  test::write_file(folder / "labels.csv", labels);
  REQUIRE(run_program(folder, "import --edges edges.csv --labels labels.csv --undirected graph")
              .status == 0);
}

}  // namespace

TEST_CASE("Each architecture trains, resumes, predicts and exports") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const auto [flags, arch, module] = GENERATE(table<std::string, sb::Arch, std::string>(
      {{"sage", sb::Arch::sage, "GraphSAGE(6, 8, 2, 3, aggr=\"mean\")"},
       {"gcn", sb::Arch::gcn, "GCN(6, 8, 2, 3)"},
       {"gat --heads 2", sb::Arch::gat, "GAT(6, 8, 2, 3, heads=2)"},
       {"gatv2 --heads 4", sb::Arch::gatv2, "GAT(6, 8, 2, 3, heads=4, v2=True)"}}));
  CAPTURE(flags);
  const test::ToyDataset folder;
  const std::string train =
      "train . --json --hidden 8 --fanouts 4,4 --lr 0.05 --dropout 0.1 --threads 1 --arch " + flags;
  const double accuracy =
      run_program(folder, train + " --epochs 5 --save whole").last_json().at("test_accuracy");
  CHECK(accuracy > 0.8);
  CHECK(sb::SavedModel::open(folder / "whole").architecture().arch == arch);

  run_program(folder, train + " --epochs 2 --save run");
  CHECK(run_program(folder, "train . --resume run --epochs 5").err == test::nothing);
  test::check_same_saved_run(folder / "run", folder / "whole");

  CHECK(run_program(folder, "predict . --model run --out ours.npy").err == test::nothing);
  CHECK(toy_test_accuracy(folder / "ours.npy") == accuracy);

  CHECK(test::lacking(run_program(folder, "export run --as pyg --out pyg").out, {module}) ==
        test::nothing);
  CHECK(run_program(folder, "predict . --model pyg --out theirs.npy").err == test::nothing);
  CHECK(sb::load_npy<float>(folder / "theirs.npy") == sb::load_npy<float>(folder / "ours.npy"));
}

TEST_CASE("A graph with no features gets an embedding, and learns with no flag") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  import_featureless_graph(folder);
  const test::Ran ran = run_program(folder, "train graph --json --save run");
  CHECK(test::lacking(ran.err, {"graph has no features", "embedding of width 64"}) ==
        test::nothing);
  CHECK(ran.last_json().at("test_accuracy") > 0.9);

  CHECK(run_program(folder, "predict graph --model run --out classes.csv").err == test::nothing);
  CHECK(test::lacking(test::read_file(folder / "classes.csv"),
                      {"\nn0,class0,", "\nn1,class1,", "\nn2,class2,"}) == test::nothing);
  CHECK(test::lacking(run_program(folder, "export run --as pyg --out pyg").out,
                      {"Embedding(120, 64)", "GraphSAGE(64, 64, 2, 3"}) == test::nothing);

  // A width that is given needs no warning. With none, all nodes look alike.
  const test::Ran narrow = run_program(folder, "train graph --embedding 4 --no-eval --save run");
  CHECK(narrow.err == test::nothing);
  CHECK(sb::SavedModel::open(folder / "run").architecture().embedding == 4);
  CHECK(run_program(folder, "train graph --json --embedding 0").last_json().at("test_accuracy") <
        0.4);

  const test::ToyDataset other;
  const test::Ran refused = run_program(
      folder, sb::detail::text("predict '", other.path(), "' --model run --out other.npy"));
  CHECK(refused.status == 1);
  CHECK(test::lacking(refused.err, {"embeddings for 120 nodes", "has 300"}) == test::nothing);
}

TEST_CASE("An embedding that passes the budget trains to the bits of one that fits") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  SKIP_IF_SANITIZED("a sanitizer's own memory passes the budget");
  const test::ToyDataset folder;
  // With its moments, the table takes 56 MiB. A batch of one is never split, which would round
  // differently.
  const std::string train =
      "train . --json --embedding 16384 --hidden 2 --fanouts 1 --batch-size 1 --steps 3 --no-eval "
      "--threads 1 --scratch . --memory ";
  const nlohmann::json tight = run_program(folder, train + "40MiB --save tight").last_json();
  CHECK(tight.at("peak_rss_bytes") <= tight.at("memory_bytes"));
  run_program(folder, train + "1GiB --save roomy");
  test::check_same_saved_run(folder / "tight", folder / "roomy");
}

TEST_CASE("A flag that the architecture lacks, or that contradicts a saved model, is refused") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const auto check = [&](const std::string& arguments, int status, std::string_view message) {
    const test::Ran ran = run_program(folder, arguments);
    CAPTURE(arguments);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {message}) == test::nothing);
  };
  check("train . --arch pna", 2, "sage|gcn|gat|gatv2|gin");
  check("train . --heads 2", 2, "--heads: it is for --arch gat|gatv2, not sage");
  check("train . --arch gat --heads 3", 2, "3 heads cannot share --hidden 64");
  for (const char* flag : {"--aggregator mean", "--normalize", "--residual", "--kernel 1"})
    check(std::string("train . --arch gcn ") + flag, 2, "it is for --arch sage, not gcn");
  check("train . --arch gat --sampler control-variates", 2, "which --arch gat does not take");

  run_program(folder, "train . --arch gat --heads 2 --embedding 2 --steps 1 --no-eval --save run");
  check("train . --resume run --arch gatv2", 1, "its model has arch gat");
  check("train . --init run --heads 4", 1, "its model has heads 2");
  check("train . --init run --embedding 0", 1, "its model has embedding 2");
  check("predict . --model run --out out.npy --aggregator mean", 2, "it is for --arch sage");
  check("export run --as tgraphx --out out", 1, "no counterpart for an embedding, gat layers");
}
