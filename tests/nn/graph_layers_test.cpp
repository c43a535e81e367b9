#include "graph_layers.hpp"

#include <functional>
#include <numeric>

#include "support/toy_dataset.hpp"

namespace {

using OnCpu = sb::Context<sb::Cpu>;
using CpuTensor = sb::Tensor<OnCpu>;

/// A step's output and every gradient, end to end, from inputs that depend on the layout alone.
template <class Ctx, class Layer>
std::vector<float> layer_step(Ctx& ctx, const Layer& layer, const sb::Layout& layout,
                              const sb::Block& block, sb::Activation activation = {}) {
  test::Random random(3);
  ctx.clear_gradients();
  sb::Tape tape(ctx);
  const auto x = tape.variable(layout, random.reals(layout.size()));
  const auto y = layer(x, block, activation);
  tape.backward(y, random.reals(y.layout().size()));
  std::vector<float> all;
  const auto append = [&](const auto& part) { all.insert(all.end(), part.begin(), part.end()); };
  append(y.to_vector());
  append(x.gradient());
  append(ctx.gradients());
  return all;
}

/// Layer `which` of the variants of TensorSageLayer, followed by GCN and two kinds of GAT.
template <class Ctx>
std::vector<float> any_layer_step(Ctx& ctx, std::size_t which, const sb::Block& block,
                                  std::size_t width) {
  const auto variants = test::tensor_sage_variants();
  const sb::Layout layout{block.num_sources(), 3, {.width = width}};
  if (which == variants.size()) {
    return layer_step(ctx, sb::GcnLayer(ctx, {.in = 3, .out = 5}), layout, block);
  }
  if (which > variants.size()) {
    const bool narrow = which % 2 == 0;
    const sb::GatLayerOptions options{
        .in = 3, .out = narrow ? 5U : 32U, .heads = 2, .concat = narrow, .dropout = 0.2F};
    return layer_step(ctx, sb::GatLayer(ctx, options), layout, block);
  }
  const sb::Layout on_edges = test::edge_layout(variants[which], block, layout.grid);
  test::Random random(4);
  const test::LentRows features(on_edges.channels == 0 ? sb::Layout{} : on_edges,
                                random.reals(on_edges.size()));
  return layer_step(ctx, sb::TensorSageLayer(ctx, variants[which]), layout,
                    block.with({.edge_features = features.rows()}));
}

constexpr std::size_t any_layer_count = 15;

test::RandomBlock positive_block(std::size_t sources, std::size_t destinations) {
  test::Random random(2);
  test::RandomBlock block(random, sources, destinations, 20, true);
  for (float& weight : block.weights) weight = std::abs(weight);
  return block;
}

/// Two layers of either kind.
struct GraphLayerModel {
  OnCpu* ctx;
  std::function<CpuTensor(const CpuTensor&, const sb::Block&, sb::Activation)> first;
  std::function<CpuTensor(const CpuTensor&, const sb::Block&, sb::Activation)> second;

  CpuTensor operator()(const CpuTensor& x, std::span<const sb::Block> blocks) const {
    return second(elu(first(x, blocks[0], {})), blocks[1], {});
  }
  OnCpu& context() const { return *ctx; }
};

}  // namespace

TEST_CASE("TensorSageLayer with default options is SageLayer in bits and in memory") {
  const sb::Reduce reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max);
  const test::RandomBlock edges = positive_block(11, 6);
  const sb::Layout layout{11, 7, {1, 2, 3}};
  OnCpu plain_ctx({.seed = 3});
  OnCpu tensor_ctx({.seed = 3});
  const sb::SageLayer plain(plain_ctx, {.in = 7, .out = 9, .reduce = reduce});
  const sb::TensorSageLayer tensor(tensor_ctx, {.in = 7, .out = 9, .reduce = reduce});
  CHECK(test::vector_of(tensor_ctx.parameters()) == test::vector_of(plain_ctx.parameters()));
  CHECK(layer_step(tensor_ctx, tensor, layout, edges.block(), {true, 0.3F}) ==
        layer_step(plain_ctx, plain, layout, edges.block(), {true, 0.3F}));
  CHECK(tensor.neighbor_reduce() == reduce);

  const test::LentRows x(layout, std::vector<float>(layout.size()));
  sb::Tape plain_tape(plain_ctx);
  sb::Tape tensor_tape(tensor_ctx);
  plain(plain_tape.input(x.rows()), edges.block(), {true, 0.3F});
  tensor(tensor_tape.input(x.rows()), edges.block(), {true, 0.3F});
  CHECK(tensor_tape.bytes() == plain_tape.bytes());
}

TEST_CASE("Layers that reduce first copy neither stored sources nor stored edge features") {
  const test::RandomBlock edges = positive_block(11, 6);
  const sb::Layout layout{11, 3, {.width = 4}};
  const test::LentRows stored(layout, std::vector<float>(layout.size()));
  for (const sb::TensorSageLayerOptions& options : test::tensor_sage_variants()) {
    OnCpu ctx;
    const sb::TensorSageLayer layer(ctx, options);
    const bool featured = options.edge_channels != 0;
    CHECK(layer.neighbor_reduce().has_value() == (!featured && !options.max_after_weights));
    sb::Tape tape(ctx);
    const auto x = tape.input(stored.rows());
    if (featured) {
      const sb::Layout on_edges = test::edge_layout(options, edges.block(), layout.grid);
      const test::LentRows features(on_edges, std::vector<float>(on_edges.size()));
      const auto f = tape.input(features.rows());
      layer(x, f, edges.block());
      CHECK((f.stored() == nullptr) == options.max_after_weights);
    } else {
      layer(x, edges.block());
    }
    CHECK((x.stored() == nullptr) == options.max_after_weights);
  }
  OnCpu ctx;
  const sb::GcnLayer gcn(ctx, {.in = 3, .out = 2});
  sb::Tape tape(ctx);
  const auto x = tape.input(stored.rows());
  gcn(x, edges.block());
  CHECK(x.stored() != nullptr);
}

TEST_CASE("Graph layers give the same bits at any number of threads", "[threads]") {
  // Between them, these use every kernel, on enough rows for several tasks.
  const std::size_t which = GENERATE(1U, 11U, 12U, 13U);
  const test::RandomBlock edges = positive_block(which == 13 ? 200 : 450, which == 13 ? 160 : 400);
  std::vector<std::vector<float>> results;
  for (const std::size_t threads : {1U, 2U, 4U}) {
    OnCpu ctx({.threads = threads});
    results.push_back(any_layer_step(ctx, which, edges.block(), which == 13 ? 2 : 12));
  }
  CHECK((results[0] == results[1] && results[0] == results[2]));
}

TEST_CASE("Graph layers agree with the reference on blocks with no edges or no rows") {
  const std::vector<sb::EdgeId> zeros(4);
  const test::RandomBlock some = positive_block(7, 5);
  const sb::Block block =
      std::array{sb::Block(5, {zeros}), sb::Block(2, {std::span(zeros).first(1)}),
                 sb::Block(0, {std::span(zeros).first(1)}), some.block()}
          .at(GENERATE(0U, 1U, 2U, 3U));
  for (std::size_t which = 0; which < any_layer_count; ++which) {
    INFO("layer " << which << ", " << block.num_sources() << " sources");
    OnCpu cpu({.threads = 1});
    sb::Context<sb::Reference> reference;
    const std::vector<float> actual = any_layer_step(cpu, which, block, 2);
    CHECK(std::all_of(actual.begin(), actual.end(), [](float x) { return std::isfinite(x); }));
    CHECK(test::relative_error(actual, any_layer_step(reference, which, block, 2)) < 1e-5);
  }
}

TEST_CASE("Graph layers in halves follow those in floats") {
  const test::RandomBlock edges = positive_block(7, 5);
  for (std::size_t which = 0; which < any_layer_count; ++which) {
    INFO("layer " << which);
    OnCpu full({.threads = 1});
    sb::Context<sb::Cpu, sb::fp16> half({.threads = 1, .loss_scaling = {.enabled = false}});
    CHECK(test::relative_error(any_layer_step(half, which, edges.block(), 2),
                               any_layer_step(full, which, edges.block(), 2)) < 5e-3);
  }
}

TEST_CASE("GCN over every possible sample averages to the whole graph's result") {
  // Node 5 has four in-edges, of which one is a loop, and is both of the first two rows.
  const auto graph = sb::Graph::from_edges(std::vector<sb::NodeId>{5, 2, 3, 7, 3, 7, 2},
                                           std::vector<sb::NodeId>{5, 5, 5, 5, 2, 2, 3});
  const std::vector<sb::NodeId> nodes = {5, 5, 2, 3, 7};
  const std::vector<sb::NodeId> neighbors = {0, 2, 3, 4};
  const std::vector<float> x = {1, 1, 10, 100, 1000};
  const double whole =
      (1 / 4.0) + (10 / std::sqrt(4 * 3)) + (100 / std::sqrt(4 * 2)) + (1000 / 2.0);

  OnCpu ctx;
  const auto sum = [&](const std::vector<sb::NodeId>& sources,
                       const std::vector<float>& corrected) {
    const std::vector<sb::EdgeId> offsets = {0, 0, sources.size()};
    const sb::Block block(5, {offsets, sources}, {.nodes = nodes, .corrected_weights = corrected});
    sb::Tape tape(ctx);
    const sb::Block normalized = gcn_normalized(tape, block, sb::Degrees::of(graph));
    return aggregate(tape.constant({5, 1}, x), normalized, sb::Reduce::sum).to_vector().back();
  };
  double pairs = 0;
  double skewed = 0;
  for (std::size_t i = 0; i < 4; ++i) {
    for (std::size_t j = 0; j < i; ++j) pairs += sum({neighbors[j], neighbors[i]}, {}) / 6;
    const float odds = static_cast<float>(i + 1) / 10;
    skewed += odds * sum({neighbors[i]}, {0.25F / odds});
  }
  CHECK(test::relative_error(std::array<double, 3>{sum(neighbors, {}), pairs, skewed},
                             std::array{whole, whole, whole}) < 1e-6);
}

TEST_CASE("GCN on a sampler's block of a weighted graph follows the dense formula") {
  constexpr std::size_t n = 20;
  test::Random random(8);
  sb::Graph graph = sb::Graph::from_edges(test::Random(1).ids(90, n), test::Random(2).ids(90, n),
                                          {.num_nodes = n});
  std::vector<float> weights = random.reals(90);
  for (float& weight : weights) weight = 5 * std::abs(weight);
  graph = graph.with_weights(weights);
  const std::vector<float> x = random.reals(n);

  // D^-1/2 A D^-1/2 x, where a node's loop has the weight of its last one, or 1.
  std::array<std::array<double, n>, n> a{};
  std::array<double, n> degrees{};
  for (sb::NodeId v = 0; v < n; ++v) {
    a[v][v] = 1;
    const auto [first, count] = graph.in_edges(v);
    for (sb::EdgeId e = first; e < first + count; ++e) {
      const sb::NodeId u = graph.source(e);
      a[v][u] = weights[e] + (u == v ? 0 : a[v][u]);
    }
    for (const double weight : a[v]) degrees[v] += weight;
  }
  const std::vector<sb::NodeId> seeds = {13, 2, 7, 19, 0};
  std::vector<double> expected(seeds.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    for (std::size_t u = 0; u < n; ++u)
      expected[i] += a[seeds[i]][u] * x[u] / std::sqrt(degrees[u] * degrees[seeds[i]]);
  }

  sb::Sample sample;
  sb::NeighborSampler(graph, {.fanouts = {90}}).sample({seeds, sb::RandomKey(1)}, sample);
  std::vector<float> rows;
  for (const sb::NodeId node : sample.nodes()) rows.push_back(x[node]);
  OnCpu ctx;
  sb::Tape tape(ctx);
  const sb::Block block = gcn_normalized(tape, sample.blocks()[0], sb::Degrees::of(graph));
  const auto y = aggregate(tape.constant({rows.size(), 1}, rows), block, sb::Reduce::sum);
  CHECK(test::relative_error(y.to_vector(), expected) < 1e-6);
}

TEST_CASE("GCN refuses weights that give a node a negative degree") {
  const std::vector<sb::NodeId> sources = {1};
  const std::vector<sb::EdgeId> offsets = {0, 1, 1};
  const std::vector<float> weights = {-3};
  const auto graph =
      sb::Graph::from_edges(sources, std::vector<sb::NodeId>{0}).with_weights(weights);
  CHECK_FAILS(sb::Degrees::of(graph), "node 0", "-2", "square root");
  OnCpu ctx;
  sb::Tape tape(ctx);
  CHECK_FAILS(gcn_normalized(tape, sb::Block(2, {offsets, sources, weights})), "row 0",
              "square root");
}

TEST_CASE("Attention and maxima ignore a sampler's corrections") {
  const test::RandomBlock edges = positive_block(7, 5);
  const std::vector<float> corrected(edges.sources.size(), 0);
  const sb::Block block = edges.block().with({.corrected_weights = corrected});
  OnCpu ctx;
  const sb::GatLayer gat(ctx, {.in = 3, .out = 2, .self_loops = GENERATE(false, true)});
  const auto maximum = [](const CpuTensor& x, const sb::Block& b, sb::Activation) {
    return aggregate_edges(at_sources(x, b), b, sb::Reduce::max);
  };
  CHECK(layer_step(ctx, gat, {7, 3}, block) == layer_step(ctx, gat, {7, 3}, edges.block()));
  CHECK(layer_step(ctx, maximum, {7, 3}, block) == layer_step(ctx, maximum, {7, 3}, edges.block()));
}

TEST_CASE("GAT's memory is the same whether or not its edges are loops") {
  const std::vector<sb::EdgeId> offsets = {0, 64};
  OnCpu ctx;
  const sb::GatLayer gat(ctx, {.in = 1, .out = 2, .heads = 4, .dropout = 0.5F});
  const auto bytes = [&](sb::NodeId source, sb::Mode mode) {
    const std::vector<sb::NodeId> sources(64, source);
    sb::Tape tape(ctx, mode);
    gat(tape.constant({2, 1}, std::vector<float>(2)), sb::Block(2, {offsets, sources}));
    return tape.bytes();
  };
  CHECK(bytes(0, sb::Mode::train) == bytes(1, sb::Mode::train));
  CHECK(bytes(0, sb::Mode::evaluate) < bytes(0, sb::Mode::train));  // Only training drops edges.
}

TEST_CASE("GCN and GAT learn from sampled batches") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  OnCpu ctx({.seed = 1, .threads = 1});
  GraphLayerModel model{&ctx, {}, {}};
  SECTION("GCN") {
    const auto degrees = sb::Degrees::of(dataset.graph());
    model.first = sb::GcnLayer(ctx, {.in = 6, .out = 8, .degrees = degrees});
    model.second = sb::GcnLayer(ctx, {.in = 8, .out = 3, .degrees = degrees});
  }
  SECTION("GAT") {
    model.first = sb::GatLayer(ctx, {.in = 6, .out = 4, .heads = 2});
    model.second = sb::GatLayer(ctx, {.in = 8, .out = 3});
  }
  const auto result = sb::fit(model, dataset,
                              {.fanouts = {4, 4},
                               .batch_size = 50,
                               .epochs = 3,
                               .optimizer = sb::AdamOptions{.lr = 0.05F}});
  CHECK(result.test_accuracy.value_or(0) > 0.9);
}

TEST_CASE("Graph layers and their operations refuse what does not fit") {
  const test::RandomBlock edges = positive_block(7, 5);
  const sb::Block block = edges.block();
  OnCpu ctx;
  CHECK_FAILS(sb::TensorSageLayer(ctx, {.in = 1, .out = 1, .kernel = 2}), "kernel of 2", "odd");
  CHECK_FAILS(sb::TensorSageLayer(ctx, {.in = 1, .out = 1, .kernel = 3, .axes = 0}), "no axes");
  CHECK_FAILS(sb::TensorSageLayer(ctx, {.in = 1, .out = 1, .axes = 4}), "4 spatial axes");
  CHECK_FAILS(sb::GatLayer(ctx, {.in = 1, .out = 1, .heads = 0}), "at least one");
  const sb::TensorSageLayer narrow(ctx, {.in = 2, .out = 2});
  const sb::TensorSageLayer featured(ctx, {.in = 6, .out = 2, .edge_channels = 4});
  const sb::Parameter parameter(ctx, 1, 5);
  OnCpu other;
  const sb::Parameter foreign(other, 1, 6);

  sb::Tape tape(ctx);
  const auto zeros = [&](const sb::Layout& layout) {
    return tape.constant(layout, std::vector<float>(layout.size()));
  };
  const CpuTensor x = zeros({7, 6});
  const std::size_t count = block.num_edges();
  CHECK_FAILS(narrow(x, block), "TensorSageLayer", ".in = 6");
  CHECK_FAILS(featured(x, block), "no edge features");
  CHECK_FAILS(featured(x, zeros({count, 4, {.width = 2}}), block), "2 positions", ".edge_features");
  CHECK_FAILS(leaky_relu(x, -1), "leaky_relu", "slope of -1");
  CHECK_FAILS(add_bias(x, parameter), "add_bias", "1 by 5");
  CHECK_FAILS(head_dot(x, foreign), "head_dot", "different contexts");
  CHECK_FAILS(head_mean(x, 4), "4 heads", "divides");
  CHECK_FAILS(concat(x, zeros({6, 6})), "concat", "same rows");
  CHECK_FAILS(add_to_positions(x, zeros({7, 5})), "add_to_positions");
  CHECK_FAILS(at_sources(zeros({5, 1}), block), "at_sources", "7 sources");
  CHECK_FAILS(at_destinations(zeros({6, 1}), block), "at_destinations");
  CHECK_FAILS(aggregate_edges(x, block), "aggregate_edges", "a row for each edge");
  CHECK_FAILS(edge_softmax(x, block), "edge_softmax", "a row for each edge");
  CHECK_FAILS(attend(x, block, zeros({count, 4})), "attend", "4 heads");
  CHECK_FAILS(attend(x, block, zeros({count, 2, {.width = 2}})), "attend", "global_pool");

  const std::vector<sb::NodeId> nodes = {0, 1, 2, 3, 4, 5, 60};
  const sb::Block sampled = block.with({.nodes = nodes});
  CHECK_FAILS(gcn_normalized(tape, sampled), "Degrees::of(graph)");
  CHECK_FAILS(gcn_normalized(tape, sampled, sb::Degrees(std::vector<sb::Degree>(9))), "node 60");
}
