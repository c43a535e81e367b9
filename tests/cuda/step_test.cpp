// Where fit() samples, and what a steady step costs there. Session has compiled the models.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/session.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sagebrush/store/memory_store.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/detail/loss_queue.hpp>
#include <sagebrush/train/model.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/room.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

sb::Dataset step_dataset(sb::Graph graph, const sb::Extents& shape, std::size_t classes,
                         std::size_t train) {
  const std::size_t nodes = graph.num_nodes();
  std::vector<sb::Label> labels(nodes);
  for (std::size_t v = 0; v < nodes; ++v) labels[v] = static_cast<sb::Label>(v % classes);
  const sb::MemoryStore rows(test::Random(3).reals(nodes * sb::detail::element_count(shape)),
                             shape);
  return sb::Dataset::from(std::move(graph), rows, {.labels = labels},
                           {.train = test::first_nodes(train)});
}

sb::SessionOptions step_gpu(sb::Precision precision = sb::Precision::fp32,
                            std::size_t device = sb::GiB(2)) {
  sb::SessionOptions options{.seed = 2,
                             .memory = sb::MiB(256),
                             .threads = 1,
                             .backend = sb::BackendKind::gpu,
                             .precision = precision};
  options.gpu.memory = test::room_for(device).memory;
  return options;
}

/// Buffers follow the budgets, and the emulator's time follows the buffers.
sb::SessionOptions step_small_gpu(sb::Precision precision = sb::Precision::fp32) {
  sb::SessionOptions options = step_gpu(precision, sb::MiB(16));
  options.memory = sb::MiB(16);
  return options;
}

sb::SessionOptions step_cpu(sb::Precision precision = sb::Precision::fp32) {
  return {.seed = 2, .memory = sb::MiB(256), .threads = 1, .precision = precision};
}

struct StepRun {
  sb::FitResult result;
  std::vector<double> losses;
  double nodes = 0;
  double edges = 0;
};

StepRun step_run(const sb::SessionOptions& where, sb::Session::TaskRef task,
                 const sb::StackOptions& stack, sb::FitOptions options) {
  StepRun run;
  options.evaluate = false;
  options.on_step = [&](const sb::StepReport& step) { run.losses.push_back(step.loss); };
  options.on_epoch = [&](const sb::EpochReport& epoch) {
    run.nodes += epoch.nodes;
    run.edges += epoch.edges;
  };
  run.result = sb::Session(sb::spec_for(task.dataset(), stack), where).fit(task, options);
  return run;
}

struct StepCost {
  emulator::Counts model;  ///< On the model's thread, which alone uses its stream.
  emulator::Counts all;
};

/// What a third step adds to a run in bf16, with every other option left as it is.
StepCost step_cost(sb::Session::TaskRef task, const sb::StackOptions& stack,
                   sb::FitOptions options) {
  const auto cost_of = [&](std::size_t steps) {
    const StepCost before{emulator::counts(), emulator::all_counts()};
    options.steps = steps;
    REQUIRE(step_run(step_gpu(sb::Precision::bf16), task, stack, options)
                .result.plan.device.keeps_blocks);
    return StepCost{emulator::counts() - before.model, emulator::all_counts() - before.all};
  };
  const StepCost shorter = cost_of(2);
  const StepCost longer = cost_of(3);
  const StepCost step{longer.model - shorter.model, longer.all - shorter.all};
  CHECK(step.all.host_waits == 0);
  CHECK(step.all.allocations == 0);
  CHECK(step.all.bytes_to_host == sizeof(float));  // Its loss, which comes with 63 others.
  CHECK(longer.all.misaligned_products == 0);
  return step;
}

/// The seeds, their counts, two keys, and a 1.
std::size_t step_uploads(std::size_t seeds, std::size_t layers) {
  return (4 * seeds) + (4 * ((2 * layers) + 1)) + 16 + 4;
}

struct StepCase {
  const char* name;
  sb::StackOptions stack;
  bool of_links = false;
};

/// One for each way in which a model or a task uses its blocks. All have dropout.
std::vector<StepCase> step_cases() {
  std::vector<StepCase> all(9, {"SAGE", {.hidden = 8, .classes = 4, .dropout = 0.2F}});
  const auto make = [&](std::size_t i, const char* name, sb::Arch arch) -> sb::StackOptions& {
    all[i].name = name;
    all[i].stack.arch = arch;
    return all[i].stack;
  };
  make(1, "Links", sb::Arch::sage);
  make(2, "GCN", sb::Arch::gcn);
  make(3, "GAT", sb::Arch::gat);
  make(4, "GATv2 with checkpoints", sb::Arch::gatv2).checkpointing = true;
  make(5, "An encoder", sb::Arch::sage).encoder = {2};
  make(6, "A maximum after the weights", sb::Arch::sage).reduce = sb::Reduce::max;
  make(7, "GCN on links", sb::Arch::gcn);
  make(8, "Pooled images", sb::Arch::sage);
  all[1].of_links = all[7].of_links = all[6].stack.max_after_weights = true;
  all[3].stack.heads = all[4].stack.heads = 2;
  all[5].stack.shape = {2, 3, 3};
  all[8].stack.shape = {2, 4, 4};
  return all;
}

/// The graph has self-loops, parallel edges and weights, and nodes 4 and 5 have no edges.
sb::Dataset step_dataset(const StepCase& given, std::size_t train) {
  test::Random random(5);
  test::Nodes from = random.ids(50, 14);
  test::Nodes to = random.ids(50, 14);
  for (test::Nodes* ends : {&from, &to})
    for (sb::NodeId& node : *ends) node += node >= 4 ? 2 : 0;
  for (const sb::NodeId node : {0U, 0U, 1U, 2U}) {
    from.insert(from.end(), {node, node, 16});
    to.insert(to.end(), {node, node + 1, node});
  }
  std::vector<float> weights = random.reals(from.size());
  for (float& weight : weights) weight = 0.5F + std::abs(weight);
  return step_dataset(sb::Graph::from_edges(from, to).with_weights(weights),
                      given.stack.shape.empty() ? sb::Extents{5} : given.stack.shape, 4, train);
}

/// The launches of each of four steps of two items, in which the learning rate rises.
std::vector<std::vector<emulator::Launch>> step_launches(const StepCase& given, bool on_host) {
  const sb::Dataset dataset = step_dataset(given, 8);
  const sb::LinkTask links(dataset);
  sb::FitOptions options{.fanouts = {3, 2}, .batch_size = 2, .steps = 4, .schedule = {.warmup = 4}};
  options.optimizer = sb::AdamOptions{.weight_decay = 0.1F, .decoupled = true};
  if (given.of_links) options.optimizer = sb::SgdOptions{.momentum = 0.9F};
  options.workers = 0;  // One slot, whose launches are this thread's.
  options.sample_on_host = on_host;
  const std::vector<emulator::Launch> all = emulator::record_launches([&] {
    step_run(step_small_gpu(sb::Precision::bf16),
             given.of_links ? sb::Session::TaskRef(links) : sb::Session::TaskRef(dataset),
             given.stack, options);
  });
  std::vector<std::vector<emulator::Launch>> steps(1);
  for (const emulator::Launch& launch : all) {
    steps.back().push_back(launch);
    if (launch.name == "adam" || launch.name == "sgd") steps.emplace_back();
  }
  REQUIRE(steps.size() == 5);
  return steps;
}

}  // namespace

TEST_CASE("A steady step on vectors uploads its seeds, and waits for nothing") {
  SKIP_WITHOUT_EMULATOR();
  const sb::Dataset dataset = step_dataset(test::skewed_graph(200, 3000), {100}, 47, 192);
  const StepCost step =
      step_cost(dataset, {.hidden = 256, .layers = 3}, {.fanouts = {15, 10, 5}, .batch_size = 64});
  // With 1,024 seeds, the three weight gradients count twice, and the last block gets a hub pass.
  CHECK(step.model.launches + 4 <= 40);
  CHECK(step.all.launches - step.model.launches <= 60);
  CHECK(step.all.bytes_to_device == step_uploads(64, 3));
  CHECK((step.all.device_traffic != 0) == (emulator::mode() == emulator::Mode::race));
}

TEST_CASE("A steady step on images makes no hidden image") {
  SKIP_WITHOUT_EMULATOR();
  const sb::Dataset dataset = step_dataset(test::skewed_graph(30, 400), {8, 16, 16}, 5, 12);
  const StepCost step =
      step_cost(dataset, {.hidden = 32, .head = true}, {.fanouts = {10, 10}, .batch_size = 4});
  CHECK(step.model.launches <= 25);
  CHECK(step.all.bytes_to_device == step_uploads(4, 2));
  // The table once, and less than one hidden image of halves for each node.
  CHECK(step.all.device_traffic < std::size_t{30} * 256 * ((8 * 4) + (32 * 2)));
}

TEST_CASE("Batches that stay on the GPU have the CPU sampler's edges, and give its losses") {
  SKIP_WITHOUT_GPU();
  sb::Graph graph = test::skewed_graph(90, 500);
  sb::Extents shape = {5};
  sb::StackOptions stack{.hidden = 8, .layers = 3, .dropout = 0.2F};
  // The last batch of each epoch is short.
  sb::FitOptions options{.fanouts = {3, 2, 2},
                         .batch_size = 8,
                         .epochs = 2,
                         .warmup = 1,
                         .optimizer = sb::AdamOptions{.lr = 0.05F}};
  SECTION("With workers") {}
  SECTION("With none, and weighted edges") {
    options.workers = 0;
    graph = graph.with_weights(std::vector<float>(graph.num_edges(), 300));
    stack.reduce = sb::Reduce::sum;
  }
  SECTION("A maximum, with every neighbour and with none") {
    stack.reduce = sb::Reduce::max;
    options.fanouts = {sb::all_neighbors, 0, 2};
  }
  SECTION("In micro-batches, of which the last batch has an empty one") {
    options.parallel.micro_batches = 5;
  }
  SECTION("Images, with checkpoints and a residual, from pinned memory") {
    shape = {2, 2, 2};
    stack.checkpointing = stack.residual = true;
    options.storage.place = sb::FeaturePlace::pinned;
    options.accumulate = 2;
  }
  const sb::Dataset dataset = step_dataset(graph, shape, 3, 20);
  const StepRun run = step_run(step_gpu(), dataset, stack, options);
  CHECK(run.result.plan.device.keeps_blocks);
  CHECK(step_run(step_gpu(), dataset, stack, options).losses == run.losses);

  options.storage = {};
  const StepRun expected = step_run(step_cpu(), dataset, stack, options);
  CHECK(test::relative_error(run.losses, expected.losses) < 1e-4);
  CHECK(run.result.rows == expected.result.rows);
  CHECK(run.nodes == expected.nodes);
  CHECK(run.edges == expected.edges);
}

TEST_CASE("Links, GCN, attention and encoders keep their blocks on the GPU") {
  SKIP_WITHOUT_GPU();
  const StepCase given = GENERATE(from_range(step_cases()));
  CAPTURE(given.name);
  const sb::Dataset dataset = step_dataset(given, 7);
  const sb::LinkTask links(dataset);
  const auto task = given.of_links ? sb::Session::TaskRef(links) : sb::Session::TaskRef(dataset);
  // The last batch of an epoch of nodes has one seed, and so an empty micro-batch.
  sb::FitOptions options{
      .fanouts = {3, 2}, .batch_size = 6, .steps = 3, .optimizer = sb::AdamOptions{.lr = 0.05F}};
  options.schedule.warmup = 2;
  options.parallel.micro_batches = 2;
  const StepRun run = step_run(step_small_gpu(), task, given.stack, options);
  const StepRun expected = step_run(step_cpu(), task, given.stack, options);
  CHECK(run.result.plan.device.keeps_blocks);
  CHECK(test::relative_error(run.losses, expected.losses) < 1e-4);
  CHECK(run.result.rows == expected.result.rows);
  CHECK(run.edges == expected.edges);
}

TEST_CASE("Steady steps in one loader slot launch the same kernels with the same arguments") {
  SKIP_WITHOUT_EMULATOR();
  const StepCase given = GENERATE(from_range(step_cases()));
  CAPTURE(given.name);
  const auto steps = step_launches(given, false);
  REQUIRE(steps[2].size() == steps[3].size());
  CHECK(steps[2].front().name == "count_picks");
  for (std::size_t i = 0; i < steps[2].size(); ++i) {
    CAPTURE(i, steps[2][i].name);
    CHECK(steps[2][i] == steps[3][i]);
  }

  const emulator::Counts step = steps[3].back().before - steps[2].back().before;
  CHECK(step.host_waits == 0);
  CHECK(step.allocations == 0);
  CHECK(step.bytes_to_host == 0);
  CHECK(step.misaligned_products == 0);
  // A link has three seeds, two hidden edges, and two pairs with targets that both passes read. The
  // learning rate and its decay take 8 bytes.
  CHECK(step.bytes_to_device == step_uploads(2, 2) + (given.of_links ? 2 * 72 : 0) + 8);
}

TEST_CASE("Steps whose batches the host samples have their keys and sizes as arguments") {
  SKIP_WITHOUT_EMULATOR();
  const auto steps = step_launches(step_cases().front(), true);
  CHECK(steps[2] != steps[3]);
}

TEST_CASE("Attention drops the CPU's edges in blocks that the host made, and hashes them there") {
  SKIP_WITHOUT_GPU();
  const StepCase given = step_cases()[3];
  const sb::Dataset dataset = step_dataset(given, 8);
  sb::FitOptions options{.fanouts = {3, 2}, .batch_size = 4, .steps = 1};
  options.sample_on_host = true;
  const StepRun expected = step_run(step_cpu(), dataset, given.stack, options);
  const std::vector<emulator::Launch> launches = emulator::record_launches([&] {
    const StepRun run = step_run(step_small_gpu(), dataset, given.stack, options);
    CHECK(test::relative_error(run.losses, expected.losses) < 1e-5);
  });
  CHECK(std::ranges::count(launches, "hash_edges", &emulator::Launch::name) == 0);
}

TEST_CASE("GCN's degrees stay on the GPU after a callback has evaluated on another graph") {
  SKIP_WITHOUT_EMULATOR();
  const sb::Dataset dataset = step_dataset(test::skewed_graph(50, 200), {5}, 2, 2);
  const sb::Dataset other = step_dataset(test::skewed_graph(6, 12), {5}, 2, 2);
  sb::Session card(sb::spec_for(dataset, {.hidden = 4, .arch = sb::Arch::gcn}), step_small_gpu());
  std::vector<std::size_t> uploaded;
  sb::FitOptions options{.fanouts = {2, 2}, .epochs = 2, .evaluate = false};
  options.on_epoch = [&](const sb::EpochReport& /*epoch*/) {
    if (uploaded.empty()) card.evaluate(other, sb::Split::train);
    uploaded.push_back(emulator::counts().bytes_to_device);
  };
  REQUIRE(card.fit(dataset, options).plan.device.keeps_blocks);
  REQUIRE(uploaded.size() == 2);
  CHECK(uploaded[1] - uploaded[0] < 50 * sizeof(sb::Degree));
}

TEST_CASE("fit takes its degrees back after a callback has attached a smaller graph") {
  const sb::Dataset dataset = step_dataset(test::skewed_graph(50, 200), {5}, 2, 2);
  const sb::Dataset other = step_dataset(test::skewed_graph(6, 12), {5}, 2, 2);
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 4, .arch = sb::Arch::gcn}));
  const auto degrees = [&] {
    return model.graph_degrees()->attached().value_or(sb::Degrees()).by_node();
  };
  sb::detail::keep_attached(model, dataset);
  const sb::Degree* const first = degrees().data();
  const auto lent = model.graph_degrees()->lend();
  SECTION("As a dataset") { model.attach(other); }
  SECTION("As a graph") { model.attach(other.graph()); }
  CHECK(degrees().size() == 6);
  sb::detail::keep_attached(model, dataset);
  CHECK(degrees().size() == 50);
  CHECK(degrees().data() == first);
}

TEST_CASE("Links on the GPU keep their workers, whose number changes no loss") {
  SKIP_WITHOUT_GPU();
  const sb::Dataset dataset = step_dataset(step_cases()[1], 8);
  const sb::LinkTask links(dataset);
  const sb::StackOptions stack{.hidden = 4, .classes = 4, .layers = 1};
  sb::FitOptions options{.fanouts = {2}, .batch_size = 2, .steps = 2};
  options.workers = 4;
  const StepRun run = step_run(step_small_gpu(), links, stack, options);
  CHECK(run.result.plan.device.keeps_blocks);
  CHECK(run.result.plan.workers == 4);
  options.workers = 1;
  CHECK(step_run(step_small_gpu(), links, stack, options).losses == run.losses);
}

TEST_CASE("The GPU keeps each step's loss apart, even if a step has none or several") {
  SKIP_WITHOUT_GPU();
  sb::Context<sb::Cuda> ctx({.memory = sb::MiB(16)}, test::room_for(sb::MiB(16)));
  sb::detail::LossQueue queue(ctx);
  sb::Tape tape(ctx);
  const auto two = tape.variable({1, 1}, std::vector{2.0F});
  for (const std::size_t steps : {sb::Cuda::queued_steps, std::size_t{3}}) {
    std::vector<double> expected;
    for (std::size_t step = 1; step <= steps; ++step) {
      for (std::size_t part = 0; part < step % 3; ++part) queue.add(two);
      expected.push_back(static_cast<double>(2 * (step % 3)));
      CHECK(queue.end_step() == (step == sb::Cuda::queued_steps));
    }
    CHECK(queue.take() == expected);
  }
}

TEST_CASE("A GPU sampler with replacement keeps its batches there, between evaluations") {
  SKIP_WITHOUT_GPU();
  const sb::Graph graph = test::skewed_graph(40, 200);
  std::vector<sb::Label> labels(40);
  std::fill_n(labels.begin(), 2, 1);  // A rare class, which the loss favours.
  test::Nodes train = test::first_nodes(34);
  train.push_back(7);  // Twice.
  const auto dataset = sb::Dataset::from(graph, sb::MemoryStore(test::Random(3).reals(120), {3}),
                                         {.labels = labels}, {.train = train, .val = {36, 37, 38}});
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  const sb::FitOptions options{.batch_size = 35,
                               .epochs = 3,
                               .optimizer = sb::AdamOptions{.lr = 1e-3F},
                               .select = sb::Metric::loss};
  sb::Session card(spec, step_gpu());
  const sb::FitResult result = card.fit(dataset, card.gpu_sampler(graph, {4, 3}, true), options);
  const sb::FitResult expected =
      sb::Session(spec, step_cpu())
          .fit(dataset, sb::NeighborSampler(graph, {{4, 3}, true}), options);
  CHECK(result.plan.device.keeps_blocks);
  CHECK(result.rows == expected.rows);
  CHECK(std::abs(result.loss - expected.loss) < 1e-5);
  CHECK(std::abs(result.val.value_or(sb::Evaluation()).loss -
                 expected.val.value_or(sb::Evaluation()).loss) < 1e-5);
}

TEST_CASE("A sampler that derives from NeighborSampler is not replaced by the GPU's") {
  SKIP_WITHOUT_GPU();
  struct Edgeless : sb::NeighborSampler {
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as a user's might
    void sample(const sb::SampleRequest& request, sb::Sample& out) const {
      none.sample(request, out);
    }
    sb::NeighborSampler none;
  };
  const sb::Dataset dataset = step_dataset(test::skewed_graph(40, 200), {5}, 3, 16);
  const Edgeless sampler{sb::NeighborSampler(dataset.graph()),
                         sb::NeighborSampler(dataset.graph(), {{0, 0}})};
  sb::Session card(sb::spec_for(dataset, {.hidden = 4}), step_gpu());
  CHECK(card.fit(dataset, sampler, {.batch_size = 8, .steps = 2, .evaluate = false}).rows ==
        std::vector{8.0, 8.0, 8.0});
}

TEST_CASE("fit on the GPU refuses a NaN feature in every precision") {
  SKIP_WITHOUT_GPU();
  const sb::Precision precision = GENERATE(sb::Precision::fp32, sb::Precision::fp16);
  std::vector<float> values = test::Random(3).reals(40);
  values[0] = NAN;
  const auto dataset =
      sb::Dataset::from(test::skewed_graph(20, 100), sb::MemoryStore(values, {2}),
                        {.labels = std::vector<sb::Label>(20, 1)}, {.train = test::first_nodes(8)});
  sb::FitOptions options{.fanouts = {2, 2}, .epochs = 50};
  options.auto_scale = false;
  CHECK_FAILS(step_run(step_gpu(precision), dataset, {.hidden = 8}, options), "at step 1", "NaN");
}

TEST_CASE(
    "The default GPU step follows the CPU's loss in each precision, for nodes and for links") {
  SKIP_WITHOUT_GPU();
  const sb::Precision precision =
      GENERATE(sb::Precision::fp32, sb::Precision::bf16, sb::Precision::fp16);
  if (precision == sb::Precision::bf16 && !test::has_bf16()) return;
  const double tolerance = precision == sb::Precision::fp32 ? 1e-5 : 0x1p-6;
  const sb::Dataset dataset = step_dataset(test::skewed_graph(60, 300), {5}, 3, 40);
  const sb::LinkTask links(dataset);
  const sb::FitOptions options{
      .fanouts = {3, 2}, .batch_size = 8, .steps = 4, .optimizer = sb::AdamOptions{.lr = 1e-3F}};
  const sb::StackOptions stack{.hidden = 8, .classes = 4};
  for (const bool of_links : {false, true}) {
    CAPTURE(precision, of_links);
    const auto task = of_links ? sb::Session::TaskRef(links) : sb::Session::TaskRef(dataset);
    const StepRun run = step_run(step_gpu(precision), task, stack, options);
    CHECK(run.result.plan.device.samples);
    CHECK(run.result.plan.device.keeps_blocks);
    CHECK(test::relative_error(
              run.losses, step_run(step_cpu(precision), task, stack, options).losses) < tolerance);
  }
}

TEST_CASE("fit samples on the host where the GPU would not help") {
  SKIP_WITHOUT_GPU();
  sb::Graph graph = test::skewed_graph(60, 300);
  sb::SessionOptions gpu = step_gpu();
  gpu.threads = 5;
  sb::FitOptions options{.fanouts = {2, 2}, .batch_size = 8, .steps = 2};
  SECTION("On request") { options.sample_on_host = true; }
  SECTION("With a cache") { options.storage.place = sb::FeaturePlace::cached; }
  SECTION("With a graph that would crowd the GPU") {
    graph = test::skewed_graph(60, 600'000);
    gpu.gpu.memory = test::room_for(sb::MiB(8)).memory;
  }
  const sb::Dataset dataset = step_dataset(graph, {5}, 3, 40);
  const StepRun run = step_run(gpu, dataset, {.hidden = 8}, options);
  CHECK_FALSE(run.result.plan.device.samples);
  CHECK(run.result.plan.workers == 4);
  CHECK(test::relative_error(run.losses, step_run(step_cpu(), dataset, {.hidden = 8},
                                                  {.fanouts = {2, 2}, .batch_size = 8, .steps = 2})
                                             .losses) < 1e-5);
}

TEST_CASE("Batches that would be mostly padding come back to the host") {
  SKIP_WITHOUT_GPU();
  // Only the last node has any in-edges, and no seed reaches it.
  constexpr std::size_t nodes = 50'000;
  const sb::Graph star =
      sb::Graph::from_edges(test::first_nodes(nodes), test::Nodes(nodes, nodes - 1));
  const StepRun run = step_run(step_gpu(), step_dataset(star, {4}, 3, 64), {.hidden = 256},
                               {.fanouts = {1000, 1}, .batch_size = 64, .steps = 1});
  CHECK(run.result.plan.device.samples);
  CHECK_FALSE(run.result.plan.device.keeps_blocks);
}

TEST_CASE("The host sweeps features that fit neither memory, and the GPU gets the sums") {
  SKIP_WITHOUT_GPU();
  constexpr std::size_t nodes = 150'000;  // 9.6 MB.
  const test::TempDir folder;
  test::Random random(1);
  sb::save_npy(folder / "features.npy", random.reals(nodes * 16), {nodes, 16});
  std::vector<sb::NodeId> ends = random.ids(60'000, nodes);
  for (std::size_t e = 0; e < 60'000; ++e) ends.push_back(static_cast<sb::NodeId>(e % 2000));
  sb::save_npy(folder / "edge_index.npy", ends, {2, 60'000});
  sb::save_npy(folder / "labels.npy", random.ids(nodes, 3));
  sb::save_npy(folder / "train_idx.npy", test::first_nodes(2000));
  const sb::Dataset dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{
      .fanouts = {30}, .batch_size = 32, .steps = 3, .optimizer = sb::AdamOptions{.lr = 1e-3F}};
  const sb::StackOptions stack{.layers = 1};
  const StepRun expected = step_run(step_cpu(), dataset, stack, options);

  options.storage.cache = GENERATE(sb::Caching::automatic, sb::Caching::sweep);
  sb::SessionOptions small = step_gpu(sb::Precision::fp32, sb::MiB(2.5));
  small.memory = sb::MiB(8);
  const StepRun run = step_run(small, dataset, stack, options);
  CHECK(run.result.plan.sweep_parts > 1);
  CHECK(test::relative_error(run.losses, expected.losses) < 1e-5);

  options.storage = {.cache = sb::Caching::sweep, .place = sb::FeaturePlace::cached};
  CHECK_FAILS(step_run(small, dataset, stack, options), "a sweep runs on the host");
}
