#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/sample/seed_bound.hpp"
#include "sagebrush/train/evaluate.hpp"

namespace sagebrush::detail {

/// Of the nodes within `hops` of a Reach's targets, the one that `score` rates highest.
inline NodeId best_within(const Reach& reach, std::size_t hops,
                          FunctionRef<std::size_t(NodeId)> score) {
  constexpr std::size_t chunk = 4096;
  NodeId best = no_node;
  std::size_t most = 0;
  for (std::vector<NodeId> nodes = reach.within(hops, 0, chunk); !nodes.empty();
       nodes = reach.within(hops, std::size_t{nodes.back()} + 1, chunk)) {
    for (const NodeId node : nodes) {
      const std::size_t own = score(node);
      if (best != no_node && own <= most) continue;
      best = node;
      most = own;
    }
  }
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
                                        const std::vector<int>& fanouts) {
  Budget& budget = model.context().budget();
  std::vector<NodeId> hardest = {nodes.front()};
  if constexpr (LayerwiseModel<M>) {
    // A layer that reduces its neighbours takes a hub in pieces. Any other must hold all of them.
    for (std::size_t layer = 0; layer < model.depth(); ++layer) {
      if (model.neighbor_reduce(layer)) continue;
      const std::size_t hops = model.depth() - 1 - layer;
      const Reach reach(budget, dataset.graph(), dataset.features().size(), nodes, hops);
      hardest.push_back(target_of_largest_node(dataset.graph(), reach, hops));
    }
  } else {
    const Expansion expansion{dataset.graph(), fanouts};
    const NodeId node =
        SeedSearch(expansion, (budget.limit() - budget.used()) / 16).bound(nodes).node;
    if (node != no_node) hardest.front() = node;
  }
  return hardest;
}

/// Throws BudgetError if evaluate_resident() on `nodes` would, so that fit() can refuse before it
/// trains. It is not collective: each rank checks its own nodes. `options` must have the fanouts.
///
/// It evaluates the hardest nodes, with part of the budget held back for what the others would add.
/// Only if that fails does it evaluate all of them, which settles the matter.
template <Model M>
void check_evaluation(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                      EvaluateOptions options) {
  nodes = own_run(options.ranks, nodes);
  if (nodes.empty()) return;
  options.ranks = Ranks();
  Budget& budget = model.context().budget();
  try {
    const std::vector<NodeId> hardest = hardest_to_evaluate(model, dataset, nodes, options.fanouts);
    const Judge scores(budget, dataset, nodes.size());
    const std::size_t quarter = (budget.limit() - budget.used()) / 4;
    const Reservation rest(budget, "the lists of nodes",
                           dataset.features().size() + (quarter * (LayerwiseModel<M> ? 1 : 3)));
    evaluate_resident(model, dataset, hardest, options);
    return;
  } catch (const BudgetError&) {
    model.context().trim();
  }
  try {
    evaluate_resident(model, dataset, nodes, options);
  } catch (const BudgetError& refusal) {
    fail<BudgetError>(refusal.what(), " (this is for evaluation, which reads every neighbour)");
  }
}

}  // namespace sagebrush::detail
