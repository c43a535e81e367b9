// sagebrush evaluate.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

constexpr const char* train_to_evaluate =
    "train . --json --hidden 8 --fanouts 3,3 --epochs 2 --threads 1 --save run ";

nlohmann::json evaluation_of(const test::TempDir& folder, const std::string& flags) {
  const test::Ran ran = run_program(folder, "evaluate . --json --threads 1 " + flags);
  CHECK(ran.err == test::nothing);
  return ran.last_json();
}

/// Checks that `scores` has each figure that `train` reported for that split.
void check_agrees_with_train(const nlohmann::json& scores, const nlohmann::json& trained,
                             const std::string& split) {
  REQUIRE(trained.contains(split + "_loss"));
  for (const auto& entry : trained.items()) {
    if (!entry.key().starts_with(split + "_")) continue;
    CAPTURE(entry.key());
    const nlohmann::json& own = scores.at(entry.key().substr(split.size() + 1));
    REQUIRE(own.is_null() == entry.value().is_null());
    if (own.is_null()) continue;
    CHECK(test::relative_error(std::vector{own.get<double>()},
                               std::vector{entry.value().get<double>()}) < 1e-5);
  }
}

void check_evaluate_refuses(const test::TempDir& folder, const std::string& flags, int status,
                            std::string_view message) {
  const test::Ran ran = run_program(folder, "evaluate . " + flags);
  CAPTURE(flags);
  CHECK(ran.status == status);
  CHECK(test::lacking(ran.err, {message}) == test::nothing);
}

}  // namespace

TEST_CASE("evaluate gives the figures that train reported, for every task") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const std::string task = GENERATE("multiclass", "multilabel", "regression", "links");
  CAPTURE(task);
  const test::ToyDataset folder;
  if (task == "multilabel" || task == "regression") {
    const float size = task == "regression" ? 5000 : 1;  // The model scales such targets.
    std::vector<float> targets(2 * test::ToyDataset::nodes);
    for (std::size_t i = 0; i < targets.size(); ++i) targets[i] = i % 3 == 0 ? size : 0;
    sb::save_npy(folder / "labels.npy", targets, {test::ToyDataset::nodes, 2});
  }
  const nlohmann::json trained =
      run_program(folder, train_to_evaluate + ("--seed 5 --task " + task) +
                              (task == "links" ? " --test-links 0.2" : ""))
          .last_json();
  const nlohmann::json scores = evaluation_of(folder, "--model run");
  CHECK(scores.at("task") == task);
  check_agrees_with_train(scores, trained, "test");
  check_agrees_with_train(evaluation_of(folder, "--model run --split val"), trained, "val");

  if (task != "links") {
    check_evaluate_refuses(folder, "--model run --seed 5", 2, "it is for a model of links");
    check_evaluate_refuses(folder, "--model run --task links", 1, "its model's task is " + task);
    return;
  }
  check_evaluate_refuses(folder, "--model run --split train", 2, "only on val or test");
  check_evaluate_refuses(folder, "--model run --split all", 2, "only on val or test");
  check_evaluate_refuses(folder, "--model run --seed 6", 1, "has seen these held-out links");
  // An export has no notes, but still knows which links it has not seen.
  run_program(folder, "export run --as pyg --out pyg");
  check_evaluate_refuses(folder, "--model pyg", 1, "has seen these held-out links");
  check_agrees_with_train(evaluation_of(folder, "--model pyg --seed 5 --test-links 0.2"), trained,
                          "test");
}

TEST_CASE("evaluate scores each split, or every labelled node, as the logits show") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  run_program(folder, train_to_evaluate);
  run_program(folder, "export run --as pyg --out pyg");
  run_program(folder, "predict . --model run --out logits.npy");
  const std::vector<float> logits = sb::load_npy<float>(folder / "logits.npy");
  const auto check = [&](const std::string& flags, std::size_t first, std::size_t end) {
    std::vector<std::vector<std::size_t>> confusion(3, std::vector<std::size_t>(3));
    for (std::size_t node = first; node < end; ++node) {
      const float* row = &logits.at(3 * node);
      ++confusion[node % 3][static_cast<std::size_t>(std::max_element(row, row + 3) - row)];
    }
    const nlohmann::json scores = evaluation_of(folder, flags);
    CHECK(scores.at("nodes") == end - first);
    CHECK(scores.at("confusion") == confusion);
    CHECK(scores.at("classes").at(1).at("recall") ==
          static_cast<double>(confusion[1][1]) /
              static_cast<double>(confusion[1][0] + confusion[1][1] + confusion[1][2]));
  };
  check("--model run --split train", 150, 300);
  check("--model pyg", 0, 80);
  CHECK(test::lacking(run_program(folder, "evaluate . --model run").out,
                      {"test, 80 nodes", "accuracy   0.", "precision"}) == test::nothing);

  std::vector<std::int64_t> labels = sb::load_npy<std::int64_t>(folder / "labels.npy");
  std::fill_n(labels.begin(), 80, -1);
  sb::save_npy(folder / "labels.npy", labels);
  test::fs::remove(folder / "test_idx.npy");
  check("--model run --split all", 80, 300);
  check_evaluate_refuses(folder, "--model run", 1, "no test node with a label");
  check_evaluate_refuses(folder, "--model run --memory 100KiB", 1, "raise the budget");
  for (const std::string command : {"evaluate . --split all", "predict . --out out.npy"}) {
    const std::string error = run_program(folder, command + " --model run --memory 100KiB").err;
    CHECK(test::lacking(error, {"raise the budget"}) == test::nothing);
    CHECK(error.find("lower the") == std::string::npos);  // They have no flags for those.
  }
}

TEST_CASE("Under mpirun, evaluate prints one process's figures once") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  const std::string task = GENERATE("multiclass", "links");
  const nlohmann::json trained =
      run_program(folder, train_to_evaluate + ("--embedding 2 --task " + task)).last_json();
  const test::Ran ran = run_on_ranks(folder, 2, "evaluate . --model run --json");
  CHECK(std::count(ran.out.begin(), ran.out.end(), '\n') == 1);
  CHECK(ran.last_json().at("ranks") == 2);
  check_agrees_with_train(ran.last_json(), trained, "test");
}
