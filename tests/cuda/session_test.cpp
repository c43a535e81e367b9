// fit() on the GPU, across tasks, architectures and inputs. Session has compiled every model
// already, so these cases add little to the build.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <sagebrush/model/session.hpp>
#include <sagebrush/store/memory_store.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <span>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/room.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

constexpr std::size_t gpu_session_nodes = 30;

sb::Dataset gpu_session_dataset() {
  constexpr std::size_t nodes = gpu_session_nodes;
  test::Random random(3);
  const auto sources = random.ids(60, nodes);
  const auto targets = random.ids(60, nodes);
  std::vector<std::int32_t> labels(nodes);
  for (std::size_t v = 0; v < nodes; ++v) labels[v] = static_cast<std::int32_t>(v % 3);
  return sb::Dataset::from(sb::Graph::from_edges(sources, targets, {.num_nodes = nodes}),
                           sb::MemoryStore(random.reals(nodes * 5), {5}), {.labels = labels});
}

sb::SessionOptions gpu_session_options(sb::BackendKind backend,
                                       sb::Precision precision = sb::Precision::fp32) {
  sb::SessionOptions options{
      .seed = 2, .memory = sb::MiB(32), .threads = 1, .backend = backend, .precision = precision};
  if (backend == sb::BackendKind::gpu) options.gpu.memory = test::room_for(sb::MiB(32)).memory;
  return options;
}

sb::FitOptions gpu_session_steps() {
  return {
      .fanouts = {2, 2}, .batch_size = 6, .steps = 4, .optimizer = sb::AdamOptions{.lr = 0.05F}};
}

/// Each step's loss, and then the validation loss.
std::vector<double> gpu_session_losses(sb::Session& session, sb::Session::TaskRef task,
                                       sb::FitOptions options = gpu_session_steps()) {
  std::vector<double> losses;
  options.on_step = [&](const sb::StepReport& step) { losses.push_back(step.loss); };
  const sb::FitResult result = session.fit(task, options);
  losses.push_back(result.val.value_or(sb::Evaluation()).loss);
  return losses;
}

std::vector<float> gpu_session_outputs(const sb::Session& session, const sb::Dataset& dataset) {
  const std::size_t width = session.spec().outputs();
  std::vector<float> outputs(gpu_session_nodes * width);
  session.infer(dataset, test::first_nodes(gpu_session_nodes),
                [&](std::size_t index, std::span<const float> row) {
                  for (std::size_t i = 0; i < width; ++i) outputs[(index * width) + i] = row[i];
                });
  return outputs;
}

/// Checks that the GPU follows the CPU, and that a run resumed from a file ends with the same bits.
void gpu_session_check(sb::Session::TaskRef task, sb::StackOptions stack) {
  stack.hidden = stack.classes = 4;
  stack.dropout = 0.2F;
  const sb::ModelSpec spec = sb::spec_for(task.dataset(), stack);
  const sb::SessionOptions on_gpu = gpu_session_options(sb::BackendKind::gpu);
  const test::TempDir folder;

  sb::Session cpu(spec, gpu_session_options(sb::BackendKind::cpu));
  sb::Session whole(spec, on_gpu);
  sb::FitOptions saving = gpu_session_steps();
  saving.checkpoint_steps = 2;
  saving.on_checkpoint = [&](const sb::TrainingState& state) {
    if (state.steps == 2) whole.save_checkpoint(folder / "half", state);
  };
  const std::vector<double> losses = gpu_session_losses(whole, task, saving);
  REQUIRE(losses.size() == 5);
  CHECK(losses.back() > 0);
  CHECK(test::relative_error(losses, gpu_session_losses(cpu, task)) < 1e-4);

  const auto half = sb::SavedModel::open(folder / "half");
  sb::Session resumed(half, on_gpu);
  sb::FitOptions resuming = gpu_session_steps();
  resuming.resume = half.training;
  CHECK(gpu_session_losses(resumed, task, resuming) ==
        std::vector(losses.begin() + 2, losses.end()));
  const std::vector<float> outputs = gpu_session_outputs(whole, task.dataset());
  CHECK(gpu_session_outputs(resumed, task.dataset()) == outputs);

  whole.save(folder / "model");
  const auto moved = sb::Session::open(folder / "model", gpu_session_options(sb::BackendKind::cpu));
  CHECK(test::relative_error(gpu_session_outputs(moved, task.dataset()), outputs) < 1e-4);
}

}  // namespace

TEST_CASE("Each architecture follows the CPU's loss on the GPU, and resumes") {
  SKIP_WITHOUT_GPU();
  const sb::Arch arch = GENERATE(sb::Arch::sage, sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  INFO(name_of(arch));
  const bool attends = arch == sb::Arch::gat || arch == sb::Arch::gatv2;
  gpu_session_check(gpu_session_dataset(), {.arch = arch, .heads = attends ? 2U : 1U});
}

TEST_CASE("An embedding follows the CPU's loss on the GPU, and resumes") {
  SKIP_WITHOUT_GPU();
  const bool features = GENERATE(true, false);
  CAPTURE(features);
  gpu_session_check(gpu_session_dataset(), {.features = features, .embedding = 3});
}

TEST_CASE("Links and unsupervised training follow the CPU's loss on the GPU, and resume") {
  SKIP_WITHOUT_GPU();
  sb::LinkTaskOptions options{.split = {.val = 0.1}};
  sb::StackOptions stack;
  SECTION("Links") { stack = {.arch = sb::Arch::gat, .embedding = 3}; }
  SECTION("Walks") {
    options.walks = sb::Walks();
    stack.arch = sb::Arch::gcn;
  }
  gpu_session_check(sb::LinkTask(gpu_session_dataset(), options), stack);
}

TEST_CASE("A Session on the GPU trains in half precision") {
  SKIP_WITHOUT_GPU();
  const sb::Precision precision = GENERATE(sb::Precision::bf16, sb::Precision::fp16);
  if (precision == sb::Precision::bf16 && !test::has_bf16()) return;
  const sb::Dataset dataset = gpu_session_dataset();
  const auto spec = sb::spec_for(dataset, {.hidden = 4, .arch = sb::Arch::gatv2, .embedding = 3});
  sb::Session cpu(spec, gpu_session_options(sb::BackendKind::cpu, precision));
  sb::Session card(spec, gpu_session_options(sb::BackendKind::gpu, precision));
  CHECK(card.kernels() != cpu.kernels());
  CHECK(test::relative_error(gpu_session_losses(card, dataset), gpu_session_losses(cpu, dataset)) <
        0.03);
}

TEST_CASE("A GPU older than sm_80 refuses bf16, and offers fp16") {
  SKIP_WITHOUT_EMULATOR();
  const emulator::Pretend machine({.architecture = 75});
  CHECK_FAILS((sb::Context<sb::Cuda, sb::bf16>()), "bf16 needs", "is sm_75", "use fp16");

  const auto spec = sb::spec_for(gpu_session_dataset(), {.hidden = 4});
  const auto open = [&](sb::Precision precision) {
    return sb::Session(spec, gpu_session_options(sb::BackendKind::gpu, precision));
  };
  CHECK_FAILS(open(sb::Precision::bf16), "bf16 needs", "is sm_75", "use fp16");
  CHECK_NOTHROW(open(sb::Precision::fp16));
  CHECK_NOTHROW(open(sb::Precision::fp32));
}

TEST_CASE("A Session samples on its GPU") {
  SKIP_WITHOUT_GPU();
  const sb::Dataset dataset = gpu_session_dataset();
  const auto spec = sb::spec_for(dataset, {.hidden = 4, .arch = sb::Arch::gcn});
  sb::Session cpu(spec, gpu_session_options(sb::BackendKind::cpu));
  sb::Session card(spec, gpu_session_options(sb::BackendKind::gpu));
  const sb::FitOptions options = gpu_session_steps();
  const sb::AnySampler sampler = card.gpu_sampler(dataset.graph(), options.fanouts);
  CHECK(std::abs(card.fit(dataset, sampler, options).loss - cpu.fit(dataset, options).loss) < 1e-4);
}
