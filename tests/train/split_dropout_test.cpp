#include <sagebrush/sagebrush.hpp>

#include "support/toy_dataset.hpp"

TEST_CASE("Micro-batches change a fit with dropout by rounding only") {
  // On images, the first layer is one kernel with its dropout and pooling.
  const sb::Extents row = GENERATE(sb::Extents{6}, sb::Extents{6, 4, 5});
  REQUIRE(sb::kernel::PooledSage::suits(sb::Layout::of(1, row), 8) == (row.size() > 1));
  const test::ToyDataset folder(row);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 3}});
  const auto weights_after = [&](std::size_t micro_batches, float dropout) {
    sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 8, .classes = 3, .dropout = dropout});
    sb::FitOptions options{.batch_size = 30, .steps = 8, .evaluate = false};
    options.parallel.micro_batches = micro_batches;
    CHECK((sb::fit(model, dataset, sampler, options).split_steps != 0) == (micro_batches > 1));
    return test::vector_of(ctx.parameters());
  };
  const std::vector<float> whole = weights_after(1, 0.5F);
  CHECK(test::relative_error(weights_after(4, 0.5F), whole) < 1e-5);
  CHECK(test::relative_error(weights_after(1, 0), whole) > 1e-3);
}
