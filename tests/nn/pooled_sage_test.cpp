// The first layer of an image model, with its ReLU and pooling, as one kernel. The oracle is the
// same model in separate operations, on the Reference backend in double.

#include <array>
#include <cstddef>
#include <cstdint>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "nn/layered_batch.hpp"
#include "support/check.hpp"
#include "support/estimates.hpp"

namespace {

/// The outputs, then the gradients.
template <class Ctx>
std::vector<double> pooled_step(Ctx& ctx, const sb::GraphSageOptions& options, sb::Batch batch) {
  const sb::GraphSage model(ctx, options);
  test::Random random(9);
  for (auto& parameter : ctx.parameters()) parameter = random.real() / 2;
  const std::vector<sb::NodeId> nodes = random.ids(batch.features.layout.rows, 1000);
  batch.nodes = nodes;
  sb::Tape tape(ctx);
  const auto outputs = model(tape.input(batch), batch.blocks);
  tape.backward(cross_entropy(outputs, batch.labels));
  const std::vector<float> values = outputs.to_floats();
  std::vector<double> all(values.begin(), values.end());
  all.insert(all.end(), ctx.gradients().begin(), ctx.gradients().end());
  return all;
}

struct PooledCase {
  sb::Layout row;
  std::size_t hidden;
};

}  // namespace

TEST_CASE("A pooled first layer gives the outputs and gradients of its separate operations") {
  // Rows of one span and of several, and outputs that are ragged, narrow and of several panels.
  const PooledCase shape =
      GENERATE(PooledCase{{1, 8, {1, 16, 16}}, 32}, PooledCase{{1, 3, {1, 5, 7}}, 5},
               PooledCase{{1, 1, {9, 23, 21}}, 8}, PooledCase{{1, 32, {1, 1, 131}}, 83},
               PooledCase{{1, 2, {1, 4, 5}}, 256});
  const float dropout = GENERATE(0.0F, 0.3F);
  const sb::GraphSageOptions options{.in = shape.row.channels,
                                     .hidden = shape.hidden,
                                     .classes = 3,
                                     .reduce = dropout == 0 ? sb::Reduce::mean : sb::Reduce::sum,
                                     .dropout = dropout,
                                     .head = true};
  REQUIRE(sb::kernel::PooledSage::suits(shape.row, shape.hidden));
  test::LayeredBatch layers({9, 5, 3}, shape.row, 3);
  const std::vector<float> centers = test::Random(1).reals(shape.row.channels);
  const std::vector<float> scales(shape.row.channels, 0.25F);
  if (dropout != 0) {
    layers.batch.features.centers = centers.data();
    layers.batch.features.scales = scales.data();
  }
  sb::Context<sb::Reference, double> reference;
  const std::vector<double> expected = pooled_step(reference, options, layers.batch);
  for (const sb::Isa isa : {sb::Isa::baseline, sb::Isa::avx2, sb::Isa::avx512}) {
    if (!sb::is_available(isa)) continue;
    sb::Context<sb::Cpu> ctx({.threads = 1}, {isa});
    CHECK(test::relative_error(pooled_step(ctx, options, layers.batch), expected) < 1e-4);
  }
  sb::Context<sb::Cpu, sb::bf16> halves({.threads = 1});
  CHECK(test::relative_error(pooled_step(halves, options, layers.batch), expected) < 5e-2);
}

TEST_CASE("A pooled first layer's gradients do not drift over a large volume") {
  // Every position is alike, so a small volume has the same mean and the same gradients.
  const auto step = [](std::size_t side) {
    const sb::Layout row{1, 1, {side, side, side}};
    const std::vector<std::uint8_t> values(row.row_size(), 177);
    const auto* const address = reinterpret_cast<const std::byte*>(values.data());
    const float scale = 0.0137F;
    const std::array<sb::EdgeId, 2> offsets = {0, 1};
    const std::array<sb::NodeId, 1> sources = {0};
    const std::vector blocks(2, sb::Block(1, {offsets, sources}));
    const std::vector<sb::Label> labels = {1};
    sb::Context<sb::Cpu> ctx({.threads = 1});
    const sb::GraphSageOptions options{.in = 1, .hidden = 4, .classes = 3};
    return pooled_step(ctx, options,
                       {.blocks = blocks,
                        .features = {&address, sb::DType::uint8, row, &scale},
                        .labels = labels});
  };
  CHECK(test::relative_error(step(161), step(4)) < 2e-5);
}

TEST_CASE("A pooled first layer keeps no image, and gives the same bits on any threads",
          "[threads]") {
  const sb::Layout row{1, 4, {1, 32, 32}};
  const sb::GraphSageOptions options{.in = 4, .hidden = 16, .classes = 3, .dropout = 0.5F};
  const test::LayeredBatch layers({60, 40, 4}, row, 3);
  CHECK(test::sage_step<float>(options, layers.batch).bytes < 40 * row.row_size());
  sb::Context<sb::Cpu> alone({.threads = 1});
  sb::Context<sb::Cpu> several({.threads = 3});
  CHECK(pooled_step(alone, options, layers.batch) == pooled_step(several, options, layers.batch));
}
