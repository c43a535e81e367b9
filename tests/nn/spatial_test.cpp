// The spatial layers: gradients against central differences, edge cases, and errors.

#include <functional>
#include <numeric>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/nn/encoder.hpp>
#include <sagebrush/nn/layer_norm.hpp>
#include <sagebrush/nn/window_pooling.hpp>

#include "support/inputs.hpp"

namespace {

using SpatialExact = sb::Context<sb::Reference, double>;
using SpatialTensor = sb::Tensor<SpatialExact>;
using SpatialCpu = sb::Context<sb::Cpu>;

/// Checks the slope of a random projection of `f(x)`, along random directions in x and in the
/// parameters.
void check_spatial_slopes(SpatialExact& ctx, const sb::Layout& layout,
                          const std::function<SpatialTensor(const SpatialTensor&)>& f) {
  test::Random random(4);
  std::vector<double> input = random.reals<double>(layout.size());
  for (double& value : ctx.parameters()) value = random.real();
  ctx.clear_gradients();

  std::vector<double> projection;
  std::vector<double> input_gradient;
  const auto run = [&] {
    sb::Tape tape(ctx);
    tape.input({.features = {.layout = {0, 1}}, .key = sb::RandomKey(1)});  // Fixes dropout.
    const SpatialTensor x = tape.variable(layout, input);
    const SpatialTensor y = f(x);
    const std::vector<double> values = y.to_vector();
    if (projection.empty()) {
      projection = random.reals<double>(values.size());
      tape.backward(y, projection);
      input_gradient = x.gradient();
    }
    return std::inner_product(values.begin(), values.end(), projection.begin(), 0.0);
  };
  const auto check = [&](std::span<double> values, std::span<const double> gradient) {
    constexpr double step = 1e-7;
    const std::vector<double> direction = random.reals<double>(values.size());
    const auto move = [&](double distance) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += distance * direction[i];
      return run();
    };
    const double above = move(step);
    const double slope = (above - move(-2 * step)) / (2 * step);
    const double analytic =
        std::inner_product(direction.begin(), direction.end(), gradient.begin(), 0.0);
    CHECK(std::abs(analytic - slope) < 1e-5 * std::abs(slope));
  };
  run();
  check(input, input_gradient);
  if (!ctx.parameters().empty()) check(ctx.parameters(), ctx.gradients());
}

/// A step through every spatial layer: its output, and then the parameters' gradients.
template <class Ctx>
std::vector<std::vector<double>> spatial_step(std::size_t rows) {
  Ctx ctx({.seed = 3});
  const sb::Conv conv(ctx, {.in = 2, .out = 8, .padding = 1});
  const sb::LayerNorm norm(ctx, {.channels = 8});
  const sb::Encoder encoder(ctx, {.shape = {8, 4, 3}, .channels = {5}, .stride = 1});
  const sb::Layout layout{rows, 2, {1, 9, 7}};
  sb::Tape tape(ctx);
  const auto x = tape.constant(layout, test::Random(1).reals(layout.size()));
  const auto z = norm(conv(x));
  const auto y = encoder(max_pool(z) + average_pool(z));
  REQUIRE(y.layout() == sb::Layout{rows, encoder.out()});
  tape.backward(y, std::vector<float>(y.layout().size(), 1));
  const std::vector<float> values = y.to_floats();
  return {{values.begin(), values.end()}, {ctx.gradients().begin(), ctx.gradients().end()}};
}

}  // namespace

TEST_CASE("Gradients of convolutions with every dimension different") {
  SpatialExact ctx;
  const sb::Conv signal(ctx, {.in = 3, .out = 4, .kernel = {5}, .stride = 2, .padding = 1});
  const sb::Conv image(ctx, {.in = 3, .out = 3, .padding = 1, .bias = false});
  const sb::Conv volume(
      ctx, {.in = 3, .out = 6, .kernel = {2, 3, 4}, .stride = {1, 2, 3}, .padding = {1, 0, 2}});
  check_spatial_slopes(ctx, {2, 3, {1, 1, 10}}, [&](const auto& x) { return signal(x); });
  check_spatial_slopes(ctx, {2, 3, {4, 5, 7}}, [&](const auto& x) { return volume(x); });
  for (const sb::Activation activation :
       {sb::Activation{}, {true, 0}, {false, 0.3F}, {true, 0.3F}}) {
    check_spatial_slopes(ctx, {2, 3, {1, 4, 5}},
                         [&](const auto& x) { return image(image(x, activation)) + x; });
  }
}

TEST_CASE("Gradients of window pooling and flatten") {
  SpatialExact ctx;
  const sb::PoolingOptions options{.size = {2, 3, 4}, .stride = {1, 2, 3}, .padding = {1, 0, 2}};
  const sb::Layout layout{2, 3, {4, 5, 7}};
  check_spatial_slopes(ctx, layout, [&](const auto& x) {
    return max_pool(x, options) + average_pool(x, options) + max_pool(x + x, options);
  });
  check_spatial_slopes(ctx, layout, [](const auto& x) { return flatten(x) + flatten(relu(x)); });
}

TEST_CASE("Gradients of LayerNorm and Encoder") {
  SpatialExact ctx;
  const sb::LayerNorm norm(ctx, {.channels = 3});
  const sb::Encoder encoder(ctx, {.shape = {3, 4, 5, 7}, .channels = {6, 8}, .kernel = {1, 2, 3}});
  const sb::Layout layout{2, 3, {4, 5, 7}};
  check_spatial_slopes(ctx, layout, [&](const auto& x) { return norm(x) + x; });
  check_spatial_slopes(ctx, layout, [&](const auto& x) { return encoder(x); });
}

TEST_CASE("A convolution's fused activation equals the separate operations") {
  SpatialCpu ctx;
  const sb::Conv conv(ctx, {.in = 2, .out = 3, .padding = 1});
  const sb::Layout layout{2, 2, {1, 5, 4}};
  const auto run = [&](bool fused) {
    ctx.clear_gradients();
    sb::Tape tape(ctx);
    tape.input({.features = {.layout = {0, 1}}, .key = sb::RandomKey(1)});
    const auto x = tape.constant(layout, test::Random(1).reals(layout.size()));
    const auto y = fused ? conv(x, {true, 0.5F}) : dropout(relu(conv(x)), 0.5F);
    tape.backward(y, test::Random(2).reals(y.layout().size()));
    return std::pair(y.to_vector(), test::vector_of(ctx.gradients()));
  };
  CHECK((run(true) == run(false)));
}

TEST_CASE("Spatial layers give a row the same result in any batch and take no rows") {
  const std::vector<double> one = spatial_step<SpatialCpu>(1)[0];
  const std::vector<double> many = spatial_step<SpatialCpu>(23)[0];
  CHECK(std::equal(one.begin(), one.end(), many.begin()));
  const std::vector<double> gradients = spatial_step<SpatialCpu>(0)[1];
  CHECK(gradients == std::vector<double>(gradients.size()));
}

TEST_CASE("Spatial layers run in bf16") {
  CHECK(test::relative_error(spatial_step<sb::Context<sb::Cpu, sb::bf16>>(3)[0],
                             spatial_step<SpatialCpu>(3)[0]) < 0.02);
}

TEST_CASE("An Encoder knows its width and LayerNorm starts as a plain normalisation") {
  SpatialCpu ctx;
  CHECK(sb::Encoder(ctx, {.shape = {1, 8, 8, 8}}).out() == 128);
  CHECK(sb::Encoder(ctx, {.shape = {3, 9}, .channels = {4}, .kernel = 5}).out() == 20);
  const sb::Encoder thin(ctx, {.shape = {2, 1, 6}, .channels = {4}});
  CHECK(thin.named_parameters().at(0).shape == sb::Extents{4, 2, 3, 3});

  const sb::LayerNorm norm(ctx, {.channels = 2});
  sb::Tape tape(ctx);
  const auto y = norm(tape.constant({1, 2}, std::vector<float>{1000, 1010}));
  CHECK(test::relative_error(y.to_vector(), std::vector{-1, 1}) < 1e-5);
}

TEST_CASE("Spatial layers refuse bad options") {
  SpatialCpu ctx;
  const auto conv = [&](const sb::ConvOptions& options) { return sb::Conv(ctx, options); };
  CHECK_FAILS(conv({.in = 2, .out = 0}), "at least one input and one output channel");
  CHECK_FAILS(conv({.in = 2, .out = 3, .kernel = 0}), "Conv", "a window of 0");
  CHECK_FAILS(conv({.in = 2, .out = 3, .stride = {1, 0}}), "Conv", "a stride of 0");
  CHECK_FAILS(conv({.in = 2, .out = 3, .padding = sb::dyn}), "Conv", "padding of -1");
  CHECK_FAILS(conv({.in = 2, .out = 3, .kernel = {3, 3}, .stride = {1, 1, 1}}), "3 lengths for 2");
  CHECK_FAILS(conv({.in = 2, .out = 3, .axes = 4}), "4 spatial axes", "1, 2 or 3");
  CHECK_FAILS(conv({.in = 2, .out = 3, .kernel = 1U << 20U}), "[1048576, 1048576]");
  CHECK_FAILS(sb::LayerNorm(ctx, {.channels = 2, .epsilon = 0}), "LayerNorm", "epsilon of 0");
  CHECK_FAILS(sb::Encoder(ctx, {.shape = {100}}), "Encoder", "[100]", "spatial axes");
  CHECK_FAILS(sb::Encoder(ctx, {.shape = {1, 0, 4}}), "Encoder", "[1, 0, 4]");
  CHECK_FAILS(sb::Encoder(ctx, {.shape = {1, 4}, .channels = {}}), "Encoder", "no channels");
  CHECK_FAILS(sb::Encoder(ctx, {.shape = {1, 4}, .kernel = {3, 3}}), "Encoder", "2 lengths for 1");
}

TEST_CASE("Spatial layers refuse inputs that do not suit them") {
  SpatialCpu ctx;
  SpatialCpu other;
  const sb::Conv conv(ctx, {.in = 2, .out = 3, .kernel = 5, .padding = 1});
  const sb::LayerNorm norm(ctx, {.channels = 2});
  const sb::Encoder encoder(ctx, {.shape = {2, 4, 4}});
  const sb::Conv foreign_conv(other, {.in = 2, .out = 3});
  const sb::LayerNorm foreign_norm(other, {.channels = 2});
  sb::Tape tape(ctx);
  const auto zeros = [&](std::size_t channels, const sb::Grid& grid) {
    const sb::Layout layout{1, channels, grid};
    return tape.constant(layout, std::vector<float>(layout.size()));
  };
  CHECK_FAILS(conv(zeros(4, {1, 6, 6})), "Conv", "takes 2 channels", ".in = 4");
  CHECK_FAILS(conv(zeros(2, {3, 6, 6})), "Conv", "3x6x6", "2-D", ".axes = 3");
  CHECK_FAILS(conv(zeros(2, {1, 6, 2})), "Conv", "[5, 5] is larger", "[6, 2] with padding [1, 1]");
  CHECK_FAILS(max_pool(zeros(2, {1, 6, 2}), {.size = 3}), "max_pool", "[3, 3] is larger");
  CHECK_FAILS(max_pool(zeros(2, {1, 6, 6}), {.size = {2}}), "max_pool", "1-D", ".axes = 2");
  CHECK_FAILS(average_pool(zeros(2, {1, 6, 6}), {.size = 3, .padding = 2}), "at most half");
  CHECK_FAILS(norm(zeros(3, {})), "LayerNorm", ".channels = 3");
  CHECK_FAILS(encoder(zeros(2, {1, 4, 5})), "Encoder", "4x5", "4x4");
  CHECK_FAILS(foreign_conv(zeros(2, {1, 6, 6})), "Conv", "different contexts");
  CHECK_FAILS(foreign_norm(zeros(2, {})), "LayerNorm", "different contexts");

  const sb::Conv padded(ctx, {.in = 2, .out = 1, .padding = 1U << 30U, .axes = 3});
  CHECK_FAILS(padded(zeros(2, {})), "Conv", "less padding");
}
