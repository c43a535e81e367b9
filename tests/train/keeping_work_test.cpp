// What is saved is the whole model, and is saved before anything can go wrong.

#include <chrono>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <thread>

#include "support/toy_dataset.hpp"

namespace {

using KeepingContext = sb::Context<sb::Cpu>;

struct TwoLayers {
  KeepingContext& ctx;
  bool lists_head = true;
  std::function<void()> on_evaluation = [] {};
  sb::SageLayer<KeepingContext> body{ctx, {.in = 6, .out = 5}};
  sb::Linear<KeepingContext> head{ctx, {.in = 5, .out = 3}};

  KeepingContext& context() const { return ctx; }
  sb::Tensor<KeepingContext> operator()(const sb::Tensor<KeepingContext>& x,
                                        std::span<const sb::Block> blocks) const {
    if (!x.tape().training()) on_evaluation();
    return head(body(x, blocks[0], {.relu = true}));
  }
  sb::NamedParameters<KeepingContext> named_parameters() const {
    sb::NamedParameters<KeepingContext> all = body.named_parameters();
    if (lists_head) append_parameters(all, "head.", head.named_parameters());
    return all;
  }
};

}  // namespace

TEST_CASE("A model whose named_parameters() omits a layer is not saved") {
  const test::ToyDataset folder;
  KeepingContext ctx({.threads = 1});
  const TwoLayers bystander{ctx};
  TwoLayers model{ctx};
  sb::fit(model, sb::Dataset::open(folder.path()), {.fanouts = {2}, .epochs = 1});
  sb::save_model(folder / "whole", model);
  CHECK(sb::SavedModel::open(folder / "whole").weights.size() == 5);
  model.lists_head = false;
  CHECK_FAILS(sb::save_model(folder / "part", model), "3 by 5", "named_parameters()");
  CHECK_FALSE(exists(folder / "part"));
}

TEST_CASE("A GraphSage from a hand-written loop is saved with its rows' shape") {
  const test::ToyDataset folder({3, 4, 2});
  const auto dataset = sb::Dataset::open(folder.path());
  KeepingContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 3, .hidden = 4, .classes = 3, .dropout = 0.25F});
  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 2}}),
                    dataset.features(), dataset.labels(), dataset.train(), {});
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(ctx);
    tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
  }
  sb::save_model(folder / "model", model);
  const auto saved = sb::SavedModel::open(folder / "model");
  CHECK(saved.architecture().shape == sb::Extents{3, 4, 2});
  CHECK(saved.architecture().dropout == 0.25F);
}

TEST_CASE("Weights that are not finite never replace a saved model") {
  const test::ToyDataset folder;
  KeepingContext ctx({.threads = 1});
  const TwoLayers model{ctx};
  sb::save_model(folder / "model", model);
  const std::string good = test::read_file(folder / "model");

  // The step's loss is finite, and its update is not.
  sb::FitOptions options{.fanouts = {2},
                         .steps = 1,
                         .optimizer = sb::SgdOptions{.lr = 3e38F, .weight_decay = 100},
                         .evaluate = false};
  std::size_t checkpoints = 0;
  options.on_checkpoint = [&](const sb::TrainingState&) { ++checkpoints; };
  CHECK_FAILS(sb::fit(model, sb::Dataset::open(folder.path()), options), "a weight is NaN");
  CHECK(checkpoints == 0);
  CHECK_FAILS(sb::save_model(folder / "model", model), "NaN or an infinite", "nothing was saved");
  CHECK(test::read_file(folder / "model") == good);
}

TEST_CASE("An epoch is saved before its evaluation, which may fail or be stopped") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  std::shared_ptr<const sb::TrainingState> last;
  // The last of two steps is within an epoch.
  sb::FitOptions options{.fanouts = {2}, .epochs = 2, .steps = GENERATE(0U, 2U)};
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    last = std::make_shared<const sb::TrainingState>(state);
  };
  KeepingContext whole({.threads = 1});
  const sb::FitResult expected = sb::fit(TwoLayers{whole}, dataset, options);
  last.reset();

  KeepingContext ctx({.threads = 1});
  bool stops = false;
  if (GENERATE(true, false)) {
    const auto fail = [&] {
      if (last) sb::detail::fail("the disk is full");
    };
    CHECK_FAILS(sb::fit(TwoLayers{ctx, true, fail}, dataset, options), "the disk is full");
  } else {
    const auto dawdle = [&] {
      stops = last != nullptr;
      std::this_thread::sleep_for(std::chrono::milliseconds(stops ? 110 : 0));
    };
    options.should_stop = [&] { return stops; };
    const sb::FitResult result = sb::fit(TwoLayers{ctx, true, dawdle}, dataset, options);
    CHECK(result.ending == sb::Ending::interrupted);
    CHECK_FALSE(result.val);
  }
  REQUIRE(last);
  CHECK(last->steps == (options.steps == 0 ? 3U : 2U));
  CHECK_FALSE(last->val);

  stops = false;
  options.resume = last;
  KeepingContext again({.threads = 1});
  CHECK(sb::fit(TwoLayers{again}, dataset, options).test_accuracy == expected.test_accuracy);
  CHECK(test::vector_of(again.parameters()) == test::vector_of(whole.parameters()));
}
