#pragma once

// Compares a finished run with a guess that ignores the features.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/task/detail/class_balance.hpp"
#include "sagebrush/train/detail/auto_scaling.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/metrics.hpp"

namespace sagebrush::detail {

/// The figures of giving every node the same answer: the commonest class among the training nodes,
/// each label's commoner value, or each target's mean.
inline Evaluation constant_guess(const Dataset& dataset, std::span<const NodeId> nodes) {
  Budget no_ranking(1);
  MetricAccumulator scores(no_ranking, dataset.task(), dataset.classes(), nodes.size());
  if (dataset.task() == Task::multiclass) {
    const std::vector<double> counts = ClassBalance(dataset).counts();
    const auto commonest = std::max_element(counts.begin(), counts.end()) - counts.begin();
    const auto total = static_cast<double>(dataset.train().size() + counts.size());
    for (const NodeId node : nodes) {
      if (dataset.labels()[node] < 0) continue;
      const auto truth = static_cast<std::size_t>(dataset.labels()[node]);
      scores.add_class(truth, static_cast<std::size_t>(commonest),
                       -std::log((counts[truth] + 1) / total));
    }
    return std::move(scores).result();
  }
  std::vector<double> outputs;
  for (const ChannelStatistics& column : target_statistics(dataset)) {
    const double share = std::clamp(column.of_all().mean, 1e-6, 1 - 1e-6);
    outputs.push_back(dataset.task() == Task::regression ? column.of_all().mean
                                                         : std::log(share / (1 - share)));
  }
  for (const NodeId node : nodes) {
    if (dataset.labels()[node] >= 0) scores.add(outputs, dataset.targets()[node]);
  }
  return std::move(scores).result();
}

/// The classes that occur among the evaluated nodes, and that are predicted for none of them.
inline std::vector<std::string> classes_never_predicted(const FitResult& result) {
  std::vector<ClassCounts> all;
  for (const Evaluation& split :
       {result.val.value_or(Evaluation()), result.test.value_or(Evaluation())}) {
    all.resize(std::max(all.size(), split.classes.size()));
    for (std::size_t k = 0; k < split.classes.size(); ++k) all[k] = all[k] + split.classes[k];
  }
  std::vector<std::string> names;
  for (std::size_t k = 0; k < all.size(); ++k) {
    if (all[k].nodes != 0 && all[k].predicted == 0) names.push_back(class_name(result.schema, k));
  }
  return names;
}

/// Whether a model's lead is more than luck would give: a hundredth of a loss, or else the standard
/// error of the guess's accuracy.
inline bool beats(Metric metric, const Evaluation& ours, const Evaluation& guess) {
  if (metric == Metric::loss) return ours.loss < 0.99 * guess.loss;
  const double luck =
      std::sqrt(guess.accuracy * (1 - guess.accuracy) / static_cast<double>(guess.nodes));
  return figure(metric, ours).value_or(0) > figure(metric, guess).value_or(0) + luck;
}

/// Fills in the result's baselines and warnings.
inline void add_verdict(FitResult& result, const Dataset& dataset) {
  if (result.val) result.val_baseline = constant_guess(dataset, dataset.val());
  if (result.test) result.test_baseline = constant_guess(dataset, dataset.test());
  const std::optional<Evaluation>& ours = result.test ? result.test : result.val;
  const std::optional<Evaluation>& guess = result.test ? result.test_baseline : result.val_baseline;
  if (!ours || !guess || result.ending == Ending::interrupted) return;

  const Task task = dataset.task();
  const char* const item = items_of(dataset).word();
  // The guess has no ROC AUC, and a loss says little of predicted classes.
  const bool is_of_classes = result.metric != Metric::roc_auc && result.metric != Metric::loss;
  const Metric other = task == Task::regression ? Metric::loss : Metric::macro_f1;
  const Metric metric = is_of_classes ? result.metric : other;
  if (!beats(metric, *ours, *guess)) {
    result.warnings.push_back(
        text("the model does little or no better than ", guess_words(task), ": ",
             result.test ? "test " : "val ", words_for(metric), " ",
             figure(metric, *ours).value_or(0), " against ", figure(metric, *guess).value_or(0),
             "; train for more --epochs, try another --lr or --standardize, ",
             dataset.source().row_shape().size() > 1 ? "add an --encoder to see shapes, " : "",
             "and check that the labels and the features belong to the same ", item, "s"));
  }
  const std::vector<std::string> missed = classes_never_predicted(result);
  if (missed.empty()) return;
  result.warnings.push_back(
      text("the model never predicts the ", missed.size() == 1 ? "class " : "classes ",
           some_names(missed), " for a validation or test ", item, "; train for more --epochs",
           task == Task::multiclass ? " or with --class-weights balanced" : "",
           ", or label more such ", item, "s"));
}

}  // namespace sagebrush::detail
