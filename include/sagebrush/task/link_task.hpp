#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/listed_edges.hpp"
#include "sagebrush/data/detail/without_edges.hpp"
#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/model/spec_for.hpp"
#include "sagebrush/sample/detail/pair_draws.hpp"
#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/detail/link_groups.hpp"
#include "sagebrush/task/detail/link_loss.hpp"
#include "sagebrush/task/detail/link_ranking.hpp"
#include "sagebrush/task/detail/link_verdict.hpp"
#include "sagebrush/task/detail/newcomers.hpp"
#include "sagebrush/task/detail/split_record.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/pair_loss.hpp"

namespace sagebrush {

struct LinkTaskOptions {
  LinkSplitOptions split{};   ///< How many links are held out for validation and test.
  std::size_t negatives = 1;  ///< Drawn at random for each training link.
  Noise noise = Noise::automatic;
  /// If set, training is unsupervised: it pairs nodes with the ends of random walks.
  std::optional<Walks> walks{};
  /// Whether a batch's own links are left out of its messages, as held-out links always are.
  bool hide_positives = true;
  LinkLoss loss = LinkLoss::automatic;
  /// So many training links pool their negatives, and each is scored against all of them. 0: 32
  /// where there is one type of target, and another of source; otherwise 1. Links with times that
  /// share see only what is before their period, which is about a 32nd of the training links.
  std::size_t share_negatives = 0;
  std::size_t k = 20;  ///< For Recall@k and NDCG@k. With 0, links are not ranked.
  /// The most sources of a split to rank against all targets. 0: as many as make about a billion
  /// pairs, and at least 1,000.
  std::size_t ranked_sources = 0;
  /// Pairs of a source and a wrong target to train on, such as items that were shown and not
  /// clicked. With any, `negatives` may be 0.
  std::vector<Link> given_negatives{};
  /// Each training link gets so many of its source's `given_negatives`, beside its `negatives`.
  /// Random ones make up for a source that has too few.
  std::size_t given_per_link = 1;
};

/// Divides a dataset's links. Unlike LinkSplit's constructor, it also reads the splits and the
/// order of the edges in the dataset's folder, and knows which nodes have no features.
inline LinkSplit split_links(const Dataset& dataset, const LinkSplitOptions& options = {}) {
  ListedEdges listed = detail::listed_edges(dataset);
  const GraphTypes* const types = dataset.graph().types();
  listed.featureless.assign(types != nullptr ? types->node_types().size() : 1,
                            !dataset.has_features());
  for (std::size_t type = 0; dataset.has_types() && type < listed.featureless.size(); ++type)
    listed.featureless[type] = dataset.schema().node_types[type].shape.empty();
  return LinkSplit(dataset.graph(), options, listed);
}

/// Link prediction: the model's outputs are embeddings, and linked nodes should have a large dot
/// product. A training item is a link with its negatives, or several that share them. A held-out
/// item is one pair of nodes, or a link with its candidates.
///
/// The task keeps the dataset's features, but not its labels. Nothing that trains on it can see a
/// held-out link. Copies share the graph and the lists of links.
class LinkTask final {
 public:
  /// Holds out links as split_links() does.
  explicit LinkTask(const Dataset& dataset, const LinkTaskOptions& options = {})
      : LinkTask(dataset, split_links(dataset, options.split), options) {}

  /// With a split of the dataset's graph that the caller has made.
  LinkTask(const Dataset& dataset, LinkSplit split, const LinkTaskOptions& options = {})
      : split_(std::move(split)),
        dataset_(std::make_shared<const Dataset>(
            detail::without_edges(dataset, split_.train(), split_.removed_edges()))),
        pairs_(split_.train(),
               {options.negatives, noise_for(options), options.walks,
                detail::LinkSplitAccess::links(split_), given_per_link(options)},
               options.split.scratch, options.given_negatives),
        layout_{pairs_.group() - 2,
                std::clamp<std::size_t>(pairs_.size(), 1, sharing_for(options))},
        groups_(pairs_, layout_.sharing, split_.is_by_time()),
        loss_kind_(options.loss),
        hides_positives_(options.hide_positives),
        ranker_(options.k, options.ranked_sources) {
    if (loss_kind_ == LinkLoss::automatic)
      loss_kind_ = layout_.sharing > 1 ? LinkLoss::softmax : LinkLoss::bce;
    if (split_.is_by_time()) newcomers_ = {*dataset_, groups_.starts()};
  }

  /// The training graph and the features. Give this to samplers, and to infer().
  const Dataset& dataset() const { return *dataset_; }
  const LinkSplit& split() const { return split_; }
  static Task kind() { return Task::links; }
  bool hides_links() const { return hides_positives_; }

  std::size_t resident_bytes() const {
    return split_.resident_bytes() - split_.train().resident_bytes() + pairs_.resident_bytes() +
           groups_.resident_bytes() + newcomers_.resident_bytes();
  }

  bool predicts_several_relations() const {
    return pairs_.has_relations() &&
           detail::LinkSplitAccess::relations(split_).predicted().size() > 1;
  }

  /// The training links in one item: LinkTaskOptions::share_negatives, with 0 replaced.
  std::size_t links_per_item() const { return layout_.sharing; }

  std::size_t items(Split split) const {
    if (split == Split::train) return groups_.items();
    return held_out(split).positives.size() * (has_candidates(split) ? 1 : 2);
  }
  std::size_t seeds_per_item(Split split) const {
    if (split == Split::train) return layout_.sharing * seeds_per_link();
    return 2 + held_out(split).candidates_of(0).size();
  }

  void seeds(Split split, std::size_t item, RandomKey key, std::span<NodeId> out) const {
    if (split == Split::train) {
      draw(item, key, out);
      return;
    }
    const HeldOutLinks& links = held_out(split);
    const Link link = has_candidates(split)
                          ? links.positives[item]
                          : (is_positive(item) ? links.positives : links.negatives)[item / 2];
    out[0] = link.from;
    out[1] = link.to;
    std::ranges::copy(links.candidates_of(item), out.subspan(2).begin());
  }

  /// The item's seeds see only what is earlier. Infinity if the graph has no times.
  Time time(Split split, std::size_t item) const {
    if (split == Split::train)
      return groups_.has_periods() ? groups_.starts()[groups_.period_of(item)] : pairs_.time(item);
    return held_out(split).times.empty() ? HUGE_VAL : held_out(split).times[item];
  }

  /// The library calls these two with the model's head, which may have DistMult's vectors.
  template <class Ctx>
  Loss<Ctx> loss(const Tensor<Ctx>& outputs, const TaskBatch& batch,
                 const detail::PairHead<Ctx>& head = {}) const {
    const std::size_t links = batch.seeds.size() / seeds_per_link();
    if (!loss_ || loss_->links() < links) loss_.emplace(loss_kind_, layout_, links);
    std::vector<float> weights(groups_.has_weights() ? batch.items().size() : 0);
    for (std::size_t i = 0; i < weights.size(); ++i)
      weights[i] = groups_.weight_of(batch.items()[i]);
    const detail::LinkTerms terms{weights, pairs_.mixed_odds()};
    if (!head.relations) return (*loss_)(outputs, batch, terms);
    check_relations(head.relations->rows());
    const auto relation_of = [&](std::size_t i) -> std::size_t {
      return pairs_.relation(
          groups_.link_at(batch.items()[i / layout_.sharing], i % layout_.sharing));
    };
    const Tensor<Ctx> vectors = detail::as_tensor(outputs.tape(), *head.relations);
    return (*loss_)(outputs, detail::pick_rows(vectors, links, relation_of), batch, terms);
  }

  void score(Rows<const double> outputs, Split split, std::size_t item, MetricAccumulator& metrics,
             const detail::PairWeights& head = {}) const {
    std::vector<double> source(outputs[0].begin(), outputs[0].end());
    if (!head.relations.empty()) {
      check_relations(head.relations.size() / source.size());
      head.apply_relation(held_out(split).relations[has_candidates(split) ? item : item / 2],
                          std::span(source));
    }
    const auto score_of = [&](std::size_t row) {
      return std::inner_product(source.begin(), source.end(), outputs[row].begin(), 0.0);
    };
    if (!has_candidates(split)) {
      metrics.add(score_of(1), is_positive(item) ? 1.0F : 0.0F);
      return;
    }
    std::vector<double> negatives;
    for (std::size_t row = 2; row < outputs.count; ++row) negatives.push_back(score_of(row));
    metrics.add(score_of(1), 1);
    metrics.add(negatives.front(), 0);
    metrics.add_rank(score_of(1), negatives);
  }

 private:
  template <class Ctx, TrainingTask<Ctx> T>
  friend class detail::TaskAdapter;
  friend class EdgeTask;

  static constexpr bool loss_is_a_share = true;
  static constexpr bool reads_pair_head = true;

  void check_relations(std::size_t vectors) const {
    const GraphTypes* const types = split_.train().types();
    if (pairs_.has_relations() && types->relations().size() == vectors) return;
    detail::fail(
        dataset_->name(), ": the model has DistMult's vectors for ", vectors,
        " relations; train it on the links of a graph with that many, or use dot products");
  }

  static bool is_positive(std::size_t item) { return item % 2 == 0; }
  const HeldOutLinks& held_out(Split split) const {
    return split == Split::val ? split_.val() : split_.test();
  }
  bool has_candidates(Split split) const { return !held_out(split).candidates.empty(); }
  /// Batches that stay on a GPU hide one link for each item, and plan for this loss only.
  bool has_plain_pairs() const { return layout_.sharing == 1 && loss_kind_ == LinkLoss::bce; }
  std::size_t seeds_per_link() const { return layout_.seeds_per_link(); }

  /// Throws unless each given negative could be a link of a predicted relation.
  std::size_t given_per_link(const LinkTaskOptions& options) const {
    if (options.given_negatives.empty()) return 0;
    if (options.given_per_link == 0)
      detail::fail(
          "LinkTask: given_per_link is 0, so no given negative would count; give at least 1");
    const detail::LinkRelations& relations = detail::LinkSplitAccess::relations(split_);
    for (const Link pair : options.given_negatives) {
      const auto fits = [&](TypeId relation) {
        return relations.sources(relation).has(pair.from) &&
               relations.targets(relation).has(pair.to);
      };
      if (std::ranges::any_of(relations.predicted(), fits)) continue;
      detail::fail(dataset_->name(), ": a given negative has the nodes ",
                   detail::id_text(pair.from), " and ", detail::id_text(pair.to),
                   ", which no predicted link could join; ",
                   "give a source of the graph, and then a target");
    }
    return options.given_per_link;
  }

  std::size_t sharing_for(const LinkTaskOptions& options) const {
    const detail::LinkRelations& relations = detail::LinkSplitAccess::relations(split_);
    const auto has_last_targets = [&](TypeId relation) {
      return relations.targets(relation) == relations.targets(relations.predicted().back());
    };
    const bool has_one_target = std::ranges::all_of(relations.predicted(), has_last_targets) &&
                                (!options.walks || split_.train().types() == nullptr);
    std::size_t sharing = options.share_negatives;
    if (sharing == 0) {
      const bool is_bipartite = std::ranges::none_of(relations.predicted(), [&](TypeId relation) {
        return relations.joins_one_type(relation);
      });
      sharing = is_bipartite && has_one_target ? 32 : 1;
    }
    if (sharing > 1 && !has_one_target) {
      detail::fail(dataset_->name(),
                   ": links cannot share negatives, because their targets are of ",
                   "several types; raise --negatives in place of --share-negatives");
    }
    return sharing;
  }

  Noise noise_for(const LinkTaskOptions& options) const {
    if (options.noise != Noise::automatic) return options.noise;
    const bool is_softmax =
        options.loss == LinkLoss::automatic || options.loss == LinkLoss::softmax;
    return split_.train().has_times() && sharing_for(options) > 1 && is_softmax ? Noise::mixed
                                                                                : Noise::uniform;
  }

  void draw(std::size_t item, RandomKey key, std::span<NodeId> out) const {
    for (std::size_t i = 0; i < layout_.sharing; ++i) {
      const std::span<NodeId> own = out.subspan(i * seeds_per_link(), seeds_per_link());
      pairs_.draw(groups_.link_at(item, i), layout_.sharing == 1 ? key : key.derive(i), own);
      if (!groups_.has_periods()) continue;
      const detail::NodeRange sources = detail::nodes_like(split_.train(), own[0]);
      if (sources.has(own[1])) continue;
      own[0] = newcomers_.stand_in(own[0], sources, groups_.period_of(item),
                                   key.derive(layout_.sharing + i));
    }
  }

  /// Sources without features would send their targets only their embeddings. A model then learns
  /// by heart what follows each source's visit, and fails once the latest visitors are newcomers.
  std::vector<std::string> unread_relations() const {
    if (!groups_.has_periods() || !split_.is_by_time() || !dataset_->has_types()) return {};
    const GraphTypes& types = *split_.train().types();
    std::vector<std::string> names;
    for (const TypeId number : detail::LinkSplitAccess::relations(split_).predicted()) {
      const Relation& relation = types.relations()[number];
      if (relation.from != relation.to &&
          dataset_->schema().node_types[relation.from].shape.empty())
        names.push_back(types.name_of(relation));
    }
    return names;
  }

  bool add_rankings(const detail::RankingRequest& request, std::span<Evaluation> figures) const {
    return !ranker_.is_on() || ranker_.add(split_, request, figures);
  }

  void check_ranking(const detail::RankingRequest& request) const {
    if (ranker_.is_on()) ranker_.check(split_, request);
  }

  void check_model(Budget& budget, const detail::DataRecord& record, Split split) const {
    if (record.schema) detail::SplitRecord(*dataset_, split_).check(budget, *record.schema, split);
  }

  void start(detail::TaskSetup& setup) {
    if (pairs_.size() == 0) {
      detail::fail(dataset_->name(), ": no training edge joins two different nodes; ",
                   "leave some links to train on");
    }
    FitOptions& options = setup.options;
    options.batch_size = detail::ceil_div(options.batch_size, layout_.sharing);
    const std::size_t links = std::min(options.batch_size, items(Split::train)) * layout_.sharing;
    held_ =
        std::make_shared<Reservation>(setup.budget, "the lists of pairs",
                                      detail::LinkObjective::bytes_for(loss_kind_, layout_, links));
    loss_.emplace(loss_kind_, layout_, links);
    // A run that has compared its epochs without a ranking goes on doing so.
    const bool is_unranked = options.resume && options.resume->val && !options.resume->val->ranking;
    if (options.select == Metric::automatic && ranker_.is_on() && !is_unranked)
      options.select = selects_by_mrr() ? Metric::mrr : Metric::recall;
    record_split(setup);
  }

  /// A model that learns to predict whole periods is judged by that, unless the user gave
  /// candidates.
  bool selects_by_mrr() const {
    return has_candidates(Split::val) &&
           (!groups_.has_periods() || detail::LinkSplitAccess::has_given_val_candidates(split_));
  }

  void record_split(detail::TaskSetup& setup) const {
    detail::SplitRecord(*dataset_, split_).write(setup);
  }

  static void add_verdict(FitResult& result) { detail::add_link_verdict(result); }

  LinkSplit split_;
  std::shared_ptr<const Dataset> dataset_;
  detail::PairDraws pairs_;
  detail::LinkLayout layout_;
  detail::LinkGroups groups_;
  detail::Newcomers newcomers_;
  LinkLoss loss_kind_;
  bool hides_positives_;
  detail::LinkRanker ranker_;
  mutable std::optional<detail::LinkObjective> loss_;
  std::shared_ptr<Reservation> held_;  // For the lists in `loss_`.
};

/// As spec_for(task.dataset()). If the task predicts several relations, the model also has
/// DistMult's vectors.
inline ModelSpec spec_for(const LinkTask& task, const StackOptions& options = {}) {
  ModelSpec spec = spec_for(task.dataset(), options);
  if (task.predicts_several_relations())
    spec.head.relations = task.dataset().graph().types()->relations().size();
  return spec;
}

}  // namespace sagebrush
