// BatchNorm and GIN. tests/fixtures/make_gin_fixtures.py wrote down what PyTorch and PyG give.

#include <functional>
#include <numeric>
#include <sagebrush/io/safetensors.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/nn/gin_layer.hpp>
#include <sagebrush/nn/products.hpp>
#include <sagebrush/train/model_weights.hpp>

#include "graph_layers.hpp"
#include "layered_batch.hpp"
#include "support/paths.hpp"

namespace {

using GinHost = sb::Context<sb::Cpu>;

/// The tensors of the fixture whose names start with `prefix`.
sb::Weights gin_fixture(const std::string& prefix) {
  static const sb::Weights all =
      sb::read_safetensors(std::filesystem::path(test::fixtures_folder) / "models/gin.safetensors")
          .tensors;
  sb::Weights found;
  for (const auto& [key, array] : all) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = array;
  }
  return found;
}

/// The fixture's graph, with its first `destinations` nodes as the destinations.
sb::Block gin_block(std::size_t destinations) {
  static constexpr std::array<sb::EdgeId, 7> offsets = {0, 4, 4, 7, 8, 10, 11};
  static constexpr std::array<sb::NodeId, 11> sources = {1, 4, 4, 5, 2, 0, 3, 5, 0, 4, 1};
  return {6,
          {std::span(offsets).first(destinations + 1),
           std::span(sources).first(offsets.at(destinations))}};
}

template <class Ctx, class Module, class... Blocks>
void check_gin_case(const std::string& name, Ctx& ctx, const Module& module, const sb::Grid& grid,
                    const Blocks&... blocks) {
  INFO(name);
  const double tolerance = sizeof(typename Ctx::Scalar) == 2 ? 2e-2 : 2e-5;
  const sb::Weights given = gin_fixture(name + "/");
  const auto check = [&](std::vector<float> ours, const std::string& key) {
    INFO(key);
    // A bias before a batch norm has a gradient of 0, up to rounding. The last value sets a scale.
    std::vector<float> theirs = given.at(key).values;
    ours.push_back(1);
    theirs.push_back(1);
    CHECK(test::relative_error(ours, theirs) < tolerance);
  };
  sb::load_weights(module, gin_fixture(name + "/before/"));
  {
    sb::Tape tape(ctx);
    const auto x = tape.variable({6, 3, grid}, given.at("x").values);
    const auto y = module(x, blocks...);
    check(y.to_floats(), "y");
    tape.backward(y, given.at("dy").values);
    check(x.gradient(), "dx");
  }
  for (const auto& [key, parameter, shape] : module.named_parameters()) {
    CHECK(shape == given.at("after/" + key).shape);
    check(test::vector_of(parameter.values().flat()), "after/" + key);
    CHECK(parameter.is_trained() == given.contains("gradient/" + key));
    if (parameter.is_trained())
      check(test::vector_of(parameter.gradient().flat()), "gradient/" + key);
  }
  sb::Tape tape(ctx, sb::Mode::evaluate);
  check(module(tape.constant({6, 3, grid}, given.at("x").values), blocks...).to_floats(),
        "evaluated");
}

template <class Ctx>
void check_gin_layers() {
  Ctx ctx({.threads = 1, .loss_scaling = {.enabled = false}});
  check_gin_case("vectors", ctx, sb::BatchNorm(ctx, {3}), {});
  check_gin_case("images", ctx, sb::BatchNorm(ctx, {3}), {1, 2, 3});
  check_gin_case("volumes", ctx, sb::BatchNorm(ctx, {3, 0.125F, 0.25F}), {2, 1, 3});
  check_gin_case("gin_block", ctx,
                 sb::GinLayer(ctx, {.in = 3, .out = 2, .hidden = 5, .train_eps = true}), {},
                 gin_block(4));
  check_gin_case("gin_signals", ctx, sb::GinLayer(ctx, {.in = 3, .out = 4}), {1, 1, 3},
                 gin_block(6));
}

sb::ModelSpec small_gin(bool checkpointing = false, float dropout = 0) {
  return sb::ModelSpec::stack({.shape = {3},
                               .hidden = 5,
                               .classes = 2,
                               .dropout = dropout,
                               .checkpointing = checkpointing,
                               .arch = sb::Arch::gin});
}

}  // namespace

TEST_CASE("BatchNorm and GinLayer give PyTorch's outputs, gradients and running statistics") {
  check_gin_layers<GinHost>();
  check_gin_layers<sb::Context<sb::Cpu, sb::fp16>>();

  GinHost ctx({.threads = 1});
  const sb::Network model(ctx, small_gin());
  const std::array blocks = {gin_block(6), gin_block(6)};
  check_gin_case("stack", ctx, model, {}, std::span<const sb::Block>(blocks));
  CHECK(model.options().hidden == 5);
  const auto cancelled = model.named_parameters().at(2);
  CHECK(cancelled.name == "layers.0.nn.0.bias");
  CHECK(test::vector_of(cancelled.parameter.gradient().flat()) == std::vector<float>(5));
}

TEST_CASE("GinLayer gives the same for stored rows as for a tensor") {
  test::Random random(2);
  const sb::Layout layout{6, 3, {1, 1, GENERATE(1U, 4U)}};
  const test::LentRows lent(layout, random.reals(layout.size()));
  const sb::Block block = gin_block(GENERATE(4U, 6U));
  GinHost ctx({.threads = 1});
  ctx.data_record().edge_weights = {{0}, {4}};
  const sb::GinLayer gin(ctx, {.in = 3, .out = 4, .eps = 0.5F, .train_eps = true});
  const auto run = [&](bool copies) {
    ctx.clear_gradients();
    sb::Tape tape(ctx);
    const auto x = tape.input(lent.rows());
    if (copies) x.values();
    const auto y = gin(x, block);
    std::vector<float> all = y.to_floats();
    tape.backward(y, all);
    all.insert(all.end(), ctx.gradients().begin(), ctx.gradients().end());
    return all;
  };
  const std::vector<float> stored = run(false);
  CHECK(test::relative_error(stored, run(true)) < 1e-5);
}

TEST_CASE("Checkpointing changes no bit of a GIN's gradients or running statistics") {
  const test::LayeredBatch layered({40, 30, 20}, {0, 3}, 2);
  const auto step = [&](bool checkpointing) {
    GinHost ctx({.threads = 1});
    const sb::Network model(ctx, small_gin(checkpointing, 0.25F));
    sb::Tape tape(ctx);
    const sb::Batch& batch = layered.batch;
    tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
    CHECK(sb::weights_of(model).at("layers.0.nn.1.running_mean").values.front() != 0);
    return std::pair(test::vector_of(ctx.gradients()), test::vector_of(ctx.parameters()));
  };
  CHECK((step(false) == step(true)));
}

TEST_CASE("BatchNorm counts a batch's seeds, and uses its running statistics if they are few") {
  const std::size_t seeds = GENERATE(15U, 16U);
  const test::LayeredBatch layered({40, seeds}, {0, 1}, 2);
  GinHost ctx({.threads = 1});
  const sb::BatchNorm norm(ctx, {.channels = 1, .momentum = 1});
  sb::Tape tape(ctx);
  const auto x = tape.input(layered.batch);
  const std::vector<float> values = x.to_floats();
  const std::vector<float> y = norm(x).to_floats();
  const float mean = seeds < 16 ? 0 : std::accumulate(values.data(), &values[16], 0.0F) / 16;
  CHECK(std::abs(*norm.running_mean().values().data - mean) < 1e-6);
  const float variance = *norm.running_variance().values().data * (seeds < 16 ? 1 : 15.0F / 16);
  CHECK(std::abs(y.back() - ((values.back() - mean) / std::sqrt(variance + 1e-5F))) < 1e-5);
}

TEST_CASE("No optimizer changes running statistics or a fixed eps") {
  GinHost ctx({.threads = 1});
  const sb::GinLayer first(ctx, {.in = 3, .out = 4, .eps = 0.5F});
  const sb::GinLayer second(ctx, {.in = 4, .out = 2, .train_eps = true});
  const auto check = [&](auto optimizer) {
    std::fill(ctx.parameters().begin(), ctx.parameters().end(), 2.0F);
    optimizer.step();
    optimizer.step();
    for (const auto* layer : {&first, &second}) {
      for (const auto& [name, parameter, shape] : layer->named_parameters()) {
        INFO(name);
        const bool is_fixed =
            name.starts_with("nn.1.running") || (name == "eps" && layer == &first);
        const auto values = test::vector_of(parameter.values().flat());
        CHECK(std::count(values.begin(), values.end(), 2) == (is_fixed ? std::ssize(values) : 0));
      }
    }
  };
  check(sb::Sgd(ctx, {.momentum = 0.9F, .weight_decay = 0.1F}));
  check(sb::Adam(ctx, {.weight_decay = 0.1F}));
  check(sb::Adam(ctx, {.weight_decay = 0.1F, .decoupled = true}));
}

TEST_CASE("BatchNorm, GinLayer and the products refuse what they cannot compute") {
  GinHost ctx({.threads = 1});
  CHECK_FAILS(sb::BatchNorm(ctx, {.channels = 2, .epsilon = 0}), "epsilon");
  CHECK_FAILS(sb::BatchNorm(ctx, {.channels = 2, .momentum = 2}), "momentum");
  CHECK_FAILS(sb::GinLayer(ctx, {.in = 2, .out = 2, .eps = NAN}), "eps");
  sb::ModelSpec spec = small_gin();
  spec.layers.back().arch = sb::Arch::gcn;
  CHECK_FAILS(sb::Network(ctx, spec), "layer 1", "hidden width");
  const sb::BatchNorm norm(ctx, {.channels = 2});
  const sb::GinLayer gin(ctx, {.in = 2, .out = 2});
  sb::Tape tape(ctx);
  const auto x = tape.constant({6, 1}, std::vector<float>(6));
  CHECK_FAILS(norm(x), "BatchNorm", ".channels = 1");
  CHECK_FAILS(gin(x, gin_block(6)), "GinLayer", ".in = 1");
  CHECK_FAILS(x * norm.gain(), "not one number");
  CHECK_FAILS(x * destinations(x, gin_block(4)), "differ");
}
