#pragma once

#include "sagebrush/data/standardize.hpp"
#include "sagebrush/train/link_trainer.hpp"
#include "sagebrush/train/model_record.hpp"

namespace sagebrush {

/// Trains a model whose outputs are embeddings, so that linked nodes have large dot products. After
/// each epoch it scores the held-out links, as evaluate_links() does.
///
/// It first plans the context's budget, and throws BudgetError then if not even one pair at a time
/// fits. A batch that is too large goes through the model in parts of whole pairs.
template <LayerwiseModel M>
FitLinksResult fit_links(const M& model, const AnyFeatureStore& features, const LinkSplit& split,
                         FitLinksOptions options = {}) {
  if (options.epochs == 0) detail::fail("fit_links: 0 epochs; ask for at least 1");
  detail::check_covers(features, split.train());
  detail::DataRecord& record = model.context().data_record();
  detail::RecordRollback rollback(record);
  if (!record.is_settled) record = {};
  detail::forget_outputs(record);
  if (const detail::ChannelScaling* given = detail::scaling_in(options.transform)) {
    record.inputs = *given;
    options.transform = {};
  }
  if (options.auto_scale) {
    detail::choose_input_scaling(
        record, features, detail::evenly_spaced(features.size(), detail::rows_to_sample(features)),
        split.train(), options.edge_features, options.transform);
  }
  detail::LinkTrainer<M> trainer(model, features, split, options);
  rollback.start_training();
  return trainer.run();
}

/// Unsupervised GraphSAGE (Hamilton, Ying and Leskovec, 2017): the same, but the positives are the
/// ends of short random walks. infer() then writes the embeddings.
template <LayerwiseModel M>
FitLinksResult fit_unsupervised(const M& model, const AnyFeatureStore& features,
                                const LinkSplit& split, FitLinksOptions options = {}) {
  if (!options.pairs.walks) options.pairs.walks = Walks();
  return fit_links(model, features, split, options);
}

/// On a whole graph, with nothing held out and so no AUC.
template <LayerwiseModel M>
FitLinksResult fit_unsupervised(const M& model, const AnyFeatureStore& features, const Graph& graph,
                                const FitLinksOptions& options = {}) {
  return fit_unsupervised(model, features, LinkSplit(graph, {.val = 0, .test = 0}), options);
}

}  // namespace sagebrush
