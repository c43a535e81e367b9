// fit() on several ranks. The oracle is the same call in one process.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <sagebrush/dist/heat.hpp>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/sagebrush.hpp>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "support/check.hpp"
#include "support/paths.hpp"
#include "support/samplers.hpp"
#include "support/toy_dataset.hpp"
#include "support/world.hpp"

namespace {

using RankContext = sb::Context<sb::Cpu>;

struct Recipe {
  sb::TensorGraphSageOptions model{.hidden = 8};
  // Adam would hide a gradient of the wrong size.
  sb::FitOptions fit{.fanouts = {3, 2},
                     .batch_size = 37,
                     .epochs = 2,
                     .optimizer = sb::SgdOptions{.lr = 0.3F, .momentum = 0.5F}};
  std::optional<sb::AnySampler> sampler{};
  std::uint64_t seed = 3;
  std::size_t memory = sb::MiB(256);
};

struct Fitted {
  sb::FitResult result;
  std::vector<double> losses;
  std::vector<float> parameters;
};

Fitted fit_on(const sb::Ranks& ranks, const sb::Dataset& dataset, Recipe recipe,
              const sb::ParallelOptions& parallel = {}) {
  RankContext ctx({.seed = recipe.seed, .memory = recipe.memory, .threads = 1});
  recipe.model.shape = dataset.schema().shape;
  recipe.model.classes = dataset.classes();
  recipe.model.layers = recipe.fit.fanouts.size();
  const sb::TensorGraphSage model(ctx, recipe.model);
  Fitted out;
  recipe.fit.ranks = ranks;
  recipe.fit.parallel = parallel;
  recipe.fit.on_step = [&](const sb::StepReport& step) { out.losses.push_back(step.loss); };
  const sb::NeighborSampler usual(dataset.graph(), {.fanouts = recipe.fit.fanouts});
  out.result = sb::fit(model, dataset, recipe.sampler.value_or(usual), recipe.fit);
  out.parameters = test::vector_of(ctx.parameters());
  return out;
}

std::size_t rank_count() { return static_cast<std::size_t>(test::world().size()); }

void check_follows(const Fitted& shared, const Fitted& alone) {
  CHECK(test::relative_error(shared.losses, alone.losses) < 1e-5);
  CHECK(test::relative_error(shared.parameters, alone.parameters) < 1e-5);
  CHECK(shared.result.best_epoch == alone.result.best_epoch);
  CHECK(shared.result.ending == alone.result.ending);
  for (const auto split : {&sb::FitResult::val, &sb::FitResult::test}) {
    const auto figures = [split](const Fitted& run) {
      const sb::Evaluation e = (run.result.*split).value_or(sb::Evaluation());
      return std::vector{e.accuracy,
                         e.loss,
                         e.micro_f1,
                         e.macro_f1,
                         e.roc_auc.value_or(0),
                         static_cast<double>(e.nodes) / 100};
    };
    CHECK(test::relative_error(figures(shared), figures(alone)) < 1e-5);
  }
  std::vector<float> first = shared.parameters;
  broadcast(test::world(), std::span(first));
  CHECK(shared.parameters == first);
}

/// By seeds, and in pipelines of two stages: on four ranks, that is both.
void check_every_way(const sb::Dataset& dataset, const Recipe& recipe) {
  const Fitted alone = fit_on({}, dataset, recipe);
  for (const std::size_t stages : {1U, 2U}) {
    CAPTURE(stages);
    check_follows(fit_on(test::world(), dataset, recipe, {.stages = stages}), alone);
  }
}

TEST_CASE("Ranks follow one process with every sampler") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  for (const auto& [name, sampler] : test::every_sampler(dataset.graph())) {
    const std::string which = name;
    CAPTURE(which);
    Recipe recipe{.sampler = sampler};
    recipe.fit.steps = 6;
    check_every_way(dataset, recipe);
  }
}

TEST_CASE("Ranks weigh the loss as one process does") {
  const test::ToyDataset folder;
  Recipe recipe;
  SECTION("with unlabelled seeds, class weights, accumulation and clipping") {
    auto labels = sb::load_npy<std::int64_t>(folder / "labels.npy");
    for (std::size_t v = 0; v < labels.size(); ++v) labels[v] = v % 5 < 3 ? -1 : labels[v];
    sb::save_npy(folder / "labels.npy", labels);
    recipe.fit.class_weights = {0.2F, 1, 5};
    recipe.fit.accumulate = 2;
    recipe.fit.optimizer = sb::SgdOptions{.lr = 0.5F, .clip_norm = 0.3F};
  }
  SECTION("with several labels, of which some are missing") {
    std::vector<float> targets(2 * test::ToyDataset::nodes);
    for (std::size_t i = 0; i < targets.size(); ++i)
      targets[i] = i % 7 == 0 ? NAN : static_cast<float>(i / 2 % 3 == i % 2);
    sb::save_npy(folder / "labels.npy", targets, {test::ToyDataset::nodes, 2});
  }
  check_every_way(sb::Dataset::open(folder.path()), recipe);
}

TEST_CASE("4,097 seeds at a batch size of 1,024 each count once") {
  const test::TempDir folder;
  constexpr std::size_t nodes = 4097;
  test::Random random(1);
  std::vector<std::int64_t> ids(nodes);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<std::int64_t> labels(nodes);
  for (std::int64_t& label : labels) label = static_cast<std::int64_t>(random.below(3));
  std::vector<std::int64_t> ring = ids;
  for (const std::int64_t id : ids) ring.push_back((id + 1) % 4097);
  sb::save_npy(folder / "features.npy", random.reals(2 * nodes), {nodes, 2});
  sb::save_npy(folder / "edge_index.npy", ring, {2, nodes});
  sb::save_npy(folder / "labels.npy", labels);
  sb::save_npy(folder / "train_idx.npy", ids);
  sb::save_npy(folder / "val_idx.npy", std::span(ids).first(1));  // Fewer than there are ranks.
  const auto dataset = sb::Dataset::open(folder.path());

  Recipe recipe;
  recipe.fit.allow_overlap = true;
  recipe.fit.batch_size = 1024;
  recipe.fit.epochs = 1;
  const Fitted alone = fit_on({}, dataset, recipe);
  for (const std::size_t stages : {1U, 2U}) {
    // The last batch has one seed, so all ranks but one have none.
    const Fitted shared = fit_on(test::world(), dataset, recipe, {.stages = stages});
    check_follows(shared, alone);
    CHECK(shared.result.steps == 5);
    CHECK(shared.result.rows.back() == 4097.0 / 5);
  }
}

TEST_CASE("Ranks drop out what one process does") {
  const test::ToyDataset folder({2, 4, 4});
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe{.model = {.hidden = 4, .dropout = 0.3F, .head = true, .encoder = {3}}};
  recipe.fit.fanouts = {2, 1, 1, 1};
  recipe.fit.steps = 3;
  recipe.fit.evaluate = false;
  const Fitted alone = fit_on({}, dataset, recipe);
  for (std::size_t stages = 1; stages <= rank_count(); stages *= 2) {
    CAPTURE(stages);
    check_follows(fit_on(test::world(), dataset, recipe, {.stages = stages}), alone);
  }
  sb::Budget budget(sb::MiB(64));
  const auto shards =
      sb::ShardedTable::load(budget, test::world(), dataset.features(),
                             sb::Ownership::hashed(test::ToyDataset::nodes, test::world().size()));
  check_follows(fit_on(test::world(), dataset, recipe, {.shards = shards}), alone);

  recipe.model.dropout = 0;  // The masks matter far more than the tolerance.
  CHECK(test::relative_error(fit_on({}, dataset, recipe).parameters, alone.parameters) > 1e-3);
}

TEST_CASE("A pipeline tells apart micro-batches that have the same seeds") {
  const test::ToyDataset folder;
  sb::save_npy(folder / "train_idx.npy", std::vector(8, 200));
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe;
  recipe.fit.fanouts = {1, 1, 1, 1};
  recipe.fit.evaluate = false;
  check_follows(fit_on(test::world(), dataset, recipe, {.stages = rank_count()}),
                fit_on({}, dataset, recipe));
}

TEST_CASE("Ranks follow one process where one of them must split its batches") {
  const test::ToyDataset folder({4, 16, 16});
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe{.model = {.hidden = 8, .head = true, .residual = true}};
  recipe.fit.batch_size = 150;
  recipe.fit.steps = 1;
  recipe.fit.evaluate = false;
  const Fitted alone = fit_on({}, dataset, recipe);
  const bool is_short = test::world().rank() == 1;
  if (is_short) recipe.memory = sb::MiB(2);
  for (const std::size_t stages : {1U, 2U}) {
    const Fitted shared = fit_on(test::world(), dataset, recipe, {stages, 1});
    check_follows(shared, alone);
    CHECK(shared.result.split_steps == (is_short || stages == 2 ? 1U : 0U));
  }
}

TEST_CASE("A run that one rank stops goes on, with any number of ranks") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe;
  recipe.fit.epochs = 30;
  recipe.fit.patience = 1;
  const Fitted whole = fit_on(test::world(), dataset, recipe);
  CHECK(whole.result.ending == sb::Ending::early);
  check_follows(whole, fit_on({}, dataset, recipe));

  Recipe stopped = recipe;
  std::vector<std::size_t> saved;
  stopped.fit.should_stop = [&] { return test::world().rank() == 1 && saved.size() == 6; };
  stopped.fit.checkpoint_seconds = test::world().rank() == 0 ? 1e-9 : 1e9;
  stopped.fit.on_checkpoint = [&](const sb::TrainingState& state) {
    if (saved.empty() || saved.back() != state.steps) saved.push_back(state.steps);
    recipe.fit.resume = std::make_shared<sb::TrainingState>(state);
  };
  CHECK(fit_on(test::world(), dataset, stopped).result.ending == sb::Ending::interrupted);
  CHECK(saved == std::vector<std::size_t>{1, 2, 3, 4, 5, 6, 7});

  CHECK(fit_on(test::world(), dataset, recipe).parameters == whole.parameters);
  CHECK(test::relative_error(fit_on({}, dataset, recipe).parameters, whole.parameters) < 1e-5);
}

TEST_CASE("A stop on one rank during an evaluation stops all") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe;
  recipe.fit.epochs = 1;
  std::atomic<bool> stalls = false;
  recipe.fit.transform.apply = [&](const sb::LoadedRow& row, std::span<float> out) {
    // Only an evaluation that takes some time asks whether to stop.
    if (stalls.exchange(false)) std::this_thread::sleep_for(std::chrono::milliseconds(150));
    std::copy_n(row.values.data(), out.size(), out.begin());
  };
  const Fitted whole = fit_on(test::world(), dataset, recipe);

  Recipe stopped = recipe;
  stopped.fit.should_stop = [&] { return test::world().rank() == 1 && recipe.fit.resume; };
  stopped.fit.on_checkpoint = [&](const sb::TrainingState& state) {
    stalls = !recipe.fit.resume;  // The first checkpoint comes just before the evaluation.
    recipe.fit.resume = std::make_shared<sb::TrainingState>(state);
  };
  const Fitted cut = fit_on(test::world(), dataset, stopped);
  CHECK(cut.result.ending == sb::Ending::interrupted);
  CHECK(!cut.result.val);

  const Fitted resumed = fit_on(test::world(), dataset, recipe);
  CHECK(resumed.parameters == whole.parameters);
  CHECK(resumed.result.test_accuracy == whole.result.test_accuracy);
}

TEST_CASE("Ranks that average their parameters send less, and still learn") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  Recipe recipe;
  recipe.fit.batch_size = 15;
  const Fitted summed = fit_on(test::world(), dataset, recipe);
  // SGD is linear in the gradient, so to average after each step is to sum the gradients.
  check_follows(fit_on(test::world(), dataset, recipe, {.average_every = 1}), summed);

  const Fitted rarely = fit_on(test::world(), dataset, recipe, {.average_every = 4});
  check_follows(rarely, rarely);
  CHECK(rarely.losses.size() == 20);
  CHECK(rarely.parameters != summed.parameters);
  CHECK(rarely.result.test_accuracy.value_or(0) > 0.8);

  // In a sum, each rank sends each other one its share of the terms, and then of the results.
  const std::size_t bytes = 2 * (summed.parameters.size() / rank_count()) * sizeof(float);
  REQUIRE(summed.result.bytes_sent.size() == rank_count());
  CHECK(summed.result.bytes_sent[1][0] >= 20 * bytes);
  CHECK(summed.result.bytes_sent[1][1] == 0);
  CHECK(summed.result.bytes_sent[1][0] - rarely.result.bytes_sent[1][0] >= 14 * bytes);
}

TEST_CASE("Ranks that own a part each follow one process, and fetch fewer rows") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Ranks& ranks = test::world();
  Recipe recipe;
  recipe.fit.steps = 5;
  const auto remote_rows = [&](const sb::Ownership& ownership, const sb::ShardOptions& options,
                               std::size_t stages = 1) {
    sb::Budget budget(sb::MiB(64));
    const auto table =
        sb::ShardedTable::load(budget, ranks, dataset.features(), ownership, options);
    check_follows(fit_on(ranks, dataset, recipe, {.stages = stages, .shards = table}),
                  fit_on({}, dataset, recipe));
    return all_reduce(ranks, table.counters().misses);
  };
  // Edges stay within a class. Of four ranks, one has no node, and so never a seed.
  const auto classes = sb::Ownership::parts(
      {{dataset.labels().begin(), dataset.labels().end()}, test::ToyDataset::classes},
      ranks.size());
  CHECK(remote_rows(classes, {}) == 0);

  const auto hashed = sb::Ownership::hashed(test::ToyDataset::nodes, ranks.size());
  const std::size_t lazily = remote_rows(hashed, {});
  const std::vector<float> heat = sampled_heat(
      dataset.graph(), sb::NeighborSampler(dataset.graph()), dataset.train(), {.batches = 1});
  CHECK(remote_rows(hashed, {.mirror_bytes = 60 * dataset.features().row_bytes(), .heat = heat}) <
        lazily);
  CHECK(remote_rows(hashed, {}, 2) > 0);

  // These two see the whole batch, whose order the owners change.
  recipe.sampler = sb::LadiesSampler(dataset.graph(), {.nodes = 40});
  remote_rows(hashed, {});
  recipe.sampler = sb::SaintSampler(dataset.graph(), {.batches = 4, .coverage = 5});
  remote_rows(hashed, {});

  sb::Budget budget(sb::MiB(64));
  const auto other = sb::ShardedTable::zeros(budget, ranks, sb::DType::float32, {5}, hashed);
  CHECK_FAILS(fit_on(ranks, dataset, recipe, {.shards = other}), "the shards have 300 rows of");
}

TEST_CASE("What one rank cannot do is refused on all") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Ranks& ranks = test::world();
  const bool is_odd = ranks.rank() == 1;
  CHECK_FAILS(fit_on(ranks, dataset, {.seed = is_odd ? 1U : 2U}), "rank 1 differs", "seed");
  CHECK_FAILS(fit_on(ranks, dataset, {.memory = sb::KiB(is_odd ? 256 : 65536)}),
              is_odd ? "" : "rank 1: ", "memory budget");
  CHECK_FAILS(fit_on(ranks, dataset, {}, {.stages = 3}), "pipelines of 3 stages");
  CHECK_FAILS(fit_on(ranks, dataset, {}, {.stages = 2, .average_every = 2}), "averaging");
  CHECK_FAILS(fit_on(ranks, dataset, {.fit = {.fanouts = {2}}}, {.stages = 2}), "for 1 layers");
}

TEST_CASE("A loop of one's own sums its gradients during the backward pass") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto gradient_on = [&](const sb::Ranks& ranks) {
    RankContext ctx({.seed = 1, .threads = 1});
    // Several buckets; and a layer whose gradient is not finished until the very end.
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 160, .classes = 6, .layers = 3});
    const sb::Linear twice(ctx, {.in = 6, .out = 6});
    sb::Replicas replicas(ctx, ranks);
    sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {1, 1, 1}}),
                      dataset.features(), dataset.labels(), dataset.train().first(18),
                      {.batch_size = 9, .share = replicas.share()});
    std::vector<float> gradients;
    for (const sb::Batch& batch : loader.epoch(0)) {
      sb::Tape tape(ctx);
      const auto x = batch.index == 0 ? tape.input(batch) : twice(tape.input(batch));
      replicas.watch(tape);
      tape.backward(cross_entropy(twice(model(x, batch.blocks)), batch.labels));
      replicas.sum_gradients();
      gradients.insert(gradients.end(), ctx.gradients().begin(), ctx.gradients().end());
      ctx.clear_gradients();
    }
    return gradients;
  };
  CHECK(test::relative_error(gradient_on(test::world()), gradient_on({})) < 1e-5);
}

TEST_CASE("A pipeline goes on, with the same dropout, when the loader halves its parts") {
  using Tensor = sb::Tensor<RankContext>;
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto gradient_on = [&](const sb::Ranks& ranks) {
    RankContext ctx({.seed = 1, .threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 4, .classes = 3, .layers = 4});
    const auto stages = static_cast<std::size_t>(ranks.size());
    const auto stage = static_cast<std::size_t>(ranks.rank());
    sb::detail::PipelineStage<RankContext> pipeline(ctx.budget(), ranks.split(0, ranks.rank()));
    sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {1, 1, 1, 1}}),
                      dataset.features(), dataset.labels(), dataset.train().first(32),
                      {.batch_size = 30,
                       .fits = [](const sb::Sample& sample) { return sample.nodes().size() < 40; },
                       .part_order = sb::detail::pipeline_order(5, stages - 1 - stage)});
    for (const sb::Batch& part : loader.epoch(0)) {
      CHECK(part.seeds.size() < 6);
      sb::Tape tape(ctx);
      const auto layers = [&](Tensor x) {
        for (std::size_t i = 4 * stage / stages; i < 4 * (stage + 1) / stages; ++i)
          x = model.apply_layer(i, dropout(x, 0.3F), part.blocks[i]);
        return x;
      };
      pipeline.run(tape, part, layers,
                   [&](const Tensor& y) { tape.backward(cross_entropy(y, part.labels)); });
    }
    all_reduce(ranks, ctx.gradients());
    return test::vector_of(ctx.gradients());
  };
  CHECK(test::relative_error(gradient_on(test::world()), gradient_on({})) < 1e-5);
}

/// The recipe of docs/benchmarks.md.
void check_accuracy(const char* name, std::size_t epochs, double least) {
  const auto dataset = sb::Dataset::open(std::filesystem::path(test::data_folder) / name);
  const Recipe recipe{
      .model = {.dropout = 0.5F},
      .fit = {.epochs = epochs, .optimizer = sb::AdamOptions{.lr = 0.01F, .weight_decay = 5e-4F}},
      .seed = 0};
  double alone = 0;
  if (test::world().rank() == 0)
    alone = fit_on({}, dataset, recipe).result.test_accuracy.value_or(0);
  broadcast(test::world(), std::span(&alone, 1));
  for (const std::size_t stages : {1U, 2U}) {
    const double shared =
        fit_on(test::world(), dataset, recipe, {.stages = stages}).result.test_accuracy.value_or(0);
    if (test::world().rank() == 0)
      std::printf("%s, %zu stages: %.4f; alone: %.4f\n", name, stages, shared, alone);
    CHECK(shared >= std::max(least, alone - 0.02));
  }
}

TEST_CASE("Ranks reach one process's accuracy on Cora and Amazon Photo", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  check_accuracy("cora", 5, 0.77);
  check_accuracy("amazon-photo", 3, 0.88);
}

}  // namespace
