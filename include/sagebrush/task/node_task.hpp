#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/detail/class_balance.hpp"
#include "sagebrush/task/detail/node_loss.hpp"
#include "sagebrush/task/detail/scorers.hpp"
#include "sagebrush/task/detail/verdict.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/detail/auto_scaling.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/objective.hpp"

namespace sagebrush {

/// Predicts each node's class, labels or targets: the TrainingTask of `fit(model, dataset)`. Its
/// items are the nodes of the dataset's splits, or in a set of graphs the graphs.
class NodeTask final {
 public:
  /// `dataset` must outlive the task.
  explicit NodeTask(const Dataset& dataset) : dataset_(&dataset) {}
  explicit NodeTask(Dataset&&) = delete;

  const Dataset& dataset() const { return *dataset_; }
  Task kind() const { return dataset_->task(); }
  std::size_t classes() const { return dataset_->classes(); }
  std::size_t items(Split split) const { return labelled_nodes(split).size(); }
  static std::size_t seeds_per_item(Split /*split*/) { return 1; }

  void seeds(Split split, std::size_t item, RandomKey /*key*/, std::span<NodeId> out) const {
    out.front() = labelled_nodes(split)[item];
  }

  Time time(Split split, std::size_t item) const {
    return dataset_->graph().time_of(labelled_nodes(split)[item]);
  }

  /// Cross-entropy, binary cross-entropy or the squared error, by the dataset's task.
  template <class Ctx>
  Loss<Ctx> loss(const Tensor<Ctx>& outputs, const TaskBatch& batch) const {
    if (!loss_) loss_ = std::make_shared<detail::NodeLoss>(*dataset_);
    return (*loss_)(outputs, batch);
  }

  void score(Rows<const double> outputs, Split split, std::size_t item,
             MetricAccumulator& metrics) const {
    detail::score_node(*dataset_, labelled_nodes(split)[item], outputs[0], metrics);
  }

 private:
  template <class Ctx, TrainingTask<Ctx> T>
  friend class detail::TaskAdapter;

  static constexpr bool loss_is_a_share = true;

  std::span<const NodeId> labelled_nodes(Split split) const {
    if (split == Split::train) return dataset_->train();
    return split == Split::val ? dataset_->val() : dataset_->test();
  }

  double loss_unit() const { return loss_->unit(); }
  void add_verdict(FitResult& result) const { detail::add_verdict(result, *dataset_); }

  /// Matches the labels to a trained model's by name, or else describes them in its record.
  [[gnu::cold]] void start(detail::TaskSetup& setup) {
    const Dataset& given = *dataset_;
    FitOptions& options = setup.options;
    detail::DataRecord& record = setup.record;
    check_labels(options.allow_overlap);
    matched_ = std::make_shared<detail::MatchedDataset>(setup.budget, record, given);
    dataset_ = &matched_->get();
    if (dataset_ != &given) reorder(options.class_weights, given, dataset_->schema());
    choose_metric(options.select);
    if (options.auto_scale && record.parameters == 0 && kind() == Task::regression) {
      const std::vector<detail::ChannelStatistics> columns = detail::target_statistics(*dataset_);
      record.targets = detail::scaling_for_targets(columns);
      setup.warnings.push_back(
          detail::outlier_warning(columns, "the target", dataset_->schema().class_names));
    }
    loss_ = std::make_shared<detail::NodeLoss>(*dataset_, options.class_weights,
                                               options.auto_balance, record.targets);
  }

  void check_labels(bool allow_overlap) const {
    const Dataset& data = *dataset_;
    if (const std::string overlap = detail::split_overlap(data);
        !overlap.empty() && !allow_overlap) {
      detail::fail(overlap,
                   "; make them disjoint, or allow it with --allow-overlap (allow_overlap in C++)");
    }
    detail::check_class_numbers(data.folder() / "labels.npy", data.labels());
    if (std::none_of(data.labels().begin(), data.labels().end(),
                     [](Label label) { return label >= 0; })) {
      detail::fail(data.name(), ": no ", detail::items_of(data).word(),
                   " has a label; add some (import's --labels), or learn from the links "
                   "alone (--task links)");
    }
    const auto labelled = [&](NodeId node) { return data.labels()[node] >= 0; };
    if (std::none_of(data.train().begin(), data.train().end(), labelled))
      detail::fail(detail::split_name(data, 0), ": it lists no ", detail::items_of(data).word(),
                   " with a label; add some");
  }

  void choose_metric(Metric& select) const {
    if (select == Metric::automatic && detail::ClassBalance(*dataset_).has_rare_class())
      select = Metric::macro_f1;
    if (select == Metric::roc_auc && kind() == Task::multiclass && classes() != 2) {
      detail::fail(dataset_->name(), ": the best epoch is to go by roc_auc, which needs two ",
                   "classes or several labels; select macro_f1");
    }
  }

  /// Class weights are given in the order of the dataset's classes, and used in the model's.
  static void reorder(std::vector<float>& weights, const Dataset& from, const Schema& to) {
    if (weights.size() != from.classes()) return;
    const std::vector<Label> places = detail::class_places(to, from);
    std::vector<float> reordered(to.outputs, 1);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (places[i] >= 0) reordered[static_cast<std::size_t>(places[i])] = weights[i];
    }
    weights = std::move(reordered);
  }

  const Dataset* dataset_;
  std::shared_ptr<const detail::MatchedDataset> matched_;
  mutable std::shared_ptr<detail::NodeLoss> loss_;
};

}  // namespace sagebrush
