#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/task/link_task.hpp"
#include "sagebrush/train/evaluate.hpp"

namespace sagebrush {

struct EvaluateLinksOptions {
  Transform transform{};
  StorageOptions storage{};
  std::optional<AnyFeatureStore> edge_features{};  ///< By the edge ids of the graph that was split.
};

/// The ROC AUC of the dot products of held-out pairs. Empty where none is held out.
struct LinkEvaluation {
  std::optional<double> val_auc{};
  std::optional<double> test_auc{};
};

namespace detail {

/// The LinkTask of a split and the stores that go with it.
inline LinkTask link_task_of(const AnyFeatureStore& features, const LinkSplit& split,
                             const std::optional<AnyFeatureStore>& edge_features,
                             LinkTaskOptions options) {
  options.k = 0;  // These functions report only the ROC AUC.
  const Dataset data = Dataset::from(split.train(), features, {}, {}, {.name = features.path()});
  return {with_edge_rows(data, edge_features), split, options};
}

}  // namespace detail

/// The ROC AUCs of the held-out pairs, from evaluate() on a LinkTask.
template <Model M>
LinkEvaluation evaluate_links(const M& model, const AnyFeatureStore& features,
                              const LinkSplit& split, const EvaluateLinksOptions& options = {}) {
  const LinkTask task = detail::link_task_of(features, split, options.edge_features,
                                             {.split = {.scratch = options.storage.scratch}});
  const std::vector<Evaluation> figures =
      detail::evaluate_items(model, detail::TaskAdapter<detail::ContextOf<M>, LinkTask>(task),
                             std::array{Split::val, Split::test},
                             {.transform = options.transform, .storage = options.storage});
  return {figures[0].roc_auc, figures[1].roc_auc};
}

}  // namespace sagebrush
