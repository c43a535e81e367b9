// Samplers under a model, a loader and a budget.

#include <sagebrush/sagebrush.hpp>
#include <set>
#include <vector>

#include "support/estimates.hpp"
#include "support/samplers.hpp"
#include "support/toy_dataset.hpp"
#include "support/unfused_sage.hpp"

namespace {

using CpuContext = sb::Context<sb::Cpu>;

struct SampledRun {
  explicit SampledRun(const sb::Dataset& data, std::size_t layers = 2, std::size_t memory = 0)
      : dataset(data),
        ctx({.seed = 3, .memory = memory, .threads = 1}),
        model(ctx,
              {.in = data.features().row_shape()[0], .hidden = 8, .classes = 3, .layers = layers}) {
  }

  sb::Loader loader(const sb::AnySampler& sampler, const sb::LoaderOptions& options = {}) {
    return {ctx, sampler, dataset.features(), dataset.labels(), dataset.train(), options};
  }

  /// The loss of each batch of an epoch, and then the sum of their gradients.
  std::vector<float> losses_and_gradient(const sb::AnySampler& sampler,
                                         const sb::LoaderOptions& options = {}) {
    ctx.clear_gradients();
    sb::Loader batches = loader(sampler, options);
    std::vector<float> out(batches.size());
    std::size_t steps = 0;
    for (const sb::Batch& batch : batches.epoch(1)) {
      sb::Tape tape(ctx);
      const auto loss = cross_entropy(model(tape.input(batch), batch.blocks), batch.labels);
      tape.backward(loss);
      out.at(steps) += loss.item();
      steps += batch.ends_step ? 1 : 0;
    }
    CHECK(steps == batches.size());
    out.insert(out.end(), ctx.gradients().begin(), ctx.gradients().end());
    return out;
  }

  /// The training nodes' outputs from a model, in its first batch of an epoch.
  template <class M>
  std::vector<float> outputs(const M& any_model, const sb::AnySampler& sampler, int epoch = 0) {
    sb::Loader batches = loader(sampler, {.batch_size = 6, .shuffle = false, .workers = 0});
    auto range = batches.epoch(epoch);
    sb::Tape tape(ctx);
    return any_model(tape.input(*range.begin()), range.begin()->blocks).to_vector();
  }

  const sb::Dataset& dataset;
  CpuContext ctx;
  sb::GraphSage<CpuContext> model;
};

sb::NeighborSampler every_neighbor(const sb::Dataset& dataset, std::size_t layers) {
  return sb::NeighborSampler(dataset.graph(), {.fanouts = std::vector(layers, sb::all_neighbors)});
}

}  // namespace

TEST_CASE("Cluster sampling with all parts equals full batch") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  SampledRun run(dataset);
  const auto full = run.losses_and_gradient(sb::FullSampler(dataset.graph()));
  const auto parts = sb::partition(dataset.graph(), {.parts = 6});
  const auto with_parts = [&](std::size_t count) {
    return run.losses_and_gradient(
        sb::ClusterSampler(dataset.graph(), {.parts_per_batch = count, .partition = parts}));
  };
  CHECK(test::relative_error(with_parts(6), full) < 1e-6);
  CHECK(with_parts(3).size() == full.size() + 1);

  // And both equal the layers on the whole graph, with no sampler at all.
  run.ctx.clear_gradients();
  std::vector<sb::Label> labels(test::ToyDataset::nodes, -1);
  for (const sb::NodeId node : dataset.train()) labels[node] = dataset.labels()[node];
  sb::Tape tape(run.ctx);
  const auto x = tape.constant({labels.size(), 6},
                               dataset.features().gather<float>(test::first_nodes(labels.size())));
  const auto loss = cross_entropy(run.model(x, std::vector(2, dataset.graph().block())), labels);
  tape.backward(loss);
  std::vector expected = {loss.item()};
  expected.insert(expected.end(), run.ctx.gradients().begin(), run.ctx.gradients().end());
  CHECK(test::relative_error(full, expected) < 1e-5);
}

TEST_CASE("Every sampler gives the same batches at any number of workers and in parts",
          "[threads]") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  SampledRun run(dataset);
  for (const auto& [name, sampler] : test::every_sampler(dataset.graph())) {
    INFO(name);
    const auto whole = run.losses_and_gradient(sampler, {.workers = 0});
    CHECK(run.losses_and_gradient(sampler, {.workers = 8}) == whole);
    const auto few = [](const sb::Sample& sample) { return sample.seeds().size() < 14; };
    CHECK(test::relative_error(
              run.losses_and_gradient(sampler, {.workers = 2, .part_size = 20, .fits = few}),
              whole) < 1e-5);
  }
}

TEST_CASE("A subgraph's seeds are the loader's, and may be none") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  SampledRun run(dataset);
  // A cache that looks ahead must also pass over the empty batches.
  const sb::RowCache cache(run.ctx.budget(), dataset.features(), {.bytes = sb::KiB(256)});
  const test::Nodes seeds = {160, 200};
  sb::Loader loader(run.ctx, sb::ClusterSampler(dataset.graph(), {.nodes = 30}), cache,
                    dataset.labels(), seeds);
  std::multiset<sb::NodeId> seen;
  std::size_t batches = 0;
  for (const sb::Batch& batch : loader.epoch(0)) {
    seen.insert(batch.seeds.begin(), batch.seeds.end());
    sb::Tape tape(run.ctx);
    const auto loss = cross_entropy(run.model(tape.input(batch), batch.blocks), batch.labels);
    tape.backward(loss);
    CHECK((loss.item() == 0) == batch.seeds.empty());
    ++batches;
  }
  CHECK(batches == 10);
  CHECK(seen == std::multiset(seeds.begin(), seeds.end()));
}

TEST_CASE("GraphSAINT's loss estimates the mean over the training nodes") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  SampledRun run(dataset);
  const auto own_loss = [](sb::NodeId node) { return node % 7 == 0 ? 9.0 : 1.0; };
  double truth = 0;
  for (const sb::NodeId node : dataset.train()) truth += own_loss(node) / 150;

  sb::Loader loader = run.loader(sb::SaintSampler(
      dataset.graph(), {.method = sb::Saint::edge, .layers = 1, .nodes = 40, .batches = 300}));
  test::Estimate weighted;
  test::Estimate unweighted;
  for (const sb::Batch& batch : loader.epoch(0)) {
    double sum = 0;
    double plain = 0;
    for (std::size_t i = 0; i < batch.seeds.size(); ++i) {
      sum += batch.labels.weights()[i] * own_loss(batch.seeds[i]);
      plain += own_loss(batch.seeds[i]);
    }
    weighted.add(sum / static_cast<double>(batch.labels.divisor()));
    unweighted.add(plain / static_cast<double>(batch.labels.divisor()));
  }
  CHECK(weighted.errors_from(truth) < test::fair_errors);
  CHECK(unweighted.errors_from(truth) > 2 * test::fair_errors);
}

TEST_CASE("Every sampler trains under a budget that its batches and the features exceed",
          "[large]") {
  const test::ToyDataset folder({4, 24, 24});
  const auto dataset = sb::Dataset::open(folder.path());
  for (const auto& [name, sampler] : test::every_sampler(dataset.graph())) {
    INFO(name);
    const sb::FitOptions options{.steps = 3, .evaluate = false};
    const auto fit_within = [&](const sb::AnySampler& own, std::size_t memory) {
      sb::Context<sb::Cpu> ctx({.seed = 3, .memory = memory, .threads = 1});
      return sb::fit(test::UnfusedSage(ctx, {.in = 4, .hidden = 8, .classes = 3}), dataset, own,
                     options);
    };
    const sb::FitResult result = fit_within(sampler, sb::KiB(4100));
    CHECK(result.split_steps > 0);
    CHECK(!result.plan.in_place);
    CHECK(std::abs(result.loss - fit_within(sampler, 0).loss) < 1e-4);
  }
}

TEST_CASE("Planning draws no sample that is far beyond the budget") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  // Each seed brings 20,000 edges, so the whole batch would take 12 MB.
  const auto most_seeds = std::make_shared<std::size_t>(0);
  struct Watched {  // NOLINT(*-member-init): an aggregate
    sb::NeighborSampler inner;
    std::shared_ptr<std::size_t> most;
    std::size_t layers() const { return inner.layers(); }
    void sample(const sb::SampleRequest& request, sb::Sample& out) const {
      *most = std::max(*most, request.seeds.size());
      inner.sample(request, out);
    }
  };
  const Watched sampler{
      sb::NeighborSampler(dataset.graph(), {.fanouts = {20'000}, .replace = true}), most_seeds};
  const sb::Budget budget(sb::MiB(4));
  const sb::detail::Footprint nothing(1, {1, 6}, {},
                                      [](const sb::Batch&) { return std::size_t{0}; });
  const sb::detail::PlanRequest job{dataset.features(),  sampler, dataset.train(),
                                    {.batch_size = 150}, {},      nothing};
  CHECK(sb::detail::Planner(budget, job).plan().part_size < 8);
  CHECK(*most_seeds < 20);
}

TEST_CASE("Control variates have no variance while the history is current") {
  const test::ToyDataset folder({20, 40});
  sb::save_npy(folder / "edge_weight.npy", test::Random(1).reals(298 * test::ToyDataset::degree));
  const auto dataset = sb::Dataset::open(folder.path());
  const bool on_disk = GENERATE(false, true);
  SampledRun run(dataset, 3, on_disk ? sb::MiB(9) : 0);
  const sb::ControlVariates corrected(run.model, dataset);
  CHECK(corrected.is_in_memory() != on_disk);
  CHECK(corrected.fanouts({2, 2, 2}) == std::vector{2, 2, 0});

  const auto exact = run.outputs(run.model, every_neighbor(dataset, 3));
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = corrected.fanouts({1, 2, 2})});
  for (int epoch = 0; epoch < 3; ++epoch)
    CHECK(test::relative_error(run.outputs(corrected, sampler, epoch), exact) < 1e-5);
  CHECK(test::relative_error(
            run.outputs(run.model, sb::NeighborSampler(dataset.graph(), {.fanouts = {1, 2, 2}})),
            exact) > 0.01);
}

TEST_CASE("Control variates are unbiased with a stale history, which training renews") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  SampledRun run(dataset);
  const sb::ControlVariates corrected(run.model, dataset);
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {2, 0}});
  for (float& weight : run.ctx.parameters()) weight *= -1.5F;
  const auto exact = run.outputs(run.model, every_neighbor(dataset, 2));

  // The last layer is linear, so the output is as unbiased as the mean. Each draw meets a history
  // that is independent of it, though less and less stale.
  std::vector<test::Estimate> outputs(exact.size());
  std::vector<double> errors;
  for (int epoch = 0; epoch < 60; ++epoch) {
    const auto drawn = run.outputs(corrected, sampler, epoch);
    for (std::size_t i = 0; i < drawn.size(); ++i) outputs[i].add(drawn[i]);
    errors.push_back(test::relative_error(drawn, exact));
  }
  CHECK(test::worst_errors(outputs, {exact.begin(), exact.end()}) < test::fair_errors);
  CHECK(errors.front() > 0.01);
  CHECK(errors.back() < 1e-5);

  const sb::FitResult result = sb::fit(corrected, dataset, sampler,
                                       {.epochs = 8, .optimizer = sb::AdamOptions{.lr = 0.05F}});
  CHECK(result.test_accuracy > 0.9);
}
