#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/metrics.hpp"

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

/// The same rows, by the edge ids of the training graph.
inline std::optional<AnyFeatureStore> training_edge_features(
    const LinkSplit& split, const std::optional<AnyFeatureStore>& all) {
  if (!all) return std::nullopt;
  const std::span<const EdgeId> removed = split.removed_edges();
  if (const std::size_t edges = split.train().num_edges() + removed.size(); all->size() != edges) {
    fail(all->path(), ": it has ", all->size(), " rows, but the graph that was split has ", edges,
         " edges; give each a row");
  }
  std::vector<NodeId> positions(all->size());
  for (std::size_t edge = 0, gone = 0; edge < all->size(); ++edge) {
    if (gone < removed.size() && removed[gone] == edge) {
      ++gone;
    } else {
      positions[edge - gone] = static_cast<NodeId>(all->position(edge));
    }
  }
  return all->decoded({std::move(positions), {all->scales().begin(), all->scales().end()}});
}

/// What a split and the features keep resident, but for their rows.
inline std::size_t resident_bytes(const LinkSplit& split, const AnyFeatureStore& features,
                                  const std::optional<AnyFeatureStore>& edge_features) {
  // The edges' positions, as given and for the training graph.
  const std::size_t ids = StoreAccess::encoding(features).positions.size() +
                          (edge_features ? 2 * edge_features->size() : 0);
  return split.resident_bytes() + features.scales().size_bytes() + (ids * sizeof(NodeId));
}

/// Reads two rows at a time, and not through the map, whose pages would stay resident.
template <class T>
std::vector<float> dot_products(const AnyFeatureStore& embeddings, std::span<const Link> links) {
  const File& file = StoreAccess::map(embeddings).file();
  std::vector<T> a(embeddings.row_size());
  std::vector<T> b(a.size());
  std::vector<float> scores;
  scores.reserve(links.size());
  for (const Link link : links) {
    file.read(link.from * embeddings.row_bytes(), std::as_writable_bytes(std::span(a)));
    file.read(link.to * embeddings.row_bytes(), std::as_writable_bytes(std::span(b)));
    double sum = 0;
    for (std::size_t i = 0; i < a.size(); ++i)
      sum += static_cast<double>(a[i]) * static_cast<double>(b[i]);
    scores.push_back(static_cast<float>(sum));
  }
  return scores;
}

/// evaluate_links(), for a caller that has charged the split to the budget, and whose edge
/// features are the training graph's.
template <LayerwiseModel M>
LinkEvaluation evaluate_resident_links(const M& model, const AnyFeatureStore& features,
                                       const LinkSplit& split,
                                       const EvaluateLinksOptions& options) {
  using Ctx = ContextOf<M>;
  Ctx& ctx = model.context();
  const std::size_t ends = 4 * (split.val().positives.size() + split.test().positives.size());
  if (ends == 0) return {};
  const Reservation held(ctx.budget(), "the held-out pairs", ends * sizeof(NodeId));
  std::vector<NodeId> nodes;
  nodes.reserve(ends);
  for (const HeldOutLinks* links : {&split.val(), &split.test()}) {
    for (const std::vector<Link>* pairs : {&links->positives, &links->negatives}) {
      for (const Link link : *pairs) nodes.insert(nodes.end(), {link.from, link.to});
    }
  }

  const std::vector<Stage<Ctx>> stages = stages_of(model, model.depth());
  const Reach reach(ctx.budget(), split.train(), features.size(), nodes, stages.size() - 1);
  nodes = std::vector<NodeId>();  // The scores take their place.
  StageChain<Ctx> chain(ctx, split.train(), features, options.edge_features,
                        {.transform = options.transform, .storage = options.storage});
  for (std::size_t i = 0; i < stages.size(); ++i)
    chain.keep(stages[i], reach, stages.size() - 1 - i, [](std::size_t, const Layout&, auto) {});
  features.check_unchanged();
  if (options.edge_features) options.edge_features->check_unchanged();
  split.train().check_file();
  const AnyFeatureStore& rows = chain.rows();
  const auto auc = [&](const HeldOutLinks& links) {
    return roc_auc(dot_products<typename Ctx::Scalar>(rows, links.positives),
                   dot_products<typename Ctx::Scalar>(rows, links.negatives));
  };
  return {auc(split.val()), auc(split.test())};
}

inline void check_covers(const AnyFeatureStore& features, const Graph& graph) {
  if (features.size() >= graph.num_nodes()) return;
  fail(features.path(), ": it has ", features.size(), " rows, but the graph has ",
       graph.num_nodes(), " nodes; give each a row");
}

}  // namespace detail

/// Scores the held-out pairs, with dropout off. The embeddings are those of a pass over the whole
/// training graph, made layer by layer within the context's budget.
template <LayerwiseModel M>
LinkEvaluation evaluate_links(const M& model, const AnyFeatureStore& features,
                              const LinkSplit& split, EvaluateLinksOptions options = {}) {
  detail::check_covers(features, split.train());
  const Reservation held(model.context().budget(), "the graph and the held-out links",
                         detail::resident_bytes(split, features, options.edge_features));
  options.edge_features = detail::training_edge_features(split, options.edge_features);
  return detail::evaluate_resident_links(model, features, split, options);
}

}  // namespace sagebrush
