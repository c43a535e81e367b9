#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/sample/detail/seed_bound.hpp"
#include "sagebrush/task/detail/scorers.hpp"

namespace sagebrush::detail {

/// The first of the nodes within `hops` that `score` rates highest.
inline NodeId best_within(const Reach& reach, std::size_t hops,
                          FunctionRef<std::size_t(NodeId)> score) {
  NodeId best = no_node;
  std::size_t most = 0;
  reach.for_each(hops, [&](NodeId node) {
    const std::size_t own = score(node);
    if (best != no_node && own <= most) return;
    best = node;
    most = own;
  });
  return best;
}

/// One of a Reach's targets whose output depends on the largest node within `hops` of them.
inline NodeId target_of_largest_node(const Graph& graph, const Reach& reach, std::size_t hops) {
  NodeId node = best_within(reach, hops, [&](NodeId v) { return graph.degree(v); });
  while (hops-- > 0) {
    node = best_within(reach, hops, [&](NodeId v) -> std::size_t {
      return v == node || graph.edges_between(node, v).count != 0 ? 1 : 0;
    });
  }
  return node;
}

/// The few of `nodes` whose evaluation takes the most memory.
template <Model M>
std::vector<NodeId> hardest_to_evaluate(const M& model, const Dataset& dataset,
                                        std::span<const NodeId> nodes,
                                        const EvaluateOptions& options) {
  if (const std::span<const NodeId> offsets = dataset.graph_offsets(); !offsets.empty()) {
    return {*std::ranges::max_element(nodes, {}, [&](NodeId g) { return nodes_in(offsets, g); })};
  }
  std::vector<NodeId> hardest = {nodes.front()};
  const auto largest_sample = [&](const Expansion& expansion) {
    const Budget& budget = model.context().budget();
    const NodeId node =
        SeedSearch(expansion, (budget.limit() - budget.used()) / 16).bound(nodes).node;
    return node != no_node ? node : nodes.front();
  };
  if (dataset.graph().has_times()) {
    const TemporalSampler sampler(dataset.graph(), timed_sampling(model, options));
    return {largest_sample(sampler.expansion(1))};
  }
  if constexpr (LayerwiseModel<M>) {
    // A layer that reduces its neighbours takes a hub in pieces. Another may have to hold them all.
    for (std::size_t layer = 0; layer < model.depth(); ++layer) {
      if (model.neighbor_reduce(layer)) continue;
      const std::size_t hops = model.depth() - 1 - layer;
      const Reach reach(model.context().budget(), dataset.graph(), dataset.num_nodes(), nodes,
                        hops);
      hardest.push_back(target_of_largest_node(dataset.graph(), reach, hops));
    }
  } else {
    hardest.front() = largest_sample({dataset.graph(), options.fanouts});
  }
  return hardest;
}

/// Lets a pass run for some nodes, and ignores their outputs.
class DiscardedOutputs final : public OutputReceiver {
 public:
  explicit DiscardedOutputs(std::vector<NodeId> nodes) : nodes_(std::move(nodes)) {}

  std::span<const NodeId> nodes() const override { return nodes_; }
  void start() override {}
  std::size_t width() const { return width_; }

 private:
  void take(std::size_t /*index*/, const Layout& /*row*/, std::span<double> values) override {
    width_ = values.size();
  }

  std::vector<NodeId> nodes_;
  std::size_t width_ = 0;
};

/// Runs the model on the hardest nodes, with part of the budget held back for what the others would
/// add. Only if that fails does it run on all of them, which settles the matter. Returns the
/// outputs' width, or 0 if `receiver` has had them all.
template <Model M>
std::size_t check_evaluation_memory(const M& model, const Dataset& dataset,
                                    OutputReceiver& receiver, bool prefers_layers,
                                    const EvaluateOptions& options) {
  Budget& budget = model.context().budget();
  ProgressPoll never;
  try {
    DiscardedOutputs hardest(hardest_to_evaluate(model, dataset, receiver.nodes(), options));
    // The scores take up to an eighth. Whole neighbourhoods need a wide margin too.
    const std::size_t quarter = (budget.limit() - budget.used()) / 4;
    const Withheld rest(budget, dataset.labels().size() + (quarter * (LayerwiseModel<M> ? 1 : 3)));
    compute_outputs(model, dataset, options, prefers_layers, hardest, never);
    return hardest.width();
  } catch (const BudgetError&) {
    model.context().trim();
  }
  try {
    compute_outputs(model, dataset, options, prefers_layers, receiver, never);
    return 0;
  } catch (const BudgetError& refusal) {
    fail<BudgetError>(refusal.what(), " (this is for evaluation",
                      dataset.graph().has_times() ? ")" : ", which reads every neighbour)");
  }
}

/// Throws if ranking the splits' links against all targets would lack memory.
template <Model M>
void check_ranking(const M& model, const AnyTask& task, std::span<const Split> splits,
                   EvaluateOptions options) {
  auto& ctx = model.context();
  const Dataset& dataset = task.dataset();
  const auto embed = [&](std::span<const NodeId> nodes, Time time, RankingRequest::Sink sink) {
    if (dataset.graph().has_times()) options.time = time;
    ForwardedOutputs outputs(dataset, scored_model(model, options).layers, nodes, sink);
    const std::size_t width = check_evaluation_memory(model, dataset, outputs, true, options);
    if (width != 0) sink(0, std::vector<float>(width));
    ctx.trim();
  };
  task.check_ranking({ctx.budget(), ctx.threads(), options.ranks, options.storage.scratch, splits,
                      task.pair_weights(), embed, [] {},
                      [](FunctionRef<void()>) { return false; }});
}

/// Whether evaluation goes layer by layer whatever its nodes.
template <Model M>
bool evaluates_by_layers(const M& model, const Dataset& dataset, const StorageOptions& storage,
                         bool prefers_layers) {
  StorageOptions on_host = storage;
  if (accelerator_of(model.context()) != nullptr) on_host.cache = Caching::automatic;
  return prefers_layers || !may_map(on_host) ||
         !may_fit_whole_neighborhoods(model.context(), dataset);
}

/// Throws if evaluating those splits would lack memory or scratch space, so that fit() can refuse
/// before it trains. It is not collective: each rank checks its own items. `options` must have the
/// fanouts.
template <Model M>
void check_evaluation(const M& model, const AnyTask& task, std::span<const Split> splits,
                      const EvaluateOptions& options) {
  if (!has_items(task, splits)) return;
  if (task.kind() == Task::links) check_ranking(model, task, splits, options);
  const Dataset& dataset = task.dataset();
  const std::unique_ptr<Scorer> scorer =
      scorer_for(scored_model(model, options), task, splits, options);
  const std::span<const NodeId> nodes = scorer->nodes();
  if (nodes.empty()) return;
  const StorageOptions& storage = options.storage;
  // A hub can still turn evaluation to scratch files, so a folder that was named must work.
  if (storage.scratch != default_scratch_folder) check_scratch(storage.scratch, 0, "evaluation");
  check_evaluation_memory(model, dataset, *scorer, scorer->prefers_layers(), options);
  if constexpr (LayerwiseModel<M>) {
    if (dataset.num_graphs() != 0 || dataset.graph().has_times() || dataset.has_types() ||
        !evaluates_by_layers(model, dataset, storage, scorer->prefers_layers()))
      return;
    scorer->start();  // Its figures take memory that the layers' rows might have had.
    const auto stages = stages_of(model, model.depth());
    const InferOptions reading{.transform = options.transform, .storage = storage};
    const std::size_t bytes =
        StageChain<ContextOf<M>>(model.context(), dataset, stages, nodes, reading)
            .plan()
            .scratch_bytes();
    if (bytes != 0) check_scratch(storage.scratch, bytes, "evaluation");
  }
}

}  // namespace sagebrush::detail
