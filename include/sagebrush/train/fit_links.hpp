#pragma once

#include <optional>

#include "sagebrush/data/pair_loader.hpp"
#include "sagebrush/task/link_task.hpp"
#include "sagebrush/train/evaluate_links.hpp"
#include "sagebrush/train/fit.hpp"
#include "sagebrush/train/link_options.hpp"

namespace sagebrush {
namespace detail {

inline std::optional<double> auc_of(const std::optional<Evaluation>& scores) {
  return scores ? scores->roc_auc : std::nullopt;
}

inline FitOptions fit_options_of(const FitLinksOptions& links) {
  FitOptions options{.batch_size = links.pairs.batch_size,
                     .epochs = links.epochs,
                     .optimizer = links.optimizer,
                     .schedule = links.schedule,
                     .patience = links.patience,
                     .keep_best = links.keep_best,
                     .workers = links.workers,
                     .transform = links.transform,
                     .storage = links.storage,
                     .on_plan = links.on_plan,
                     .on_step = links.on_step,
                     .should_stop = links.should_stop,
                     .auto_scale = links.auto_scale};
  if (links.on_epoch) {
    options.on_epoch = [tell = links.on_epoch](const EpochReport& epoch) {
      tell({epoch.epoch, epoch.loss, epoch.seconds, auc_of(epoch.val)});
    };
  }
  return options;
}

}  // namespace detail

/// Calls fit() on a LinkTask, with a store and a split in place of a dataset. For checkpoints,
/// ranks, a recorder or another optimizer, call fit() itself.
template <Model M>
FitLinksResult fit_links(const M& model, const AnyFeatureStore& features, const LinkSplit& split,
                         const FitLinksOptions& options = {}) {
  if (options.epochs == 0) detail::fail("fit_links: 0 epochs; ask for at least 1");
  const PairSamplerOptions& pairs = options.pairs;
  const LinkTask task = detail::link_task_of(features, split, options.edge_features,
                                             {{.scratch = pairs.scratch},
                                              pairs.negatives,
                                              pairs.noise,
                                              pairs.walks,
                                              pairs.hide_positives});
  const FitResult result =
      fit(model, task,
          pairs.sampler ? pairs.sampler(split.train())
                        : NeighborSampler(split.train(), {.fanouts = pairs.fanouts}),
          detail::fit_options_of(options));
  return {result.steps,
          result.step_ms,
          result.loss,
          detail::auc_of(result.val),
          detail::auc_of(result.test),
          result.best_epoch,
          result.ending,
          result.plan,
          result.split_steps,
          result.storage,
          result.peak_device_bytes,
          result.device_use};
}

/// Unsupervised GraphSAGE (Hamilton, Ying and Leskovec, 2017): the same, but the positives are the
/// ends of short random walks. infer() then writes the embeddings.
template <Model M>
FitLinksResult fit_unsupervised(const M& model, const AnyFeatureStore& features,
                                const LinkSplit& split, FitLinksOptions options = {}) {
  if (!options.pairs.walks) options.pairs.walks = Walks();
  return fit_links(model, features, split, options);
}

/// On a whole graph, with nothing held out and so no AUC.
template <Model M>
FitLinksResult fit_unsupervised(const M& model, const AnyFeatureStore& features, const Graph& graph,
                                const FitLinksOptions& options = {}) {
  return fit_unsupervised(model, features, LinkSplit(graph, {.val = 0, .test = 0}), options);
}

}  // namespace sagebrush
