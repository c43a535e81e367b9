#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/data/detail/without_edges.hpp"
#include "sagebrush/graph/detail/link_edges.hpp"
#include "sagebrush/graph/links.hpp"
#include "sagebrush/infer/detail/top_k_pass.hpp"

namespace sagebrush::detail {

/// The body of predict_edges(). As in training, no edge between a pair's ends is among the messages
/// that predict it. Its arguments must outlive it, and both of its calls are collective.
class EdgePass {
 public:
  using Embed = FunctionRef<void(const Dataset&, std::span<const NodeId>, const InferOptions&,
                                 TopKPass::Sink)>;

  EdgePass(Budget& budget, const std::optional<Schema>& schema, const PairWeights& head,
           const Dataset& dataset, std::span<const Link> pairs, const InferOptions& options)
      : budget_(budget),
        head_(head),
        dataset_(dataset),
        pairs_(pairs),
        options_(options),
        held_(budget, "the pairs' outputs") {
    together(options.ranks, [&] {
      check();
      if (schema) find_relations(schema->labelled_relations);
      held_.resize(pairs.size() * head.meaning.outputs * sizeof(float));
      outputs_.resize(pairs.size() * head.meaning.outputs);
    });
  }

  void run(Embed embed, FunctionRef<void(Link, std::span<const float>)> on_pair) {
    if (pairs_.empty()) return;
    if (dataset_.graph().has_times()) {
      run_in_time(embed);
    } else {
      const std::size_t rounds = count_rounds();
      for (std::size_t round = 0; round < rounds; ++round) run_round(embed, round, rounds);
    }
    together(options_.ranks, [&] {
      for (std::size_t i = 0; i < pairs_.size(); ++i) on_pair(pairs_[i], outputs_of(i));
    });
  }

 private:
  void check() const {
    if (head_.meaning.outputs == 0)
      fail("predict_edges: the model has no outputs for edges; train it with --edge-labels");
    if (!options_.times.empty() && options_.times.size() != pairs_.size()) {
      fail("predict_edges: ", options_.times.size(), " times for ", pairs_.size(),
           " pairs; give one for each");
    }
    for (const Link pair : pairs_) {
      if (std::max(pair.from, pair.to) < dataset_.num_nodes()) continue;
      fail(dataset_.name(), ": there is no node ", id_text(std::max(pair.from, pair.to)),
           " among its ", dataset_.num_nodes(), "; ids count from 0");
    }
  }

  void find_relations(std::span<const std::string> names) {
    const GraphTypes* const types = dataset_.graph().types();
    if (types == nullptr || names.empty()) return;
    for (const Relation& relation : types->relations())
      is_labelled_.push_back(std::ranges::count(names, types->name_of(relation)) != 0);
    if (std::count(is_labelled_.begin(), is_labelled_.end(), true) == 0) is_labelled_.clear();
  }

  std::span<float> outputs_of(std::size_t pair) {
    return std::span(outputs_).subspan(pair * head_.meaning.outputs, head_.meaning.outputs);
  }

  void score(std::size_t pair, std::span<const float> from, std::span<const float> to) {
    std::ranges::transform(head_.edge_outputs<float>(from, to), outputs_of(pair).begin(),
                           [](double x) { return static_cast<float>(x); });
  }

  /// Unless the options say, it is that of the pair's first edge of a relation that has labels. An
  /// earlier edge of another relation is history, as it is in training.
  Time time_of(const Graph& graph, std::size_t pair) const {
    if (!options_.times.empty()) return options_.times[pair];
    if (options_.time) return *options_.time;
    Time first = after_everything;
    for_each_edge_between(graph, pairs_[pair], [&](EdgeId edge) {
      const Link ends = ends_of(graph, edge);
      if (!is_labelled_.empty() && !is_labelled_[graph.relation_of(edge, ends.from, ends.to)])
        return;
      if (const Time time = graph.edge_times()[edge]; time > -HUGE_VAL)
        first = std::min(first, time);
    });
    return first;
  }

  void run_in_time(Embed embed) {
    Reservation held(budget_, "the nodes' ids");
    std::unique_ptr<Dataset> dated;
    std::vector<NodeId> ends;
    std::vector<Time> times;
    together(options_.ranks, [&] {
      held.resize(2 * pairs_.size() * (sizeof(NodeId) + sizeof(Time)));
      dated = std::make_unique<Dataset>(
          dataset_.graph().edge_times().empty()
              ? without_edges(dataset_, with_link_times(dataset_.graph()), {})
              : dataset_);
      ends.reserve(2 * pairs_.size());
      times.reserve(2 * pairs_.size());
      for (std::size_t i = 0; i < pairs_.size(); ++i) {
        ends.insert(ends.end(), {pairs_[i].from, pairs_[i].to});
        times.insert(times.end(), 2, time_of(dated->graph(), i));
      }
    });
    InferOptions options = options_;
    options.time.reset();
    options.times = times;
    std::vector<float> from;  // With times, the rows come in order.
    embed(*dated, ends, options, [&](std::size_t index, const Layout&, std::span<const float> row) {
      if (index % 2 == 0) {
        from.assign(row.begin(), row.end());
      } else {
        score(index / 2, from, row);
      }
    });
  }

  /// So many that each hides about a tenth of the edges at most, as a test split does.
  std::size_t count_rounds() const {
    const Graph& graph = dataset_.graph();
    std::size_t edges = 0;
    together(options_.ranks, [&] {
      for (const Link pair : pairs_) for_each_edge_between(graph, pair, [&](EdgeId) { ++edges; });
    });
    return edges == 0 ? 1 : std::min<std::size_t>(ceil_div(10 * edges, graph.num_edges()), 10);
  }

  /// The dataset without the edges of these pairs. `held` gets what that keeps beside the copy.
  Dataset hiding(std::span<const std::size_t> pairs, Reservation& held) const {
    const Graph& graph = dataset_.graph();
    std::vector<EdgeId> removed;
    for (const std::size_t i : pairs)
      for_each_edge_between(graph, pairs_[i], [&](EdgeId edge) { removed.push_back(edge); });
    if (removed.empty()) return dataset_;
    std::sort(removed.begin(), removed.end());
    removed.erase(std::unique(removed.begin(), removed.end()), removed.end());
    held.resize(graph.resident_bytes());
    const Graph rest = graph_with_edges(graph, options_.storage.scratch, [&](EdgeId edge) {
      return !std::binary_search(removed.begin(), removed.end(), edge);
    });
    return without_edges(dataset_, rest, removed);
  }

  void run_round(Embed embed, std::size_t round, std::size_t rounds) {
    Reservation listed(budget_, "the nodes' ids");
    Reservation whole(budget_, "the graph, the labels and any features in memory");
    std::vector<std::size_t> own;
    std::unique_ptr<Dataset> rest;
    std::unique_ptr<NodeVectors> vectors;
    together(options_.ranks, [&] {
      std::vector<NodeId> ends;
      for (std::size_t i = 0; i < pairs_.size(); ++i) {
        if (RandomKey().below(link_key(pairs_[i].from, pairs_[i].to), rounds) != round) continue;
        own.push_back(i);
        ends.insert(ends.end(), {pairs_[i].from, pairs_[i].to});
      }
      listed.resize(std::span(own).size_bytes() + std::span(ends).size_bytes());
      rest = std::make_unique<Dataset>(hiding(own, whole));
      vectors =
          std::make_unique<NodeVectors>(budget_, dataset_.num_nodes(), std::span<const NodeRange>(),
                                        ends, options_.storage.scratch);
    });
    if (own.empty()) return;
    embed(*rest, vectors->nodes(), options_,
          [&](std::size_t index, const Layout&, std::span<const float> row) {
            vectors->set(index, row);
          });
    together(options_.ranks, [&] {
      std::vector<float> from(vectors->width());
      std::vector<float> to(vectors->width());
      for (const std::size_t i : own) {
        vectors->read(pairs_[i].from, from);
        vectors->read(pairs_[i].to, to);
        score(i, from, to);
      }
    });
  }

  Budget& budget_;
  const PairWeights& head_;
  const Dataset& dataset_;
  std::span<const Link> pairs_;
  const InferOptions& options_;
  Reservation held_;
  std::vector<float> outputs_;
  std::vector<bool> is_labelled_;  // For each relation. Empty: all are.
};

}  // namespace sagebrush::detail
