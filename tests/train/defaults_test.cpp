// What fit() does with no options, on data that is badly scaled or has a rare class.

#include <sagebrush/data/import.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/import_weights.hpp>
#include <sagebrush/train/recorder.hpp>

#include "support/array_folder.hpp"

namespace {

using DefaultContext = sb::Context<sb::Cpu>;
constexpr std::size_t default_nodes = 400;
constexpr sb::AdamOptions brisk_adam{.lr = 0.01F};  // These graphs have few steps in an epoch.

/// Node v has class v % 3, which raises that channel. `unit` and `level` then spoil the scale.
template <class T>
test::ArrayFolder three_classes(const sb::Extents& shape, float level, float unit) {
  test::Random random(1);
  const sb::Layout row = sb::Layout::of(default_nodes, shape);
  std::vector<T> features(row.size());
  std::vector<sb::Label> labels(default_nodes);
  for (std::size_t i = 0; i < features.size(); ++i) {
    const std::size_t v = i / row.row_size();
    labels[v] = static_cast<sb::Label>(v % 3);
    const float signal = i / row.positions() % row.channels == v % 3 ? 4 : 0;
    features[i] = static_cast<T>(level + (unit * (signal + test::bell(random))));
  }
  return {features, shape, labels};
}

test::ArrayFolder prices() {
  test::Random random(2);
  const std::vector<float> features = random.reals(2 * default_nodes);
  std::vector<float> targets;
  for (std::size_t v = 0; v < default_nodes; ++v) {
    targets.push_back(300'000.25F + (50'000 * features[2 * v]));
    targets.push_back(1e-3F * features[(2 * v) + 1]);
  }
  return {features, {2}, targets};
}

sb::GraphSageOptions small_model_for(const sb::Dataset& dataset) {
  return {.in = dataset.features().row_shape()[0], .hidden = 8, .classes = dataset.classes()};
}

template <class M>
std::vector<float> inferred(const M& model, const sb::Dataset& dataset,
                            const sb::InferOptions& options = {}) {
  const test::TempDir folder;
  sb::infer(model, dataset, dataset.test(), folder / "out.npy", options);
  return sb::load_npy<float>(folder / "out.npy");
}

/// The test nodes' outputs, from a hand-written loop.
template <class M>
std::vector<float> called_directly(const M& model, const sb::Dataset& dataset,
                                   const sb::Transform& transform = {}) {
  sb::Loader loader(model.context(), sb::NeighborSampler(dataset.graph(), {.fanouts = {-1, -1}}),
                    dataset.features(), dataset.labels(), dataset.test(),
                    {.batch_size = default_nodes, .shuffle = false, .transform = transform});
  std::vector<float> outputs;
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(model.context(), sb::Mode::evaluate);
    outputs = model(tape.input(batch), batch.blocks).to_floats();
  }
  return outputs;
}

/// A model of a user's, which restores its targets in its last layer.
struct BodyAndHead {
  using Tensor = sb::Tensor<DefaultContext>;
  DefaultContext& ctx;
  sb::SageLayer<DefaultContext> first{ctx, {.in = 2, .out = 8}};
  sb::SageLayer<DefaultContext> second{ctx, {.in = 8, .out = 2}};

  DefaultContext& context() const { return ctx; }
  static std::size_t depth() { return 2; }
  static std::optional<sb::Reduce> neighbor_reduce(std::size_t) { return sb::Reduce::mean; }
  Tensor apply_layer(std::size_t layer, const Tensor& x, const sb::Block& block) const {
    return layer == 0 ? first(x, block, {.relu = true}) : restore_targets(second(x, block));
  }
  Tensor operator()(const Tensor& x, std::span<const sb::Block> blocks) const {
    return apply_layer(1, apply_layer(0, x, blocks[0]), blocks[1]);
  }
};

bool scales_inputs(const sb::Weights& weights) {
  return weights.contains("sagebrush.standardization.mean");
}

}  // namespace

TEST_CASE("Import keeps uint16 rows, and a model learns from them") {
  // The values lie on both sides of 32,768.
  const test::ArrayFolder raw = three_classes<std::uint16_t>({3, 2, 2}, 30'000, 3000);
  const test::TempDir dir;
  sb::import_dataset(raw.path(), dir / "out", {.order = sb::NodeOrder::rcm});
  const sb::Dataset dataset = sb::Dataset::open(dir / "out");
  CHECK(dataset.features().dtype() == sb::DType::uint16);
  std::vector<sb::NodeId> nodes(default_nodes);
  std::iota(nodes.begin(), nodes.end(), 0);
  CHECK((dataset.features().gather<float>(nodes) == sb::load_npy<float>(raw / "features.npy")));

  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  CHECK(sb::fit(model, dataset, {.optimizer = brisk_adam}).test_accuracy.value_or(0) > 0.95);
  sb::save_model(dir / "model", model);
  CHECK(sb::SavedModel::open(dir / "model").weights.schema == dataset.schema());
  CHECK_FAILS(sb::import_dataset(raw.path(), dir / "no", {.dtype = sb::DType::uint16}),
              "cannot convert to uint16");
}

TEST_CASE("Badly scaled features are learnt as they are stored") {
  const auto accuracy = [](const test::ArrayFolder& folder, bool auto_scale = true) {
    const sb::Dataset dataset = folder.open();
    DefaultContext ctx({.threads = 1});
    const sb::GraphSage model(ctx, small_model_for(dataset));
    return sb::fit(model, dataset, {.optimizer = brisk_adam, .auto_scale = auto_scale})
        .test_accuracy.value_or(0);
  };
  CHECK(accuracy(three_classes<std::int16_t>({3, 2, 2}, 5000, 30)) > 0.95);
  CHECK(accuracy(three_classes<std::uint8_t>({3, 2, 2}, 120, 5)) > 0.95);
  CHECK(accuracy(three_classes<float>({3}, 0, 1e-5F)) > 0.95);
  const test::ArrayFolder times = three_classes<float>({3}, 1.7e9F, 86'400);
  CHECK(accuracy(times) > 0.95);
  CHECK(accuracy(times, false) < 0.5);
}

TEST_CASE("Well scaled features, flags and word counts are left alone") {
  test::Random random(4);
  const auto scaling_of = [&](float last_level) {
    std::vector<float> rows;
    for (std::size_t v = 0; v < default_nodes; ++v) {
      const float count = v % 10 == 0 ? static_cast<float>(1 + random.below(9)) : 0;
      rows.insert(rows.end(),
                  {static_cast<float>(v % 2), count, count / 500, last_level + test::bell(random)});
    }
    const test::ArrayFolder folder(rows, {4}, std::vector<sb::Label>(default_nodes));
    const sb::Dataset dataset = folder.open();
    DefaultContext ctx({.threads = 1});
    const sb::GraphSage model(ctx, small_model_for(dataset));
    sb::fit(model, dataset, {.steps = 1, .evaluate = false});
    return sb::weights_of(model);
  };
  CHECK_FALSE(scales_inputs(scaling_of(0.5F)));
  const sb::Weights mixed = scaling_of(2000);
  const std::vector<float>& mean = mixed.at("sagebrush.standardization.mean").values;
  const std::vector<float>& deviation = mixed.at("sagebrush.standardization.deviation").values;
  CHECK(std::vector(mean.begin(), mean.end() - 1) == std::vector<float>{0, 0, 0});
  CHECK(std::vector(deviation.begin(), deviation.end() - 1) == std::vector<float>{1, 1, 1});
  CHECK(std::abs(mean.back() - 2000) < 0.3);
}

TEST_CASE("Outliers do not decide a scaling, and are named") {
  test::Random random(4);
  std::vector<float> rows;
  std::vector<float> targets;
  for (std::size_t v = 0; v < default_nodes; ++v) {
    rows.push_back(v % 50 == 7 ? -9999 : 40 + (2 * test::bell(random)));
    targets.push_back(v == 9 ? 1e6F : test::bell(random));
  }
  const test::ArrayFolder folder(rows, {1}, targets);
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  const sb::FitResult result = sb::fit(model, dataset, {.steps = 1, .evaluate = false});
  const sb::Weights weights = sb::weights_of(model);
  CHECK(std::abs(weights.at("sagebrush.standardization.mean").values[0] - 40) < 0.5);
  CHECK(std::abs(weights.at("sagebrush.standardization.deviation").values[0] - 2) < 0.5);
  CHECK_FALSE(weights.contains("sagebrush.target_scaling.mean"));
  REQUIRE(result.warnings.size() == 2);
  CHECK(test::lacking(result.warnings[0], {"feature channel 0", "-9999"}) == test::nothing);
  CHECK(test::lacking(result.warnings[1], {"target 0", "1e+06"}) == test::nothing);
}

TEST_CASE(
    "A bag of words of 0 and 255, and weights that are counts, train as if they were near 1") {
  const auto outputs = [](float word, float weight) {
    test::Random random(4);
    std::vector<float> rows(20 * default_nodes);
    std::vector<sb::Label> labels(default_nodes);
    for (std::size_t v = 0; v < default_nodes; ++v) {
      labels[v] = static_cast<sb::Label>(v % 2);
      rows[(20 * v) + (v % 2) + (2 * random.below(v < 240 ? 8 : 10))] = word;  // Some are unseen.
    }
    const test::ArrayFolder folder(rows, {20}, labels);
    sb::save_npy(folder / "edge_weight.npy", std::vector(3 * (default_nodes - 1), weight));
    const sb::Dataset dataset = folder.open();
    DefaultContext ctx({.threads = 1});
    const sb::GraphSage model(ctx, small_model_for(dataset));
    sb::fit(model, dataset, {.epochs = 1});
    sb::save_model(folder / "model", model);
    sb::export_weights(sb::SavedModel::open(folder / "model"), sb::Library::tgraphx,
                       folder / "theirs");
    DefaultContext other({.threads = 1});
    const auto back = sb::import_weights(sb::read_safetensors(folder / "theirs")).rebuild(other);
    CHECK(test::relative_error(inferred(back, dataset), inferred(model, dataset)) < 1e-5);
    std::vector<float> logits = inferred(model, dataset);
    test::fs::remove(folder / "edge_weight.npy");
    if (weight != 1) CHECK_FAILS(inferred(model, folder.open()), "no edge weights", "near 500");
    return logits;
  };
  CHECK(test::relative_error(outputs(255, 500), outputs(1, 1)) < 1e-4);
}

TEST_CASE("A model's input scaling is applied once, by every path") {
  const test::ArrayFolder folder = three_classes<std::int16_t>({3, 2, 2}, 5000, 30);
  const sb::Dataset dataset = folder.open();
  const auto scaling = sb::Standardization::of(dataset.features(), dataset.train());
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  sb::fit(model, dataset, {.epochs = 2, .transform = scaling.transform()});
  sb::save_model(folder / "model", model, {.standardization = scaling});
  const auto saved = sb::SavedModel::open(folder / "model");
  CHECK(saved.info.standardization.mean == scaling.mean);

  // The oracle has the same weights and no scaling, and reads rows that the test has scaled.
  std::vector<float> by_hand = sb::load_npy<float>(folder / "features.npy");
  for (std::size_t i = 0; i < by_hand.size(); ++i)
    by_hand[i] = (by_hand[i] - scaling.mean[i / 4 % 3]) / scaling.deviation[i / 4 % 3];
  const test::ArrayFolder scaled(by_hand, {3, 2, 2}, test::vector_of(dataset.labels()));
  DefaultContext plain({.threads = 1});
  const sb::GraphSage oracle(plain, small_model_for(dataset));
  std::copy(ctx.parameters().begin(), ctx.parameters().end(), plain.parameters().begin());
  const std::vector<float> expected = called_directly(oracle, scaled.open());

  DefaultContext other({.threads = 1});
  const auto rebuilt = saved.rebuild(other);
  const sb::Transform wrapped{
      [inner = scaling.transform()](const sb::LoadedRow& row, std::span<float> out) {
        inner.apply(row, out);
      }};
  for (const sb::Transform& transform : {sb::Transform(), scaling.transform(), wrapped}) {
    CHECK(test::relative_error(inferred(rebuilt, dataset, {.transform = transform}), expected) <
          1e-5);
    CHECK(test::relative_error(called_directly(rebuilt, dataset, transform), expected) < 1e-5);
  }
  CHECK(test::relative_error(inferred(saved.rebuild(ctx), dataset), expected) < 1e-5);

  DefaultContext fresh({.threads = 1});
  const sb::GraphSage loaded(fresh, small_model_for(dataset));
  sb::load_weights(loaded, saved.weights);
  CHECK(test::relative_error(inferred(loaded, dataset), expected) < 1e-5);

  sb::fit(oracle, scaled.open(), {.steps = 1, .evaluate = false});
  CHECK_FAILS(saved.rebuild(plain), "another model in the same context");
}

TEST_CASE("Regression targets are scaled for training, and come back in their own units") {
  const test::ArrayFolder folder = prices();
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  const sb::FitResult result = sb::fit(model, dataset, {.epochs = 30, .optimizer = brisk_adam});
  const std::vector<float> outputs = inferred(model, dataset);
  std::array<double, 2> squares{};
  for (std::size_t i = 0; i < outputs.size(); ++i)
    squares.at(i % 2) += std::pow(outputs[i] - dataset.targets()[dataset.test()[i / 2]][i % 2], 2);
  const auto count = static_cast<double>(dataset.test().size());
  CHECK(std::sqrt(squares[0] / count) < 5'000);
  CHECK(std::sqrt(squares[1] / count) < 1e-4);
  const double loss = result.test.value_or(sb::Evaluation()).loss;
  CHECK(std::abs((loss / ((squares[0] + squares[1]) / count / 2)) - 1) < 1e-3);
  CHECK(result.test_baseline.value_or(sb::Evaluation()).loss > 20 * loss);
  CHECK(result.warnings.empty());
  CHECK(ctx.budget().peak() < sb::MiB(64));  // Whatever a trial evaluation has held back.
  CHECK(test::relative_error(called_directly(model, dataset), outputs) < 1e-6);

  sb::save_model(folder / "model", model);
  const auto saved = sb::SavedModel::open(folder / "model");
  CHECK(saved.info.task == sb::Task::regression);
  DefaultContext other({.threads = 1});
  CHECK(test::relative_error(called_directly(saved.rebuild(other), dataset), outputs) < 1e-6);
}

TEST_CASE("Targets are restored once for a model of one's own, also one that is loaded in parts") {
  const test::ArrayFolder folder = prices();
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const BodyAndHead model{ctx};
  sb::fit(model, dataset, {.optimizer = brisk_adam});
  const std::vector<float> outputs = inferred(model, dataset);
  CHECK(std::abs(outputs[0] - dataset.targets()[dataset.test()[0]][0]) < 30'000);
  CHECK(test::relative_error(called_directly(model, dataset), outputs) < 1e-6);

  sb::save_weights(folder / "first", sb::weights_of(model.first));
  DefaultContext other({.seed = 1, .threads = 1});
  const BodyAndHead copy{other};
  sb::load_weights(copy.first, sb::SavedModel::open(folder / "first").weights);
  CHECK(std::abs(inferred(copy, dataset)[0]) < 100);  // Its head is new, so nothing is restored.
  sb::load_weights(copy.second, sb::weights_of(model.second));
  CHECK(inferred(copy, dataset) == outputs);
}

TEST_CASE("A built-in model restores its targets after training with control variates") {
  const test::ArrayFolder folder = prices();
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  sb::fit(sb::ControlVariates(model, dataset), dataset, {.epochs = 1});
  const std::vector<float> outputs = called_directly(model, dataset);
  CHECK(outputs[0] > 100'000);
  CHECK(test::relative_error(outputs, inferred(model, dataset)) < 1e-6);
}

TEST_CASE("fit keeps the scaling that a hand-written loop trained with") {
  const test::ArrayFolder folder = three_classes<float>({3}, 20, 1);
  const sb::Dataset dataset = folder.open();
  const auto scaling = sb::Standardization::of(dataset.features(), dataset.train());
  const bool standardizes = GENERATE(false, true);
  const sb::Transform transform = standardizes ? scaling.transform() : sb::Transform();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  {
    sb::Adam adam(ctx, brisk_adam);
    sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {}), dataset.features(),
                      dataset.labels(), dataset.train(), {.transform = transform});
    for (const sb::Batch& batch : loader.epoch(0)) {
      sb::Tape tape(ctx);
      tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
      adam.step();
    }
  }
  const std::vector<float> before = called_directly(model, dataset, transform);
  if (standardizes) {
    sb::save_model(folder / "model", model, {.standardization = scaling});
    const auto rebuilt = sb::SavedModel::open(folder / "model").rebuild(ctx);
    CHECK(test::relative_error(inferred(rebuilt, dataset), before) < 1e-5);
  }
  sb::fit(model, dataset,
          {.epochs = 1, .optimizer = sb::SgdOptions{.lr = 0}, .transform = transform});
  CHECK(test::relative_error(inferred(model, dataset), before) < 1e-5);
}

TEST_CASE("Badly scaled edge features are scaled too") {
  const test::ArrayFolder folder = three_classes<float>({3}, 0, 0.3F);
  std::vector<float> times = test::Random(1).reals(3 * (default_nodes - 1));
  for (float& time : times) time = 1.7e9F + (1e7F * time);
  sb::save_npy(folder / "edge_features.npy", times, {times.size(), 1});
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::TensorGraphSage model(ctx,
                                  {.shape = {3}, .hidden = 8, .classes = 3, .edge_shape = {1}});
  CHECK(sb::fit(model, dataset, {.epochs = 20, .optimizer = brisk_adam}).test_accuracy > 0.9);
}

TEST_CASE("A model with scaling goes to PyG's and TGraphX's names and back") {
  const test::ArrayFolder folder =
      GENERATE(true, false) ? prices() : three_classes<float>({3}, 700, 30);
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  sb::fit(model, dataset, {.epochs = 1});
  sb::save_model(folder / "model", model);
  for (const sb::Library library : {sb::Library::pyg, sb::Library::tgraphx}) {
    const std::string module =
        sb::export_weights(sb::SavedModel::open(folder / "model"), library, folder / "theirs");
    CHECK(test::lacking(module, {"BatchNorm", ".eval()"}) == test::nothing);
    DefaultContext other({.threads = 1});
    const auto back = sb::import_weights(sb::read_safetensors(folder / "theirs")).rebuild(other);
    CHECK(test::relative_error(inferred(back, dataset), inferred(model, dataset)) < 1e-5);
  }
}

TEST_CASE("A rare class is found, and a run that misses it says so") {
  test::Random random(6);
  std::vector<float> features;
  std::vector<sb::Label> labels;
  for (std::size_t v = 0; v < 2000; ++v) {
    labels.push_back(v % 50 == 0 ? 1 : 0);
    features.push_back(test::bell(random) + (v % 50 == 0 ? 2.5F : 0));
  }
  const test::ArrayFolder folder(features, {1}, labels);
  const sb::Dataset dataset = folder.open();
  const auto run = [&](sb::FitOptions options) {
    DefaultContext ctx({.threads = 1});
    options.epochs = 4;
    options.optimizer = brisk_adam;
    return sb::fit(sb::GraphSage(ctx, small_model_for(dataset)), dataset, options);
  };

  sb::Recorder recorder({.report = folder / "report.html"});
  const sb::FitResult found = run({.recorder = &recorder});
  const sb::Evaluation scores = found.test.value_or(sb::Evaluation());
  const sb::Evaluation guess = found.test_baseline.value_or(sb::Evaluation());
  CHECK(found.metric == sb::Metric::macro_f1);
  CHECK(found.warnings.empty());
  REQUIRE(scores.classes.size() == 2);
  const sb::ClassCounts rare = scores.classes[1];
  CHECK(rare.nodes == 8);
  CHECK(rare.correct >= 2);
  const std::size_t false_alarms = rare.predicted - rare.correct;
  CHECK(scores.confusion ==
        std::vector{392 - false_alarms, false_alarms, 8 - rare.correct, rare.correct});
  CHECK(guess.accuracy == 0.98);
  CHECK(std::abs(guess.macro_f1 - (0.98 / 1.98)) < 1e-12);
  CHECK(test::lacking(test::read_file(folder / "report.html"),
                      {"Confusion matrix", "<th>recall</th>", "a constant guess has 49.5%"}) ==
        test::nothing);

  const sb::FitResult plain = run({.auto_balance = false});
  CHECK(plain.test.value_or(scores).classes[1].predicted < rare.predicted);

  const sb::FitResult missed = run({.class_weights = {1, 0}, .select = sb::Metric::accuracy});
  REQUIRE(missed.warnings.size() == 2);
  CHECK(test::lacking(missed.warnings[0], {"no better than always guessing", "0.98"}) ==
        test::nothing);
  CHECK(test::lacking(missed.warnings[1], {"never predicts the class \"1\"", "--class-weights"}) ==
        test::nothing);
}

TEST_CASE("The selected metric picks the best epoch, whose weights the model keeps") {
  const test::ArrayFolder folder = three_classes<float>({2}, 0, 0.5F);
  const sb::Dataset dataset = folder.open();
  DefaultContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, small_model_for(dataset));
  std::vector<double> losses;
  sb::FitOptions options{.optimizer = sb::AdamOptions{.lr = 0.3F}, .select = sb::Metric::loss};
  options.on_epoch = [&](const sb::EpochReport& epoch) {
    losses.push_back(epoch.val.value_or(sb::Evaluation()).loss);
  };
  const sb::FitResult result = sb::fit(model, dataset, options);
  const auto best = std::min_element(losses.begin(), losses.end());
  REQUIRE(best + 1 != losses.end());
  CHECK(losses.at(result.best_epoch) == *best);
  CHECK(sb::evaluate(model, dataset, dataset.val()).loss == *best);
  CHECK_FAILS(sb::fit(model, dataset, {.select = sb::Metric::roc_auc}), "roc_auc", "two classes");
}
