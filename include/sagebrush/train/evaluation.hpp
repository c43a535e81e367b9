#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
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

/// How well held-out links are ranked among their sources' other targets. docs/links.md defines the
/// figures.
struct Ranking {
  static constexpr std::array<std::size_t, 6> hits_cutoffs = {1, 3, 10, 20, 50, 100};

  double mrr = 0;
  std::array<double, hits_cutoffs.size()> hits{};  ///< Hits@k, for each k of `hits_cutoffs`.
  double recall = 0;                               ///< Recall@k.
  double ndcg = 0;                                 ///< NDCG@k.
  std::size_t k = 0;
  std::size_t sources = 0;  ///< Those that `recall` and `ndcg` are the mean over.

  bool operator==(const Ranking&) const = default;
};

/// The figures with their names in JSON, such as "recall_at_20".
inline std::vector<std::pair<std::string, double>> named_figures(const Ranking& ranking) {
  std::vector<std::pair<std::string, double>> all = {{"mrr", ranking.mrr}};
  for (std::size_t i = 0; i < ranking.hits.size(); ++i)
    all.emplace_back("hits_at_" + std::to_string(Ranking::hits_cutoffs.at(i)), ranking.hits.at(i));
  if (ranking.k == 0) return all;
  all.emplace_back("recall_at_" + std::to_string(ranking.k), ranking.recall);
  all.emplace_back("ndcg_at_" + std::to_string(ranking.k), ranking.ndcg);
  return all;
}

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
  std::optional<Ranking> ranking{};  ///< For a LinkTask.
  /// The same figures for ranking targets by their number of training links.
  std::optional<Ranking> popularity{};
};

/// The validation figure that picks the best epoch.
enum class Metric : std::uint8_t {
  /// Macro F1 if a class is rare. Otherwise accuracy, micro F1 for multi-label, the loss for
  /// regression, and for a LinkTask the recall, or the MRR if its links have candidates.
  automatic,
  accuracy,
  loss,
  micro_f1,
  macro_f1,
  roc_auc,
  mrr,
  recall,
  ndcg,
};

constexpr std::string_view name_of(Metric metric) {
  constexpr std::array<std::string_view, 9> names = {
      "auto", "accuracy", "loss", "micro_f1", "macro_f1", "roc_auc", "mrr", "recall", "ndcg"};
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
  constexpr std::array words = {"",        "accuracy", "loss",   "micro F1", "macro F1",
                                "ROC AUC", "MRR",      "recall", "NDCG"};
  return words.at(static_cast<std::size_t>(metric));
}

/// Describes the baseline that a model of this task is compared with.
constexpr const char* guess_words(Task task) {
  if (task == Task::regression) return "always guessing the mean";
  return task == Task::multilabel ? "always guessing each label's commoner value"
                                  : "always guessing the commonest class";
}

namespace detail {

constexpr bool is_of_ranking(Metric metric) { return metric >= Metric::mrr; }

inline double figure_of(Metric metric, const Ranking& ranking) {
  if (metric == Metric::mrr) return ranking.mrr;
  return metric == Metric::recall ? ranking.recall : ranking.ndcg;
}

}  // namespace detail

/// The value of `metric` in `scores`.
inline std::optional<double> figure(Metric metric, const Evaluation& scores) {
  if (detail::is_of_ranking(metric))
    return scores.ranking ? std::optional(detail::figure_of(metric, *scores.ranking))
                          : std::nullopt;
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
  // Among millions of targets, the first k may have no hit for several epochs.
  if (is_of_ranking(metric) && figure(metric, a) == figure(metric, b)) metric = Metric::mrr;
  return metric == Metric::loss ? a.loss < b.loss : figure(metric, a) > figure(metric, b);
}

}  // namespace detail
}  // namespace sagebrush
