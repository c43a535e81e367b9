#include <map>

#include "run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Each set of flags must give a loss that no other does, so none of them can be ignored.
void check_flags_all_count(const test::TempDir& folder, const std::string& common,
                           std::initializer_list<const char*> variants) {
  std::map<double, std::string> losses;
  for (const char* flags : variants) {
    const test::Ran ran = run_program(
        folder, "train . --json --hidden 4 --steps 3 --no-eval --threads 1 " + common + flags);
    INFO(flags << " gave " << ran.err);
    REQUIRE(ran.status == 0);
    CHECK(losses.emplace(ran.last_json()["loss"].get<double>(), flags).first->second == flags);
  }
}

}  // namespace

TEST_CASE("Every sampler and each of its flags changes the run, with no scratch folder") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  std::vector<float> weights = test::Random(1).reals(3576);
  for (float& weight : weights) weight += 1.5F;
  sb::save_npy(folder / "edge_weight.npy", weights);
  const std::string common = "--scratch absent --batch-size 20 --fanouts 3,3 --sampler ";
  switch (GENERATE(0, 1, 2, 3)) {
    case 0:
      check_flags_all_count(
          folder, common,
          {"neighbor", "neighbor --replace", "neighbor --importance edge-weight",
           "neighbor --importance influence", "neighbor --fanout-rule influence", "labor",
           "labor --no-layer-dependency", "labor --batch-dependency 4", "full"});
      break;
    case 1:
      check_flags_all_count(folder, common,
                            {"ladies --sample-nodes 30", "ladies --sample-nodes 40",
                             "fastgcn --sample-nodes 30", "saint-node", "saint-edge", "saint-walk",
                             "saint-walk --walk-length 4", "saint-walk --sample-nodes 30"});
      break;
    default:
      check_flags_all_count(folder, common + "cluster ",
                            {"", "--sample-nodes 100", "--parts 4", "--parts 4 --parts-per-batch 2",
                             "--parts 4 --partitioner hash"});
      check_flags_all_count(folder, "--fanouts 2,2 --sampler ", {"neighbor", "control-variates"});
  }
}

TEST_CASE("Each flag of the optimizer and of the model changes the run") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  if (GENERATE(true, false)) {
    check_flags_all_count(
        test::ToyDataset(), "--fanouts 2,2 --weight-decay 0.1 ",
        {"", "--optimizer adamw", "--optimizer sgd", "--optimizer sgd --clip 0.01",
         "--optimizer sgd --momentum 0.5", "--clip 0.01", "--accumulate 2", "--schedule linear",
         "--schedule cosine", "--schedule step", "--lr-warmup 2", "--class-weights 1,2,3",
         "--standardize"});
  } else {
    check_flags_all_count(
        test::ToyDataset({2, 3, 3}), "--fanouts 2,2 --batch-size 8 --dropout 0 ",
        {"", "--precision bf16", "--precision fp16", "--kernel 3", "--normalize", "--residual",
         "--aggregator max", "--aggregator max --max-after-weights", "--encoder 2,3",
         "--encoder 2,3 --encoder-kernel 1", "--encoder 2,3 --encoder-stride 1"});
  }
}

TEST_CASE("Each flag of the architecture and of the links changes the run") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  if (GENERATE(true, false)) {
    check_flags_all_count(test::ToyDataset(), "--fanouts 2,2 ",
                          {"", "--arch gcn", "--arch gat", "--arch gat --heads 2", "--arch gatv2",
                           "--arch gatv2 --heads 2", "--embedding 2", "--embedding 3"});
  } else {
    check_flags_all_count(test::ToyDataset(), "--fanouts 2,2 --task links --batch-size 16 ",
                          {"", "--outputs 3", "--negatives 2", "--noise degree", "--val-links 0.2",
                           "--test-links 0.3", "--walks 1", "--walks 2", "--walks 1 --walk-steps 1",
                           "--standardize", "--sampler labor", "--optimizer sgd"});
  }
}

TEST_CASE("Cluster batches are planned for though only one has a seed") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  sb::save_npy(folder / "train_idx.npy", std::vector<int>{GENERATE(0, 1, 2, 3)});
  test::fs::remove(folder / "test_idx.npy");
  const test::Ran ran =
      run_program(folder, "train . --sampler cluster --sample-nodes 150 --epochs 1 --no-eval");
  CHECK(ran.err == test::nothing);
}

TEST_CASE("Cluster batches use the partition that a folder was imported by") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  run_program(folder, "partition . --parts 5 --seed 9 --out parts");
  run_program(folder, "import . moved --order parts --partition parts");
  const auto loss_of = [&](const std::string& arguments) {
    return run_program(folder, "train --json --steps 2 --no-eval --sampler cluster " + arguments)
        .last_json()["loss"]
        .get<double>();
  };
  CHECK(loss_of("moved") == loss_of(". --partition parts --checkpointing"));
  CHECK(loss_of("moved --parts 5") == loss_of(". --parts 5"));
  CHECK(loss_of("moved") != loss_of("."));
}

TEST_CASE("The output names the task, and has the scores that suit it") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  std::vector<float> targets(600);
  for (std::size_t v = 0; v < 300; ++v) targets[(2 * v) + (v % 3 == 0 ? 0 : 1)] = 1;
  sb::save_npy(folder / "labels.npy", targets, {300, 2});
  sb::save_npy(folder / "edge_features.npy", test::Random(1).reals(7152), {3576, 2});
  const auto info = run_program(folder, "info . --json").last_json();
  CHECK(info["task"] == "multilabel");
  CHECK(info["edge_shape"] == std::vector{2});

  const std::string train =
      "train . --json --hidden 8 --fanouts 6,6 --lr 0.05 --batch-size 16 --threads 1 ";
  const auto labels = run_program(folder, train + "--epochs 99 --patience 5").last_json();
  CHECK(labels["task"] == "multilabel");
  CHECK(labels["ending"] == "early");
  for (const char* key : {"val_micro_f1", "test_macro_f1", "test_roc_auc"})
    CHECK(labels[key] > 0.8);
  const auto numbers = run_program(folder, train + "--epochs 2 --task regression").last_json();
  CHECK(numbers.at("test_accuracy").is_null());
  CHECK(numbers["test_loss"] > 0);
  CHECK(!numbers.contains("test_micro_f1"));
}
