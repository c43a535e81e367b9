#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/fit_links.hpp>
#include <sagebrush/train/recorder.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/files.hpp"
#include "support/links.hpp"
#include "support/paths.hpp"
#include "support/release.hpp"

namespace {

using LinksContext = sb::Context<sb::Cpu>;

/// 120 nodes in 6 communities, with 3 edges into each. A node's features show its community.
struct LinksToy {
  static constexpr sb::NodeId nodes = 120;

  explicit LinksToy(std::size_t positions = 1) : features(write_features(positions)) {}

  sb::AnyFeatureStore write_features(std::size_t positions) const {
    std::vector<float> values = test::Random(1).reals(std::size_t{nodes} * 6 * positions);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] += i / positions % 6 == i / positions / 6 % 6 ? 2.0F : 0.0F;
    sb::save_npy(folder / "features.npy", values, {nodes, 6, positions});
    return sb::AnyFeatureStore::open(folder / "features.npy");
  }

  static sb::Graph make_graph() {
    std::vector<sb::NodeId> from = test::Random(2).ids(std::size_t{3} * nodes, nodes / 6);
    std::vector<sb::NodeId> to(from.size());
    for (sb::NodeId e = 0; e < from.size(); ++e) {
      to[e] = e / 3;
      from[e] = (6 * from[e]) + (to[e] % 6);
    }
    return sb::Graph::from_edges(from, to);
  }

  test::TempDir folder;
  sb::AnyFeatureStore features;
  sb::Graph graph = make_graph();
  sb::LinkSplit split{graph, {.val = 0.1, .test = 0.2}};
};

const sb::GraphSageOptions links_model{.in = 6, .hidden = 8, .classes = 8};

sb::FitLinksOptions links_options(std::size_t epochs) {
  return {
      .pairs = {.batch_size = 64, .fanouts = {2, 2}}, .epochs = epochs, .optimizer = {.lr = 0.03F}};
}

template <class T>
double links_auc_in(const LinksToy& toy) {
  sb::Context<sb::Cpu, T> ctx({.threads = 1, .loss_scaling = {.initial = 1024}});
  const sb::GraphSage model(ctx, links_model);
  return sb::fit_links(model, toy.features, toy.split, links_options(3)).test_auc.value_or(0);
}

/// The share of the test nodes that lie nearest, by angle, to their class's training nodes.
double links_nearest_class_accuracy(const sb::GraphSage<LinksContext>& model,
                                    const sb::Dataset& dataset) {
  std::vector<sb::NodeId> nodes = test::vector_of(dataset.train());
  nodes.insert(nodes.end(), dataset.test().begin(), dataset.test().end());
  const test::TempDir folder;
  const auto store = sb::infer(model, dataset, nodes, folder / "embeddings.npy");
  const sb::Rows<const float> rows = store.rows();
  const auto dot = [&](std::size_t a, std::size_t b) {
    return std::inner_product(rows[a].begin(), rows[a].end(), rows[b].begin(), 0.0);
  };
  double correct = 0;
  for (std::size_t i = dataset.train().size(); i < nodes.size(); ++i) {
    std::vector<double> votes(dataset.classes());
    for (std::size_t j = 0; j < dataset.train().size(); ++j)
      votes[static_cast<std::size_t>(dataset.labels()[nodes[j]])] +=
          dot(i, j) / std::sqrt(dot(j, j));
    const auto best = std::max_element(votes.begin(), votes.end()) - votes.begin();
    correct += best == dataset.labels()[nodes[i]] ? 1 : 0;
  }
  return correct / static_cast<double>(dataset.test().size());
}

}  // namespace

TEST_CASE("The parts of a batch of pairs add up to the loss's definition", "[links]") {
  const LinksToy toy;
  const sb::PairSampler sampler(toy.graph, {.batch_size = 10, .negatives = 3, .fanouts = {2, 2}});
  const sb::PairLoss pair_loss(sampler);
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  std::vector<float> embeddings;
  double loss = 0;
  const auto first_gradient = [&](const sb::LoaderOptions& options, std::size_t least_parts) {
    sb::PairLoader loader(ctx, sampler, toy.features, options);
    ctx.clear_gradients();
    embeddings.clear();
    loss = 0;
    std::size_t parts = 0;
    for (const sb::Batch& batch : loader.epoch(0)) {
      sb::Tape tape(ctx);
      const auto y = model(tape.input(batch), batch.blocks);
      const auto part = pair_loss(y, batch);
      tape.backward(part);
      loss += part.item();
      for (const float value : y.to_vector()) embeddings.push_back(value);
      ++parts;
      if (batch.ends_step) break;
    }
    CHECK(parts >= least_parts);
    return test::vector_of(ctx.gradients());
  };

  const std::vector<float> whole = first_gradient({}, 1);
  double expected = 0;
  for (std::size_t row = 0; row < 50; ++row) {
    const float* const own = &embeddings[8 * row];
    const double score = std::inner_product(own, own + 8, own - (8 * (row % 5)), 0.0);
    if (row % 5 == 1) expected += std::log1p(std::exp(-score)) / 20;
    if (row % 5 > 1) expected += std::log1p(std::exp(score)) / 60;
  }
  CHECK(std::abs(loss - expected) < 1e-6);
  CHECK(test::relative_error(first_gradient({.part_size = 3}, 4), whole) < 1e-5);
  CHECK(std::abs(loss - expected) < 1e-6);
  const auto at_most = [](std::size_t seeds) {
    return sb::LoaderOptions{
        .fits = [seeds](const sb::Sample& s) { return s.seeds().size() <= seeds; }};
  };
  CHECK(test::relative_error(first_gradient(at_most(12), 5), whole) < 1e-5);
  CHECK_FAILS(first_gradient(at_most(4), 0), "with its group", "raise the budget");
}

TEST_CASE("A loader refuses groups that its sampler does not make", "[links]") {
  const LinksToy toy;
  LinksContext ctx;
  const std::span<const sb::Label> none;
  CHECK_FAILS(sb::Loader(ctx, sb::NeighborSampler(toy.graph), toy.features, none, {}, {.group = 3}),
              "SubgraphSampler");
  sb::Loader loader(ctx, sb::FullSampler(toy.graph), toy.features, none, {}, {.group = 7});
  CHECK_FAILS(loader.epoch(0).begin(), "chose 120 seeds", "groups of 7");
}

TEST_CASE("Links are scored by a pass over the whole training graph", "[links]") {
  const LinksToy toy;
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 6, .hidden = 8, .classes = 8, .dropout = 0.5F});
  const sb::LinkEvaluation scores = sb::evaluate_links(model, toy.features, toy.split);

  sb::Tape tape(ctx, sb::Mode::evaluate);
  const std::vector blocks(2, toy.split.train().block());
  const auto rows = sb::FeatureStore<float>(toy.features).rows().flat();
  const auto y = model(tape.constant({LinksToy::nodes, 6}, rows), blocks).to_vector();
  const auto score = [&](sb::Link link) {
    const float* const from = &y[std::size_t{8} * link.from];
    return std::inner_product(from, from + 8, &y[std::size_t{8} * link.to], 0.0);
  };
  const auto auc = [&](const sb::HeldOutLinks& links) {
    double wins = 0;
    for (const sb::Link yes : links.positives) {
      for (const sb::Link no : links.negatives) wins += score(yes) > score(no) ? 1 : 0;
    }
    return wins / static_cast<double>(links.positives.size() * links.negatives.size());
  };
  CHECK(std::abs(scores.val_auc.value_or(0) - auc(toy.split.val())) < 1e-9);
  CHECK(std::abs(scores.test_auc.value_or(0) - auc(toy.split.test())) < 1e-9);
}

TEST_CASE("Links and walks train to the losses that the first release gave", "[links]") {
  const auto dataset = sb::Dataset::open(test::released("plain"));
  const auto figures = [&](std::optional<sb::Walks> walks) {
    LinksContext ctx({.seed = 3});
    const sb::GraphSage model(ctx,
                              {.in = dataset.features().row_size(), .hidden = 8, .classes = 8});
    const sb::LinkTask task(
        dataset, {.split = {.val = 0.1, .test = 0.2, .seed = 1}, .negatives = 2, .walks = walks});
    const sb::FitResult result = sb::fit(model, task,
                                         {.fanouts = {3, 2},
                                          .batch_size = 32,
                                          .epochs = 2,
                                          .optimizer = sb::AdamOptions{.lr = 0.02F},
                                          .select = sb::Metric::roc_auc});
    CHECK((result.metric == sb::Metric::roc_auc && result.schema.task == sb::Task::links));
    return std::vector{result.loss, result.test.value_or(sb::Evaluation()).roc_auc.value_or(0)};
  };
  CHECK(test::relative_error(figures({}), std::vector{0.645845234, 0.5625}) < 1e-5);
  CHECK(test::relative_error(figures(sb::Walks()), std::vector{0.690668941, 0.548611111}) < 1e-5);
}

TEST_CASE("fit_links learns in every precision", "[links]") {
  const LinksToy toy;
  CHECK(links_auc_in<float>(toy) > 0.85);
  CHECK(links_auc_in<sb::bf16>(toy) > 0.85);
  CHECK(links_auc_in<sb::fp16>(toy) > 0.85);
}

TEST_CASE("fit_links repeats at any number of threads", "[links][threads]") {
  const LinksToy toy;
  const auto weights = [&](std::size_t threads, sb::Caching cache) {
    LinksContext ctx({.threads = threads});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 8, .classes = 8, .dropout = 0.2F});
    sb::FitLinksOptions options = links_options(2);
    options.workers = threads - 1;
    options.storage.cache = cache;
    const sb::FitLinksResult result = sb::fit_unsupervised(model, toy.features, toy.graph, options);
    CHECK((result.steps == 20 && !result.val_auc && !result.test_auc));
    CHECK((result.storage.cache_misses != 0) == (cache != sb::Caching::automatic));
    return test::vector_of(ctx.parameters());
  };
  CHECK(weights(1, sb::Caching::automatic) ==
        weights(3, GENERATE(sb::Caching::look_ahead, sb::Caching::presample, sb::Caching::sweep)));
}

TEST_CASE("fit_links keeps the best epoch, and stops when told to", "[links]") {
  const LinksToy toy;
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  std::vector<double> history;
  sb::FitLinksOptions options = links_options(30);
  options.patience = 2;
  options.keep_best = true;
  options.on_epoch = [&](const sb::LinkEpochReport& epoch) {
    history.push_back(epoch.val_auc.value_or(0));
  };
  const sb::FitLinksResult result = sb::fit_links(model, toy.features, toy.split, options);
  CHECK(result.ending == sb::Ending::early);
  REQUIRE(history.size() == result.best_epoch + 3);
  CHECK(result.val_auc == *std::max_element(history.begin(), history.end()));
  const sb::LinkEvaluation kept = sb::evaluate_links(model, toy.features, toy.split);
  CHECK((kept.val_auc == result.val_auc && kept.test_auc == result.test_auc));

  std::size_t steps = 0;
  options.should_stop = [&] { return ++steps == 2; };
  const sb::FitLinksResult stopped = sb::fit_links(model, toy.features, toy.split, options);
  CHECK((stopped.ending == sb::Ending::interrupted && stopped.steps == 2));
}

TEST_CASE("Under a small budget, pairs go in parts and give the same weights", "[links]") {
  const LinksToy toy(8);
  sb::FitLinksOptions options = links_options(1);
  options.optimizer.epsilon = 1;  // Or Adam would magnify the rounding of tiny gradients.
  options.pairs.batch_size = 128;
  sb::FitLinksResult result;
  const auto weights = [&](std::size_t memory) {
    LinksContext ctx({.memory = memory, .threads = 1});
    const sb::GraphSage model(ctx, links_model);
    result = sb::fit_links(model, toy.features, toy.split, options);
    return test::vector_of(ctx.parameters());
  };
  const std::vector<float> ample = weights(0);
  const sb::FitLinksResult whole = result;
  CHECK((whole.split_steps == 0 && whole.plan.part_size == 128));
  CHECK(test::relative_error(weights(sb::MiB(1)), ample) < 1e-5);
  CHECK((result.split_steps == whole.steps && result.plan.part_size < 128));
  CHECK(std::abs(result.test_auc.value_or(0) - whole.test_auc.value_or(1)) < 1e-3);
  options.pairs = {.batch_size = 1, .negatives = 2000};
  CHECK_FAILS(weights(sb::MiB(1)), "too small even for one", "raise the budget to");
}

TEST_CASE("Edge features follow their edges into the training graph", "[links]") {
  const LinksToy toy;
  std::vector<float> ends;
  for (const auto& [from, to] : test::edges_of(toy.graph))
    ends.insert(ends.end(), {static_cast<float>(from), static_cast<float>(to)});
  sb::save_npy(toy.folder / "edges.npy", ends, {toy.graph.num_edges(), 2});

  /// Counts the edges whose features do not name their ends.
  struct Spy {
    LinksContext& context() const { return inner.context(); }
    std::size_t depth() const { return inner.depth(); }
    auto neighbor_reduce(std::size_t layer) const { return inner.neighbor_reduce(layer); }
    auto operator()(sb::Tensor<LinksContext> x, std::span<const sb::Block> blocks) const {
      return apply_layer(1, apply_layer(0, x, blocks[0]), blocks[1]);
    }
    sb::Tensor<LinksContext> apply_layer(std::size_t layer, const sb::Tensor<LinksContext>& x,
                                         const sb::Block& block) const {
      const std::vector<float> rows = x.tape().input(block.details().edge_features).to_vector();
      for (std::size_t v = 0, e = 0; !block.nodes().empty() && v < block.num_destinations(); ++v) {
        for (const sb::NodeId u : block.neighbors(v)) {
          ++(test::Pair(rows[2 * e], rows[(2 * e) + 1]) ==
                     test::Pair(block.nodes()[u], block.nodes()[v])
                 ? right
                 : wrong);
          ++e;
        }
      }
      return inner.apply_layer(layer, x, block);
    }
    sb::GraphSage<LinksContext> inner;
    mutable std::size_t right = 0;
    mutable std::size_t wrong = 0;
  };
  LinksContext ctx({.threads = 1});
  const Spy model{{ctx, links_model}};
  sb::FitLinksOptions options = links_options(1);
  options.edge_features = sb::AnyFeatureStore::open(toy.folder / "edges.npy");
  sb::fit_links(model, toy.features, toy.split, options);
  CHECK((model.right > 1000 && model.wrong == 0));
  options.edge_features = toy.features;
  CHECK_FAILS(sb::fit_links(model, toy.features, toy.split, options), "120 rows", "360 edges");
}

TEST_CASE("A sampler that could see held-out links is refused", "[links]") {
  const LinksToy toy;
  const sb::LinkTask task(sb::Dataset::from(toy.graph, toy.features), toy.split);
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  CHECK_FAILS(sb::fit(model, task, sb::LaborSampler(toy.graph), {}), "held-out link", "would leak");
  const sb::LinkSplit other(toy.graph, {.val = 0.1, .test = 0.2, .seed = 1});
  CHECK_FAILS(sb::fit(model, task, sb::LaborSampler(other.train()), {}), "would leak");
  const sb::LaborSampler sampler(task.dataset().graph());
  CHECK(sb::fit(model, task, sampler, {.epochs = 1}).test.has_value());
}

TEST_CASE("Nothing trains on, or scores, links that the model can see", "[links]") {
  const LinksToy toy;
  const sb::LinkTask task(sb::Dataset::from(toy.graph, toy.features), toy.split);
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  CHECK_FAILS(sb::evaluate(model, task, sb::Split::train), "cannot be scored fairly", "Split::val");
  CHECK_FAILS(sb::fit(sb::ControlVariates(model, task.dataset()), task), "control variates",
              "own links");
  CHECK_FAILS(sb::fit(model, task, sb::FullSampler(task.dataset().graph()), {}), "own subgraphs");
}

TEST_CASE("A saved model of links knows its split, and that it has no classes", "[links]") {
  const LinksToy toy;
  const std::vector<sb::Label> labels(LinksToy::nodes, 1);
  const auto dataset = sb::Dataset::from(toy.graph, toy.features, {.labels = labels});
  const sb::LinkTask task(dataset, toy.split);
  LinksContext first({.threads = 1});
  const sb::GraphSage trained(first, links_model);
  const sb::FitResult result = sb::fit(trained, task, {.epochs = 1});
  sb::save_model(toy.folder / "model", trained);

  LinksContext ctx({.threads = 1});
  const auto model = sb::SavedModel::open(toy.folder / "model").rebuild(ctx);
  CHECK(sb::evaluate(model, task, sb::Split::test).roc_auc ==
        result.test.value_or(sb::Evaluation()).roc_auc);
  CHECK_FAILS(sb::evaluate(model, dataset, dataset.test()), "embeddings", "fit it to the labels");
  const sb::LinkTask other(dataset, {.split = {.seed = 9}});
  CHECK_FAILS(sb::evaluate(model, other, sb::Split::test), "another split", "has seen");

  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  for (const auto& edge : test::edges_of(toy.graph)) {
    from.push_back(LinksToy::nodes - 1 - edge.first);
    to.push_back(LinksToy::nodes - 1 - edge.second);
  }
  const sb::LinkTask renumbered(dataset.with_graph(sb::Graph::from_edges(from, to)),
                                {.split = {.val = 0.1, .test = 0.2}});
  CHECK_FAILS(sb::evaluate(model, renumbered, sb::Split::test), "another split", "same order");

  // The same test links may be scored with the validation links back in the graph.
  const sb::LinkTask same(dataset,
                          sb::LinkSplit::holding_out(toy.graph, {}, toy.split.test().positives));
  CHECK(sb::evaluate(model, same, sb::Split::test).roc_auc.has_value());
  const sb::LinkTask elsewhere(dataset.with_graph(toy.split.train()));
  CHECK(sb::evaluate(model, elsewhere, sb::Split::test).roc_auc.has_value());

  const auto warns = [&](const sb::LinkTask& next) {
    return std::ranges::any_of(
        sb::fit(model, next, {.epochs = 1}).warnings,
        [](const std::string& text) { return text.find("another split") != std::string::npos; });
  };
  CHECK(!warns(task));
  CHECK(warns(other));
  CHECK_FAILS(sb::evaluate(model, other, sb::Split::test), "another split");
}

TEST_CASE("Edge features are scaled by the training links alone, and stay protected", "[links]") {
  const LinksToy toy;
  std::vector<float> values(toy.graph.num_edges());
  for (std::size_t edge = 0; edge < values.size(); ++edge)
    values[edge] = static_cast<float>(1000 + edge);
  sb::save_npy(toy.folder / "edges.npy", values, {values.size(), 1});
  const sb::LinkTask task(
      sb::Dataset::from(toy.graph, toy.features, {}, {},
                        {.edge_features = sb::AnyFeatureStore::open(toy.folder / "edges.npy")}),
      toy.split);
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  sb::fit(model, task, {.epochs = 1});

  double sum = std::accumulate(values.begin(), values.end(), 0.0);
  for (const sb::EdgeId edge : toy.split.removed_edges()) sum -= values[edge];
  const double mean = sum / static_cast<double>(toy.split.train().num_edges());
  CHECK(std::abs(sb::weights_of(model).at("sagebrush.edge_scaling.mean").values.at(0) - mean) <
        0.01);
  CHECK_FAILS(sb::save_model(toy.folder / "edges.npy", model), "edges.npy");
}

TEST_CASE("A run on links is recorded with its AUC, and with no figures of classes", "[links]") {
  const LinksToy toy;
  const sb::LinkTask task(sb::Dataset::from(toy.graph, toy.features), toy.split);
  LinksContext ctx({.threads = 1});
  sb::Recorder recorder({.metrics = toy.folder / "run.jsonl", .report = toy.folder / "run.html"});
  sb::fit(sb::GraphSage(ctx, links_model), task,
          {.fanouts = {2, 2}, .epochs = 2, .recorder = &recorder});
  for (const char* const file : {"run.jsonl", "run.html"}) {
    const std::string text = test::read_file(toy.folder / file);
    CHECK((text.find("roc_auc") != std::string::npos ||
           text.find("Test ROC AUC") != std::string::npos));
    CHECK(text.find("accuracy") == std::string::npos);
  }
}

TEST_CASE("fit_links names what is wrong with its input", "[links]") {
  const LinksToy toy;
  LinksContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, links_model);
  CHECK_FAILS(sb::fit_links(model, toy.features, toy.split, {.epochs = 0}), "0 epochs");
  CHECK_FAILS(sb::fit_links(model, toy.features, toy.split, {.pairs = {.fanouts = {2}}}),
              "one fanout for each layer");
  sb::save_npy(toy.folder / "few.npy", std::vector<float>(60), {10, 6});
  CHECK_FAILS(sb::fit_links(model, sb::AnyFeatureStore::open(toy.folder / "few.npy"), toy.split),
              "10 rows", "120 nodes");
  sb::save_npy(toy.folder / "nan.npy", std::vector<float>(720, NAN), {120, 6});
  CHECK_FAILS(sb::fit_links(model, sb::AnyFeatureStore::open(toy.folder / "nan.npy"), toy.split),
              "at step 1", "NaN");
}

TEST_CASE("Link prediction reaches an AUC of 0.90 on Cora", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  const auto cora = sb::Dataset::open(std::filesystem::path(test::data_folder) / "cora");
  double mean = 0;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    LinksContext ctx({.seed = seed});
    const sb::GraphSage model(ctx, {.in = cora.features().row_size(), .hidden = 64, .classes = 64});
    const sb::LinkSplit split(cora.graph(), {.seed = seed});
    const sb::FitLinksOptions options{
        .pairs = {.negatives = 3}, .epochs = 6, .optimizer = {.lr = 5e-3F}};
    mean += sb::fit_links(model, cora.features(), split, options).test_auc.value_or(0) / 3;
  }
  std::printf("cora: mean test AUC %.4f\n", mean);
  CHECK(mean >= 0.90);
}

TEST_CASE("Unsupervised embeddings separate Cora's classes", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  const auto cora = sb::Dataset::open(std::filesystem::path(test::data_folder) / "cora");
  LinksContext ctx;
  const sb::GraphSage model(ctx, {.in = cora.features().row_size(), .hidden = 64, .classes = 64});
  const double before = links_nearest_class_accuracy(model, cora);
  sb::fit_unsupervised(model, cora.features(), cora.graph(),
                       {.epochs = 2, .optimizer = {.lr = 3e-3F}});
  const double after = links_nearest_class_accuracy(model, cora);
  std::printf("cora: nearest-class accuracy %.3f untrained, %.3f trained\n", before, after);
  CHECK(after >= 0.62);
  CHECK(after >= before + 0.15);
}
