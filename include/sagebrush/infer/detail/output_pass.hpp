#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/edge_source.hpp"
#include "sagebrush/infer/detail/batch_pass.hpp"
#include "sagebrush/infer/detail/graph_pass.hpp"
#include "sagebrush/infer/detail/timed_pass.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/detail/progress_poll.hpp"
#include "sagebrush/train/evaluate_options.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/plan/feed.hpp"

namespace sagebrush::detail {

/// Takes a model's output for each of a list of nodes, in any order.
class OutputReceiver {
 public:
  OutputReceiver() = default;
  OutputReceiver(const OutputReceiver&) = delete;
  OutputReceiver& operator=(const OutputReceiver&) = delete;
  virtual ~OutputReceiver() = default;

  virtual std::span<const NodeId> nodes() const = 0;
  /// Comes before the first row, and again if the pass starts over in another way.
  virtual void start() = 0;

  // On a graph with times, the rows come in order, and these three apply.

  /// The time of one of nodes(), or nothing for the node's own. Several threads call it at once.
  virtual std::optional<Time> time_of(std::size_t /*index*/) const { return std::nullopt; }
  /// Once all of nodes() have come, turns to further ones if there are any.
  virtual bool advance() { return false; }
  virtual double share_done(std::size_t index) const {
    return static_cast<double>(index) / static_cast<double>(nodes().size());
  }

  /// `index` is the node's place in nodes().
  template <class T>
  void receive(std::size_t index, const Layout& row, std::span<const T> values) {
    row_.assign(values.begin(), values.end());
    take(index, row, row_);
  }

 private:
  virtual void take(std::size_t index, const Layout& row, std::span<double> values) = 0;

  std::vector<double> row_;
};

/// Whether a plan's parts are so small that they would go over the whole graph several times at
/// each layer. Layer by layer, it is once at most.
inline bool repeats_the_graph(const PlanRequest& request, const MemoryPlan& plan) {
  if (plan.part_size >= plan.batch_size) return false;
  const std::size_t rows =
      saturating_mul(ceil_div(request.seeds.size(), plan.part_size), plan.part_rows);
  return rows / (4 * request.sampler.layers()) > request.features.size();
}

template <Model M>
std::size_t default_depth([[maybe_unused]] const M& model) {
  if constexpr (LayerwiseModel<M>) return model.depth();
  return 2;
}

template <class Ctx>
bool may_fit_whole_neighborhoods(Ctx& ctx, const Dataset& dataset) {
  if (!EdgeSource(dataset.edge_features(), ctx.budget().limit()).is_in_place()) return false;
  const Accelerator* const accelerator = accelerator_of(ctx);
  const bool is_loaded = accelerator != nullptr && accelerator->place_of(dataset.source());
  const std::size_t features = is_loaded ? 0 : dataset.source().memory().mapped;
  return features + (8 * dataset.graph().num_edges()) < ctx.budget().limit() - ctx.budget().used();
}

/// Runs the whole model on each batch of `nodes`. With `only_if_quick`, it does nothing
/// and returns false where layer by layer is better.
template <Model M>
bool compute_in_batches(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                        const std::vector<int>& fanouts, const EvaluateOptions& options,
                        bool only_if_quick, OutputReceiver& receiver, ProgressPoll& poll) {
  BatchPass<M> pass(model, dataset, NeighborSampler(dataset.graph(), {.fanouts = fanouts}), nodes,
                    options, fanouts.size() > 2 ? 8192 : 256);
  pass.request().bounds_seeds = !only_if_quick;
  const MemoryPlan plan = Planner(model.context().budget(), pass.request()).plan();
  if (only_if_quick && (!plan.in_place || repeats_the_graph(pass.request(), plan))) return false;
  pass.run(plan, [&](std::size_t index, const Layout& row, auto values) {
    poll(static_cast<double>(index) / static_cast<double>(nodes.size()));
    receiver.receive(index, row, values);
  });
  return true;
}

/// Gives `receiver` the outputs for its nodes, in whichever way suits the budget. With
/// `prefers_layers`, the nodes are so many that one pass for each layer is the quickest.
template <Model M>
void compute_outputs(const M& model, const Dataset& dataset, const EvaluateOptions& options,
                     [[maybe_unused]] bool prefers_layers, OutputReceiver& receiver,
                     ProgressPoll& poll) {
  check_time(dataset, options.time);
  if (!options.relation_fanouts.empty() && !dataset.graph().has_times()) {
    fail(dataset.name(), ": its graph has no times, and only one with times is evaluated with ",
         "fanouts for relations; leave them out");
  }
  receiver.start();
  const std::span<const NodeId> nodes = receiver.nodes();
  std::vector<int> fanouts = options.fanouts;
  if (fanouts.empty()) fanouts.assign(default_depth(model), all_neighbors);
  if (nodes.empty()) return;
  check_built_in_readout(model, dataset);
  if (dataset.graph().has_times()) {
    for (bool has_more = true; has_more; has_more = receiver.advance()) {
      compute_timed_outputs(
          model, dataset, receiver.nodes(),
          [&](std::size_t index) { return receiver.time_of(index); }, options, 0,
          [&](std::size_t index, const Layout& row, auto values) {
            poll(receiver.share_done(index));
            receiver.receive(index, row, values);
          });
    }
    return;
  }
  if (dataset.num_graphs() != 0) {
    compute_graph_outputs(
        model, dataset, nodes, GraphSampler(dataset.graph(), dataset.graph_offsets(), {fanouts}),
        options,
        [&](std::size_t index, const Layout& row, auto values) {
          receiver.receive(index, row, values);
        },
        poll);
    return;
  }

  if constexpr (LayerwiseModel<M>) {
    if (fanouts == std::vector<int>(model.depth(), all_neighbors)) {
      // For a few nodes, whole neighbourhoods are quickest where they fit in memory.
      try {
        if (!prefers_layers && may_fit_whole_neighborhoods(model.context(), dataset) &&
            compute_in_batches(model, dataset, nodes, fanouts, options, true, receiver, poll))
          return;
      } catch (const BudgetError&) {
        model.context().trim();
        receiver.start();
      }
      run_layerwise(
          model, dataset, nodes, {.transform = options.transform, .storage = options.storage},
          [&](std::size_t index, const Layout& row, auto values) {
            receiver.receive(index, row, values);
          },
          [&](double done) { poll(done); });
      return;
    }
  }
  compute_in_batches(model, dataset, nodes, fanouts, options, false, receiver, poll);
}

}  // namespace sagebrush::detail
