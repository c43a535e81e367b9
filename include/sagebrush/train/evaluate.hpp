#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/data_match.hpp"
#include "sagebrush/train/feed.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/metrics.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/non_finite.hpp"
#include "sagebrush/train/stop_poll.hpp"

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
  template <class Ctx>
  Judge(Ctx& ctx, const Dataset& dataset, std::size_t rows, std::size_t layers)
      : dataset_(dataset),
        targets_(ctx.data_record().targets),
        layers_(layers),
        scores_(ctx.budget(), dataset.task(), dataset.classes(), rows) {}

  template <class T>
  void add(NodeId node, const Layout& row, std::span<const T> values) {
    outputs_.assign(values.begin(), values.end());
    add(node, row);
  }

  /// Collective. Empty if a rank has stopped: that one calls stop() instead.
  std::optional<Evaluation> result(const Ranks& ranks) && {
    if (all_reduce(ranks, 0) != 0) return std::nullopt;
    scores_.merge(ranks);
    return std::move(scores_).result();
  }

  static void stop(const Ranks& ranks) { static_cast<void>(all_reduce(ranks, 1)); }

 private:
  void add(NodeId node, const Layout& row) {
    const Label label = dataset_.labels()[node];
    check_logits("evaluate", row, Labels(std::span(&label, 1)));
    if (label < 0) return;
    if (!all_finite(outputs_)) refuse_non_finite(dataset_, node, layers_);
    if (dataset_.task() == Task::multiclass) {
      scores_.add(outputs_, label);
      return;
    }
    if (row.channels != dataset_.classes()) {
      fail("evaluate: the model has ", row.channels, " outputs, but each node has ",
           dataset_.classes(), " targets; give it as many");
    }
    restore_target_row(targets_, row, std::span(outputs_));
    scores_.add(outputs_, dataset_.targets()[node]);
  }

  const Dataset& dataset_;
  const ChannelScaling& targets_;
  std::size_t layers_;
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

template <Model M>
std::size_t default_depth([[maybe_unused]] const M& model) {
  if constexpr (LayerwiseModel<M>) return model.depth();
  return 2;
}

template <class Ctx>
bool may_fit_whole_neighborhoods(Ctx& ctx, const Dataset& dataset) {
  const Accelerator* const accelerator = accelerator_of(ctx);
  const bool is_loaded = accelerator != nullptr && accelerator->place_of(dataset.features());
  const std::size_t features = is_loaded ? 0 : ResidentStore::bytes_for(dataset.features());
  return features + (8 * dataset.graph().num_edges()) < ctx.budget().limit() - ctx.budget().used();
}

/// Each batch of this rank's `nodes` through the whole model. With `only_if_quick`, it does nothing
/// and returns false where layer by layer is better.
template <Model M>
bool judge_batches(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                   const std::vector<int>& fanouts, const EvaluateOptions& options,
                   bool only_if_quick, Judge& judge, StopPoll& poll) {
  auto& ctx = model.context();
  using T = typename ContextOf<M>::Scalar;
  const Footprint footprint(fanouts.size(), Job::row_layout(dataset.features(), options.transform),
                            Job::edge_layout(dataset.edge_features()), [&](const Batch& batch) {
                              Tape tape(ctx, Mode::evaluate);
                              scaled_outputs(model, tape.input(batch), batch.blocks);
                              return Footprint::Peaks(tape.bytes(), tape.host_bytes());
                            });
  ctx.trim();
  const std::size_t usual = fanouts.size() > 2 ? 8192 : 256;
  Job job{dataset.features(),
          NeighborSampler(dataset.graph(), {.fanouts = fanouts}),
          nodes,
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
  job.bounds_seeds = !only_if_quick;
  const MemoryPlan plan = Planner(ctx.budget(), job).plan();
  if (only_if_quick && (!plan.in_place || repeats_the_graph(job, plan))) return false;

  Feed feed(ctx.budget(), ctx.key(), dataset.graph(), dataset.labels(), job, plan);
  for (const Batch& batch : feed.loader().epoch(0)) {
    Tape tape(ctx, Mode::evaluate);
    const auto logits = scaled_outputs(model, tape.input(batch), batch.blocks);
    check_logits("evaluate", logits.layout(), batch.labels);
    const std::vector<T> values = logits.to_vector();
    const Rows<const T> rows{values.data(), logits.rows(), logits.channels()};
    for (std::size_t i = 0; i < rows.count; ++i) {
      poll();
      judge.add(batch.seeds[i], logits.layout().with_rows(1), rows[i]);
    }
  }
  ctx.trim();
  return true;
}

/// Scores this rank's run of the nodes, in whichever way suits the budget.
template <Model M>
std::unique_ptr<Judge> judge_own_nodes(const M& model, const Dataset& dataset,
                                       std::span<const NodeId> nodes,
                                       const EvaluateOptions& options, StopPoll& poll) {
  const std::span<const NodeId> own = own_run(options.ranks, nodes);
  std::vector<int> fanouts = options.fanouts;
  if (fanouts.empty()) fanouts.assign(default_depth(model), all_neighbors);
  const auto new_judge = [&] {
    return std::make_unique<Judge>(model.context(), dataset, nodes.size(), fanouts.size());
  };
  if (own.empty()) return new_judge();
  if constexpr (LayerwiseModel<M>) {
    if (fanouts == std::vector<int>(model.depth(), all_neighbors)) {
      // Whole neighbourhoods are quickest where they fit in memory, and need no scratch files.
      try {
        if (may_fit_whole_neighborhoods(model.context(), dataset)) {
          auto judge = new_judge();
          if (judge_batches(model, dataset, own, fanouts, options, true, *judge, poll))
            return judge;
        }
      } catch (const BudgetError&) {
        model.context().trim();
      }
      auto judge = new_judge();
      run_layerwise(
          model, dataset, own, {.transform = options.transform, .storage = options.storage},
          [&](std::size_t index, const Layout& row, auto logits) {
            judge->add(own[index], row, logits);
          },
          std::ref(poll));
      return judge;
    }
  }
  auto judge = new_judge();
  judge_batches(model, dataset, own, fanouts, options, false, *judge, poll);
  return judge;
}

/// evaluate(), for a caller that has matched the dataset to the model and charged it to the budget.
/// Empty if `poll` stopped it, on any rank.
template <Model M>
std::optional<Evaluation> evaluate_resident(const M& model, const Dataset& dataset,
                                            std::span<const NodeId> nodes,
                                            const EvaluateOptions& options, StopPoll poll = {}) {
  if (nodes.empty()) return Evaluation();
  try {
    const auto judge = judge_own_nodes(model, dataset, nodes, options, poll);
    dataset.check_unchanged();
    return std::move(*judge).result(options.ranks);
  } catch (const EvaluationStopped&) {
    model.context().trim();
    Judge::stop(options.ranks);
    return std::nullopt;
  }
}

}  // namespace detail

/// Scores the model on `nodes`, with dropout off, within the context's budget. With every neighbour
/// the result is that of a pass over the whole graph. It matches the dataset's columns and classes
/// to the model's by name, and throws if it cannot.
template <Model M>
Evaluation evaluate(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                    EvaluateOptions options = {}) {
  auto& ctx = model.context();
  const Reservation held(ctx.budget(), "the graph and the labels", dataset.resident_bytes());
  const detail::MatchedDataset matched(ctx.budget(), ctx.data_record(), dataset);
  options.transform =
      detail::match_features(ctx.data_record(), dataset, std::move(options.transform));
  return detail::evaluate_resident(model, matched.get(), nodes, options).value_or(Evaluation());
}

}  // namespace sagebrush
