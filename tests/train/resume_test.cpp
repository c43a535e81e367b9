// Checkpoints, resuming, accumulation, schedules and early stopping.

#include <memory>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/toy_dataset.hpp"

namespace {

struct Resumable {
  sb::FitResult result;
  std::vector<float> weights;
  std::vector<std::shared_ptr<const sb::TrainingState>> checkpoints;
};

Resumable fit_resumably(const sb::Dataset& dataset, sb::FitOptions options, float dropout = 0.3F) {
  Resumable run;
  sb::Context<sb::Cpu> ctx({.seed = 4, .threads = 1});
  const sb::GraphSage model(ctx, {.in = 6, .hidden = 4, .classes = 3, .dropout = dropout});
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    run.checkpoints.push_back(std::make_shared<const sb::TrainingState>(state));
  };
  run.result = sb::fit(model, dataset, options);
  run.weights = test::vector_of(ctx.parameters());
  return run;
}

}  // namespace

TEST_CASE("A run resumed from any checkpoint ends with the same bits") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.fanouts = {2, 2},
                         .batch_size = 30,
                         .accumulate = 2,
                         .epochs = 2,
                         .optimizer = sb::AdamOptions{.lr = 0.05F, .clip_norm = 1},
                         .schedule = {.decay = sb::Decay::cosine, .warmup = 2},
                         .checkpoint_steps = 1};
  const Resumable whole = fit_resumably(dataset, options);
  REQUIRE(whole.checkpoints.size() == 6 + 2);  // After each step, and after each evaluation.
  for (const auto& checkpoint : whole.checkpoints) {
    options.resume = checkpoint;
    const Resumable rest = fit_resumably(dataset, options);
    CHECK(rest.weights == whole.weights);
    CHECK(rest.result.steps == 6 - checkpoint->steps);
    CHECK(rest.result.loss == whole.result.loss);
    CHECK(rest.result.test_accuracy == whole.result.test_accuracy);
  }

  options.batch_size = 10;
  CHECK_FAILS(fit_resumably(dataset, options), "of 5 an epoch", "has 15");
}

TEST_CASE("A run that resumes at another learning rate says so") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{
      .fanouts = {2, 2}, .epochs = 1, .optimizer = sb::AdamOptions{}, .evaluate = false};
  options.resume = fit_resumably(dataset, options).checkpoints.back();
  options.epochs = 2;
  CHECK(fit_resumably(dataset, options).result.warnings.empty());
  options.optimizer = sb::FitOptions().optimizer;
  CHECK(test::lacking(fit_resumably(dataset, options).result.warnings.at(0),
                      {"rate of 0.001", "at 0.01"}) == test::nothing);
}

TEST_CASE("An interrupted run checkpoints, also just before an evaluation") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.fanouts = {2, 2}, .epochs = 2};
  const Resumable whole = fit_resumably(dataset, options);

  const int stop_after = GENERATE(2, 3);
  int steps = 0;
  options.should_stop = [&] { return ++steps == stop_after; };
  const Resumable first = fit_resumably(dataset, options);
  CHECK(first.result.ending == sb::Ending::interrupted);
  CHECK(!first.result.val);
  REQUIRE(first.checkpoints.size() == 1);

  std::size_t epochs = 0;
  options.on_epoch = [&](const sb::EpochReport&) { ++epochs; };
  options.resume = first.checkpoints[0];
  const Resumable rest = fit_resumably(dataset, options);
  CHECK(epochs == 2);
  CHECK(rest.weights == whole.weights);
  CHECK(rest.result.val_accuracy == whole.result.val_accuracy);
}

TEST_CASE("A run of so many steps that is extended reports its new end") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.fanouts = {2, 2}, .steps = 2};
  auto first =
      std::make_shared<sb::TrainingState>(*fit_resumably(dataset, options).checkpoints.back());
  first->val = sb::Evaluation{.accuracy = 1, .nodes = 70};
  options.steps = 7;
  const Resumable whole = fit_resumably(dataset, options);
  options.resume = first;
  const Resumable rest = fit_resumably(dataset, options);
  CHECK(rest.result.val_accuracy == whole.result.val_accuracy);
  CHECK(rest.checkpoints.back()->best_parameters == whole.weights);
}

TEST_CASE("Accumulated batches step as one large batch") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.fanouts = {-1, -1},
                         .batch_size = 50,
                         .epochs = 1,
                         .optimizer = sb::SgdOptions{.lr = 0.5F},
                         .evaluate = false};
  const Resumable large = fit_resumably(dataset, options, 0);
  options.batch_size = 10;
  options.accumulate = 5;
  const Resumable small = fit_resumably(dataset, options, 0);
  CHECK(small.result.steps == 3);
  CHECK(test::relative_error(small.weights, large.weights) < 1e-5);
  CHECK(std::abs(small.result.loss - large.result.loss) < 1e-5);
  options.accumulate = 0;
  CHECK_FAILS(fit_resumably(dataset, options), "accumulate at least 1");
}

TEST_CASE("Early stopping waits out its patience and keeps the best weights") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  // The rate drops to 0 after two epochs, so no later one is better.
  const Resumable run =
      fit_resumably(dataset, {.fanouts = {2, 2},
                              .epochs = 50,
                              .optimizer = sb::AdamOptions{.lr = 0.05F},
                              .schedule = {.decay = sb::Decay::step, .period = 6, .gamma = 0},
                              .patience = 2});
  CHECK(run.result.ending == sb::Ending::early);
  CHECK(run.checkpoints.back()->epoch == run.result.best_epoch + 3);
  CHECK(run.weights == run.checkpoints[2 * run.result.best_epoch]->parameters);

  // A rate this high gets worse at some point.
  const Resumable wild = fit_resumably(
      dataset,
      {.fanouts = {2, 2}, .epochs = 50, .optimizer = sb::AdamOptions{.lr = 1}, .patience = 1});
  CHECK(wild.weights == wild.checkpoints[2 * wild.result.best_epoch]->parameters);
  CHECK(wild.weights != wild.checkpoints.back()->parameters);
}
