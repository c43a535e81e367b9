// The graph layers and their operations against central differences, in double.

#include <functional>
#include <numeric>
#include <sagebrush/nn/gin_layer.hpp>
#include <sagebrush/nn/products.hpp>

#include "graph_layers.hpp"

namespace {

using InDouble = sb::Context<sb::Reference, double>;
using Doubles = sb::Tensor<InDouble>;

/// Checks the slope of a random projection of `f(a, b)` along a random direction in each of a, b
/// and the parameters. An error in any one element shows, at the cost of a few runs.
void check_slopes(InDouble& ctx, const sb::Layout& first, const sb::Layout& second,
                  const std::function<Doubles(const Doubles&, const Doubles&)>& f) {
  test::Random random(9);
  std::vector<double> a = random.reals<double>(first.size());
  std::vector<double> b = random.reals<double>(second.size());
  for (double& value : ctx.parameters()) value = random.real();
  ctx.clear_gradients();

  std::vector<double> projection;
  std::vector<std::vector<double>> gradients;
  const auto run = [&](bool backward) {
    sb::Tape tape(ctx);
    tape.input(
        {.features = {.layout = {0, 1}}, .key = sb::RandomKey(1)});  // Fixes dropout's masks.
    const Doubles p = tape.variable(first, a);
    const Doubles q = tape.variable(second, b);
    const Doubles y = f(p, q);
    const std::vector<double> values = y.to_vector();
    if (backward) {
      projection = random.reals<double>(values.size());
      tape.backward(y, projection);
      gradients = {p.gradient(), q.gradient(), test::vector_of(ctx.gradients())};
    }
    return std::inner_product(values.begin(), values.end(), projection.begin(), 0.0);
  };
  run(true);

  std::vector<double> analytic;
  std::vector<double> numeric;
  for (const std::span<double> values : {std::span(a), std::span(b), ctx.parameters()}) {
    constexpr double step = 1e-7;
    const std::vector<double> centre = test::vector_of(values);
    const std::vector<double> direction = random.reals<double>(values.size());
    const auto at = [&](double distance) {
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = centre[i] + (distance * direction[i]);
      return run(false);
    };
    numeric.push_back((at(step) - at(-step)) / (2 * step));
    std::copy(centre.begin(), centre.end(), values.begin());
    analytic.push_back(std::inner_product(direction.begin(), direction.end(),
                                          gradients.at(analytic.size()).begin(), 0.0));
  }
  CHECK(std::abs(numeric.front()) > 1e-3);
  CHECK(test::relative_error(analytic, numeric) < 1e-6);
}

/// Nine sources and seven destinations, with duplicate edges and self-loops.
test::RandomBlock looped_block(bool weighted) {
  test::Random random(1);
  test::RandomBlock block(random, 9, 7, 5, weighted);
  block.sources[0] = block.sources[2] = 1;
  block.sources[3] = block.sources[4] = 8;
  for (float& weight : block.weights) weight = std::abs(weight);
  return block;
}

constexpr sb::Grid uneven_grid{2, 4, 6};
constexpr sb::Layout no_input{0, 1};

}  // namespace

// Most operations run twice on one input, so that one gradient assigns and the other adds.

TEST_CASE("Gradients of rectifiers and of the operations on channels") {
  InDouble ctx;
  const sb::Layout layout{3, 10, uneven_grid};
  const sb::Parameter bias(ctx, 1, 10);
  const sb::Parameter vectors(ctx, 2, 5);
  check_slopes(ctx, layout, no_input, [](auto x, auto) { return leaky_relu(x, 0.3F) + elu(x, 2); });
  check_slopes(ctx, layout, no_input,
               [](auto x, auto) { return l2_normalize(x) + l2_normalize(x); });
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return add_bias(elu(add_bias(x, bias)), bias) + x; });
  check_slopes(ctx, layout, {3, 10},
               [](auto x, auto v) { return add_to_positions(x, v) + add_to_positions(x, v); });
  check_slopes(ctx, layout, layout.with_channels(7),
               [](auto a, auto b) { return concat(a, b) + concat(b, a); });
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return head_dot(x, vectors) + head_dot(elu(x), vectors); });
  check_slopes(ctx, layout, no_input,
               [](auto x, auto) { return head_mean(x, 2) + head_mean(x, 2); });
}

TEST_CASE("Gradients of the operations on edges") {
  const test::RandomBlock edges = looped_block(GENERATE(false, true));
  const sb::Block block = edges.block();
  const sb::Layout on_nodes{9, 15, {1, 2, 4}};
  const sb::Layout on_edges{block.num_edges(), 3};
  InDouble ctx;
  check_slopes(ctx, on_nodes, on_nodes.with_rows(7), [&](auto x, auto y) {
    return at_sources(x, block) + at_destinations(x, block) + at_destinations(y, block);
  });
  for (const sb::Reduce reduce : {sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max}) {
    check_slopes(ctx, on_nodes.with_rows(block.num_edges()), no_input, [&](auto f, auto) {
      return aggregate_edges(f, block, reduce) + aggregate_edges(f, block);
    });
  }
  check_slopes(ctx, on_edges, no_input,
               [&](auto s, auto) { return edge_softmax(s, block) + edge_softmax(s, block); });
  check_slopes(ctx, on_nodes, on_edges,
               [&](auto x, auto s) { return attend(x, block, s) + attend(x, block, s); });
}

TEST_CASE("Gradients of TensorSageLayer with every option") {
  const test::RandomBlock edges = looped_block(true);
  const sb::Block block = edges.block();
  const sb::TensorSageLayerOptions options = GENERATE(from_range(test::tensor_sage_variants()));
  const sb::Grid grid = options.axes == 3 ? uneven_grid : sb::Grid{.width = 4};
  const bool featured = options.edge_channels != 0;
  InDouble ctx;
  const sb::TensorSageLayer layer(ctx, options);
  check_slopes(ctx, {9, 3, grid}, featured ? test::edge_layout(options, block, grid) : no_input,
               [&](auto x, auto f) {
                 return featured ? layer(x, f, block, {true, 0.2F}) : layer(x, block, {true, 0.2F});
               });
}

TEST_CASE("Gradients of GcnLayer, GatLayer and Gatv2Layer") {
  const bool variant = GENERATE(false, true);
  const test::RandomBlock edges = looped_block(variant);
  const sb::Layout layout{9, 3, variant ? sb::Grid{1, 4, 6} : sb::Grid{}};
  InDouble ctx;
  const sb::GcnLayer gcn(ctx, {.in = 3, .out = 5});
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return gcn(x, edges.block(), {.relu = true}); });
  const sb::GatLayer gat(ctx, {.in = 3, .out = 5, .heads = 2, .concat = variant, .dropout = 0.3F});
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return gat(x, edges.block(), {.relu = true}); });
  const sb::Gatv2Layer v2(ctx, {.in = 3, .out = 5, .heads = 2, .concat = variant, .dropout = 0.3F});
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return v2(x, edges.block(), {.relu = true}); });
}

TEST_CASE("Gradients of BatchNorm, GinLayer and the products") {
  const bool variant = GENERATE(false, true);
  const test::RandomBlock edges = looped_block(variant);
  const sb::Layout layout{9, 3, variant ? uneven_grid : sb::Grid{}};
  InDouble ctx;
  const sb::Parameter factor(ctx, 1, 1);
  check_slopes(ctx, layout, layout,
               [&](auto a, auto b) { return (a * b * factor) + (factor * a * a); });
  const sb::BatchNorm norm(ctx, {.channels = 3});
  check_slopes(ctx, layout, no_input,
               [&](auto x, auto) { return norm(x) + norm(x, {true, 0.2F}); });
  const sb::GinLayer gin(ctx, {.in = 3, .out = 2, .hidden = 5, .train_eps = true});
  if (variant) ctx.data_record().edge_weights = {{0}, {4}};
  check_slopes(ctx, layout, no_input, [&](auto x, auto) {
    return gin(x, edges.block(), {true, 0.2F}) + gin(x, edges.block());
  });
}
