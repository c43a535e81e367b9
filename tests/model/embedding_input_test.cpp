// A Network's embedding in fit(), in files and on other datasets.

#include <cmath>
#include <memory>
#include <sagebrush/data/import.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/store/no_features.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/control_variates.hpp>
#include <sagebrush/train/export_weights.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/embedded_runs.hpp"

namespace {

sb::FitOptions embedded_options() {
  return {.fanouts = {3, 3},
          .batch_size = 50,
          .epochs = 3,
          .optimizer = sb::AdamOptions{.lr = 0.05F},
          .workers = 0};
}

sb::StackOptions embedding_alone() {
  sb::StackOptions stack = test::embedded_stack();
  stack.features = false;
  return stack;
}

sb::Dataset without_features(const sb::Dataset& dataset, sb::Graph graph) {
  return sb::Dataset::from(std::move(graph), sb::NoFeatures(dataset.num_nodes()),
                           {.labels = test::vector_of(dataset.labels())},
                           {test::vector_of(dataset.train()), test::vector_of(dataset.val()),
                            test::vector_of(dataset.test())});
}

/// Four steps on all training nodes. The rows are a plain array that joins the features, and take
/// the steps of torch.optim.SparseAdam in double. Returns them.
std::vector<double> train_by_hand(const sb::Dataset& dataset, sb::Weights weights,
                                  const sb::LrSchedule& schedule) {
  const std::vector<float> start = test::floats_of(weights.streamed.at(test::embedding_name));
  std::vector<double> rows(start.begin(), start.end());
  std::vector<double> mean(rows.size());
  std::vector<double> square(rows.size());
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::Network model(ctx, sb::ModelSpec::stack({.shape = {11}, .hidden = 8, .classes = 3}));
  weights.streamed.clear();
  sb::load_weights(model, weights);
  sb::Adam adam(ctx, {.epsilon = 1e-3F});
  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {-1, -1}}),
                    dataset.features(), dataset.labels(), dataset.train(), {.batch_size = 150});
  for (std::size_t step = 0; step < 4; ++step) {
    const float lr = 0.05F * schedule.factor(step, 4);
    const auto number = static_cast<double>(step + 1);
    const double rate = lr * std::sqrt(1 - std::pow(0.999, number)) / (1 - std::pow(0.9, number));
    for (const sb::Batch& batch : loader.epoch(step)) {
      const std::vector<float> features = dataset.features().gather<float>(batch.nodes);
      std::vector<float> input;
      for (std::size_t i = 0; i < batch.nodes.size(); ++i) {
        for (std::size_t c = 0; c < 6; ++c) input.push_back(features[(6 * i) + c]);
        for (std::size_t c = 0; c < 5; ++c)
          input.push_back(static_cast<float>(rows[(std::size_t{5} * batch.nodes[i]) + c]));
      }
      sb::Tape tape(ctx);
      const auto x = tape.variable({batch.nodes.size(), 11}, input);
      tape.backward(cross_entropy(model(x, batch.blocks), batch.labels));
      const std::vector<float> gradient = x.gradient();
      for (std::size_t i = 0; i < 5 * batch.nodes.size(); ++i) {
        const std::size_t at = (std::size_t{5} * batch.nodes[i / 5]) + (i % 5);
        const double g = gradient[(11 * (i / 5)) + 6 + (i % 5)];
        mean[at] = (0.9 * mean[at]) + (0.1 * g);
        square[at] = (0.999 * square[at]) + (0.001 * g * g);
        rows[at] -= rate * mean[at] / (std::sqrt(square[at]) + 1e-3);
      }
    }
    adam.set_lr(lr);
    adam.step();
  }
  return rows;
}

}  // namespace

TEST_CASE("fit trains an embedding as a hand-written loop trains a plain array") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const bool in_pieces = GENERATE(false, true);
  sb::StackOptions stack = test::embedded_stack();
  stack.checkpointing = in_pieces;
  test::EmbeddedRun run(stack);
  const sb::Weights start = sb::weights_of(run.model);
  sb::FitOptions options{.fanouts = {-1, -1},
                         .batch_size = in_pieces ? 75U : 150U,
                         .accumulate = in_pieces ? 2U : 1U,
                         .epochs = 4,
                         .optimizer = sb::AdamOptions{.lr = 0.05F, .epsilon = 1e-3F},
                         .schedule = {.decay = sb::Decay::linear},
                         .evaluate = false};
  options.parallel.micro_batches = in_pieces ? 3 : 1;
  run.fit(dataset, options);
  const std::vector<double> expected = train_by_hand(dataset, start, options.schedule);
  CHECK(test::relative_error(run.rows(), expected) < 1e-5);
  CHECK(test::relative_error(test::floats_of(start.streamed.at(test::embedding_name)), expected) >
        0.01);
}

TEST_CASE("An embedding learns a graph that has no features, for nodes and for links") {
  const test::ToyDataset folder;
  const auto stored = sb::Dataset::open(folder.path());
  const sb::Dataset dataset = without_features(stored, stored.graph());
  sb::FitOptions options = embedded_options();
  options.epochs = 8;
  test::EmbeddedRun nodes(embedding_alone());
  nodes.fit(dataset, options);
  CHECK(nodes.result.test_accuracy.value_or(0) > 0.9);

  // Links join nodes of one class at random, so no model can pass 5/6.
  options.batch_size = 300;
  options.epochs = 3;
  test::EmbeddedRun links(embedding_alone());
  links.fit(sb::LinkTask(dataset), options);
  CHECK(links.result.test.value_or(sb::Evaluation()).roc_auc.value_or(0) > 0.75);
}

TEST_CASE("An embedding has the same bits in memory and beyond it, and after it resumes") {
  const test::ToyDataset folder;
  const test::TempDir files;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options = embedded_options();
  options.keep_best = GENERATE(true, false);
  if (!options.keep_best) options.embedding.optimizer = sb::SparseAdaGrad{.lr = 0.2F};
  test::EmbeddedRun whole;
  const std::vector<float> expected = whole.fit(dataset, options);

  std::shared_ptr<const sb::TrainingState> kept;
  {
    test::EmbeddedRun cached;
    sb::FitOptions saving = options;
    saving.embedding.memory = 3000;
    saving.checkpoint_steps = 1;
    saving.on_checkpoint = [&](const sb::TrainingState& state) {
      sb::save_checkpoint(files.path() / std::to_string(state.steps), cached.model, state);
      if (state.steps == 5) kept = std::make_shared<const sb::TrainingState>(state);
    };
    CHECK(cached.fit(dataset, saving) == expected);
    CHECK(cached.row_bytes() <= 3000);
    CHECK(whole.row_bytes() > 3000);
  }
  // Before the first evaluation, after the last step, and from a state that outlives its model.
  for (const auto& state : {sb::SavedModel::open(files / "2").training,
                            sb::SavedModel::open(files / "9").training, kept}) {
    options.resume = state;
    options.embedding.memory = state == kept ? 0 : 5000;
    CHECK(test::EmbeddedRun().fit(dataset, options) == expected);
  }
  options.embedding.optimizer = sb::SparseRmsProp();
  CHECK_FAILS(test::EmbeddedRun().fit(dataset, options), "SparseRmsProp", "resume with");
}

TEST_CASE("An embedding several times the budget trains within it, and is read from its file") {
  using Large = test::LargeEmbedding;
  const sb::Dataset dataset = Large::dataset();
  const test::TempDir files;
  const sb::ContextOptions small{.seed = 5, .memory = sb::MiB(5), .threads = 1};
  test::EmbeddedRun tight(Large::stack(), small);
  const std::vector<float> values = tight.fit(dataset, Large::options());
  CHECK(tight.result.split_steps == 2);
  test::EmbeddedRun roomy(Large::stack());
  CHECK(test::relative_error(values, roomy.fit(dataset, Large::options())) < 1e-5);

  sb::save_model(files / "model", tight.model);
  sb::Context<sb::Cpu> ctx(small);
  const auto loaded = sb::SavedModel::open(files / "model").rebuild(ctx);
  CHECK(ctx.budget().used() < sb::MiB(1));
  const auto nodes = dataset.val().first(50);
  CHECK(sb::evaluate(loaded, dataset, nodes).loss ==
        sb::evaluate(tight.model, dataset, nodes).loss);
}

TEST_CASE("The best epoch's rows stay with its weights, in the model and in its files") {
  const test::ToyDataset folder;
  const test::TempDir files;
  const auto dataset = sb::Dataset::open(folder.path());
  test::EmbeddedRun run;
  sb::FitOptions options = embedded_options();
  options.epochs = 7;
  std::vector<std::vector<float>> epochs;
  options.on_epoch = [&](const sb::EpochReport&) { epochs.push_back(run.values()); };
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    sb::save_checkpoint(files / "checkpoint", run.model, state);
  };
  const std::vector<float> best = run.fit(dataset, options);
  REQUIRE(run.result.best_epoch < 6);
  CHECK(best == epochs.at(run.result.best_epoch));
  CHECK(best != epochs.back());

  sb::save_model(files / "model", run.model);
  const auto outputs = [&](const auto& model) {
    return sb::infer(model, dataset, dataset.test(), files / "out.npy")
        .template gather<float>(std::vector<sb::NodeId>{0, 40, 79});
  };
  for (const char* name : {"checkpoint", "model"}) {
    sb::Context<sb::Cpu> ctx({.seed = 99, .threads = 1});
    const auto loaded = sb::SavedModel::open(files / name).rebuild(ctx);
    CHECK(test::all_values(sb::weights_of(loaded)) == best);
    CHECK(outputs(loaded) == outputs(run.model));
    CHECK(sb::evaluate(loaded, dataset, dataset.val()).loss ==
          run.result.val.value_or(sb::Evaluation()).loss);
  }

  // A second fit starts from the rows of the first, as a loaded model does.
  test::EmbeddedRun second;
  sb::load_weights(second.model, sb::SavedModel::open(files / "model").weights);
  CHECK(run.fit(dataset, embedded_options()) == second.fit(dataset, embedded_options()));

  test::patch_file(files / "model", test::fs::file_size(files / "model") - 2000,
                   test::bytes_of<float>({123}));
  CHECK_FAILS(sb::SavedModel::open(files / "model"), "damaged");
}

TEST_CASE("An export for PyG has the trained rows, and a module that looks them up") {
  const test::ToyDataset folder;
  const test::TempDir files;
  const bool is_alone = GENERATE(false, true);
  test::EmbeddedRun run(is_alone ? embedding_alone() : test::embedded_stack());
  run.fit(sb::Dataset::open(folder.path()), {.steps = 2, .evaluate = false});
  sb::save_model(files / "model", run.model);
  const sb::SavedModel saved = sb::SavedModel::open(files / "model");
  const std::string lookup =
      is_alone
          ? R"py("n_id, edge_index", OrderedDict(embedding=(Embedding(300, 5), "n_id -> x"), )py"
          : R"py("x, n_id, edge_index", OrderedDict(embedding=(Embedding(300, 5), "n_id -> e"), )py"
            R"py(join=(lambda x, e: torch.cat([x, e], 1), "x, e -> x"), )py";
  CHECK(sb::export_weights(saved, sb::Library::pyg, files / "pyg") ==
        "Sequential(" + lookup + "sage=(GraphSAGE(" + (is_alone ? "5" : "11") +
            R"py(, 8, 2, 3, aggr="mean"), "x, edge_index -> x"))).eval())py");
  CHECK(sb::read_safetensors(files / "pyg").tensors.at("embedding.weight").values == run.rows());
  CHECK_FAILS(sb::export_weights(saved, sb::Library::tgraphx, files / "other"), "an embedding");
}

TEST_CASE("In fp16, an embedding and the other weights skip the same steps") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  using Half = sb::Context<sb::Cpu, sb::fp16>;
  sb::FitOptions options{.steps = 1, .optimizer = sb::SgdOptions{.lr = 1}, .evaluate = false};
  test::EmbeddedRun<Half> overflowing(
      test::embedded_stack(), {.seed = 5, .threads = 1, .loss_scaling = {.initial = 0x1p24F}});
  const std::vector<float> start = overflowing.values();
  CHECK(overflowing.fit(dataset, options) == start);

  const auto change = [&](auto& run) {
    std::vector<float> before = run.rows();
    run.fit(dataset, options);
    const std::vector<float> after = run.rows();
    for (std::size_t i = 0; i < before.size(); ++i) before[i] -= after[i];
    return before;
  };
  test::EmbeddedRun<Half> half(test::embedded_stack(),
                               {.seed = 5, .threads = 1, .loss_scaling = {.initial = 1024}});
  test::EmbeddedRun full;
  CHECK(test::relative_error(change(half), change(full)) < 0.01);
}

TEST_CASE("An embedding joins images at each position, and works under control variates") {
  const test::ToyDataset folder({6, 2, 2});
  const auto dataset = sb::Dataset::open(folder.path());
  sb::StackOptions stack = test::embedded_stack();
  stack.shape = {6, 2, 2};
  const sb::FitOptions options{
      .fanouts = {-1, -1}, .steps = 2, .optimizer = sb::SgdOptions{.lr = 1}, .evaluate = false};
  test::EmbeddedRun plain(stack);
  const std::vector<float> start = plain.rows();
  const std::vector<float> expected = plain.fit(dataset, options);
  CHECK(plain.rows() != start);

  // With every neighbour, the history's two terms cancel.
  const test::EmbeddedRun run(stack);
  const sb::ControlVariates corrected(run.model, dataset, {}, sb::HistoryFill::in_fit);
  sb::fit(corrected, dataset, options);
  CHECK(test::relative_error(run.values(), expected) < 1e-5);
}

TEST_CASE("An embedding knows imported nodes by their ids, whatever their edges") {
  const test::TempDir dir;
  // A ring in which node i is called `prefix` and i, and points to the node `stride` places on.
  const auto ring = [&](const std::string& prefix, std::size_t stride) {
    const auto id = [&](std::size_t node) { return prefix + std::to_string(100 + (node % 40)); };
    std::string labels;
    std::string edges;
    for (std::size_t node = 0; node < 40; ++node) {
      labels += id(node) + (node % 2 == 0 ? ",0\n" : ",1\n");
      edges += id(node) + "," + id(node) + "\n";  // These name the nodes in order.
    }
    for (std::size_t node = 0; node < 40; ++node)
      edges += id(node) + "," + id(node + stride) + "\n";
    const test::fs::path out = dir.path() / (prefix + std::to_string(stride));
    sb::import_files({.edges = {test::write_file(dir / "edges.csv", edges)},
                      .labels = {test::write_file(dir / "labels.csv", labels)}},
                     out);
    return sb::Dataset::open(out);
  };
  const sb::Dataset trained_on = ring("a", 1);
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::Network model(ctx, sb::spec_for(trained_on, {.hidden = 4}));
  sb::fit(model, trained_on, {.steps = 1, .evaluate = false});
  sb::save_model(dir / "model", model);
  sb::Context<sb::Cpu> other({.threads = 1});
  const auto loaded = sb::SavedModel::open(dir / "model").rebuild(other);
  CHECK(sb::evaluate(loaded, ring("a", 7), trained_on.val()).nodes == trained_on.val().size());
  CHECK_FAILS(sb::evaluate(loaded, ring("b", 1), trained_on.val()), "node ids", "same order");
}

TEST_CASE("A model with an embedding refuses other nodes, other weights and other loops") {
  const test::ToyDataset folder;
  const test::TempDir files;
  const auto stored = sb::Dataset::open(folder.path());
  const sb::Dataset dataset = without_features(stored, stored.graph());
  test::EmbeddedRun run(embedding_alone());
  run.fit(dataset, {.steps = 1, .evaluate = false});
  sb::save_model(files / "model", run.model);
  const sb::SavedModel saved = sb::SavedModel::open(files / "model");
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto loaded = saved.rebuild(ctx);

  std::vector<sb::NodeId> sources;
  std::vector<sb::NodeId> destinations;
  std::vector<sb::NodeId> buffer;
  for (sb::NodeId node = 0; node < 300; ++node) {
    for (const sb::NodeId source : dataset.graph().neighbors(node, buffer)) {
      sources.push_back(299 - source);
      destinations.push_back(299 - node);
    }
  }
  const sb::Dataset renumbered =
      without_features(stored, sb::Graph::from_edges(sources, destinations, {.num_nodes = 300}));
  CHECK_FAILS(sb::evaluate(loaded, renumbered, stored.val()), "edges sampled", "another order");
  CHECK_FAILS(sb::infer(loaded, renumbered, stored.val(), files / "out.npy"), "edges sampled");
  CHECK_FAILS(sb::fit(run.model, renumbered), "edges sampled");
  CHECK_NOTHROW(
      loaded.attach(sb::LinkTask(dataset, {.split = {.val = 0.2, .test = 0.3}}).dataset()));
  CHECK_FAILS(loaded.attach(sb::Dataset::from(dataset.graph(), sb::NoFeatures(301))), "301 nodes",
              "300 rows");

  sb::StackOptions more = embedding_alone();
  more.nodes = 301;
  CHECK_FAILS(sb::load_weights(test::EmbeddedRun(more).model, saved.weights), "[300, 5]",
              "[301, 5]");
  const sb::StackOptions none{.shape = {5}, .hidden = 8, .classes = 3};
  CHECK_FAILS(sb::load_weights(test::EmbeddedRun(none).model, saved.weights), "has none");

  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 2}}),
                    dataset.source(), dataset.labels(), dataset.val(), {.batch_size = 70});
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(ctx);
    const auto loss = cross_entropy(loaded(tape.input(batch), batch.blocks), batch.labels);
    CHECK_FAILS(tape.backward(loss), "no optimizer", "fit()");
  }
}
