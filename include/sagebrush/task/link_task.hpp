#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/sample/detail/pair_draws.hpp"
#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/pair_loss.hpp"

namespace sagebrush {

struct LinkTaskOptions {
  LinkSplitOptions split{};   ///< How many links are held out for validation and test.
  std::size_t negatives = 1;  ///< For each training link.
  Noise noise = Noise::uniform;
  /// If set, training is unsupervised: it pairs nodes with the ends of random walks.
  std::optional<Walks> walks{};
  /// Whether a batch's own links are left out of its messages, as held-out links always are.
  bool hide_positives = true;
};

/// Link prediction: the model's outputs are embeddings, and linked nodes should have a large dot
/// product. A training item is a link with its negatives. A held-out item is one pair of nodes.
///
/// The task keeps the dataset's features, but neither its whole graph nor its labels, so nothing
/// that trains on it can see a held-out link. Copies share the graph and the lists of links.
class LinkTask final {
 public:
  /// Holds out links at random.
  explicit LinkTask(const Dataset& dataset, const LinkTaskOptions& options = {})
      : LinkTask(dataset, LinkSplit(dataset.graph(), options.split), options) {}

  /// With a split of the dataset's graph that the caller has made.
  LinkTask(const Dataset& dataset, LinkSplit split, const LinkTaskOptions& options = {})
      : split_(std::move(split)),
        dataset_(std::make_shared<const Dataset>(detail::with_edge_rows(
            dataset.with_graph(split_.train()), training_rows(dataset.edge_features()),
            dataset.schema().edge_feature_names))),
        pairs_(split_.train(), {options.negatives, options.noise, options.walks},
               options.split.scratch),
        hides_positives_(options.hide_positives) {}

  /// The training graph and the features. Give this to samplers, and to infer().
  const Dataset& dataset() const { return *dataset_; }
  const LinkSplit& split() const { return split_; }
  static Task kind() { return Task::links; }
  bool hides_links() const { return hides_positives_; }

  std::size_t resident_bytes() const {
    return split_.resident_bytes() - split_.train().resident_bytes() + pairs_.resident_bytes();
  }

  std::size_t items(Split split) const {
    return split == Split::train ? pairs_.size() : 2 * held_out(split).positives.size();
  }
  std::size_t seeds_per_item(Split split) const {
    return split == Split::train ? pairs_.group() : 2;
  }

  void seeds(Split split, std::size_t item, RandomKey key, std::span<NodeId> out) const {
    if (split == Split::train) {
      pairs_.draw(item, key, out);
      return;
    }
    const HeldOutLinks& links = held_out(split);
    const Link link = (is_positive(item) ? links.positives : links.negatives)[item / 2];
    out[0] = link.from;
    out[1] = link.to;
  }

  /// See PairLoss.
  template <class Ctx>
  Loss<Ctx> loss(const Tensor<Ctx>& outputs, const TaskBatch& batch) const {
    const std::size_t links = batch.seeds.size() / pairs_.group();
    if (!loss_ || loss_->batch_size() < links) loss_.emplace(pairs_.group(), links);
    return (*loss_)(outputs, batch);
  }

  static void score(Rows<const double> outputs, Split /*split*/, std::size_t item,
                    MetricAccumulator& metrics) {
    metrics.add(std::inner_product(outputs[0].begin(), outputs[0].end(), outputs[1].begin(), 0.0),
                is_positive(item) ? 1.0F : 0.0F);
  }

 private:
  template <class Ctx, TrainingTask<Ctx> T>
  friend class detail::TaskAdapter;

  static constexpr bool loss_is_a_share = true;

  static bool is_positive(std::size_t item) { return item % 2 == 0; }
  const HeldOutLinks& held_out(Split split) const {
    return split == Split::val ? split_.val() : split_.test();
  }

  void check_model(Budget& budget, const detail::DataRecord& record, Split split) const {
    if (!record.schema || record.schema->link_split.empty()) return;
    if (!has_trained_on(record.schema->link_split, graph_checksum(budget), split)) return;
    detail::fail(dataset_->name(), ": the model was trained on another split of this graph, so it ",
                 "has seen these held-out links; give it the dataset, in the same order, and the ",
                 "split that it was trained with");
  }

  /// Whether a model with this Schema::link_split learned from the graph whose checksum is `graph`,
  /// and held out other links than `split`'s.
  bool has_trained_on(std::span<const std::uint64_t> trained, std::uint64_t graph,
                      Split split) const {
    return !trained.empty() && trained.front() == graph && items(split) != 0 &&
           std::find(trained.begin() + 1, trained.end(), checksum(held_out(split))) ==
               trained.end();
  }

  /// It goes by each node's number of links in the whole graph, so numbering the nodes in another
  /// order does not change it.
  std::uint64_t graph_checksum(Budget& budget) const {
    const Reservation held(budget, "the nodes' degrees", dataset_->num_nodes() * sizeof(NodeId));
    std::vector<NodeId> degrees(dataset_->num_nodes());
    const auto count = [&](NodeId a, NodeId b) {
      ++degrees[a];
      ++degrees[b];
    };
    detail::for_each_link(split_.train(), count);
    for (const Split split : {Split::val, Split::test}) {
      for (const Link link : held_out(split).positives) count(link.from, link.to);
    }
    std::uint64_t sum = 0;
    for (const NodeId degree : degrees) sum += RandomKey().bits(degree);
    return sum;
  }

  static std::uint64_t checksum(const HeldOutLinks& links) {
    std::uint64_t sum = 0;
    for (const Link link : links.positives)
      sum += RandomKey().bits(detail::link_key(link.from, link.to));
    return sum;
  }

  void start(detail::TaskSetup& setup) {
    if (pairs_.size() == 0) {
      detail::fail(dataset_->name(), ": no training edge joins two different nodes; ",
                   "leave some links to train on");
    }
    const std::size_t links = std::min(setup.options.batch_size, pairs_.size());
    held_ = std::make_shared<Reservation>(setup.budget, "the lists of pairs",
                                          PairLoss::bytes_for(pairs_.group(), links));
    loss_.emplace(pairs_.group(), links);
    const std::uint64_t graph = graph_checksum(setup.budget);
    setup.link_split = {graph, checksum(split_.val()), checksum(split_.test())};
    const std::optional<Schema>& before = setup.record.schema;
    if (before && (has_trained_on(before->link_split, graph, Split::val) ||
                   has_trained_on(before->link_split, graph, Split::test))) {
      setup.link_split.resize(1);  // No held-out links of this graph are fair any more.
      setup.warnings.emplace_back(
          "the model was trained on another split of this graph, so it has seen links that are now "
          "held out, and their ROC AUC is too high");
    }
  }

  /// Warns if the ROC AUC is within a standard error of what chance gives.
  static void add_verdict(FitResult& result) {
    const std::optional<Evaluation>& scores = result.test ? result.test : result.val;
    if (!scores || !scores->roc_auc || result.ending == Ending::interrupted) return;
    if (*scores->roc_auc > 0.5 + (1 / std::sqrt(3 * static_cast<double>(scores->nodes)))) return;
    result.warnings.push_back(detail::text(
        "the model ranks links little or no better than chance: ", result.test ? "test" : "val",
        " ROC AUC ", *scores->roc_auc, "; train for more --epochs, or try another --lr"));
  }

  /// The edge features, indexed by the training graph's edge ids.
  std::optional<AnyFeatureStore> training_rows(const std::optional<AnyFeatureStore>& all) const {
    const std::span<const EdgeId> removed = split_.removed_edges();
    if (!all) return std::nullopt;
    if (const std::size_t edges = split_.train().num_edges() + removed.size();
        all->size() != edges) {
      detail::fail(all->path(), ": it has ", all->size(),
                   " rows, but the graph that was split has ", edges, " edges; give each a row");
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

  LinkSplit split_;
  std::shared_ptr<const Dataset> dataset_;
  detail::PairDraws pairs_;
  bool hides_positives_;
  mutable std::optional<PairLoss> loss_;
  std::shared_ptr<Reservation> held_;  // For the lists in `loss_`.
};

}  // namespace sagebrush
