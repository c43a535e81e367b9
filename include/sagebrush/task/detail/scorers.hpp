#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/infer/detail/non_finite.hpp"
#include "sagebrush/infer/detail/output_pass.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/store/detail/row_table.hpp"
#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/detail/timed_task.hpp"
#include "sagebrush/train/metrics.hpp"

namespace sagebrush::detail {

/// The first of a rank's items, where the ranks take equal runs of `items`.
inline std::size_t first_item_of(int rank, const Ranks& ranks, std::size_t items) {
  return items * static_cast<std::size_t>(rank) / static_cast<std::size_t>(ranks.size());
}

inline void score_node(const Dataset& dataset, NodeId node, std::span<const double> outputs,
                       MetricAccumulator& metrics) {
  const Label label = dataset.labels()[node];
  if (label < 0) return;
  if (dataset.task() == Task::multiclass) {
    metrics.add(outputs, label);
    return;
  }
  if (outputs.size() != dataset.classes()) {
    fail("evaluate: the model has ", outputs.size(), " outputs, but each node has ",
         dataset.classes(), " targets; give it as many");
  }
  metrics.add(outputs, dataset.targets()[node]);
}

/// Turns a model's outputs into figures, for one rank's share of the items.
class Scorer : public OutputReceiver {
 public:
  using Accumulators = std::span<const std::unique_ptr<MetricAccumulator>>;

  virtual bool prefers_layers() const = 0;
  /// Once every row has come. It returns one accumulator for each split that it scores.
  virtual Accumulators finish() = 0;
};

/// What both scorers need to know of the model.
struct ScoredModel {
  Budget& budget;
  const ChannelScaling& targets;
  std::size_t layers;
  /// Beyond so many nodes, batches would compute the same neighbours again and again.
  std::size_t most_in_batches;
};

/// Scores each node against the dataset's labels as soon as its output comes, and keeps no rows.
class NodeScorer final : public Scorer {
 public:
  /// `lists` are those of one or two splits.
  NodeScorer(const ScoredModel& model, const Dataset& dataset,
             const std::vector<std::span<const NodeId>>& lists, const Ranks& ranks)
      : model_(model), dataset_(dataset), held_(model.budget, "the nodes to evaluate") {
    const auto share_of = [&](std::span<const NodeId> all) {
      return all.first(first_item_of(ranks.rank() + 1, ranks, all.size()))
          .subspan(first_item_of(ranks.rank(), ranks, all.size()));
    };
    for (const std::span<const NodeId> list : lists) items_.push_back(list.size());
    nodes_ = share_of(lists.front());
    second_split_ = nodes_.size();
    if (lists.size() == 1) return;
    const std::span<const NodeId> second = share_of(lists.back());
    held_.resize(nodes_.size_bytes() + second.size_bytes());
    joined_.resize(nodes_.size() + second.size());
    std::ranges::copy(second, std::ranges::copy(nodes_, joined_.begin()).out);
    nodes_ = joined_;
  }

  std::span<const NodeId> nodes() const override { return nodes_; }
  bool prefers_layers() const override { return items_.front() > model_.most_in_batches; }
  Accumulators finish() override { return metrics_; }

  void start() override {
    metrics_.clear();
    for (const std::size_t items : items_) {
      metrics_.push_back(std::make_unique<MetricAccumulator>(model_.budget, dataset_.task(),
                                                             dataset_.classes(), items));
    }
  }

 private:
  void take(std::size_t index, const Layout& row, std::span<double> values) override {
    const NodeId node = nodes_[index];
    const Label label = dataset_.labels()[node];
    check_logits("evaluate", row, Labels(std::span(&label, 1)));
    if (label < 0) return;
    if (!all_finite(values)) refuse_non_finite(dataset_, node, model_.layers);
    if (dataset_.task() != Task::multiclass && row.channels == dataset_.classes())
      restore_target_row(model_.targets, row, values);
    score_node(dataset_, node, values, *metrics_[index < second_split_ ? 0 : 1]);
  }

  ScoredModel model_;
  const Dataset& dataset_;
  Reservation held_;
  std::vector<std::size_t> items_;  // Of each split, on all ranks.
  std::vector<NodeId> joined_;
  std::span<const NodeId> nodes_;
  std::size_t second_split_ = 0;  // Where it starts in `nodes_`.
  std::vector<std::unique_ptr<MetricAccumulator>> metrics_;
};

inline std::unique_ptr<MetricAccumulator> accumulator_for(const ScoredModel& model,
                                                          const AnyTask& task, Split split) {
  return std::make_unique<MetricAccumulator>(model.budget, task.kind(), task.classes(),
                                             task.items(split));
}

/// Keeps one output row for each node that the items need, and then lets the task score each item.
/// The rows go to a scratch file if they would take over an eighth of the free budget.
class ItemScorer final : public Scorer {
 public:
  ItemScorer(const ScoredModel& model, const AnyTask& task, std::span<const Split> splits,
             const EvaluateOptions& options)
      : model_(model),
        task_(task),
        splits_(splits.begin(), splits.end()),
        scratch_(options.storage.scratch),
        ranks_(options.ranks),
        listed_(model.budget, "the nodes to evaluate", task.dataset().num_nodes() / 8),
        set_aside_(model.budget, "the outputs to score") {
    std::vector<bool> is_needed(task.dataset().num_nodes());
    metrics_.reserve(splits.size());
    for (const Split split : splits) {
      metrics_.push_back(accumulator_for(model, task, split));
      for_each_item(split, [&](std::size_t /*item*/, std::span<NodeId> seeds) {
        for (const NodeId node : seeds) is_needed[node] = true;
      });
    }
    const auto count =
        static_cast<std::size_t>(std::count(is_needed.begin(), is_needed.end(), true));
    listed_.resize(listed_.bytes() + (count * sizeof(NodeId)));
    nodes_.reserve(count);
    for (NodeId node = 0; node < is_needed.size(); ++node) {
      if (is_needed[node]) nodes_.push_back(node);
    }
    // The pass plans the whole budget before it knows how wide its outputs are. Rows of over
    // 1,024 floats go to the file.
    set_aside_.resize(
        std::min((model.budget.limit() - model.budget.used()) / 8, MiB(1) + (count * KiB(4))));
  }

  std::span<const NodeId> nodes() const override { return nodes_; }
  bool prefers_layers() const override { return true; }
  void start() override {}

  Accumulators finish() override {
    std::vector<double> outputs;
    for (std::size_t i = 0; i < splits_.size(); ++i) {
      for_each_item(splits_[i], [&](std::size_t item, std::span<NodeId> rows) {
        for (NodeId& row : rows) row = row_of(row);
        outputs.clear();
        rows_->read<float>(rows, [&](std::size_t, const float* values) {
          outputs.insert(outputs.end(), values, values + row_.size());
        });
        task_.score({outputs.data(), rows.size(), row_.size()}, splits_[i], item, *metrics_[i]);
      });
    }
    return metrics_;
  }

 private:
  /// Visits this rank's share of the items, with their seeds.
  void for_each_item(Split split, FunctionRef<void(std::size_t, std::span<NodeId>)> visit) const {
    const std::size_t items = task_.items(split);
    if (items == 0) return;
    std::vector<NodeId> seeds(task_.seeds_per_item(split));
    const std::size_t end = first_item_of(ranks_.rank() + 1, ranks_, items);
    for (std::size_t item = first_item_of(ranks_.rank(), ranks_, items); item < end; ++item) {
      task_.seeds(split, item, RandomKey().derive(item), seeds);
      visit(item, seeds);
    }
  }

  NodeId row_of(NodeId node) const {
    const auto found = std::lower_bound(nodes_.begin(), nodes_.end(), node);
    if (found == nodes_.end() || *found != node)
      fail("evaluate: the task's seeds changed between two calls; draw them from the key alone");
    return static_cast<NodeId>(found - nodes_.begin());
  }

  void take(std::size_t index, const Layout& row, std::span<double> values) override {
    if (!all_finite(values)) refuse_non_finite(task_.dataset(), nodes_[index], model_.layers);
    if (row.channels == model_.targets.size()) restore_target_row(model_.targets, row, values);
    row_.resize(values.size());
    std::transform(values.begin(), values.end(), row_.begin(),
                   [](double value) { return static_cast<float>(value); });
    if (!rows_) {
      const std::size_t room = set_aside_.bytes();
      set_aside_.resize(0);
      rows_ = std::make_unique<RowTable>(
          model_.budget, "the outputs to score",
          RowTableSize{nodes_.size(), row_.size() * sizeof(float), room, room}, scratch_);
    }
    rows_->write_run(index, std::as_bytes(std::span(row_)));
  }

  ScoredModel model_;
  const AnyTask& task_;
  std::vector<Split> splits_;
  std::filesystem::path scratch_;
  const Ranks& ranks_;
  Reservation listed_;
  Reservation set_aside_;
  std::vector<std::unique_ptr<MetricAccumulator>> metrics_;
  std::vector<NodeId> nodes_;  // Ascending.
  std::unique_ptr<RowTable> rows_;
  std::vector<float> row_;
};

/// Scores items that each have a time of their own. No two share an output, so it lists the seeds
/// of as many as fit a sixteenth of the free budget, and scores each item when its last row comes.
class TimedItemScorer final : public Scorer {
 public:
  TimedItemScorer(const ScoredModel& model, const AnyTask& task, std::span<const Split> splits,
                  const Ranks& ranks)
      : model_(model),
        task_(task),
        splits_(splits.begin(), splits.end()),
        ranks_(ranks),
        held_(model.budget, "the nodes to evaluate") {
    check_timed_task(task);
    for (const Split split : splits) total_ += end_item(split) - first_item(split);
    start();
  }

  std::span<const NodeId> nodes() const override { return nodes_; }
  bool prefers_layers() const override { return false; }
  Accumulators finish() override { return metrics_; }

  void start() override {
    metrics_.clear();
    for (const Split split : splits_) metrics_.push_back(accumulator_for(model_, task_, split));
    split_ = scored_ = 0;
    end_ = first_item(splits_.front());
    advance();
  }

  bool advance() override {
    while (end_ == end_item(splits_[split_])) {
      if (split_ + 1 == splits_.size()) return false;
      end_ = first_item(splits_[++split_]);
    }
    const Split split = splits_[split_];
    group_ = task_.seeds_per_item(split);
    nodes_ = std::vector<NodeId>();
    held_.resize(0);
    // The loader copies the list.
    const std::size_t room = (model_.budget.limit() - model_.budget.used()) / 32;
    first_ = end_;
    end_ += std::clamp<std::size_t>(room / (group_ * sizeof(NodeId)), 1, end_item(split) - first_);
    held_.resize((end_ - first_) * group_ * sizeof(NodeId));
    nodes_.resize((end_ - first_) * group_);
    for (std::size_t item = first_; item < end_; ++item) {
      task_.seeds(split, item, RandomKey().derive(item),
                  std::span(nodes_).subspan((item - first_) * group_, group_));
    }
    return true;
  }

  std::optional<Time> time_of(std::size_t index) const override {
    return task_.time(splits_[split_], first_ + (index / group_));
  }

  double share_done(std::size_t /*index*/) const override {
    return static_cast<double>(scored_) / static_cast<double>(total_);
  }

 private:
  /// This rank's share.
  std::size_t first_item(Split split) const {
    return first_item_of(ranks_.rank(), ranks_, task_.items(split));
  }
  std::size_t end_item(Split split) const {
    return first_item_of(ranks_.rank() + 1, ranks_, task_.items(split));
  }

  void take(std::size_t index, const Layout& row, std::span<double> values) override {
    if (!all_finite(values)) refuse_non_finite(task_.dataset(), nodes_[index], model_.layers);
    if (row.channels == model_.targets.size()) restore_target_row(model_.targets, row, values);
    rows_.resize(group_ * values.size());
    std::ranges::copy(values, rows_.data() + (index % group_ * values.size()));
    if ((index + 1) % group_ != 0) return;
    task_.score({rows_.data(), group_, values.size()}, splits_[split_], first_ + (index / group_),
                *metrics_[split_]);
    ++scored_;
  }

  ScoredModel model_;
  const AnyTask& task_;
  std::vector<Split> splits_;
  const Ranks& ranks_;
  Reservation held_;
  std::vector<std::unique_ptr<MetricAccumulator>> metrics_;
  std::size_t total_ = 0;
  std::size_t scored_ = 0;

  // `nodes_` has `group_` seeds for each item of one split, from `first_` up to `end_`.
  std::size_t split_ = 0;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  std::size_t group_ = 1;
  std::vector<NodeId> nodes_;
  std::vector<double> rows_;  // One item's.
};

/// The splits share one pass over the graph.
SAGEBRUSH_OUT_OF_LINE std::unique_ptr<Scorer> scorer_for(const ScoredModel& model,
                                                         const AnyTask& task,
                                                         std::span<const Split> splits,
                                                         const EvaluateOptions& options) {
  std::vector<std::span<const NodeId>> lists;
  for (const Split split : splits) {
    if (const auto nodes = task.nodes(split)) lists.push_back(*nodes);
  }
  if (lists.size() == splits.size())
    return std::make_unique<NodeScorer>(model, task.dataset(), lists, options.ranks);
  if (task.dataset().graph().has_times() && !options.time)
    return std::make_unique<TimedItemScorer>(model, task, splits, options.ranks);
  return std::make_unique<ItemScorer>(model, task, splits, options);
}

inline bool has_items(const AnyTask& task, std::span<const Split> splits) {
  return std::any_of(splits.begin(), splits.end(),
                     [&](Split split) { return task.items(split) != 0; });
}

template <Model M>
ScoredModel scored_model(const M& model, const EvaluateOptions& options) {
  return {model.context().budget(), model.context().data_record().targets,
          options.fanouts.empty() ? default_depth(model) : options.fanouts.size(),
          options.batch_size != 0 || accelerator_of(model.context()) != nullptr ? too_large : 256};
}

/// Collective. The caller has matched the dataset to the model, and charged it to the budget.
/// Returns the figures of each of the scorer's splits, or none if any rank's `should_stop` said so.
template <Model M>
std::vector<Evaluation> score(const M& model, const Dataset& dataset, Scorer& scorer,
                              const EvaluateOptions& options,
                              const std::function<bool()>* should_stop = nullptr) {
  ProgressPoll poll(options.on_progress, should_stop);
  Scorer::Accumulators splits;
  try {
    compute_outputs(model, dataset, options, scorer.prefers_layers(), scorer, poll);
    dataset.check_unchanged();
    splits = scorer.finish();
  } catch (const EvaluationStopped&) {
    model.context().trim();
  }
  std::vector<Evaluation> figures;
  if (all_reduce(options.ranks, splits.empty() ? 1 : 0) != 0) return figures;
  for (const auto& metrics : splits) {
    metrics->merge(options.ranks);
    figures.push_back(std::move(*metrics).result());
  }
  return figures;
}

/// Passes the outputs for some nodes on, as floats.
class ForwardedOutputs final : public OutputReceiver {
 public:
  ForwardedOutputs(const Dataset& dataset, std::size_t layers, std::span<const NodeId> nodes,
                   RankingRequest::Sink sink)
      : dataset_(dataset), layers_(layers), nodes_(nodes), sink_(sink) {}

  std::span<const NodeId> nodes() const override { return nodes_; }
  void start() override {}

 private:
  void take(std::size_t index, const Layout& /*row*/, std::span<double> values) override {
    if (!all_finite(values)) refuse_non_finite(dataset_, nodes_[index], layers_);
    row_.resize(values.size());
    std::ranges::transform(values, row_.begin(), [](double x) { return static_cast<float>(x); });
    sink_(index, row_);
  }

  const Dataset& dataset_;
  std::size_t layers_;
  std::span<const NodeId> nodes_;
  RankingRequest::Sink sink_;
  std::vector<float> row_;
};

/// Collective. Lets the task rank its links. Returns false if any rank was stopped.
template <Model M>
bool add_rankings(const M& model, const AnyTask& task, std::span<const Split> splits,
                  EvaluateOptions options, const std::function<bool()>* should_stop,
                  std::span<Evaluation> figures) {
  auto& ctx = model.context();
  const Dataset& dataset = task.dataset();
  const std::function<void(double)> silent;
  ProgressPoll poll(silent, should_stop);
  const Time latest = options.time.value_or(after_everything);
  const auto embed = [&](std::span<const NodeId> nodes, Time time, RankingRequest::Sink sink) {
    if (dataset.graph().has_times()) options.time = std::min(time, latest);
    ForwardedOutputs outputs(dataset, scored_model(model, options).layers, nodes, sink);
    compute_outputs(model, dataset, options, true, outputs, poll);
    dataset.check_unchanged();
    ctx.trim();
  };
  const auto unless_stopped = [&](FunctionRef<void()> work) {
    int stops = 0;
    try {
      work();
    } catch (const EvaluationStopped&) {
      ctx.trim();
      stops = 1;
    }
    return all_reduce(options.ranks, stops) == 0;
  };
  return task.add_rankings({ctx.budget(), ctx.threads(), options.ranks, options.storage.scratch,
                            splits, task.pair_weights(), embed, [&] { poll(0); }, unless_stopped},
                           figures);
}

/// The same as the first score(), for some of a task's splits.
template <Model M>
std::vector<Evaluation> score(const M& model, const AnyTask& task, std::span<const Split> splits,
                              const EvaluateOptions& options,
                              const std::function<bool()>* should_stop = nullptr) {
  if (!has_items(task, splits)) return std::vector<Evaluation>(splits.size());
  task.use_pair_weights(pair_weights_of(model));
  std::vector<Evaluation> figures =
      score(model, task.dataset(), *scorer_for(scored_model(model, options), task, splits, options),
            options, should_stop);
  if (task.kind() == Task::links && !figures.empty() &&
      !add_rankings(model, task, splits, options, should_stop, figures))
    figures.clear();
  return figures;
}

}  // namespace sagebrush::detail
