// Ranks that were set up differently. Rank 1 is always the odd one.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <sagebrush/dist/embedding.hpp>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"
#include "support/world.hpp"

namespace {

bool is_odd_rank() { return test::world().rank() == 1; }

/// All that goes into one rank's fit().
struct RankSetup {
  sb::StackOptions model{.shape = {6}, .hidden = 4, .classes = 3};
  sb::FitOptions fit{.fanouts = {2, 2}, .steps = 1, .evaluate = false};
  std::optional<sb::AnySampler> sampler{};
  float first_weight = 0;
  std::size_t threads = 1;

  sb::AdamOptions& adam() { return std::get<sb::AdamOptions>(fit.optimizer); }
  sb::SgdOptions& sgd() { return std::get<sb::SgdOptions>(fit.optimizer); }

  void change_resumed(const std::function<void(sb::TrainingState&)>& change) {
    auto state = std::make_shared<sb::TrainingState>(*fit.resume);
    change(*state);
    fit.resume = state;
  }

  void run(const sb::Dataset& dataset) {
    sb::Context<sb::Cpu> ctx({.memory = sb::MiB(64), .threads = threads});
    const sb::Network network(ctx, sb::ModelSpec::stack(model));
    ctx.parameters()[0] = first_weight;
    fit.ranks = test::world();
    const sb::NeighborSampler usual(dataset.graph(), {.fanouts = fit.fanouts});
    sb::fit(network, dataset, sampler.value_or(usual), fit);
  }
};

/// fit() must throw on every rank, before any step, with a message that has `named`.
void check_refused(const sb::Dataset& dataset, RankSetup setup, const std::string& named,
                   const std::function<void(RankSetup&)>& change) {
  CAPTURE(named);
  bool stepped = false;
  setup.fit.on_step = [&](const sb::StepReport&) { stepped = true; };
  if (is_odd_rank()) change(setup);
  CHECK_FAILS(setup.run(dataset), "fit: rank 1 differs from rank 0 in its " + named);
  CHECK(!stepped);
}

TEST_CASE("fit names the option in which a rank differs") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  RankSetup setup;
  const auto check = [&](const std::string& named, const std::function<void(RankSetup&)>& change) {
    check_refused(dataset, setup, named, change);
  };
  check("optimizer (SGD against Adam)", [](RankSetup& s) { s.fit.optimizer = sb::SgdOptions(); });
  check("optimizer (AdamW against Adam)", [](RankSetup& s) { s.adam().decoupled = true; });
  check("learning rate (0.002 against 0.01)", [](RankSetup& s) { s.adam().lr = 0.002F; });
  check("beta1", [](RankSetup& s) { s.adam().beta1 = 0.8F; });
  check("beta2", [](RankSetup& s) { s.adam().beta2 = 0.99F; });
  check("epsilon", [](RankSetup& s) { s.adam().epsilon = 1e-6F; });
  check("weight decay", [](RankSetup& s) { s.adam().weight_decay = 0.1F; });
  check("clipping norm", [](RankSetup& s) { s.adam().clip_norm = 1; });
  check("learning rate's decay;", [](RankSetup& s) { s.fit.schedule.decay = sb::Decay::cosine; });
  check("learning rate's warm-up", [](RankSetup& s) { s.fit.schedule.warmup = 5; });
  check("learning rate's floor", [](RankSetup& s) { s.fit.schedule.floor = 0.1F; });
  check("learning rate's period", [](RankSetup& s) { s.fit.schedule.period = 5; });
  check("learning rate's gamma", [](RankSetup& s) { s.fit.schedule.gamma = 0.5F; });
  check("class weights;", [](RankSetup& s) { s.fit.class_weights = {1, 2, 3}; });
  check("keep_best", [](RankSetup& s) { s.fit.keep_best = !s.fit.keep_best; });
  check("transform (on against off)",
        [](RankSetup& s) { s.fit.transform.apply = [](const auto&, auto) {}; });

  check("model's layers[0].dropout (0.5 against 0)", [](RankSetup& s) { s.model.dropout = 0.5F; });
  check("model's layers[0].reduce (sum against mean)",
        [](RankSetup& s) { s.model.reduce = sb::Reduce::sum; });
  check("model's layers[0].normalize", [](RankSetup& s) { s.model.normalize = true; });
  check("model's layers[0].arch (gat against sage)",
        [](RankSetup& s) { s.model.arch = sb::Arch::gat; });
  check("model's number of inputs (2 against 1)", [](RankSetup& s) {
    s.model.embedding = 2;
    s.model.nodes = test::ToyDataset::nodes;
  });
  check("initial weights", [](RankSetup& s) { s.first_weight = 1; });

  setup.fit.optimizer = sb::SgdOptions();
  check("learning rate", [](RankSetup& s) { s.sgd().lr = 0.02F; });
  check("momentum", [](RankSetup& s) { s.sgd().momentum = 0.9F; });
  check("weight decay", [](RankSetup& s) { s.sgd().weight_decay = 0.1F; });
  check("clipping norm", [](RankSetup& s) { s.sgd().clip_norm = 1; });
}

TEST_CASE("fit refuses ranks whose samplers differ") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Graph& graph = dataset.graph();
  const auto check = [&](const sb::AnySampler& usual, const sb::AnySampler& odd) {
    check_refused(dataset, {.sampler = usual}, "sampler", [&](RankSetup& s) { s.sampler = odd; });
  };
  const sb::NeighborSampler uniform(graph, {.fanouts = {2, 3}});
  check(uniform, sb::NeighborSampler(graph, {.fanouts = {3, 2}}));
  check(uniform, sb::NeighborSampler(graph, {.fanouts = {2, 3}, .replace = true}));
  check(uniform, sb::LaborSampler(graph, {.fanouts = {2, 3}}));
  check(sb::LadiesSampler(graph, {.nodes = 40}), sb::LadiesSampler(graph, {.nodes = 80}));
  check(uniform, sb::SaintSampler(graph, {.batches = 3, .coverage = 5}));
}

TEST_CASE("fit refuses ranks whose data differ, in files of the same sizes") {
  const auto check = [](const std::string& named, const char* file, auto value,
                        const sb::Extents& shape) {
    const test::ToyDataset folder;
    auto values = sb::load_npy<decltype(value)>(folder / file);
    if (is_odd_rank()) values.back() = value;
    sb::save_npy(folder / file, values, shape);
    check_refused(sb::Dataset::open(folder.path()), {}, named, [](RankSetup&) {});
  };
  constexpr std::size_t nodes = test::ToyDataset::nodes;
  check("features;", "features.npy", 0.5F, {nodes, 6});
  check("labels", "labels.npy", std::int64_t{0}, {nodes});
  check("edges", "edge_index.npy", std::uint64_t{0}, {2, (nodes - 2) * test::ToyDataset::degree});
  check("training nodes", "train_idx.npy", std::int64_t{298}, {150});
  check("validation nodes", "val_idx.npy", std::int64_t{80}, {70});
  check("test nodes", "test_idx.npy", std::int64_t{0}, {80});
}

TEST_CASE("fit refuses ranks that resume different runs") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  RankSetup first;
  RankSetup setup;
  first.fit.on_checkpoint = [&](const sb::TrainingState& state) {
    setup.fit.resume = std::make_shared<sb::TrainingState>(state);
  };
  first.run(dataset);
  setup.fit.steps = 2;
  const auto check = [&](const std::string& named,
                         const std::function<void(sb::TrainingState&)>& change) {
    check_refused(dataset, setup, named, [&](RankSetup& s) { s.change_resumed(change); });
  };
  check_refused(dataset, setup, "run to resume", [](RankSetup& s) { s.fit.resume.reset(); });
  check("resumed weights", [](sb::TrainingState& state) { state.parameters[0] += 1; });
  check("resumed optimizer's mean",
        [](sb::TrainingState& state) { state.optimizer.arrays.at("mean")[0] += 1; });

  setup.first_weight = is_odd_rank() ? 1 : 0;  // The resumed weights replace it.
  CHECK_NOTHROW(setup.run(dataset));
}

TEST_CASE("Ranks may differ in what changes no result") {
  const test::ToyDataset folder;
  RankSetup setup;
  if (is_odd_rank()) {
    setup.threads = 2;
    setup.fit.workers = 0;
    setup.fit.storage.cache = sb::Caching::lru;
    setup.model.checkpointing = true;
  }
  CHECK_NOTHROW(setup.run(sb::Dataset::open(folder.path())));
}

TEST_CASE("Ranks compare a GraphSage's options, its precision and its scaling") {
  const auto compare = [](auto& ctx, float dropout) {
    const sb::GraphSage model(ctx, {.in = 2, .hidden = 2, .classes = 2, .dropout = dropout});
    sb::detail::SharedSettings settings;
    add_model(settings, model, false);
    settings.check(test::world(), "fit");
  };
  sb::Context<sb::Cpu> ctx({.threads = 1});
  CHECK_FAILS(compare(ctx, is_odd_rank() ? 0.2F : 0.1F), "dropout (0.2 against 0.1)");
  ctx.data_record().inputs = {{0, 0}, {1, is_odd_rank() ? 2.F : 1.F}};
  CHECK_FAILS(compare(ctx, 0), "input scaling");
  sb::Context<sb::Cpu, sb::fp16> half(
      {.threads = 1, .loss_scaling = {.initial = is_odd_rank() ? 8.F : 4.F}});
  CHECK_FAILS(compare(half, 0), "loss scale (8 against 4)");
  CHECK_FAILS(is_odd_rank() ? compare(half, 0) : compare(ctx, 0), "precision");
}

TEST_CASE("A setting that only some ranks add is named") {
  sb::detail::SharedSettings settings;
  settings.add("size", 3);
  CHECK_NOTHROW(settings.check(test::world(), "job"));
  if (is_odd_rank()) settings.add("colour", "red");
  CHECK_FAILS(settings.check(test::world(), "job"), "job: rank 1 differs", "in its colour; give");
}

TEST_CASE("Replicas notice ranks that step at different rates") {
  const auto steps_until_refused = [](int change_at) {
    sb::Context<sb::Cpu> ctx({.threads = 1});
    const sb::Linear layer(ctx, {.in = 8, .out = 8});
    sb::Sgd sgd(ctx, {.lr = 0.01F});
    sb::Replicas replicas(ctx, test::world());
    int steps = 0;
    const std::string message = test::error_of([&] {
      for (; steps < 20; ++steps) {
        if (is_odd_rank() && steps == change_at) sgd.set_lr(0.02F);
        for (float& gradient : ctx.gradients()) gradient = 1;
        replicas.sum_gradients();
        sgd.step();
      }
    });
    if (steps < 20) CHECK(test::lacking(message, {"rank 1", "learning rate"}) == test::nothing);
    return steps;
  };
  CHECK(steps_until_refused(0) == 1);
  CHECK(steps_until_refused(9) == 16);
  CHECK(steps_until_refused(20) == 20);
}

TEST_CASE("An embedding names the setting in which a rank differs") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto make = [&](const sb::SparseOptimizer& odd) {
    return sb::Embedding(ctx, {9, 2, is_odd_rank() ? odd : sb::SparseAdam()},
                         {.ranks = test::world()});
  };
  CHECK_FAILS(make(sb::SparseSgd()), "optimizer (SparseSgd against SparseAdam)");
  CHECK_FAILS(make(sb::SparseAdam{.lr = 0.5F}), "learning rate (0.5 against 0.01)");
  CHECK_FAILS(make(sb::SparseAdam{.beta2 = 0.5F}), "beta2 (0.5 against 0.999)");

  sb::Embedding table = make(sb::SparseAdam());
  if (is_odd_rank()) table.set_lr(0.5F);
  CHECK_FAILS(table.step(), "Embedding::step: rank 1", "learning rate (0.5 against 0.01)");
  table.set_lr(0.5F);
  CHECK_NOTHROW(table.step());
}

TEST_CASE("Embeddings, and tables in shared memory, may be dropped in any order") {
  const sb::Ranks& world = test::world();
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto drop_two = [&](const auto& make) {
    std::optional first(make());
    std::optional second(make());
    (is_odd_rank() ? second : first).reset();
    CHECK(all_reduce(world, 1) == world.size());  // No drop has waited for another rank.
  };
  drop_two([&] { return sb::Embedding(ctx, {9, 2}, {.ranks = world}); });
  drop_two([&] {
    return sb::ShardedTable::zeros(ctx.budget(), world, sb::DType::int8, {1},
                                   sb::Ownership::ranges(9, world.size()),
                                   {.layout = sb::ShardLayout::chunked});
  });
}

}  // namespace
