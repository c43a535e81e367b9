#pragma once

#include <cmath>
#include <cstddef>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/inputs.hpp"

namespace test {

/// Rings of these sizes, with 4 features on each node. A ring's class is its number's parity, and
/// shows in one feature. The first two thirds are for training.
inline sb::Dataset rings(const std::vector<sb::NodeId>& sizes) {
  Random random(9);
  std::vector<sb::NodeId> offsets = {0};
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  std::vector<float> features;
  sb::Supervision truth;
  sb::Splits splits;
  for (sb::NodeId ring = 0; ring < sizes.size(); ++ring) {
    const sb::NodeId first = offsets.back();
    for (sb::NodeId i = 0; i < sizes[ring]; ++i) {
      const sb::NodeId next = first + ((i + 1) % sizes[ring]);
      from.insert(from.end(), {first + i, next});
      to.insert(to.end(), {next, first + i});
      for (sb::NodeId c = 0; c < 4; ++c)
        features.push_back(random.real() + (c == ring % 2 ? 2.F : 0));
    }
    offsets.push_back(first + sizes[ring]);
    truth.labels.push_back(static_cast<sb::Label>(ring % 2));
    std::vector<sb::NodeId>& held_out = ring % 4 < 2 ? splits.val : splits.test;
    (3 * std::size_t{ring} < 2 * sizes.size() ? splits.train : held_out).push_back(ring);
  }
  return sb::Dataset::from(sb::Graph::from_edges(from, to),
                           sb::MemoryStore(std::move(features), {4}), std::move(truth),
                           std::move(splits), {.graph_offsets = offsets});
}

/// 18 small rings, of which a training ring and a validation ring may be large.
inline sb::Dataset some_rings(sb::NodeId large = 7) {
  std::vector<sb::NodeId> sizes(18);
  for (sb::NodeId i = 0; i < 18; ++i) sizes[i] = 1 + (i * 5 % 13);
  sizes[3] = sizes[13] = large;
  return rings(sizes);
}

struct GraphRun {
  sb::FitResult result;
  std::vector<double> losses;
  std::vector<float> outputs;  ///< Of every graph.
  std::vector<float> parameters;
};

/// A few steps of SGD, which would show a gradient of the wrong size.
inline GraphRun train_graphs(const sb::Dataset& dataset, const sb::StackOptions& stack,
                             std::size_t memory, sb::FitOptions options = {}) {
  sb::Context<sb::Cpu> ctx({.seed = 3, .memory = memory, .threads = 1});
  const sb::Network model(ctx, sb::spec_for(dataset, stack));
  GraphRun run;
  if (options.batch_size == sb::FitOptions().batch_size) options.batch_size = 11;
  options.epochs = 1;
  // A sum over a large graph is large.
  const bool sums = model.spec().head.readout == sb::Readout::sum;
  options.optimizer = sb::SgdOptions{.lr = sums ? 1e-5F : 0.3F};
  options.on_step = [&](const sb::StepReport& step) { run.losses.push_back(step.loss); };
  run.result = sb::fit(model, dataset, options);
  run.outputs =
      sb::infer(model, dataset, first_nodes(dataset.labels().size()), {.ranks = options.ranks})
          .values;
  run.parameters.assign(ctx.parameters().begin(), ctx.parameters().end());
  return run;
}

inline void check_same_training(const GraphRun& a, const GraphRun& b) {
  CHECK(relative_error(a.losses, b.losses) < 2e-4);
  CHECK(relative_error(a.parameters, b.parameters) < 2e-5);
  CHECK(relative_error(a.outputs, b.outputs) < 2e-4);
  const double loss = b.result.val.value_or(sb::Evaluation()).loss;
  CHECK(std::abs(a.result.val.value_or(sb::Evaluation()).loss - loss) < 2e-4 * loss);
}

}  // namespace test
