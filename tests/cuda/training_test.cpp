#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/control_variates.hpp>
#include <type_traits>
#include <vector>

#include "cuda/check.hpp"
#include "nn/layered_batch.hpp"
#include "support/toy_dataset.hpp"

namespace {

struct TrainingRun {
  std::vector<float> losses;
  std::uint64_t steps_taken = 0;
  /// In the steps after the first two.
  std::size_t host_waits = 0;
  std::size_t allocations = 0;
};

template <class B, class T>
TrainingRun training_run(const sb::GraphSageOptions& options, const sb::Layout& row) {
  test::LayeredBatch data({40, 24, 16, 9}, row, options.classes);
  // At this scale, the first steps in fp16 overflow.
  sb::Context<B, T> ctx(
      {.seed = 4, .memory = sb::MiB(64), .threads = 1, .loss_scaling = {.initial = 0x1p21F}});
  const sb::GraphSage model(ctx, options);
  sb::Adam adam(ctx, {.lr = 0.02F, .clip_norm = 0.5F});
  TrainingRun run;
  for (std::uint64_t step = 0; step < 10; ++step) {
    data.batch.key = sb::RandomKey(step + 1);
    const emulator::Counts before = emulator::counts();
    sb::Tape tape(ctx);
    const auto loss =
        cross_entropy(model(tape.input(data.batch), data.batch.blocks), data.batch.labels);
    tape.backward(loss);
    adam.step();
    if (step >= 2) {
      run.host_waits += emulator::counts().host_waits - before.host_waits;
      run.allocations += emulator::counts().allocations - before.allocations;
    }
    run.losses.push_back(loss.item());
  }
  run.steps_taken = adam.steps();
  return run;
}

/// With halves, only the GPU rounds the weights, so `tolerance` is four roundings.
template <class T>
void training_check(double tolerance) {
  const bool images = GENERATE(false, true);
  const sb::Layout row = images ? sb::Layout{1, 3, {1, 2, 2}} : sb::Layout{1, 12};
  sb::GraphSageOptions options{
      .in = row.channels, .hidden = 8, .classes = 3, .layers = 3, .dropout = 0.25F, .head = images};
  const TrainingRun expected = training_run<sb::Cpu, T>(options, row);
  const TrainingRun plain = training_run<sb::Cuda, T>(options, row);
  options.checkpointing = true;
  const TrainingRun checkpointed = training_run<sb::Cuda, T>(options, row);

  CHECK(expected.losses.back() < expected.losses.front());
  CHECK((expected.steps_taken < 10) == std::is_same_v<T, sb::fp16>);
  CHECK(plain.steps_taken == expected.steps_taken);
  CHECK(test::relative_error(plain.losses, expected.losses) < tolerance);
  CHECK(checkpointed.losses == plain.losses);
  CHECK(plain.host_waits + checkpointed.host_waits == 0);
  CHECK(plain.allocations + checkpointed.allocations == 0);
}

}  // namespace

TEST_CASE("Training on the GPU follows the CPU in float, and never waits or allocates") {
  SKIP_WITHOUT_GPU();
  training_check<float>(1e-5);
}

TEST_CASE("Training on the GPU follows the CPU in bf16") {
  SKIP_WITHOUT_BF16();
  training_check<sb::bf16>(0x1p-6);
}

TEST_CASE("Training on the GPU follows the CPU in fp16, and skips the same steps") {
  SKIP_WITHOUT_GPU();
  training_check<sb::fp16>(0x1p-9);
}

TEST_CASE("A context on the GPU has two budgets, and says which memory ran out") {
  SKIP_WITHOUT_GPU();
  sb::Context<sb::Cpu> cpu({.threads = 1});
  CHECK(&cpu.device_budget() == &cpu.budget());

  sb::Context<sb::Cuda> ctx({.memory = sb::MiB(1)}, {.memory = sb::MiB(48)});
  const std::size_t host = ctx.budget().used();
  const std::size_t device = ctx.device_budget().used();
  const sb::Parameter weight(ctx, 512, 512, sb::Init::zeros);
  CHECK(ctx.budget().used() == host);
  CHECK(ctx.device_budget().used() == device + sb::MiB(2));
  sb::Tape tape(ctx);
  CHECK_FAILS(tape.allocate({sb::MiB(12), 1}), "on the GPU", "48.0 MiB", "activations",
              "batch size");

  SKIP_WITHOUT_EMULATOR();
  const emulator::Pretend crowded({.device_memory = sb::MiB(16)});
  CHECK_FAILS(tape.allocate({sb::MiB(4), 1}), "the GPU is out of memory", "activations", "are free",
              "batch size");
  const std::vector<float> values = {1, -2};
  CHECK(relu(tape.constant({1, 2}, values)).to_vector() == std::vector{1.0F, 0.0F});
}

TEST_CASE("Control variates train alike on the GPU and the CPU") {
  SKIP_WITHOUT_GPU();
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto train = [&]<class B>(std::type_identity<B>) {
    sb::Context<B> ctx({.seed = 2, .memory = sb::MiB(256), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 4, .classes = 3});
    const sb::ControlVariates corrected(model, dataset);
    const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = corrected.fanouts({2, 2})});
    sb::Loader loader(ctx, sampler, dataset.features(), dataset.labels(), dataset.train().first(12),
                      {.batch_size = 6, .workers = 0});
    sb::Sgd sgd(ctx, {.lr = 0.5F});
    std::vector<float> losses;
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const sb::Batch& batch : loader.epoch(epoch)) {
        sb::Tape tape(ctx);
        const auto loss = cross_entropy(corrected(tape.input(batch), batch.blocks), batch.labels);
        tape.backward(loss);
        sgd.step();
        losses.push_back(loss.item());
      }
    }
    return losses;
  };
  CHECK(test::relative_error(train(std::type_identity<sb::Cuda>()),
                             train(std::type_identity<sb::Cpu>())) < 1e-5);
}
