// A Network's GCN takes the right degrees wherever it runs. The oracle is the dense formula.

#include <cmath>
#include <cstddef>
#include <numeric>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/model_weights.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

namespace {

using GcnContext = sb::Context<sb::Cpu>;
using GcnRows = std::vector<std::vector<double>>;

/// Every node's outputs: each layer is `D^-1/2 (A + I) D^-1/2 X W' + b`.
GcnRows dense_gcn(const sb::Network<GcnContext>& model, const sb::Dataset& dataset) {
  const std::size_t n = dataset.num_nodes();
  GcnRows a(n, std::vector<double>(n));
  GcnRows x(n);
  std::vector<double> roots(n);
  std::vector<sb::NodeId> buffer;
  for (sb::NodeId v = 0; v < n; ++v) {
    for (const sb::NodeId u : dataset.graph().neighbors(v, buffer)) ++a[v][u];
    a[v][v] = 1;
    roots[v] = std::sqrt(std::accumulate(a[v].begin(), a[v].end(), 0.0));
    for (const float value : dataset.source().gather<float>(std::vector{v})) x[v].push_back(value);
  }
  const sb::Weights weights = sb::weights_of(model);
  for (std::size_t layer = 0; layer < model.depth(); ++layer) {
    const std::string name = "layers." + std::to_string(layer);
    const std::vector<float>& w = weights.at(name + ".lin.weight").values;
    const std::vector<float>& b = weights.at(name + ".bias").values;
    const std::size_t in = x[0].size();
    GcnRows y(n, std::vector<double>(b.begin(), b.end()));
    for (std::size_t v = 0; v < n; ++v) {
      for (std::size_t u = 0; u < n; ++u) {
        for (std::size_t i = 0; a[v][u] != 0 && i < w.size(); ++i)
          y[v][i / in] += a[v][u] / (roots[u] * roots[v]) * w[i] * x[u][i % in];
      }
      for (double& value : y[v]) value = layer + 1 < model.depth() && value < 0 ? 0 : value;
    }
    x = y;
  }
  return x;
}

double dense_gcn_loss(const GcnRows& logits, const sb::Dataset& dataset,
                      std::span<const sb::NodeId> nodes) {
  double sum = 0;
  for (const sb::NodeId v : nodes) {
    double total = 0;
    for (const double logit : logits[v]) total += std::exp(logit);
    sum += std::log(total) - logits[v][static_cast<std::size_t>(dataset.labels()[v])];
  }
  return sum / static_cast<double>(nodes.size());
}

struct GcnRun {
  explicit GcnRun(const sb::Dataset& dataset, std::size_t layers = 2)
      : model(ctx,
              sb::spec_for(dataset,
                           {.hidden = 4, .classes = 3, .layers = layers, .arch = sb::Arch::gcn})) {}

  GcnContext ctx{{.seed = 4, .threads = 1}};
  sb::Network<GcnContext> model;
};

}  // namespace

TEST_CASE("GCN's loss in fit and evaluate is the dense formula's, if a batch has every edge") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Graph& graph = dataset.graph();
  const std::vector<int> all(2, sb::all_neighbors);
  for (const sb::AnySampler& sampler :
       {sb::AnySampler(sb::NeighborSampler(graph, {.fanouts = all})),
        sb::AnySampler(sb::LaborSampler(graph, {.fanouts = {12, 12}})),
        sb::AnySampler(sb::FullSampler(graph, {.layers = 2}))}) {
    const GcnRun run(dataset);
    const double before = dense_gcn_loss(dense_gcn(run.model, dataset), dataset, dataset.train());
    const sb::FitResult result =
        sb::fit(run.model, dataset, sampler,
                {.batch_size = 150, .steps = 1, .parallel = {.micro_batches = 3}});
    CHECK(result.loss == Approx(before).epsilon(1e-5));
    CHECK(result.val.value_or(sb::Evaluation()).loss ==
          Approx(dense_gcn_loss(dense_gcn(run.model, dataset), dataset, dataset.val()))
              .epsilon(1e-5));
  }
}

TEST_CASE("A layer of GCN is unbiased under each sampler whose mean is") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Graph& graph = dataset.graph();
  GcnRun run(dataset, 1);
  run.model.attach(dataset);
  const GcnRows expected = dense_gcn(run.model, dataset);
  const std::vector<sb::AnySampler> samplers = {
      sb::NeighborSampler(graph, {.fanouts = {3}}),
      sb::NeighborSampler(graph, {.fanouts = {3}, .replace = true}),
      sb::LaborSampler(graph, {.fanouts = {3}}),
      sb::LadiesSampler(graph, {.layers = 1, .nodes = 60}),
      sb::FastGcnSampler(graph, {.layers = 1, .nodes = 60}),
      sb::SaintSampler(graph, {.layers = 1, .nodes = 150, .batches = 4})};
  for (std::size_t which = 0; which < samplers.size(); ++which) {
    CAPTURE(which);
    sb::Loader loader(run.ctx, samplers[which], dataset.features(), dataset.labels(),
                      dataset.train(), {.batch_size = 50, .workers = 0});
    // The slope of the estimates on the exact outputs. A wrong factor on any kind of edge moves it.
    double product = 0;
    double square = 0;
    for (std::size_t epoch = 0; epoch < 60; ++epoch) {
      for (const sb::Batch& batch : loader.epoch(epoch)) {
        sb::Tape tape(run.ctx, sb::Mode::evaluate);
        const std::vector<float> outputs = run.model(tape.input(batch), batch.blocks).to_vector();
        for (std::size_t i = 0; i < outputs.size(); ++i) {
          const double exact = expected[batch.seeds[i / 3]][i % 3];
          product += outputs[i] * exact;
          square += exact * exact;
        }
      }
    }
    CHECK(product / square == Approx(1).margin(0.03));
  }
}

TEST_CASE("GCN on links takes the degrees of the training graph") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::LinkTask task(dataset);
  const GcnRun run(dataset);
  const sb::FitResult result = sb::fit(run.model, task, {.steps = 1});
  const auto auc_on = [&](const sb::Dataset& messages) {
    const GcnRows rows = dense_gcn(run.model, messages);
    const auto score = [&](sb::Link link) {
      return std::inner_product(rows[link.from].begin(), rows[link.from].end(),
                                rows[link.to].begin(), 0.0);
    };
    double wins = 0;
    const sb::HeldOutLinks& held = task.split().test();
    for (const sb::Link positive : held.positives) {
      for (const sb::Link negative : held.negatives)
        wins += score(positive) > score(negative) ? 1 : 0;
    }
    return wins / static_cast<double>(held.positives.size() * held.negatives.size());
  };
  const double auc = result.test.value_or(sb::Evaluation()).roc_auc.value_or(0);
  CHECK(auc == Approx(auc_on(task.dataset())).margin(1e-4));
  CHECK(auc != Approx(auc_on(dataset)).margin(1e-3));
}

TEST_CASE("A callback that runs GCN on another graph does not change what fit learns") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Dataset other = dataset.with_graph(sb::LinkSplit(dataset.graph()).train());
  const auto trained = [&](bool interrupts) {
    const GcnRun run(dataset);
    const auto look = [&](const auto&) {
      if (interrupts) sb::infer(run.model, other, dataset.val(), folder / "other.npy");
    };
    const sb::FitResult result = sb::fit(
        run.model, dataset,
        {.fanouts = {2, 2}, .batch_size = 75, .epochs = 2, .on_step = look, .on_epoch = look});
    return std::vector{result.loss, result.val.value_or(sb::Evaluation()).loss};
  };
  CHECK(trained(true) == trained(false));
}
