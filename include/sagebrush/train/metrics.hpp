#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/train/evaluation.hpp"

namespace sagebrush {

/// The chance that a positive scores above a negative, with ties counting half. Empty unless there
/// are both.
inline std::optional<double> roc_auc(std::vector<float> positives, std::vector<float> negatives) {
  if (positives.empty() || negatives.empty()) return std::nullopt;
  for (std::vector<float>* scores : {&positives, &negatives}) {
    if (std::any_of(scores->begin(), scores->end(),
                    [](float score) { return std::isnan(score); })) {
      detail::fail("roc_auc: a score is NaN; look for NaN features, or lower the learning rate");
    }
  }
  std::sort(negatives.begin(), negatives.end());
  double wins = 0;
  for (const float score : positives) {
    const auto [below, above] = std::equal_range(negatives.begin(), negatives.end(), score);
    wins += static_cast<double>((below - negatives.begin()) + (above - negatives.begin())) / 2;
  }
  return wins / static_cast<double>(positives.size()) / static_cast<double>(negatives.size());
}

namespace detail {

/// The sums behind a Ranking's MRR and hits.
struct RankSums {
  double links = 0;
  double reciprocals = 0;
  std::array<double, Ranking::hits_cutoffs.size()> hits{};

  /// A tie counts as half a negative above, as in OGB.
  void add(std::size_t above, std::size_t at_or_above) {
    const double rank = 1 + (static_cast<double>(above + at_or_above) / 2);
    ++links;
    reciprocals += 1 / rank;
    for (std::size_t i = 0; i < hits.size(); ++i)
      hits.at(i) += rank <= static_cast<double>(Ranking::hits_cutoffs.at(i)) ? 1 : 0;
  }

  void add(double positive, std::span<const double> negatives) {
    std::size_t above = 0;
    std::size_t at_or_above = 0;
    for (const double score : negatives) {
      above += score > positive ? 1 : 0;
      at_or_above += score >= positive ? 1 : 0;
    }
    add(above, at_or_above);
  }

  RankSums operator+(RankSums other) const {
    other.links += links;
    other.reciprocals += reciprocals;
    for (std::size_t i = 0; i < hits.size(); ++i) other.hits.at(i) += hits.at(i);
    return other;
  }

  Ranking mean() const {
    Ranking out{.mrr = reciprocals / std::max(links, 1.0), .hits = hits};
    for (double& share : out.hits) share /= std::max(links, 1.0);
    return out;
  }
};

}  // namespace detail

/// Adds up an Evaluation, one item at a time. A task's `score` calls one of the `add` functions.
class MetricAccumulator {
 public:
  /// For `items` in all, each with one of `classes` classes or with that many targets.
  MetricAccumulator(Budget& budget, Task task, std::size_t classes, std::size_t items)
      : task_(task), classes_(classes), held_(budget, "the scores") {
    std::size_t ranked = task == Task::multilabel || task == Task::links ? classes : 0;
    if (task == Task::multiclass && classes == 2) ranked = 1;
    // The ROC AUC needs every score. Vectors double as they grow, so each counts twice.
    const std::size_t bytes = 2 * sizeof(float) * items * ranked;
    if (task != Task::links && bytes > (budget.limit() - budget.used()) / 8) return;
    held_.resize(bytes);
    ranked_.resize(ranked);
  }

  /// For a multiclass task: the logit of each class, and the true class.
  void add(std::span<const double> logits, Label label) {
    if (task_ != Task::multiclass || label < 0 || std::cmp_greater_equal(label, logits.size())) {
      detail::fail("MetricAccumulator: class ", label, " of ", logits.size(),
                   " in a task of the kind ", name_of(task_),
                   "; give a class from 0 on, and only if the kind is multiclass");
    }
    const auto truth = static_cast<std::size_t>(label);
    const auto best =
        static_cast<std::size_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit - logits[best]);
    classes_.resize(std::max(classes_.size(), logits.size()));
    add_class(truth, best, std::log(sum) + logits[best] - logits[truth]);
    if (!ranked_.empty() && logits.size() == 2) ranked_[0].add(truth == 1, logits[1] - logits[0]);
  }

  /// The same from the predicted class. Both must be among the constructor's `classes`.
  void add_class(std::size_t truth, std::size_t predicted, double loss) {
    if (std::max(truth, predicted) >= classes_.size()) {
      detail::fail("MetricAccumulator: class ", std::max(truth, predicted), " of ", classes_.size(),
                   "; give the task's classes() as the number of classes");
    }
    add_loss(loss);
    ++rows_;
    ++classes_[truth].nodes;
    ++classes_[predicted].predicted;
    if (predicted == truth) {
      ++correct_;
      ++classes_[truth].correct;
    }
    if (!fit_confusion()) return;
    ++confusion_[(truth * classes_.size()) + predicted];
  }

  /// For the other tasks: a prediction and its target, or a logit and 0 or 1.
  void add(double output, float target) { add({&output, 1}, {&target, 1}); }

  /// The same for several at once. A target that is NaN is missing.
  void add(std::span<const double> outputs, std::span<const float> targets) {
    if (task_ == Task::multiclass || outputs.size() != classes_.size() ||
        targets.size() != classes_.size()) {
      detail::fail("MetricAccumulator: ", outputs.size(), " outputs and ", targets.size(),
                   " targets in a task of the kind ", name_of(task_), " with ", classes_.size(),
                   "; give as many of each as its classes() says, or a class if it is multiclass");
    }
    ++rows_;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      const double y = outputs[k];
      if (std::isnan(targets[k])) continue;
      if (task_ == Task::regression) {
        add_loss((y - targets[k]) * (y - targets[k]));
        continue;
      }
      add_loss(std::max(y, 0.0) - (y * targets[k]) + std::log1p(std::exp(-std::abs(y))));
      const bool truth = targets[k] > 0.5F;
      const bool predicted = y > 0;
      if (predicted == truth) ++correct_;
      classes_[k] = classes_[k] +
                    ClassCounts{truth ? 1U : 0U, predicted ? 1U : 0U, truth && predicted ? 1U : 0U};
      if (!ranked_.empty()) ranked_[k].add(truth, y);
    }
  }

  /// Counts a link towards the MRR and the hits, by its score among those of its negatives.
  void add_rank(double positive, std::span<const double> negatives) {
    places_.add(positive, negatives);
  }

  /// Collective. Each rank then has the rows of all.
  void merge(const Ranks& ranks) {
    if (ranks.size() == 1) return;
    for (const std::size_t classes : all_gather(ranks, classes_.size()))
      classes_.resize(std::max(classes_.size(), classes));
    all_reduce(ranks, std::span(classes_));
    if (fit_confusion()) all_reduce(ranks, std::span(confusion_));
    rows_ = all_reduce(ranks, rows_);
    if (task_ == Task::links) places_ = all_reduce(ranks, places_);
    for (double* const sum : {&terms_, &correct_, &loss_}) *sum = all_reduce(ranks, *sum);
    for (const std::size_t ranked : all_gather(ranks, ranked_.size()))
      ranked_.resize(std::min(ranked_.size(), ranked));
    for (Ranked& scores : ranked_)
      scores = {all_gather(ranks, scores.positives), all_gather(ranks, scores.negatives)};
  }

  Evaluation result() && {
    const double terms = std::max(terms_, 1.0);
    Evaluation out{.accuracy = correct_ / terms, .loss = loss_ / terms, .nodes = rows_};
    ClassCounts all;
    Mean macro;
    for (const ClassCounts& counts : classes_) {
      all = all + counts;
      if (counts.nodes + counts.predicted != 0) macro.add(counts.f1());
    }
    out.micro_f1 = all.f1();
    out.macro_f1 = macro.value().value_or(0);
    Mean area;
    for (Ranked& scores : ranked_)
      area.add(roc_auc(std::move(scores.positives), std::move(scores.negatives)));
    out.roc_auc = area.value();
    if (places_.links != 0) out.ranking = places_.mean();
    const bool has_classes = task_ == Task::multiclass || task_ == Task::multilabel;
    if (has_classes && classes_.size() <= 4096) out.classes = std::move(classes_);
    out.confusion = std::move(confusion_);
    return out;
  }

 private:
  struct Ranked {
    std::vector<float> positives;
    std::vector<float> negatives;

    void add(bool truth, double score) {
      (truth ? positives : negatives).push_back(static_cast<float>(score));
    }
  };

  /// Of the figures that exist.
  struct Mean {
    double sum = 0;
    double count = 0;

    void add(std::optional<double> figure) {
      sum += figure.value_or(0);
      count += figure ? 1 : 0;
    }
    std::optional<double> value() const {
      return count == 0 ? std::nullopt : std::optional(sum / count);
    }
  };

  /// Makes room for the confusion matrix. Returns false if there is to be none.
  bool fit_confusion() {
    if (task_ != Task::multiclass || classes_.size() > 128) return false;
    confusion_.resize(classes_.size() * classes_.size());
    return true;
  }

  void add_loss(double term) {
    loss_ += term;
    ++terms_;
    if (std::isfinite(loss_)) return;
    detail::fail("evaluate: the loss is ", loss_,
                 "; look for NaN or infinite features, or train with a lower learning rate");
  }

  Task task_;
  std::vector<ClassCounts> classes_;
  std::vector<std::size_t> confusion_;
  std::vector<Ranked> ranked_;
  detail::RankSums places_;
  Reservation held_;
  std::size_t rows_ = 0;
  double terms_ = 0;
  double correct_ = 0;
  double loss_ = 0;
};

}  // namespace sagebrush
