// Whole SAGE layers as one product or one kernel. The oracle is the CPU backend, whose own tests
// hold it to separate operations in double.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "nn/layered_batch.hpp"

namespace {

/// A batch whose rows have any stored type, and lie far from zero until they are scaled.
struct FusedBatch : test::LayeredBatch {
  FusedBatch(const std::vector<std::size_t>& rows, const sb::Layout& row, sb::DType dtype)
      : LayeredBatch(rows, row, 3), centers(row.channels, 60), scales(row.channels) {
    test::Random random(2);
    for (float& scale : scales) scale = (2 + random.real()) / 100;
    sb::detail::visit_dtype(dtype, [&]<class S>(S) {
      values.resize(rows.front() * row.row_size() * sizeof(S));
      for (S& value : std::span(reinterpret_cast<S*>(values.data()), values.size() / sizeof(S)))
        value = S(static_cast<float>(random.below(120)));
      for (std::size_t v = 0; v < rows.front(); ++v)
        addresses.push_back(&values[v * row.row_size() * sizeof(S)]);
    });
    batch.features = {addresses.data(), dtype, row.with_rows(rows.front()),
                      scales.data(),    false, centers.data()};
    nodes = random.ids(rows.front(), 1000);
    batch.nodes = nodes;
  }

  std::vector<std::byte> values;
  std::vector<const std::byte*> addresses;
  std::vector<float> centers;
  std::vector<float> scales;
  std::vector<sb::NodeId> nodes;
};

/// The outputs of `forward(x)`, and then the gradients, from random parameters.
template <class Ctx, class Forward>
std::vector<float> fused_step(Ctx& ctx, const sb::Batch& batch, const Forward& forward) {
  std::vector<float> values = test::Random(9).reals(ctx.parameters().size());
  for (float& value : values) value /= 2;
  ctx.backend().copy(ctx.parameters().data(), values.data(), ctx.parameters().size_bytes());
  sb::Tape tape(ctx);
  const auto outputs = forward(tape.input(batch));
  tape.backward(cross_entropy(outputs, batch.labels));
  std::vector<float> all = outputs.to_floats();
  ctx.backend().copy(values.data(), ctx.gradients().data(), ctx.gradients().size_bytes());
  all.insert(all.end(), values.begin(), values.end());
  return all;
}

template <class B, class T = float>
std::vector<float> fused_model_step(const sb::GraphSageOptions& options, const sb::Batch& batch) {
  sb::Context<B, T> ctx({.memory = sb::MiB(64), .threads = 1});
  const sb::GraphSage model(ctx, options);
  return fused_step(ctx, batch, [&](const auto& x) { return model(x, batch.blocks); });
}

void fused_check(const sb::GraphSageOptions& options, const sb::Batch& batch) {
  const std::vector<float> expected = fused_model_step<sb::Cpu>(options, batch);
  const std::size_t misaligned = emulator::counts().misaligned_products;
  CHECK(test::relative_error(fused_model_step<sb::Cuda>(options, batch), expected) < 1e-4);
  if (test::has_bf16()) {
    const std::vector<float> halves = fused_model_step<sb::Cuda, sb::bf16>(options, batch);
    CHECK(test::relative_error(halves, expected) < 5e-2);
  }
  CHECK(emulator::counts().misaligned_products == misaligned);
}

struct FusedCase {
  sb::Layout row;
  sb::DType dtype;
  std::size_t hidden;
};

}  // namespace

TEST_CASE("A SAGE layer as one product gives the CPU's outputs and gradients") {
  SKIP_WITHOUT_GPU();
  using enum sb::DType;
  // Each length of pack, along channels and along positions, and outputs that need padding.
  const FusedCase shape = GENERATE(
      FusedCase{{1, 100}, float32, 16}, FusedCase{{1, 7}, float64, 5}, FusedCase{{1, 32}, uint8, 8},
      FusedCase{{1, 12}, bfloat16, 12}, FusedCase{{1, 1, {1, 3, 4}}, int16, 8},
      FusedCase{{1, 9, {1, 4, 4}}, int8, 3}, FusedCase{{1, 3, {1, 1, 5}}, float16, 8});
  const float dropout = GENERATE(0.0F, 0.3F);
  CAPTURE(sb::detail::layout_text(shape.row), dropout);
  const FusedBatch data({14, 9, 6, 4}, shape.row, shape.dtype);
  fused_check({.in = shape.row.channels,
               .hidden = shape.hidden,
               .classes = 3,
               .layers = 3,
               .reduce = dropout == 0 ? sb::Reduce::mean : sb::Reduce::sum,
               .dropout = dropout},
              data.batch);
}

TEST_CASE("A pooled first layer on the GPU gives the CPU's outputs and gradients") {
  SKIP_WITHOUT_GPU();
  using enum sb::DType;
  // Ragged and whole spans, a row that several blocks share, and several bands of outputs.
  const FusedCase shape = GENERATE(
      FusedCase{{1, 8, {1, 8, 16}}, float32, 32}, FusedCase{{1, 3, {1, 5, 7}}, uint8, 5},
      FusedCase{{1, 1, {9, 12, 21}}, int16, 8}, FusedCase{{1, 32, {1, 1, 67}}, float16, 40},
      FusedCase{{1, 2, {1, 4, 5}}, float64, 256});
  const float dropout = shape.hidden % 32 == 0 ? 0 : 0.3F;
  INFO(sb::detail::layout_text(shape.row));
  REQUIRE(sb::kernel::PooledSage::suits(shape.row, shape.hidden));
  FusedBatch data({7, 3, 2}, shape.row, shape.dtype);
  if (shape.hidden == 40) data.batch.nodes = {};  // Its mask then goes by place.
  fused_check({.in = shape.row.channels,
               .hidden = shape.hidden,
               .classes = 3,
               .reduce = dropout == 0 ? sb::Reduce::mean : sb::Reduce::sum,
               .dropout = dropout,
               .head = true},
              data.batch);
}

TEST_CASE("A ReLU's gate holds on the GPU when two operations read its output") {
  SKIP_WITHOUT_GPU();
  const int second_use = GENERATE(0, 1, 2);
  const FusedBatch data({14, 9, 6}, {1, 4}, sb::DType::float32);
  const auto run = [&]<class B>(std::type_identity<B>) {
    sb::Context<B> ctx({.memory = sb::MiB(64), .threads = 1});
    const sb::SageLayer first(ctx, {4, 8});
    const sb::SageLayer second(ctx, {8, 8});
    return fused_step(ctx, data.batch, [&](const auto& x) {
      const sb::Block& block = data.batch.blocks[1];
      const auto h = first(x, data.batch.blocks[0], {.relu = true});
      const auto before = second_use == 0 ? destinations(h, block) : second(h, block);
      const auto after = second_use == 1 ? destinations(h, block) : second(h, block);
      return before + after;
    });
  };
  CHECK(test::relative_error(run(std::type_identity<sb::Cuda>()),
                             run(std::type_identity<sb::Cpu>())) < 1e-5);
}

TEST_CASE("A SAGE layer gives the same bits where cuBLASLt has no kernel with ReLU") {
  SKIP_WITHOUT_EMULATOR();
  const FusedBatch data({14, 9, 6}, {1, 4}, sb::DType::float32);
  const sb::GraphSageOptions options{.in = 4, .hidden = 8, .classes = 3};
  const emulator::Counts start = emulator::counts();
  const std::vector<float> fused = fused_model_step<sb::Cuda>(options, data.batch);
  const emulator::Counts between = emulator::counts();
  const emulator::Pretend without({.fused_products = false});
  CHECK(fused_model_step<sb::Cuda>(options, data.batch) == fused);
  CHECK((emulator::counts() - between).launches == (between - start).launches + 1);
}

TEST_CASE(
    "A NaN feature reaches a GPU's outputs when it evaluates, and its gradients when it trains") {
  SKIP_WITHOUT_GPU();
  const sb::Layout row = GENERATE(sb::Layout{1, 4}, sb::Layout{1, 1, {1, 4, 4}});
  FusedBatch data({14, 9, 6}, row, sb::DType::float32);
  *reinterpret_cast<float*>(data.values.data()) = NAN;
  const sb::GraphSageOptions options{.in = row.channels, .hidden = 8, .classes = 3};
  const std::vector<float> step = fused_model_step<sb::Cuda>(options, data.batch);
  CHECK(std::any_of(step.begin() + 18, step.end(), [](float x) { return std::isnan(x); }));

  sb::Context<sb::Cuda> ctx({.memory = sb::MiB(64)});
  const sb::GraphSage model(ctx, options);
  sb::Tape tape(ctx, sb::Mode::evaluate);
  CHECK(std::isnan(model(tape.input(data.batch), data.batch.blocks).to_floats()[0]));
}
