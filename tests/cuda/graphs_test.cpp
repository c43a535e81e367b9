// Sets of graphs on the GPU. The oracles are the CPU, and the same graph when it is whole.

#include <cstddef>
#include <sagebrush/data/detail/batch_rounds.hpp>
#include <sagebrush/model/session.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/room.hpp"
#include "support/graph_sets.hpp"

TEST_CASE("GIN with a readout follows the CPU's loss on the GPU, in parts and in halves") {
  SKIP_WITHOUT_GPU();
  const sb::Dataset dataset = test::rings({3, 5, 4, 1, 6, 3, 4, 2, 3});
  const auto run = [&](sb::Readout readout, sb::BackendKind backend, sb::Precision precision,
                       std::size_t parts) {
    sb::SessionOptions options{
        .seed = 2, .memory = sb::MiB(32), .threads = 1, .backend = backend, .precision = precision};
    if (backend == sb::BackendKind::gpu) options.gpu.memory = test::room_for(sb::MiB(32)).memory;
    sb::Session session(
        sb::spec_for(dataset,
                     {.hidden = 4, .layers = 1, .arch = sb::Arch::gin, .readout = readout}),
        options);
    std::vector<double> values;
    session.fit(dataset,
                {.batch_size = 3,
                 .epochs = 1,
                 .optimizer = sb::SgdOptions{.lr = 0.1F},
                 .evaluate = false,
                 .parallel = {.micro_batches = parts},
                 .on_step = [&](const sb::StepReport& step) { values.push_back(step.loss); }});
    for (const float output : session.infer(dataset, dataset.train()).values)
      values.push_back(output);
    if (readout != sb::Readout::attention) return values;
    for (const float weight : session.attention_weights(dataset, dataset.train()))
      values.push_back(weight);
    return values;
  };
  const auto error = [&](sb::Readout readout, sb::Precision precision, std::size_t parts) {
    return test::relative_error(run(readout, sb::BackendKind::gpu, precision, parts),
                                run(readout, sb::BackendKind::cpu, precision, 1));
  };
  CHECK(error(sb::Readout::attention, sb::Precision::fp32, 2) < 1e-4);
  CHECK(error(sb::Readout::max, sb::Precision::fp32, 1) < 1e-4);
  CHECK(error(sb::Readout::mean, sb::Precision::fp16, 2) < 2e-2);
}

TEST_CASE("The pieces of a graph give its gradient on the GPU") {
  SKIP_WITHOUT_GPU();
  const sb::Dataset dataset = test::rings({24, 3});
  const auto gradient = [&](std::size_t most_rows) {
    sb::Context<sb::Cuda> ctx({.seed = 1, .memory = sb::MiB(32), .threads = 1},
                              test::room_for(sb::MiB(32)));
    const sb::SageLayer layer(ctx, {.in = 4, .out = 2});
    const sb::AttentionReadout attention(ctx, 2);
    sb::Loader loader(
        ctx, sb::GraphSampler(dataset.graph(), dataset.graph_offsets(), {{sb::all_neighbors}}),
        dataset.source(), dataset.labels(), dataset.train().first(1),
        {.fits = [&](const sb::Sample& sample) { return sample.nodes().size() <= most_rows; }});
    std::size_t parts = 0;
    std::vector<float> total(ctx.gradients().size());
    const auto learn = [&](const sb::Batch& part) {
      sb::Tape tape(ctx);
      const auto logits = attention(layer(tape.input(part), part.blocks[0]), part.blocks[1]);
      tape.backward(cross_entropy(logits, part.labels) * (part.piece.first == 0 ? 1.0F : 0.0F));
      std::vector<float> own(total.size());
      ctx.backend().copy(own.data(), ctx.gradients().data(), ctx.gradients().size_bytes());
      ctx.clear_gradients();
      for (std::size_t i = 0; i < own.size(); ++i) total[i] += own[i];
      ++parts;
    };
    sb::detail::BatchSums sums;
    sb::detail::run_in_rounds(loader, {}, sums, learn, [](std::size_t) { return true; });
    CHECK((parts > 1) == (most_rows < 24));
    return total;
  };
  CHECK(test::relative_error(gradient(12), gradient(24)) < 1e-5);
}
