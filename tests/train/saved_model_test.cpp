#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/import_weights.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/paths.hpp"
#include "support/toy_dataset.hpp"

namespace {

using SavingContext = sb::Context<sb::Cpu>;

test::fs::path saved_version_1() {
  return test::fs::path(test::fixtures_folder) / "models" / "version1.safetensors";
}

}  // namespace

TEST_CASE("A saved GraphSage is rebuilt from its file alone, and its run resumes") {
  const test::ToyDataset folder({3, 2, 2});
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::GraphSageOptions shape{
      .in = 3, .hidden = 4, .classes = 3, .reduce = sb::Reduce::max, .head = true};
  SavingContext ctx({.seed = 1, .threads = 1});
  const sb::GraphSage model(ctx, shape);
  sb::FitOptions options{.fanouts = {2, 2}, .epochs = 2, .checkpoint_steps = 1};
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    if (state.steps == 4)
      sb::save_checkpoint(folder / "run", model, state, {.notes = {{"a", "b"}}});
  };
  const sb::FitResult whole = sb::fit(model, dataset, options);
  sb::save_model(folder / "last", model);

  SavingContext other({.seed = 2, .threads = 1});
  const auto rebuilt = sb::SavedModel::open(folder / "last").rebuild(other);
  CHECK(test::vector_of(other.parameters()) == test::vector_of(ctx.parameters()));
  CHECK(rebuilt.options().reduce == sb::Reduce::max);
  CHECK(rebuilt.options().head);

  const auto run = sb::SavedModel::open(folder / "run");
  CHECK(run.info.notes.at("a") == "b");
  CHECK(run.weights == sb::weights_of(model, run.training->best_parameters));
  CHECK(run.weights != sb::weights_of(model, run.training->parameters));
  SavingContext again({.seed = 1, .threads = 1});
  const sb::FitResult rest = sb::fit(sb::GraphSage(again, shape), dataset,
                                     {.fanouts = {2, 2}, .epochs = 2, .resume = run.training});
  CHECK(test::vector_of(again.parameters()) == test::vector_of(ctx.parameters()));
  CHECK(rest.test_accuracy == whole.test_accuracy);
}

TEST_CASE("Any model's weights load by name, all of them or none") {
  const test::TempDir folder;
  SavingContext ctx({.threads = 1});
  const sb::Linear first(ctx, {.in = 3, .out = 2});
  const sb::Linear second(ctx, {.in = 3, .out = 2});
  sb::save_model(folder / "f", first);
  const auto saved = sb::SavedModel::open(folder / "f");
  CHECK_FAILS(saved.architecture(), "custom model");

  const sb::Weights before = sb::weights_of(second);
  sb::Weights wrong = saved.weights;
  wrong["extra"] = {};
  CHECK_FAILS(sb::load_weights(second, wrong), "no \"extra\"");
  wrong["weight"].shape = {3, 2};
  CHECK_FAILS(sb::load_weights(second, wrong), "\"weight\"", "[3, 2]", "[2, 3]");
  wrong.erase("bias");
  CHECK_FAILS(sb::load_weights(second, wrong), "no \"bias\"");
  CHECK(sb::weights_of(second) == before);
  sb::load_weights(second, saved.weights);
  CHECK(test::vector_of(second.weight().values().flat()) ==
        test::vector_of(first.weight().values().flat()));
}

TEST_CASE("A saved model of version 1 opens") {
  const auto saved = sb::SavedModel::open(saved_version_1());
  CHECK(saved.architecture() ==
        sb::TensorGraphSageOptions{
            .shape = {5}, .hidden = 4, .classes = 3, .reduce = sb::Reduce::sum});
  CHECK(saved.weights.size() == 6 + 2);  // With the mean and the deviation.
  CHECK(saved.info.standardization.deviation.size() == 5);
  CHECK(saved.training->steps == 3);
  CHECK(saved.training->optimizer.arrays.at("square").size() == 71);
  CHECK(saved.training->optimizer.numbers.contains("loss_scale"));
}

TEST_CASE("A saved model that is damaged or newer is refused") {
  const sb::Safetensors intact = sb::read_safetensors(saved_version_1());
  sb::Safetensors file = intact;
  file.metadata["sagebrush.version"] = "2";
  CHECK_FAILS(sb::SavedModel::of(file), "version1.safetensors", "version 2", "newer");

  const test::TempDir folder;
  const std::string bytes = test::read_file(saved_version_1());
  for (std::size_t at = 0; at < bytes.size(); at += 97) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    CHECK_THROWS_AS(sb::SavedModel::open(test::write_file(folder / "f", damaged)), sb::Error);
  }

  const auto with = [&](const char* key, const nlohmann::json& value) {
    sb::Safetensors edited = intact;
    auto description = nlohmann::json::parse(edited.metadata["sagebrush.model"]);
    description[key] = value;
    edited.metadata["sagebrush.model"] = description.dump();
    edited.metadata["sagebrush.checksum"] =
        sb::detail::saved::checksum(sb::detail::views_of(edited.tensors), edited.metadata);
    return sb::SavedModel::of(edited);
  };
  CHECK_FAILS(with("task", 3), "malformed");
  CHECK_FAILS(with("task", "ranking"), "task = \"ranking\"", "newer");
  // What lies outside the spec does not decide the outputs, so a later release may add to it.
  CHECK(with("trained_on", "a later release").spec() == sb::SavedModel::of(intact).spec());
}

TEST_CASE("Weights that have no counterpart are neither imported nor exported") {
  const sb::FloatArray matrix{{1, 1}, {1}};
  sb::Safetensors file{"f", {{"convs.0.lin_l.weight", matrix}}};
  CHECK_FAILS(sb::import_weights({"f"}), "neither PyG's");
  CHECK_FAILS(sb::import_weights(file), "no matrix");
  file.tensors["convs.0.lin_r.weight"] = matrix;
  sb::SavedModel model = sb::import_weights(file, {.reduce = sb::Reduce::max});
  file.tensors["convs.0.lin.weight"] = matrix;  // SAGEConv's, with project=True.
  CHECK_FAILS(sb::import_weights(file), "GraphSAGE has no counterpart", "convs.0.lin.weight");
  file.tensors.erase("convs.0.lin.weight");
  file.tensors["norms.0.weight"] = matrix;
  CHECK_FAILS(sb::import_weights(file), "norms.0.weight");

  const test::TempDir folder;
  CHECK_FAILS(sb::export_weights(model, sb::Library::tgraphx, folder / "f"), "maximum before");
  model.info.edge_weights = true;
  CHECK_FAILS(sb::export_weights(model, sb::Library::pyg, folder / "f"), "edge weights");
}

TEST_CASE("Checkpoints follow the clock, and short epochs go without") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto steps_saved = [&](sb::FitOptions options) {
    SavingContext ctx({.threads = 1});
    std::vector<std::size_t> steps;
    options.fanouts = {1, 1};
    options.epochs = 3;
    options.evaluate = false;
    options.on_checkpoint = [&](const sb::TrainingState& state) { steps.push_back(state.steps); };
    sb::fit(sb::GraphSage(ctx, {.in = 6, .hidden = 2, .classes = 3}), dataset, options);
    return steps;
  };
  CHECK(steps_saved({.checkpoint_seconds = 1e-9}).size() == 9);
  CHECK(steps_saved({.checkpoint_seconds = 1e9}) == std::vector<std::size_t>{3, 6, 9});
  CHECK(steps_saved({.checkpoint_share = 0}) == std::vector<std::size_t>{3, 9});
  CHECK(steps_saved({.checkpoint_steps = 6, .checkpoint_share = 0}) ==
        std::vector<std::size_t>{3, 6, 9});
}
