#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/recorder.hpp>

#include "support/allocations.hpp"
#include "support/toy_dataset.hpp"

namespace {

using CpuContext = sb::Context<sb::Cpu>;

sb::GraphSageOptions toy_model(const sb::Dataset& dataset, std::size_t hidden = 16) {
  const auto shape = dataset.features().row_shape();
  return {
      .in = shape[0], .hidden = hidden, .classes = 3, .dropout = 0.1F, .head = shape.size() > 1};
}

}  // namespace

TEST_CASE("fit learns from the edges for rows of every rank") {
  const test::ToyDataset folder(
      GENERATE(sb::Extents{6}, sb::Extents{4, 5}, sb::Extents{3, 2, 4}, sb::Extents{3, 2, 1, 3}));
  const auto dataset = sb::Dataset::open(folder.path());
  const auto accuracy = [&](const sb::FitOptions& options) {
    CpuContext ctx({.seed = 1});
    return sb::fit(sb::GraphSage(ctx, toy_model(dataset)), dataset, options)
        .test_accuracy.value_or(0);
  };
  CHECK(accuracy({.batch_size = 32, .epochs = 8, .optimizer = sb::AdamOptions{.lr = 0.02F}}) > 0.9);
  CHECK(accuracy({.batch_size = 32,
                  .epochs = 8,
                  .optimizer = sb::SgdOptions{.lr = 0.1F, .momentum = 0.8F}}) > 0.9);
  CHECK(accuracy({.epochs = 1, .optimizer = sb::AdamOptions{.lr = 0}}) < 0.7);
}

TEST_CASE("Training is the same bit for bit at 1 and 2 and 4 threads", "[threads]") {
  // Large enough that every kernel splits into several tasks.
  const test::ToyDataset folder(GENERATE(sb::Extents{300}, sb::Extents{5, 6, 7}));
  const sb::Reduce reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max);
  const auto dataset = sb::Dataset::open(folder.path());
  const auto train = [&](std::size_t threads, std::uint64_t seed = 3) {
    CpuContext ctx({.seed = seed, .threads = threads});
    auto options = toy_model(dataset, 40);
    options.reduce = reduce;
    const auto result = sb::fit(sb::GraphSage(ctx, options), dataset,
                                {.steps = 4, .evaluate = false, .workers = threads - 1});
    return test::bytes_of(test::vector_of(ctx.parameters())) +
           test::bytes_of<double>({result.loss});
  };
  const std::string expected = train(1);
  CHECK((train(2) == expected));
  CHECK((train(4) == expected));
  CHECK((train(1, 4) != expected));
}

TEST_CASE("A recorder changes neither the plan nor a bit of the result", "[threads]") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto train = [&](sb::Recorder* recorder) {
    CpuContext ctx({.seed = 3, .memory = sb::MiB(16), .threads = 2});
    const auto look = [&](const sb::StepReport& step) {
      if (recorder != nullptr) CHECK(recorder->snapshot().totals.steps == step.step);
    };
    const auto result = sb::fit(sb::GraphSage(ctx, toy_model(dataset)), dataset,
                                {.batch_size = 16,
                                 .epochs = 2,
                                 .storage = {.cache = sb::Caching::look_ahead},
                                 .on_step = look,
                                 .recorder = recorder});
    return test::bytes_of(test::vector_of(ctx.parameters())) +
           test::bytes_of<std::size_t>(
               {result.plan.fixed, result.plan.features, result.plan.part_size});
  };
  sb::Recorder recorder({.metrics = folder / "m", .trace = folder / "t", .interval = 0.01});
  CHECK((train(&recorder) == train(nullptr)));
}

TEST_CASE("fit reports the test accuracy of its best validation epoch") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  CpuContext ctx({.seed = 2});
  const sb::GraphSage model(ctx, toy_model(dataset));
  std::vector<double> val;
  std::vector<double> tested;
  const auto record = [&](const sb::EpochReport& report) {
    val.push_back(report.val_accuracy.value_or(-1));
    tested.push_back(sb::evaluate(model, dataset, dataset.test()).accuracy);
  };
  const auto result = sb::fit(
      model, dataset, {.epochs = 12, .optimizer = sb::AdamOptions{.lr = 0.3F}, .on_epoch = record});
  const auto best =
      static_cast<std::size_t>(std::max_element(val.begin(), val.end()) - val.begin());
  REQUIRE(best + 1 < val.size());
  CHECK(result.best_epoch == best);
  CHECK(result.val_accuracy == val[best]);
  CHECK(result.test_accuracy == tested[best]);
  CHECK(result.steps == 36);
}

TEST_CASE("With steps fit crosses epochs and evaluates once and leaves the warm-up out") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  CpuContext ctx;
  std::vector<bool> evaluated;
  std::size_t last_step = 0;
  const auto result =
      sb::fit(sb::GraphSage(ctx, toy_model(dataset)), dataset,
              {.steps = 5,
               .warmup = 2,
               .on_step = [&](const sb::StepReport& report) { last_step = report.step; },
               .on_epoch =
                   [&](const sb::EpochReport& report) {
                     evaluated.push_back(report.val_accuracy.has_value());
                   }});
  CHECK(last_step == 7);
  CHECK(evaluated == std::vector{false, false, true});
  CHECK(result.steps == 5);
  REQUIRE(result.rows.size() == 3);
  CHECK(result.rows[2] == (22 + 64 + 64 + 22 + 64) / 5.0);
  CHECK(result.rows[0] > result.rows[1]);
}

TEST_CASE("Evaluation equals a full-graph pass at any batch size and budget") {
  const test::ToyDataset folder({3, 12, 12});
  const auto dataset = sb::Dataset::open(folder.path());
  std::vector<sb::NodeId> all(300);
  std::iota(all.begin(), all.end(), 0);

  CpuContext roomy;
  const sb::GraphSage model(roomy, toy_model(dataset));
  const double expected = [&] {
    sb::RowLease lease;
    dataset.features().lend(all, lease);
    const std::vector blocks(2, dataset.graph().block());
    sb::Tape tape(roomy, sb::Mode::evaluate);
    const auto x = tape.input({.features = {lease.addresses().data(), sb::DType::float32,
                                            sb::Layout::of(300, dataset.features().row_shape())}});
    return cross_entropy(model(x, blocks), dataset.labels()).item();
  }();
  const sb::Evaluation whole = sb::evaluate(model, dataset, all);
  CHECK(std::abs(whole.loss - expected) < 1e-6);
  CHECK(whole.nodes == 300);

  CpuContext tight({.memory = sb::MiB(2), .threads = 2});
  REQUIRE(roomy.budget().peak() > 2 * tight.budget().limit());
  const sb::Evaluation split = sb::evaluate(sb::GraphSage(tight, toy_model(dataset)), dataset, all);
  CHECK(std::abs(split.loss - expected) < 1e-6);
  CHECK(split.accuracy == whole.accuracy);

  CpuContext tiny({.memory = sb::KiB(600), .threads = 1});
  CHECK_FAILS(sb::evaluate(sb::GraphSage(tiny, toy_model(dataset)), dataset, all),
              "raise the budget");
}

TEST_CASE("A graph with no edges trains and evaluates every node") {
  const test::ToyDataset folder;
  sb::save_npy(folder / "edge_index.npy", std::vector<int>(), {2, 0});
  const auto dataset = sb::Dataset::open(folder.path());
  CpuContext ctx;
  const sb::GraphSage model(ctx, toy_model(dataset));
  const auto result =
      sb::fit(model, dataset, {.batch_size = 50, .optimizer = sb::AdamOptions{.lr = 0.02F}});
  CHECK(result.rows == std::vector{50.0, 50.0, 50.0});
  CHECK(result.test_accuracy > 0.4);
  CHECK(result.test_accuracy < 0.8);  // What the features alone allow.
}

TEST_CASE("fit says why it cannot train") {
  const test::ToyDataset folder;
  const auto run = [&](const sb::FitOptions& options = {}) {
    const auto dataset = sb::Dataset::open(folder.path());
    CpuContext ctx;
    sb::fit(sb::GraphSage(ctx, toy_model(dataset)), dataset, options);
  };
  CHECK_FAILS(run({.fanouts = {5}}), "1 blocks for 2 layers");
  CHECK_FAILS(run({.epochs = 1, .warmup = 3}), "warm-up of 3");
  test::patch_file(folder / "features.npy", 4096 + (200 * 24),
                   test::bytes_of<float>({std::nanf("")}));
  CHECK_FAILS(run({.evaluate = false}), "the loss is", "nan",
              "node 200 has NaN or infinite features");
  sb::save_npy(folder / "labels.npy", std::vector(300, -1));
  CHECK_FAILS(run(), "no node has a label", "--task links");
  std::vector<int> one_label(300, -1);
  one_label.front() = 0;
  sb::save_npy(folder / "labels.npy", one_label);
  CHECK_FAILS(run(), "train_idx.npy", "no node with a label");
}

TEST_CASE("A steady step allocates nothing") {
  SKIP_IF(!test::allocations(), "a sanitizer owns operator new");
  const test::ToyDataset folder({3, 2, 4});
  const auto dataset = sb::Dataset::open(folder.path());
  CpuContext ctx;
  const sb::GraphSage model(ctx, toy_model(dataset));
  sb::Adam adam(ctx);
  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph()), dataset.features(), dataset.labels(),
                    dataset.train(), {.batch_size = 10, .workers = 0});
  const auto allocations_in_epoch = [&] {
    auto epoch = loader.epoch(0);
    const std::size_t before = test::allocations().value_or(0) + ctx.budget().used();
    for (const sb::Batch& batch : epoch) {
      sb::Tape tape(ctx);
      tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
      adam.step();
    }
    return test::allocations().value_or(0) + ctx.budget().used() - before;
  };
  CHECK(allocations_in_epoch() > 0);
  CHECK(allocations_in_epoch() == 0);
}
