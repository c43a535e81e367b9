// Tasks, metrics and edge data.

#include <cmath>
#include <limits>
#include <optional>
#include <sagebrush/data/import.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/estimates.hpp"
#include "support/toy_dataset.hpp"

namespace {

constexpr float missing = std::numeric_limits<float>::quiet_NaN();

/// Replaces the toy labels by `width` numbers that follow from a node's class. Some are missing.
template <class Target>
void write_targets(const test::ToyDataset& folder, std::size_t width, Target target) {
  std::vector<float> values;
  for (std::size_t node = 0; node < test::ToyDataset::nodes; ++node) {
    for (std::size_t k = 0; k < width; ++k)
      values.push_back((node + k) % 11 == 0 ? missing : target(node % 3, k));
  }
  sb::save_npy(folder / "labels.npy", values, {test::ToyDataset::nodes, width});
}

sb::FitResult fit_task(const sb::Dataset& dataset, sb::FitOptions options = {.epochs = 10}) {
  sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
  const sb::GraphSage model(
      ctx, {.in = 6, .hidden = 12, .classes = dataset.classes(), .layers = 1, .head = true});
  options.fanouts = {12};
  options.optimizer = sb::AdamOptions{.lr = 0.05F};
  return sb::fit(model, dataset, options);
}

}  // namespace

TEST_CASE("ROC AUC is the share of pairs in the right order") {
  test::Random random(GENERATE(1U, 2U));
  std::vector<float> positives;
  std::vector<float> negatives;
  for (int i = 0; i < 90; ++i)
    (i % 3 == 0 ? positives : negatives)
        .push_back(static_cast<float>(random.below(i % 3 == 0 ? 12 : 8)));
  double wins = 0;
  for (const float p : positives) {
    for (const float n : negatives) wins += (p > n ? 0.5 : 0) + (p >= n ? 0.5 : 0);
  }
  CHECK(std::abs(sb::roc_auc(positives, negatives).value_or(0) - (wins / 30 / 60)) < 1e-12);
  CHECK(!sb::roc_auc({1}, {}));
  CHECK_FAILS(sb::roc_auc({1}, {missing}), "NaN");
}

TEST_CASE("Accuracy and F1 follow their definitions") {
  sb::Budget budget(sb::MiB(1));
  sb::MetricAccumulator classes(budget, sb::Task::multiclass, 4, 4);
  // Truth 0, 0, 1, 2 and predictions 0, 1, 1, 1. Class 3 never comes up.
  for (const auto& [truth, predicted] :
       {std::pair(0, 0U), std::pair(0, 1U), std::pair(1, 1U), std::pair(2, 1U)}) {
    std::vector<double> logits(4);
    logits[predicted] = 1;
    classes.add(logits, truth);
  }
  const sb::Evaluation single = std::move(classes).result();
  CHECK(single.accuracy == 0.5);
  CHECK(single.micro_f1 == 0.5);
  CHECK(std::abs(single.macro_f1 - (((2. / 3) + 0.5 + 0) / 3)) < 1e-12);
  CHECK(std::abs(single.loss - (std::log(3 + std::exp(1.)) - 0.5)) < 1e-12);

  sb::MetricAccumulator labels(budget, sb::Task::multilabel, 2, 3);
  labels.add(std::vector{2., -1.}, std::vector{1.F, 1.F});
  labels.add(std::vector{1., -2.}, std::vector{0.F, 0.F});
  labels.add(std::vector{0.5, 9.}, std::vector{1.F, missing});
  const sb::Evaluation several = std::move(labels).result();
  CHECK(several.accuracy == 0.6);
  CHECK(several.micro_f1 == 4. / 6);
  CHECK(several.macro_f1 == 0.4);
  CHECK(several.roc_auc == 0.75);
}

TEST_CASE("fit learns a multi-label task") {
  const test::ToyDataset folder;
  write_targets(folder, 4,
                [](std::size_t kind, std::size_t k) { return (kind + k) % 3 == 0 ? 0.F : 1.F; });
  const auto dataset = sb::Dataset::open(folder.path());
  REQUIRE(dataset.task() == sb::Task::multilabel);
  CHECK(dataset.classes() == 4);
  const sb::Evaluation result = fit_task(dataset).test.value_or(sb::Evaluation());
  CHECK(result.micro_f1 > 0.9);
  CHECK(result.roc_auc > 0.95);
  CHECK_FAILS(fit_task(dataset, {.class_weights = {1, 1, 1, 1}}), "class weights", "multilabel");
}

TEST_CASE("fit learns a regression") {
  const test::ToyDataset folder;
  write_targets(folder, 1,
                [](std::size_t kind, std::size_t) { return static_cast<float>(kind) - 0.5F; });
  const auto dataset = sb::Dataset::open(folder.path());
  REQUIRE(dataset.task() == sb::Task::regression);
  const sb::FitResult result = fit_task(dataset);
  CHECK(!result.test_accuracy);
  REQUIRE(result.test);
  CHECK(result.test.value_or(sb::Evaluation()).loss < 0.2);  // The targets' variance is 2/3.
  CHECK(result.test.value_or(sb::Evaluation()).nodes == 72);
}

TEST_CASE("A task is guessed only where the labels leave no doubt") {
  const test::ToyDataset folder;
  const auto task = [&](std::optional<sb::Task> given = {}) {
    return sb::Dataset::open(folder.path(), {.task = given}).task();
  };
  CHECK(task(sb::Task::regression) == sb::Task::regression);
  write_targets(folder, 1, [](std::size_t kind, std::size_t) { return static_cast<float>(kind); });
  CHECK(task() == sb::Task::multiclass);
  CHECK(sb::Dataset::open(folder.path()).labels()[11] == -1);
  write_targets(folder, 1, [](std::size_t kind, std::size_t) { return kind == 2 ? 1.5F : 1; });
  CHECK_FAILS(task(), "labels.npy", "node 2 has 1.5", "regression");
  write_targets(folder, 2, [](std::size_t kind, std::size_t) { return static_cast<float>(kind); });
  CHECK_FAILS(task(), "node 2 has 2", "0 or 1");
  CHECK_FAILS(task(sb::Task::multiclass), "one class number");
}

TEST_CASE("Class weights decide what a model favours") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  CHECK(sb::balanced_class_weights(dataset) == std::vector{1.F, 1.F, 1.F});
  CHECK(fit_task(dataset, {.epochs = 4, .class_weights = {1, 1, 1}}).test_accuracy > 0.85);
  CHECK(fit_task(dataset, {.epochs = 4, .class_weights = {1, 0, 0}}).test_accuracy < 0.4);
}

TEST_CASE("Edge weights and features reach their edges from the order of the user's list") {
  const test::ToyDataset folder;
  const auto ends = sb::load_npy<sb::NodeId>(folder / "edge_index.npy");
  const std::size_t edges = ends.size() / 2;
  constexpr std::size_t width = 80;
  std::vector<float> weights;
  std::vector<float> features;
  for (std::size_t e = 0; e < edges; ++e) {
    weights.push_back(static_cast<float>((1000 * ends[e]) + ends[edges + e]));
    features.resize(features.size() + width, -weights.back());
  }
  sb::save_npy(folder / "edge_weight.npy", weights);
  sb::save_npy(folder / "edge_features.npy", features, {edges, width});
  sb::import_dataset(folder.path(), folder / "prepared", {.order = sb::NodeOrder::bfs});

  // The second budget leaves the edge features on the disk.
  const bool prepared = GENERATE(false, true);
  const auto dataset = sb::Dataset::open(prepared ? folder / "prepared" : folder.path());
  sb::Context<sb::Cpu> ctx({.memory = prepared ? sb::MiB(4) : 0, .threads = 1});
  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 3}}),
                    dataset.features(), dataset.labels(), dataset.train(),
                    {.edge_features = dataset.edge_features()});
  for (const sb::Batch& batch : loader.epoch(0)) {
    for (const sb::Block& block : batch.blocks) {
      sb::Tape tape(ctx);
      const auto rows = tape.input(block.details().edge_features).to_vector();
      std::vector<float> expected;
      std::vector<float> fetched;
      for (std::size_t v = 0; v < block.num_destinations(); ++v) {
        for (const sb::NodeId u : block.neighbors(v)) {
          fetched.push_back(-rows[expected.size() * width]);
          expected.push_back(static_cast<float>((1000 * block.nodes()[u]) + block.nodes()[v]));
        }
      }
      CHECK(test::vector_of(block.edges().weights) == expected);
      CHECK(fetched == expected);
    }
  }

  sb::save_npy(folder / "edge_weight.npy", std::span(weights).first(5));
  CHECK_FAILS(sb::Dataset::open(folder.path()), "edge_weight.npy", "3576 edges");
}
