#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "sagebrush/core/task.hpp"

namespace sagebrush {

/// How one class, or one label of a multi-label task, fared. A share of nothing is 0.
struct ClassCounts {
  std::size_t nodes = 0;      ///< The nodes that have it.
  std::size_t predicted = 0;  ///< The nodes that the model gave it.
  std::size_t correct = 0;    ///< The nodes that are in both counts.

  double precision() const { return share(correct, predicted); }
  double recall() const { return share(correct, nodes); }
  double f1() const { return share(2 * correct, nodes + predicted); }

  ClassCounts operator+(const ClassCounts& other) const {
    return {nodes + other.nodes, predicted + other.predicted, correct + other.correct};
  }
  bool operator==(const ClassCounts&) const = default;

 private:
  static double share(std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
  }
};

/// A model's figures on some nodes, or on a task's items. Those that mean nothing for its task are
/// 0, or empty.
struct Evaluation {
  double accuracy = 0;    ///< For multi-label, over every label of every node.
  double loss = 0;        ///< The task's, with no class weights, and in the targets' own units.
  std::size_t nodes = 0;  ///< The nodes with a label, or the items, that counted.
  double micro_f1 = 0;
  double macro_f1 = 0;  ///< Over the classes that occur or are predicted.
  /// For two classes, and averaged over the labels for multi-label. It keeps every score, so it is
  /// left out if those would take more than an eighth of the free budget.
  std::optional<double> roc_auc{};
  std::vector<ClassCounts> classes{};  ///< One for each, if there are at most 4,096.
  /// `confusion[truth * classes.size() + predicted]`, for a multiclass task of up to 128 classes.
  std::vector<std::size_t> confusion{};
};

/// The validation figure that picks the best epoch.
enum class Metric : std::uint8_t {
  /// Macro F1 if a class is rare. Otherwise accuracy, micro F1 for multi-label, the loss for
  /// regression, and the ROC AUC for links.
  automatic,
  accuracy,
  loss,
  micro_f1,
  macro_f1,
  roc_auc,
};

constexpr std::string_view name_of(Metric metric) {
  constexpr std::array<std::string_view, 6> names = {"auto",     "accuracy", "loss",
                                                     "micro_f1", "macro_f1", "roc_auc"};
  return names.at(static_cast<std::size_t>(metric));
}

/// The metric that `automatic` stands for, unless a class is rare.
constexpr Metric usual_metric(Task task) {
  if (task == Task::links) return Metric::roc_auc;
  if (task == Task::regression) return Metric::loss;
  return task == Task::multilabel ? Metric::micro_f1 : Metric::accuracy;
}

/// A metric's name in a sentence, such as "macro F1".
constexpr const char* words_for(Metric metric) {
  constexpr std::array words = {"", "accuracy", "loss", "micro F1", "macro F1", "ROC AUC"};
  return words.at(static_cast<std::size_t>(metric));
}

/// Describes the baseline that a model of this task is compared with.
constexpr const char* guess_words(Task task) {
  if (task == Task::regression) return "always guessing the mean";
  return task == Task::multilabel ? "always guessing each label's commoner value"
                                  : "always guessing the commonest class";
}

/// The value of `metric` in `scores`.
inline std::optional<double> figure(Metric metric, const Evaluation& scores) {
  switch (metric) {
    case Metric::loss: return scores.loss;
    case Metric::micro_f1: return scores.micro_f1;
    case Metric::macro_f1: return scores.macro_f1;
    case Metric::roc_auc: return scores.roc_auc;
    default: return scores.accuracy;
  }
}

namespace detail {

inline bool is_better(Metric metric, const Evaluation& a, const Evaluation& b) {
  return metric == Metric::loss ? a.loss < b.loss : figure(metric, a) > figure(metric, b);
}

}  // namespace detail
}  // namespace sagebrush
