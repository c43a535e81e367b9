#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/io/scratch_file.hpp"
#include "sagebrush/sample/seed_bound.hpp"
#include "sagebrush/train/evaluate.hpp"

namespace sagebrush::detail {

/// Visits the nodes within `hops` of a Reach's targets, in rising order.
inline void for_each_within(const Reach& reach, std::size_t hops, FunctionRef<void(NodeId)> visit) {
  constexpr std::size_t chunk = 4096;
  for (std::vector<NodeId> nodes = reach.within(hops, 0, chunk); !nodes.empty();
       nodes = reach.within(hops, std::size_t{nodes.back()} + 1, chunk)) {
    for (const NodeId node : nodes) visit(node);
  }
}

/// The first of those that `score` rates highest.
inline NodeId best_within(const Reach& reach, std::size_t hops,
                          FunctionRef<std::size_t(NodeId)> score) {
  NodeId best = no_node;
  std::size_t most = 0;
  for_each_within(reach, hops, [&](NodeId node) {
    const std::size_t own = score(node);
    if (best != no_node && own <= most) return;
    best = node;
    most = own;
  });
  return best;
}

/// The disk space of a sparse file in which those nodes' rows are written.
inline std::size_t sparse_file_bytes(const Reach& reach, std::size_t hops, std::size_t row_bytes) {
  constexpr std::size_t block = KiB(4);
  std::size_t blocks = 0;
  std::size_t next = 0;  // The first block that no row has touched.
  for_each_within(reach, hops, [&](NodeId node) {
    const std::size_t end = ceil_div((node + std::size_t{1}) * row_bytes, block);
    blocks += end - std::max(next, node * row_bytes / block);
    next = end;
  });
  return blocks * block;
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
  std::vector<NodeId> hardest = {nodes.front()};
  if constexpr (LayerwiseModel<M>) {
    // A layer that reduces its neighbours takes a hub in pieces. Any other must hold all of them.
    for (std::size_t layer = 0; layer < model.depth(); ++layer) {
      if (model.neighbor_reduce(layer)) continue;
      const std::size_t hops = model.depth() - 1 - layer;
      const Reach reach(model.context().budget(), dataset.graph(), dataset.features().size(), nodes,
                        hops);
      hardest.push_back(target_of_largest_node(dataset.graph(), reach, hops));
    }
  } else {
    const Budget& budget = model.context().budget();
    const Expansion expansion{dataset.graph(), fanouts};
    const NodeId node =
        SeedSearch(expansion, (budget.limit() - budget.used()) / 16).bound(nodes).node;
    if (node != no_node) hardest.front() = node;
  }
  return hardest;
}

/// Evaluates the hardest nodes, with part of the budget held back for what the others would add.
/// Only if that fails does it evaluate all of them, which settles the matter.
template <Model M>
void check_evaluation_memory(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                             const EvaluateOptions& options) {
  Budget& budget = model.context().budget();
  try {
    const std::vector<NodeId> hardest = hardest_to_evaluate(model, dataset, nodes, options.fanouts);
    // The scores take up to an eighth. Whole neighbourhoods need a wide margin too.
    const std::size_t quarter = (budget.limit() - budget.used()) / 4;
    const Withheld rest(budget,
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

/// The most that evaluation layer by layer keeps in scratch files: one stage's input and its
/// output.
template <LayerwiseModel M>
std::size_t evaluation_scratch_bytes(const M& model, const Dataset& dataset,
                                     std::span<const NodeId> nodes,
                                     const EvaluateOptions& options) {
  auto& ctx = model.context();
  const auto stages = stages_of(model, model.depth());
  std::vector<std::size_t> row_bytes(stages.size());
  run_stages<ContextOf<M>>(ctx, dataset, stages, nodes.first(1),
                           {.transform = options.transform, .storage = options.storage},
                           [&](std::size_t stage, std::size_t, const Layout&, auto row) {
                             row_bytes[stage] = row.size_bytes();
                           });
  const std::size_t last = stages.size() - 1;
  const Reach reach(ctx.budget(), dataset.graph(), dataset.features().size(), nodes, last);
  std::size_t most = 0;
  std::size_t input = 0;
  for (std::size_t stage = 0; stage < last; ++stage) {
    const std::size_t output = sparse_file_bytes(reach, last - stage, row_bytes[stage]);
    most = std::max(most, std::exchange(input, output) + output);
  }
  return most;
}

/// Whether evaluation goes layer by layer whatever its nodes, and has outputs to keep on the way.
template <Model M>
bool evaluates_through_scratch([[maybe_unused]] const M& model,
                               [[maybe_unused]] const Dataset& dataset,
                               [[maybe_unused]] const StorageOptions& storage) {
  if constexpr (LayerwiseModel<M>) {
    const bool has_cache =
        accelerator_of(model.context()) == nullptr && storage.cache != Caching::automatic;
    const bool may_map =
        storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap;
    return (model.depth() > 1 || has_encoder(model)) &&
           (has_cache || !may_map || !may_fit_whole_neighborhoods(model.context(), dataset));
  }
  return false;
}

/// Throws if evaluate_resident() on `nodes` would lack memory or scratch space, so that fit() can
/// refuse before it trains. It is not collective: each rank checks its own nodes. `options` must
/// have the fanouts.
template <Model M>
void check_evaluation(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                      EvaluateOptions options) {
  nodes = own_run(options.ranks, nodes);
  if (nodes.empty()) return;
  options.ranks = Ranks();
  const StorageOptions& storage = options.storage;
  const bool needs_scratch = evaluates_through_scratch(model, dataset, storage);
  // A hub can still turn evaluation to scratch files, so a folder that was named must work.
  if (needs_scratch || storage.scratch != default_scratch_folder)
    check_scratch(storage.scratch, 0, "evaluation");
  check_evaluation_memory(model, dataset, nodes, options);
  if constexpr (LayerwiseModel<M>) {
    if (needs_scratch)
      check_scratch(storage.scratch, evaluation_scratch_bytes(model, dataset, nodes, options),
                    "evaluation");
  }
}

}  // namespace sagebrush::detail
