// Every operation's gradient against central differences, on the reference backend in double.

#include <functional>
#include <numeric>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/sagebrush.hpp>

#include "support/inputs.hpp"

namespace {

using Exact = sb::Context<sb::Reference, double>;
using ExactTensor = sb::Tensor<Exact>;

/// Checks the gradient of a random projection of `f(x)`, for x and for every parameter.
void check_gradients(Exact& ctx, const sb::Layout& layout,
                     const std::function<ExactTensor(const ExactTensor&)>& f) {
  test::Random random(9);
  std::vector<double> input = random.reals<double>(layout.size());
  for (double& value : ctx.parameters()) value = random.real();
  std::fill(ctx.gradients().begin(), ctx.gradients().end(), 0);

  std::vector<double> projection;
  std::vector<double> analytic;
  const auto run = [&](bool backward) {
    sb::Tape tape(ctx);
    tape.input({.features = {.layout = {0, 1}},
                .key = sb::RandomKey(1)});  // Gives each run the same dropout key.
    const ExactTensor x = tape.variable(layout, input);
    const ExactTensor y = f(x);
    const std::vector<double> values = y.to_vector();
    if (backward) {
      projection = random.reals<double>(values.size());
      tape.backward(y, projection);
      analytic = x.gradient();
      analytic.insert(analytic.end(), ctx.gradients().begin(), ctx.gradients().end());
    }
    return std::inner_product(values.begin(), values.end(), projection.begin(), 0.0);
  };
  run(true);

  std::vector<double> numeric;
  for (const std::span<double> values : {std::span(input), ctx.parameters()}) {
    for (double& value : values) {
      constexpr double step = 1e-7;
      const double centre = std::exchange(value, value + step);
      const double above = run(false);
      value = centre - step;
      numeric.push_back((above - run(false)) / (2 * step));
      value = centre;
    }
  }
  CHECK(std::any_of(numeric.begin(), numeric.end(), [](double g) { return std::abs(g) > 1e-3; }));
  CHECK(test::relative_error(analytic, numeric) < 1e-6);
}

}  // namespace

TEST_CASE("Gradients of a SAGE layer with every dimension different") {
  const sb::Reduce reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max);
  const sb::Grid grid = GENERATE(sb::Grid{}, sb::Grid{2, 4, 5});
  test::Random random(1);
  const test::RandomBlock edges(random, 7, 4, 5, grid == sb::Grid{});
  Exact ctx;
  const sb::SageLayer layer(ctx, {.in = 3, .out = 6, .reduce = reduce});
  check_gradients(ctx, {7, 3, grid},
                  [&](const auto& x) { return layer(x, edges.block(), {.relu = true}); });
}

TEST_CASE("Gradients of the elementwise operations and of pooling") {
  Exact ctx;
  const sb::Layout layout{3, 2, {1, 4, 5}};
  check_gradients(ctx, layout, [](const auto& x) { return relu(x) + x + x; });
  check_gradients(ctx, layout, [](const auto& x) { return dropout(x, 0.4F) + x; });
  for (const sb::Reduce reduce : {sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max}) {
    check_gradients(ctx, layout,
                    [&](const auto& x) { return global_pool(x, reduce) + global_pool(relu(x)); });
  }
}

TEST_CASE("Gradients of a linear layer with each activation") {
  Exact ctx;
  const sb::Linear layer(ctx, {.in = 3, .out = 3, .bias = GENERATE(true, false)});
  for (const sb::Activation activation :
       {sb::Activation{}, {true, 0}, {false, 0.3F}, {true, 0.3F}}) {
    check_gradients(ctx, {4, 3, {1, 1, 2}},
                    [&](const auto& x) { return layer(layer(x, activation)) + x; });
  }
}

TEST_CASE("Gradients reach a block's input in whichever order its parts are used") {
  test::Random random(2);
  const test::RandomBlock edges(random, 6, 3, 4, false);
  Exact ctx;
  check_gradients(ctx, {6, 2}, [&](const auto& x) {
    const auto others = aggregate(x, edges.block());
    return others + destinations(x, edges.block());
  });
  check_gradients(ctx, {6, 2}, [&](const auto& x) { return destinations(x, edges.block()); });
}

TEST_CASE("Gradients of a whole model and its loss") {
  test::Random random(3);
  const test::RandomBlock outer(random, 9, 6, 4, false);
  const test::RandomBlock inner(random, 6, 4, 3, false);
  const std::vector blocks = {outer.block(), inner.block()};
  const std::vector<sb::Label> labels = {1, -1, 0, 2};
  const std::vector<float> weights = {1, 5, 0.5F, 2};
  Exact ctx;
  const sb::GraphSage model(
      ctx, {.in = 2, .hidden = 5, .classes = 3, .dropout = 0.2F, .head = GENERATE(false, true)});
  check_gradients(ctx, {9, 2, {1, 2, 3}}, [&](const auto& x) {
    return cross_entropy(model(x, blocks), {labels, weights});
  });
}

TEST_CASE("Gradients of the losses and of their sums and multiples") {
  const std::vector<sb::Label> labels = {1, -1, 0, 2};
  const std::vector<float> weights = {1, 5, 0.5F, 2};
  const std::vector<float> class_weights = {3, 0.25F, 1};
  const std::vector<float> values = {0, 1, 0.5F, std::nanf(""), 1, 1, 0, 0, 0.25F, 1, 0, 1};
  const sb::Targets targets(values, 3, weights);
  Exact ctx;
  check_gradients(ctx, {4, 3}, [&](const auto& x) {
    return cross_entropy(x, {labels, weights}, class_weights);
  });
  check_gradients(ctx, {4, 3}, [&](const auto& x) { return binary_cross_entropy(x, targets); });
  check_gradients(ctx, {4, 3}, [&](const auto& x) {
    return (mean_squared_error(x, targets) * 0.5) + (2 * mean_squared_error(x * -3, targets));
  });
}

TEST_CASE("Gradients of concatenated rows and of the scores of pairs") {
  const std::vector<sb::NodeId> left = {0, 0, 2, 3, 0};
  const std::vector<sb::NodeId> right = {1, 1, 2, 0, 3};
  Exact ctx;
  check_gradients(ctx, {5, 3, {1, 1, 2}},
                  [&](const auto& x) { return concat_rows(concat_rows(x, relu(x)), x); });
  check_gradients(ctx, {5, 3, {1, 1, 2}}, [&](const auto& x) {
    return concat_rows(pair_scores(x, left, right), pair_scores(x, right, right));
  });
}

TEST_CASE("Gradients pass through a checkpoint to what it captures") {
  Exact ctx;
  const sb::Linear layer(ctx, {.in = 3, .out = 3});
  check_gradients(ctx, {4, 3}, [&](const ExactTensor& x) {
    const ExactTensor other = layer(x);
    return checkpoint(
        [&layer, other](const ExactTensor& h) { return layer(h, {true, 0.3F}) + other; }, x);
  });
}
