#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/feed.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/metrics.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {

struct EvaluateOptions {
  /// One for each layer, to sample. Empty: every neighbour, for a LayerwiseModel of any depth or
  /// another model of two layers.
  std::vector<int> fanouts{};
  /// The most nodes at a time; the budget may allow fewer. 0: 256, or 8192 beyond two layers, where
  /// each batch reaches much of the graph whatever its size.
  std::size_t batch_size = 0;
  Transform transform{};
  StorageOptions storage{};
  /// They all make the same call. Each scores some of the nodes, and gets the figures of all.
  Ranks ranks{};
};

namespace detail {

/// Scores a model's output rows against a dataset's labels or targets.
class Judge {
 public:
  Judge(Budget& budget, const Dataset& dataset, std::size_t rows)
      : dataset_(dataset), scores_(budget, dataset.task(), dataset.classes(), rows) {}

  template <class T>
  void add(NodeId node, const Layout& row, std::span<const T> values) {
    outputs_.assign(values.begin(), values.end());
    add(node, row);
  }

  Evaluation result(const Ranks& ranks) && {
    scores_.merge(ranks);
    return std::move(scores_).result();
  }

 private:
  void add(NodeId node, const Layout& row) {
    const Label label = dataset_.labels()[node];
    check_logits("evaluate", row, Labels(std::span(&label, 1)));
    if (label < 0) return;
    if (dataset_.task() == Task::multiclass) {
      scores_.add(outputs_, label);
      return;
    }
    if (row.channels != dataset_.classes()) {
      fail("evaluate: the model has ", row.channels, " outputs, but each node has ",
           dataset_.classes(), " targets; give it as many");
    }
    scores_.add(outputs_, dataset_.targets()[node]);
  }

  const Dataset& dataset_;
  Scores scores_;
  std::vector<double> outputs_;
};

inline std::span<const NodeId> own_run(const Ranks& ranks, std::span<const NodeId> nodes) {
  const auto start = [&](int rank) {
    return nodes.size() * static_cast<std::size_t>(rank) / static_cast<std::size_t>(ranks.size());
  };
  return nodes.first(start(ranks.rank() + 1)).subspan(start(ranks.rank()));
}

/// Whether a plan's parts are so small that they would go over the whole graph several times at
/// each layer. Layer by layer, it is once at most.
inline bool repeats_the_graph(const Job& job, const MemoryPlan& plan) {
  if (plan.part_size >= plan.batch_size) return false;
  const std::size_t rows =
      saturating_mul(ceil_div(job.seeds.size(), plan.part_size), plan.part_rows);
  return rows / (4 * job.sampler.layers()) > job.store.size();
}

/// Each batch through the whole model. With `only_if_quick`, nothing where layer by layer is
/// better.
template <Model M>
std::optional<Evaluation> evaluate_batches(const M& model, const Dataset& dataset,
                                           std::span<const NodeId> nodes,
                                           const std::vector<int>& fanouts,
                                           const EvaluateOptions& options, bool only_if_quick) {
  auto& ctx = model.context();
  using T = typename ContextOf<M>::Scalar;
  const Footprint footprint(fanouts.size(), Job::row_layout(dataset.features(), options.transform),
                            Job::edge_layout(dataset.edge_features()), [&](const Batch& batch) {
                              Tape tape(ctx, Mode::evaluate);
                              model(tape.input(batch), batch.blocks);
                              return Footprint::Peaks(tape.bytes(), tape.host_bytes());
                            });
  ctx.trim();
  Judge judge(ctx.budget(), dataset, nodes.size());
  const std::size_t usual = fanouts.size() > 2 ? 8192 : 256;
  const Job job{dataset.features(),
                NeighborSampler(dataset.graph(), {.fanouts = fanouts}),
                own_run(options.ranks, nodes),
                {.batch_size = options.batch_size != 0 ? options.batch_size : usual,
                 .shuffle = false,
                 .transform = options.transform,
                 .training = false,
                 .edge_features = dataset.edge_features()},
                options.storage,
                footprint,
                ctx.scratch_bytes(),
                0,
                accelerator_of(ctx),
                0,
                dataset.classes() * sizeof(T)};
  const MemoryPlan plan = Planner(ctx.budget(), job).plan();
  if (only_if_quick && (!plan.in_place || repeats_the_graph(job, plan))) return std::nullopt;

  Feed feed(ctx.budget(), ctx.key(), dataset.graph(), dataset.labels(), job, plan);
  for (const Batch& batch : feed.loader().epoch(0)) {
    Tape tape(ctx, Mode::evaluate);
    const auto logits = model(tape.input(batch), batch.blocks);
    check_logits("evaluate", logits.layout(), batch.labels);
    const std::vector<T> values = logits.to_vector();
    const Rows<const T> rows{values.data(), logits.rows(), logits.channels()};
    for (std::size_t i = 0; i < rows.count; ++i)
      judge.add(batch.seeds[i], logits.layout().with_rows(1), rows[i]);
  }
  ctx.trim();
  return std::move(judge).result(options.ranks);
}

/// evaluate(), for a caller that has charged the dataset to the budget.
template <Model M>
Evaluation evaluate_resident(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                             const EvaluateOptions& options) {
  if (nodes.empty()) return {};
  const std::span<const NodeId> own = own_run(options.ranks, nodes);
  if (own.empty())
    return Judge(model.context().budget(), dataset, nodes.size()).result(options.ranks);
  std::vector<int> fanouts = options.fanouts;
  if constexpr (LayerwiseModel<M>) {
    if (fanouts.empty()) fanouts.assign(model.depth(), all_neighbors);
    if (fanouts == std::vector<int>(model.depth(), all_neighbors)) {
      // Whole neighbourhoods are quickest where they fit in memory, and need no scratch files.
      const Budget& budget = model.context().budget();
      const Accelerator* const accelerator = accelerator_of(model.context());
      const bool is_loaded = accelerator != nullptr && accelerator->place_of(dataset.features());
      const std::size_t features = is_loaded ? 0 : ResidentStore::bytes_for(dataset.features());
      try {
        if (features + (8 * dataset.graph().num_edges()) < budget.limit() - budget.used()) {
          if (const auto result = evaluate_batches(model, dataset, nodes, fanouts, options, true))
            return *result;
        }
      } catch (const BudgetError&) {
        model.context().trim();
      }
      Judge judge(model.context().budget(), dataset, nodes.size());
      run_layerwise(model, dataset, own,
                    {.transform = options.transform, .storage = options.storage},
                    [&](std::size_t index, const Layout& row, auto logits) {
                      judge.add(own[index], row, logits);
                    });
      return std::move(judge).result(options.ranks);
    }
  }
  if (fanouts.empty()) fanouts.assign(2, all_neighbors);
  return evaluate_batches(model, dataset, nodes, fanouts, options, false).value_or(Evaluation());
}

}  // namespace detail

/// Scores the model on `nodes`, with dropout off, within the context's budget. With every neighbour
/// the result is that of a pass over the whole graph.
template <Model M>
Evaluation evaluate(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                    const EvaluateOptions& options = {}) {
  const Reservation held(model.context().budget(), "the graph and the labels",
                         dataset.resident_bytes());
  return detail::evaluate_resident(model, dataset, nodes, options);
}

}  // namespace sagebrush
