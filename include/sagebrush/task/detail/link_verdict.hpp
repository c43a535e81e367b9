#pragma once

// Warns of a model of links that is no better than chance or popularity.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include "sagebrush/train/evaluation.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush::detail {

/// Returns whether it warned.
inline bool warn_if_below_popularity(Metric metric, const Evaluation& scores, FitResult& result) {
  if (!is_of_ranking(metric) || !scores.ranking || !scores.popularity) return false;
  const double own = figure_of(metric, *scores.ranking);
  const double popular = figure_of(metric, *scores.popularity);
  const auto sources = static_cast<double>(std::max<std::size_t>(scores.ranking->sources, 1));
  if (own >= popular - std::sqrt(popular * (1 - popular) / sources)) return false;
  result.warnings.push_back(text(
      "the model ranks targets worse than their popularity does: ", result.test ? "test " : "val ",
      words_for(metric), " ", own, " against ", popular,
      "; train for more --epochs, or try --loss softmax with more --negatives"));
  return true;
}

/// Warns if the ROC AUC is within a standard error of what chance gives, or else if popularity
/// ranks better, by the selected figure or by the recall.
inline void add_link_verdict(FitResult& result) {
  const std::optional<Evaluation>& scores = result.test ? result.test : result.val;
  if (!scores || !scores->roc_auc || result.ending == Ending::interrupted) return;
  if (*scores->roc_auc > 0.5 + (1 / std::sqrt(3 * static_cast<double>(scores->nodes)))) {
    if (!warn_if_below_popularity(result.metric, *scores, result))
      warn_if_below_popularity(Metric::recall, *scores, result);
    return;
  }
  result.warnings.push_back(
      text("the model ranks links little or no better than chance: ", result.test ? "test" : "val",
           " ROC AUC ", *scores->roc_auc, "; train for more --epochs, or try another --lr"));
}

}  // namespace sagebrush::detail
