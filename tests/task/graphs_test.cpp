// Sets of graphs: readouts, batches of whole graphs, and graphs that are too large for a budget.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <sagebrush/infer/attention_weights.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/files.hpp"
#include "support/graph_sets.hpp"
#include "support/rating_task.hpp"

namespace {

using RingContext = sb::Context<sb::Cpu>;

constexpr std::array every_readout = {sb::Readout::sum, sb::Readout::mean, sb::Readout::max,
                                      sb::Readout::attention};

sb::Evaluation scores_in(const std::optional<sb::Evaluation>& scores) {
  REQUIRE(scores);
  return scores.value_or(sb::Evaluation());
}

/// From the definitions, for one graph. `weights` are the attention's.
std::vector<double> readout_by_hand(sb::Readout kind, sb::Rows<const float> rows,
                                    std::span<const double> weights) {
  std::vector<double> total(rows.width, kind == sb::Readout::max ? -HUGE_VAL : 0);
  for (std::size_t i = 0; i < rows.count; ++i) {
    double weight = kind == sb::Readout::mean ? 1 / static_cast<double>(rows.count) : 1;
    if (kind == sb::Readout::attention) weight = weights[i];
    for (std::size_t c = 0; c < rows.width; ++c) {
      total[c] = kind == sb::Readout::max ? std::max<double>(total[c], rows[i][c])
                                          : total[c] + (weight * rows[i][c]);
    }
  }
  return total;
}

std::vector<double> attention_by_hand(const sb::Network<RingContext>& model,
                                      sb::Rows<const float> rows) {
  if (!model.attention()) return {};
  const std::span<const float> gate = model.attention()->gate().weight().values().flat();
  std::vector<double> weights(rows.count);
  for (std::size_t i = 0; i < rows.count; ++i)
    weights[i] = std::exp(std::inner_product(gate.begin(), gate.end(), rows[i].begin(), 0.0));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

/// A model of one's own, which reads out after each layer.
struct JumpingModel {
  explicit JumpingModel(RingContext& own) : ctx(&own) {}

  RingContext& context() const { return *ctx; }
  sb::Tensor<RingContext> operator()(const sb::Tensor<RingContext>& x,
                                     std::span<const sb::Block> blocks) const {
    const auto h = first(x, blocks[0], {.relu = true});
    const auto early = readout(h, blocks[2], sb::Reduce::max);
    return head(dropout(early + attention(second(h, blocks[1]), blocks[2]), 0.2F));
  }

  RingContext* ctx;
  sb::SageLayer<RingContext> first{*ctx, {.in = 4, .out = 16}};
  sb::SageLayer<RingContext> second{*ctx, {.in = 16, .out = 16}};
  sb::AttentionReadout<RingContext> attention{*ctx, 16};
  sb::Linear<RingContext> head{*ctx, {.in = 16, .out = 2}};
};

}  // namespace

TEST_CASE("A graph's output is the readout of its nodes' rows", "[graphs]") {
  const sb::Dataset dataset = test::some_rings();
  const std::vector<sb::NodeId> graphs = {17, 0, 5, 5, 2};
  for (const sb::Readout kind : every_readout) {
    INFO(name_of(kind));
    RingContext ctx({.seed = 1, .memory = sb::MiB(64)});
    const sb::Network model(
        ctx, sb::ModelSpec::stack({.shape = {4}, .hidden = 8, .classes = 3, .readout = kind}));
    std::vector<double> expected;
    std::vector<double> expected_weights;
    for (const sb::NodeId graph : graphs) {
      const std::vector<sb::NodeId> nodes = dataset.nodes_of({&graph, 1});
      const sb::FloatArray all =
          sb::infer(model, dataset.with_graph_offsets({}), nodes, {.layers = 2});
      const sb::Rows<const float> rows{all.values.data(), nodes.size(), 3};
      const std::vector<double> weights = attention_by_hand(model, rows);
      std::ranges::copy(readout_by_hand(kind, rows, weights), std::back_inserter(expected));
      std::ranges::copy(weights, std::back_inserter(expected_weights));
    }
    CHECK(test::relative_error(sb::infer(model, dataset, graphs).values, expected) < 1e-5);
    if (kind == sb::Readout::attention) {
      CHECK(test::relative_error(sb::attention_weights(model, dataset, graphs), expected_weights) <
            1e-6);
    } else {
      CHECK_FAILS(sb::attention_weights(model, dataset, graphs), "readout is", name_of(kind));
    }
  }
}

TEST_CASE("A readout gives 0 for a graph with no node", "[graphs]") {
  RingContext ctx({.memory = sb::MiB(16)});
  const sb::AttentionReadout attention(ctx, 1);
  const std::vector<sb::EdgeId> offsets = {0, 0, 2};
  const std::vector<sb::NodeId> sources = {0, 1};
  const sb::Block block(2, {offsets, sources});
  sb::Tape tape(ctx);
  const auto x = tape.constant({2, 1}, std::vector<float>{-3, -3});
  CHECK(readout(x, block, sb::Reduce::sum).to_vector() == std::vector<float>{0, -6});
  CHECK(readout(x, block, sb::Reduce::mean).to_vector() == std::vector<float>{0, -3});
  CHECK(readout(x, block, sb::Reduce::max).to_vector() == std::vector<float>{0, -3});
  CHECK(attention(x, block).to_vector() == std::vector<float>{0, -3});
}

TEST_CASE("A graph that is too large for the budget trains and predicts as it does whole",
          "[graphs]") {
  const sb::Dataset dataset = test::some_rings(5000);
  for (const sb::Readout kind : every_readout) {
    INFO(name_of(kind));
    const sb::StackOptions model{
        .hidden = 16, .dropout = 0.2F, .checkpointing = kind == sb::Readout::mean, .readout = kind};
    const test::GraphRun whole = test::train_graphs(dataset, model, sb::MiB(64));
    const test::GraphRun cut = test::train_graphs(dataset, model, sb::KiB(2560));
    CHECK(whole.result.split_steps == 0);
    CHECK(cut.result.plan.part_rows < 2500);
    test::check_same_training(cut, whole);
  }
}

TEST_CASE("BatchNorm computes the same however a budget cuts a batch", "[graphs]") {
  const sb::Dataset dataset = test::some_rings(5000);
  for (const bool checkpointing : {false, true}) {
    const sb::StackOptions model{.hidden = 16,
                                 .checkpointing = checkpointing,
                                 .arch = sb::Arch::gin,
                                 .readout = sb::Readout::mean};
    const test::GraphRun cut = test::train_graphs(dataset, model, sb::KiB(2560));
    CHECK(cut.result.plan.part_rows < 2500);
    test::check_same_training(cut, test::train_graphs(dataset, model, sb::MiB(64)));
  }
}

TEST_CASE("BatchNorm takes a batch whose other parts are empty, and a cut graph that comes twice",
          "[graphs]") {
  const sb::Dataset given = test::some_rings(5000);
  const sb::Dataset dataset =
      sb::Dataset::from(given.graph(), given.source(), {.labels = test::vector_of(given.labels())},
                        {.train = {3, 3, 3}, .val = {0, 1}},
                        {.graph_offsets = test::vector_of(given.graph_offsets())});
  const sb::StackOptions model{.hidden = 16, .arch = sb::Arch::gin, .readout = sb::Readout::mean};
  const test::GraphRun whole = test::train_graphs(dataset, model, sb::MiB(64), {.batch_size = 2});
  test::check_same_training(test::train_graphs(dataset, model, sb::MiB(64),
                                               {.batch_size = 2, .parallel = {.micro_batches = 2}}),
                            whole);
  test::check_same_training(test::train_graphs(dataset, model, sb::KiB(2560), {.batch_size = 2}),
                            whole);
}

TEST_CASE("Graphs may have targets, and their edges features", "[graphs]") {
  const sb::Dataset given = test::rings(std::vector<sb::NodeId>(36, 5));
  const test::TempDir folder;
  // Only the edges show a ring's class, and each has 10 of them.
  std::vector<float> edges(given.graph().num_edges());
  for (std::size_t edge = 0; edge < edges.size(); ++edge)
    edges[edge] = edge / 10 % 2 == 0 ? -1.F : 1.F;
  sb::save_npy(folder / "edges.npy", edges, {edges.size(), 1});
  for (const sb::Task task : {sb::Task::regression, sb::Task::multilabel}) {
    const float unit = task == sb::Task::regression ? 5000 : 1;
    std::vector<float> targets;
    for (const sb::Label label : given.labels())
      targets.insert(targets.end(),
                     {unit * static_cast<float>(label), unit * static_cast<float>(1 - label)});
    targets[1] = std::nanf("");
    const sb::Dataset dataset = sb::Dataset::from(
        given.graph(), sb::NoFeatures(180), {.targets = targets, .task = task}, {},
        {.edge_features = sb::AnyFeatureStore::open(folder / "edges.npy"),
         .graph_offsets = test::vector_of(given.graph_offsets())});
    RingContext ctx({.seed = 1, .memory = sb::MiB(64)});
    const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 8}));
    const sb::FitResult result =
        sb::fit(model, dataset, {.batch_size = 4, .optimizer = sb::AdamOptions{.lr = 0.02F}});
    CHECK(scores_in(result.test).loss < 0.1 * scores_in(result.test_baseline).loss);

    // The same graphs, made into a set afterwards.
    const sb::Dataset later = sb::Dataset::from(given.graph(), sb::NoFeatures(180), {}, {},
                                                {.edge_features = dataset.edge_features()})
                                  .with_graph_offsets(test::vector_of(given.graph_offsets()));
    CHECK(sb::infer(model, later, dataset.test()).values ==
          sb::infer(model, dataset, dataset.test()).values);
  }
}

TEST_CASE("A set of graphs four times the budget trains as it does in memory", "[graphs]") {
  constexpr std::size_t memory = sb::MiB(3);
  constexpr std::size_t width = 64;
  sb::Dataset dataset = test::rings(std::vector<sb::NodeId>(512, 96));
  const test::TempDir folder;
  sb::save_npy(folder / "rows.npy", test::Random(1).reals(dataset.num_nodes() * width),
               {dataset.num_nodes(), width});
  dataset.set_features(sb::AnyFeatureStore::open(folder / "rows.npy"));
  REQUIRE(dataset.num_nodes() * dataset.source().row_bytes() >= 4 * memory);
  const sb::StackOptions model{.hidden = 2, .readout = sb::Readout::max};
  const test::GraphRun tight = test::train_graphs(dataset, model, memory);
  test::check_same_training(tight, test::train_graphs(dataset, model, sb::MiB(64)));
  // The rows of a graph are one read.
  CHECK(tight.result.storage.reads != 0);
  CHECK(tight.result.storage.reads <= dataset.train().size());
}

TEST_CASE("A task of one's own may score pairs of graphs", "[graphs]") {
  const sb::Dataset dataset = test::rings(std::vector<sb::NodeId>(20, 5));
  test::RatingTask task{&dataset, {}, {}};
  for (sb::NodeId pair = 0; pair < 100; ++pair) {
    const sb::Link ends = {pair % 20, pair / 5};
    task.pairs.at(pair < 80 ? 0 : 1).push_back(ends);
    task.ratings.at(pair < 80 ? 0 : 1).push_back(ends.from % 2 == ends.to % 2 ? 1 : 0);
  }
  RingContext ctx({.seed = 1, .memory = sb::MiB(64)});
  const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 8, .classes = 4}));
  CHECK(scores_in(sb::fit(model, task, {.batch_size = 16}).val).loss <
        0.1);  // A constant gets 0.25.
}

TEST_CASE("A model of one's own may read out twice, from a graph in pieces", "[graphs]") {
  const sb::Dataset dataset = test::some_rings(5000);
  const auto train = [&](std::size_t memory) {
    RingContext ctx({.seed = 2, .memory = memory, .threads = 1});
    const sb::FitResult result = sb::fit(
        JumpingModel(ctx), dataset,
        {.batch_size = 4, .accumulate = 2, .epochs = 1, .optimizer = sb::SgdOptions{.lr = 0.3F}});
    CHECK((result.plan.part_rows < 2500) == (memory < sb::MiB(64)));
    std::vector<float> values(ctx.parameters().begin(), ctx.parameters().end());
    values.push_back(static_cast<float>(scores_in(result.val).loss));
    return values;
  };
  CHECK(test::relative_error(train(sb::KiB(2560)), train(sb::MiB(64))) < 2e-5);
}

TEST_CASE("A set of graphs is learnt, saved and resumed to the same bits", "[graphs]") {
  const sb::Dataset dataset = test::rings(std::vector<sb::NodeId>(48, 6));
  const sb::ModelSpec spec =
      sb::spec_for(dataset, {.hidden = 8, .layers = 3, .readout = sb::Readout::attention});
  sb::FitOptions options{.batch_size = 8,
                         .epochs = 10,
                         .optimizer = sb::AdamOptions{.lr = 0.02F},
                         .select = sb::Metric::loss};
  RingContext whole({.seed = 4, .memory = sb::MiB(64)});
  const sb::FitResult result = sb::fit(sb::Network(whole, spec), dataset, options);
  CHECK(scores_in(result.test).nodes == 8);
  CHECK(scores_in(result.test).accuracy > 0.8);

  const test::TempDir folder;
  RingContext first({.seed = 4, .memory = sb::MiB(64)});
  const sb::Network model(first, spec);
  sb::FitOptions stopping = options;
  stopping.should_stop = [steps = 0]() mutable { return ++steps == 3; };
  stopping.on_checkpoint = [&](const sb::TrainingState& state) {
    sb::save_checkpoint(folder / "run", model, state);
  };
  CHECK(sb::fit(model, dataset, stopping).ending == sb::Ending::interrupted);
  const sb::SavedModel saved = sb::SavedModel::open(folder / "run");
  RingContext second({.seed = 4, .memory = sb::MiB(64)});
  options.resume = saved.training;
  sb::fit(saved.rebuild(second), dataset, options);
  CHECK(std::ranges::equal(second.parameters(), whole.parameters()));
}

TEST_CASE("What cannot be a set of graphs, or cannot score one, is refused", "[graphs]") {
  const sb::Dataset dataset = test::rings({3, 4, 5, 3, 3, 3});
  CHECK_FAILS(dataset.with_graph_offsets({0, 2, 21}),
              "an edge leads from node 2 to node 0 of graph 0");
  CHECK_FAILS(dataset.with_graph_offsets({0, 3, 3, 21}), "graph 1 has the nodes from 3 up to 3");
  CHECK_FAILS(dataset.with_graph_offsets({0, 3}), "from 0 to the number of nodes, 21");
  CHECK_FAILS(
      sb::Dataset::from(dataset.graph(), dataset.source(), {.labels = std::vector<sb::Label>(21)},
                        {}, {.graph_offsets = {0, 3, 21}}),
      "21 labels for 2 graphs");

  RingContext ctx({.memory = sb::MiB(64)});
  const sb::Network of_nodes(ctx, sb::ModelSpec::stack({.shape = {4}, .classes = 2}));
  CHECK_FAILS(sb::fit(of_nodes, dataset), "has no readout");
  CHECK_FAILS(sb::evaluate(of_nodes, dataset, dataset.train()), "has no readout");
  const sb::Network model(ctx, sb::spec_for(dataset));
  CHECK_FAILS(sb::fit(model, dataset, sb::LaborSampler(dataset.graph(), {{2, 2}}), {}),
              "GraphSampler");
  CHECK_FAILS(sb::infer(model, dataset, std::vector<sb::NodeId>{6}), "no graph 6 among the 6");
  CHECK_FAILS(sb::evaluate(model, dataset, std::vector<sb::NodeId>{6}), "no graph 6 among the 6");
  CHECK_FAILS(sb::infer(model, dataset.with_graph_offsets({}), dataset.train()),
              "scores whole graphs");
}
