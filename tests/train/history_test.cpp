// Control variates in fit(): resuming, parts and input scaling.

#include <memory>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <vector>

#include "support/toy_dataset.hpp"

namespace {

struct CorrectedRun {
  sb::FitResult result;
  std::vector<float> weights;
  std::vector<std::shared_ptr<const sb::TrainingState>> checkpoints;
  bool is_in_memory = false;
};

/// Each checkpoint is kept, and also saved among `files` under its number of steps.
CorrectedRun fit_corrected(const sb::Dataset& dataset, std::size_t memory, sb::FitOptions options,
                           const test::TempDir* files = nullptr,
                           sb::HistoryFill fill = sb::HistoryFill::now) {
  CorrectedRun run;
  sb::Context<sb::Cpu> ctx({.seed = 4, .memory = memory, .threads = 1});
  const sb::GraphSage model(
      ctx, {.in = dataset.features().row_shape()[0], .hidden = 6, .classes = 3, .layers = 3});
  const sb::ControlVariates corrected(model, dataset, {}, fill);
  options.fanouts = corrected.fanouts({2, 2, 2});
  options.evaluate = false;
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    run.checkpoints.push_back(std::make_shared<const sb::TrainingState>(state));
    if (files != nullptr)
      sb::save_checkpoint(files->path() / std::to_string(state.steps), model, state);
  };
  run.result = sb::fit(corrected, dataset, options);
  run.is_in_memory = corrected.is_in_memory();
  run.weights = test::vector_of(ctx.parameters());
  return run;
}

}  // namespace

TEST_CASE("Control variates resume with the same bits, from a file or from a kept state") {
  const test::ToyDataset folder({3, 24});
  const test::TempDir files;
  const auto dataset = sb::Dataset::open(folder.path());
  const std::size_t memory = GENERATE(std::size_t{0}, sb::MiB(2));
  sb::FitOptions options{.batch_size = 50, .epochs = 2, .optimizer = sb::AdamOptions{.lr = 0.05F}};
  const std::vector<float> expected = fit_corrected(dataset, memory, options).weights;
  options.checkpoint_steps = 1;
  const CorrectedRun whole = fit_corrected(dataset, memory, options, &files);
  CHECK(whole.is_in_memory == (memory == 0));
  CHECK(whole.weights == expected);

  options.checkpoint_steps = 0;
  for (const std::size_t steps : {2U, 3U}) {  // Within an epoch, and at its end.
    options.resume = sb::SavedModel::open(files.path() / std::to_string(steps)).training;
    CHECK(fit_corrected(dataset, memory, options).weights == expected);
  }
  for (const auto& state : {std::shared_ptr<const sb::TrainingState>(), whole.checkpoints.at(3)}) {
    options.resume = state;
    CHECK(fit_corrected(dataset, memory, options, nullptr, sb::HistoryFill::in_fit).weights ==
          expected);
  }

  // With no history, it makes one from the saved weights, and so ends nearby.
  auto bare = std::make_shared<sb::TrainingState>(*options.resume);
  bare->streamed.clear();
  options.resume = bare;
  const std::vector<float> rebuilt = fit_corrected(dataset, memory, options).weights;
  CHECK(rebuilt != expected);
  CHECK(test::relative_error(rebuilt, expected) < 0.1);

  const test::fs::path damaged = files / "2";
  test::patch_file(damaged, test::fs::file_size(damaged) - 4, test::bytes_of<float>({123}));
  options.resume = sb::SavedModel::open(damaged).training;
  CHECK_FAILS(fit_corrected(dataset, memory, options), damaged.native(), "damaged");
}

TEST_CASE("Splitting batches changes control variates by rounding only") {
  const test::ToyDataset folder({3, 64});
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.batch_size = 75, .epochs = 2, .optimizer = sb::SgdOptions{.lr = 0.5F}};
  const CorrectedRun whole = fit_corrected(dataset, 0, options);
  options.parallel.micro_batches = 3;
  const CorrectedRun split = fit_corrected(dataset, sb::MiB(16), options);
  CHECK(whole.result.split_steps == 0);
  CHECK(split.result.split_steps == 4);
  CHECK(test::relative_error(split.weights, whole.weights) < 1e-5);
}

TEST_CASE("fit gives control variates the history of the weights and scaling that it starts from") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const bool scales = GENERATE(true, false);
  // With a current history, the first step's loss is that of every neighbour.
  const auto first_loss = [&](bool corrects) {
    sb::Context<sb::Cpu> ctx({.seed = 4, .threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 6, .classes = 3});
    const sb::ControlVariates corrected(model, dataset);
    if (scales) {
      ctx.data_record().inputs = {std::vector(6, 0.5F), std::vector(6, 0.25F)};
      ctx.data_record().is_settled = true;
    } else {
      for (float& weight : ctx.parameters()) weight *= -1.5F;
    }
    sb::FitOptions options{.fanouts = {-1, -1}, .steps = 1, .evaluate = false};
    if (!corrects) return sb::fit(model, dataset, options).loss;
    options.fanouts = corrected.fanouts({1, 1});
    return sb::fit(corrected, dataset, options).loss;
  };
  CHECK(std::abs(first_loss(true) - first_loss(false)) < 1e-5);
}
