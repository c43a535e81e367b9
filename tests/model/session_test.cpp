#include <algorithm>
#include <sagebrush/model/match_dataset.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/session.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/store/no_features.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/control_variates.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

namespace {

constexpr sb::SessionOptions seeded_session{.seed = 7, .threads = 1};

sb::FitOptions short_session_run(std::size_t epochs = 2) {
  return {.fanouts = {3, 3}, .batch_size = 500, .epochs = epochs, .workers = 1};
}

std::vector<float> predicted_by(const sb::Session& session, const sb::Dataset& dataset) {
  const test::TempDir folder;
  session.predict(dataset, folder / "out.npy");
  return sb::load_npy<float>(folder / "out.npy");
}

bool have_same_bytes(const test::fs::path& a, const test::fs::path& b) {
  return test::fs::file_size(a) != 0 && test::read_file(a) == test::read_file(b);
}

/// Trains, evaluates, saves and infers through a Session, and again through the templates.
template <class T, class Task>
void check_session_follows_templates(const sb::ModelSpec& spec, const Task& task,
                                     sb::Precision precision) {
  const test::TempDir folder;
  sb::Context<sb::Cpu, T> ctx({.seed = 7, .threads = 1});
  const sb::Network network(ctx, spec);
  sb::Session session(spec, {.seed = 7, .threads = 1, .precision = precision});

  const sb::FitResult expected = sb::fit(network, task, short_session_run());
  const sb::FitResult result = session.fit(task, short_session_run());
  CHECK(result.loss == expected.loss);
  CHECK(result.best_epoch == expected.best_epoch);
  CHECK(session.evaluate(task, sb::Split::test).loss ==
        sb::evaluate(network, task, sb::Split::test).loss);

  sb::save_model(folder / "network", network);
  session.save(folder / "session");
  CHECK(have_same_bytes(folder / "session", folder / "network"));

  const std::vector<sb::NodeId> nodes = {299, 4, 17};
  sb::infer(network, task.dataset(), nodes, folder / "network.npy");
  session.infer(task.dataset(), nodes, folder / "session.npy");
  CHECK(have_same_bytes(folder / "session.npy", folder / "network.npy"));
}

}  // namespace

TEST_CASE("A Session gives the bits of the templates, for each architecture and task") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Arch arch = GENERATE(sb::Arch::sage, sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  CAPTURE(name_of(arch));
  const sb::StackOptions model{.hidden = 4, .dropout = 0.2F, .arch = arch, .embedding = 2};
  check_session_follows_templates<float>(sb::spec_for(dataset, model), sb::NodeTask(dataset),
                                         sb::Precision::fp32);
  const sb::LinkTask links(dataset);
  check_session_follows_templates<float>(sb::spec_for(links.dataset(), model), links,
                                         sb::Precision::fp32);
}

TEST_CASE("A Session runs on the backend and in the precision that it is given") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  check_session_follows_templates<sb::bf16>(spec, sb::NodeTask(dataset), sb::Precision::bf16);

  const std::vector<float> plain = predicted_by(sb::Session(spec), dataset);
  const double rounding = test::relative_error(
      predicted_by(sb::Session(spec, {.precision = sb::Precision::fp16}), dataset), plain);
  CHECK(rounding > 1e-5);
  CHECK(rounding < 2e-3);  // fp16 has 11 bits. bf16, with 8, would be further off.

  const sb::Session reference(spec, {.backend = sb::BackendKind::reference});
  CHECK(reference.kernels() == "reference");
  CHECK(test::relative_error(predicted_by(reference, dataset), plain) < 1e-5);
}

TEST_CASE("A Session trains through control variates as the templates do") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  sb::Context<sb::Cpu> ctx({.seed = 7, .threads = 1});
  const sb::Network network(ctx, spec);
  const sb::ControlVariates corrected(network, dataset);
  sb::FitOptions options = short_session_run();
  options.fanouts = corrected.fanouts(options.fanouts);

  sb::Session session(spec, seeded_session);
  session.use_control_variates(dataset);
  const double loss = session.fit(dataset, short_session_run()).loss;
  CHECK(loss == sb::fit(corrected, dataset, options).loss);
  CHECK(loss != sb::Session(spec, seeded_session).fit(dataset, short_session_run()).loss);
}

TEST_CASE("A saved Session opens with its outputs, its schema and its notes") {
  const test::ToyDataset folder;
  std::vector<float> features = sb::load_npy<float>(folder / "features.npy");
  for (float& value : features) value *= 1000;
  sb::save_npy(folder / "features.npy", features, {test::ToyDataset::nodes, 6});
  const auto dataset = sb::Dataset::open(folder.path());
  sb::Session session(
      sb::spec_for(dataset, {.hidden = 4, .arch = sb::Arch::gat, .heads = 2, .embedding = 3}),
      seeded_session);
  CHECK(!session.schema());
  session.fit(dataset, short_session_run());
  session.save(folder / "model", {{"owner", "me"}});

  const sb::Session opened = sb::Session::open(folder / "model");
  CHECK(opened.spec() == session.spec());
  CHECK(opened.schema() == dataset.schema());
  CHECK(opened.scaled_values() == std::vector<std::string>{"features"});
  CHECK(predicted_by(opened, dataset) == predicted_by(session, dataset));
  CHECK(sb::SavedModel::open(folder / "model").info.notes.at("owner") == "me");
}

TEST_CASE("A Session resumes from its checkpoint to the same bits") {
  const test::ToyDataset folder;
  const sb::LinkTask links(sb::Dataset::open(folder.path()));
  const sb::ModelSpec spec = sb::spec_for(links.dataset(), {.hidden = 4, .embedding = 2});
  sb::Session whole(spec, seeded_session);
  const double loss = whole.fit(links, short_session_run(2)).loss;
  whole.save(folder / "whole");

  sb::Session first(spec, seeded_session);
  sb::FitOptions options = short_session_run(1);
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    first.save_checkpoint(folder / "run", state);
  };
  CHECK(first.fit(links, options).loss != loss);

  const auto saved = sb::SavedModel::open(folder / "run");
  sb::Session second(saved, seeded_session);
  options = short_session_run(2);
  options.resume = saved.training;
  CHECK(second.fit(links, options).loss == loss);
  second.save(folder / "resumed");
  CHECK(have_same_bytes(folder / "resumed", folder / "whole"));
}

TEST_CASE("A Session gives the same rows to a callback, an array and a table") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Session session(sb::spec_for(dataset, {.hidden = 2}), seeded_session);
  const std::vector<float> all = predicted_by(session, dataset);
  REQUIRE(all.size() == 900);

  const std::vector<sb::NodeId> nodes = {200, 1};
  std::vector<float> some(6);
  session.infer(dataset, nodes, [&](std::size_t index, std::span<const float> row) {
    std::ranges::copy(row, &some.at(3 * index));
  });
  CHECK(some == std::vector{all[600], all[601], all[602], all[3], all[4], all[5]});

  session.predict(dataset, folder / "classes.csv");
  const auto best = std::max_element(all.begin(), all.begin() + 3) - all.begin();
  CHECK(test::read_file(folder / "classes.csv")
            .starts_with("id,class,probability\n0," + std::to_string(best) + ",0."));
  session.predict(dataset, folder / "hidden.csv", {.layers = 1});
  CHECK(test::read_file(folder / "hidden.csv").starts_with("id,embedding_0,embedding_1\n0,"));
}

TEST_CASE("A Session refuses options and calls that do not suit it") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  constexpr sb::BackendKind reference = sb::BackendKind::reference;
  CHECK_FAILS(sb::Session(spec, {.backend = reference, .precision = sb::Precision::bf16}),
              "the reference backend has only fp32");
  CHECK_FAILS(sb::Session(spec, {.backend = reference, .isa = sb::Isa::baseline}),
              "`isa` is for the CPU backend");
  CHECK_FAILS(sb::Session(spec, {.gpu = {.tf32 = true}}), "`gpu` is for the GPU backend");
  if (!sb::Session::supports(sb::BackendKind::gpu))
    CHECK_FAILS(sb::Session(spec, {.backend = sb::BackendKind::gpu}), "no GPU backend");
  CHECK_FAILS(sb::Session(sb::ModelSpec()), "no inputs");
  CHECK_FAILS(sb::Session::open(folder / "absent"), "absent");
  CHECK_THROWS_AS(sb::Session(spec, {.memory = sb::MiB(8), .reserved = sb::MiB(9)}),
                  sb::BudgetError);

  sb::Session session(spec, seeded_session);
  CHECK_FAILS(session.gpu_sampler(dataset.graph(), {3, 3}), "make it with BackendKind::gpu");
  CHECK_FAILS(session.predict(dataset, folder / "features.npy"), "features.npy");
  CHECK_FAILS(session.predict(dataset, folder / "o.parquet"), "o.parquet", "one of .npy .csv");
  CHECK_FAILS(session.top_k(dataset, {}, folder / "o.npy"), "o.npy", "end it in .csv");
  CHECK_FAILS(session.predict_edges(dataset, {}, folder / "o.npy"), "o.npy", "end it in .csv");
  CHECK_FAILS(session.write_attention(dataset, {}, folder / "o.npy"), "o.npy", "end it in .csv");
  sb::Session(sb::spec_for(dataset, {.hidden = 5})).save(folder / "wider");
  CHECK_FAILS(session.load(sb::SavedModel::open(folder / "wider")), "wider");

  session.fit(dataset, short_session_run(1));
  const test::ToyDataset other({7});
  CHECK_FAILS(predicted_by(session, sb::Dataset::open(other.path())), "rows of shape [7]");
}

TEST_CASE("spec_for takes the inputs and the outputs from the dataset") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  CHECK(sb::spec_for(dataset) == sb::ModelSpec::stack({.shape = {6}, .classes = 3}));
  CHECK(sb::spec_for(sb::LinkTask(dataset).dataset(), {.hidden = 12}).outputs() == 12);

  const test::ToyDataset images({2, 3, 3});
  CHECK(sb::spec_for(sb::Dataset::open(images.path())).head.outputs == 3);

  const auto blank = sb::Dataset::from(dataset.graph(), sb::NoFeatures(test::ToyDataset::nodes));
  CHECK(sb::spec_for(blank).inputs ==
        std::vector<sb::InputSpec>{{.kind = sb::InputKind::embedding, .rows = 300, .width = 64}});
}

TEST_CASE("match_dataset says what keeps a saved model from a dataset") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto saved = [&](const sb::StackOptions& model) {
    sb::Session(sb::ModelSpec::stack(model)).save(folder / "model");
    return sb::SavedModel::open(folder / "model");
  };
  const sb::DatasetMatch match = sb::match_dataset(saved({.shape = {6}, .classes = 3}), dataset);
  CHECK(match.shape == sb::Extents{6});
  CHECK(match.warnings.empty());
  const sb::StackOptions blind{.classes = 3, .features = false, .embedding = 2, .nodes = 300};
  CHECK(sb::match_dataset(saved(blind), dataset).warnings ==
        std::vector<std::string>{"the model reads no features, so the dataset's go unused"});
  CHECK_FAILS(sb::match_dataset(saved({.shape = {5}, .classes = 3}), dataset), "model",
              "rows of shape [5]", "has [6]");
  CHECK_FAILS(sb::match_dataset(saved({.shape = {6}, .classes = 2}), dataset), "has 2 outputs",
              "needs 3");
  CHECK_FAILS(sb::match_dataset(saved({.shape = {6}, .classes = 3, .edge_shape = {2}}), dataset),
              "edge features of shape [2]", "has none");
  CHECK_FAILS(
      sb::match_dataset(saved({.shape = {6}, .classes = 3, .embedding = 2, .nodes = 9}), dataset),
      "embeddings for 9 nodes", "has 300");
}

TEST_CASE("infer returns in memory the rows that it writes to a file, within the budget") {
  const test::ToyDataset folder({3, 2, 2});
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4, .layers = 3});
  sb::Context<sb::Cpu> ctx({.seed = 7, .memory = sb::MiB(32), .threads = 1});
  const sb::Network network(ctx, spec);
  const sb::Session session(spec, seeded_session);
  const std::vector<sb::NodeId> nodes = {299, 4, 17, 4};
  for (const std::size_t layers : {0U, 1U}) {
    const sb::FloatArray rows = sb::infer(network, dataset, nodes, {.layers = layers});
    CHECK(rows.shape == (layers == 0 ? sb::Extents{4, 3} : sb::Extents{4, 4, 2, 2}));
    sb::infer(network, dataset, nodes, folder / "rows.npy", {.layers = layers});
    CHECK(test::relative_error(rows.values, sb::load_npy<float>(folder / "rows.npy")) < 1e-6);
    CHECK(test::relative_error(
              session.infer(dataset, nodes, sb::InferOptions{.layers = layers}).values,
              rows.values) < 1e-6);
  }
  CHECK(sb::infer(network, dataset, {}).shape == sb::Extents{0, 3});
  const std::vector<sb::NodeId> many(1'000'000, 5);
  CHECK_FAILS(sb::infer(network, dataset, many, {.layers = 1}), "1000000 nodes", "to a file");
}
