#pragma once

// What fit() and evaluate() need of a task whose graph has times.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/detail/row_sample.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/sample/temporal_sampler.hpp"
#include "sagebrush/task/detail/any_task.hpp"

namespace sagebrush::detail {

/// Throws unless time alone keeps the task's answers out of its messages.
inline void check_timed_task(const AnyTask& task) {
  const Dataset& dataset = task.dataset();
  if (!task.has_times()) {
    fail(dataset.name(), ": its graph has times, but the task does not say when its items happen; ",
         "give it `Time time(Split, std::size_t item) const`");
  }
  if (task.kind() == Task::links && dataset.graph().edge_times().empty()) {
    fail(dataset.name(),
         ": only its nodes have times, which cannot hide a link from its own ends; ",
         "give the edges times too");
  }
}

/// Throws if seeds at `time` would see any of the split's items.
inline void check_time_hides(const AnyTask& task, Split split, std::optional<Time> time) {
  if (!time || !task.dataset().graph().has_times()) return;
  Time first = after_everything;
  for (std::size_t item = 0; item < task.items(split); ++item)
    first = std::min(first, task.time(split, item));
  if (*time <= first) return;
  fail("evaluate: the time ", *time, " is after the split's first item, at ", first,
       ", so the model would see what it is to predict; give no time, or none later than that");
}

/// The TemporalSampler that stands in for `given` on a dataset with times. A plain NeighborSampler
/// takes the strategy that the model was `trained` with, if any. The `unread` relations get fanouts
/// of 0, unless `given` has others for them.
[[gnu::cold]] inline AnySampler temporal_sampler_for(const Dataset& dataset,
                                                     const AnySampler& given,
                                                     const std::optional<Schema>& trained,
                                                     std::span<const std::string> unread) {
  const Graph& graph = dataset.graph();
  TemporalSamplerOptions options;
  if (given.temporal() != nullptr) {
    options = *given.temporal();
  } else if (const NeighborSampler* const plain = given.neighbor_sampler();
             plain != nullptr && plain->is_plain()) {
    options.fanouts = plain->fanouts();
    options.relation_fanouts = plain->relation_fanouts();
    if (trained && trained->temporal) options.strategy = trained->temporal->strategy;
  } else {
    fail(dataset.name(), ": its graph has times, and this sampler would read the future; use a ",
         "TemporalSampler or a NeighborSampler, on the CPU, with no replacement, importance ",
         "or fanout rule");
  }
  if (const std::optional<Expansion> draws = given.expansion(1);
      draws && draws->graph.num_edges() != graph.num_edges())
    fail(dataset.name(), ": the sampler is of another graph; make it on task.dataset().graph()");
  for (const std::string& relation : unread)
    options.relation_fanouts.emplace(relation, std::vector<int>(options.fanouts.size()));
  return TemporalSampler(graph, options);
}

/// What existed while a task's training items happened.
class TrainingPast {
 public:
  /// The task's graph must have times.
  explicit TrainingPast(const AnyTask& task) : graph_(task.dataset().graph()) {
    check_timed_task(task);
    for (std::size_t item = 0; item < task.items(Split::train); ++item)
      end_ = std::max(end_, task.time(Split::train, item));
  }

  bool has(NodeId node) const {
    return node >= graph_.node_times().size() || graph_.node_times()[node] <= end_;
  }

  /// Calls `visit(edge, source, destination)` for each edge that a training item could have read.
  void for_each_edge(FunctionRef<void(EdgeId, NodeId, NodeId)> visit) const {
    const std::span<const Time> times = graph_.edge_times();
    EdgeCursor cursor(graph_);
    for (NodeId node = 0; node < graph_.num_nodes(); ++node) {
      if (!has(node)) continue;
      const EdgeRange edges = cursor.in_edges(node);
      EdgeId edge = edges.first;
      cursor.for_each_source(edges, [&](NodeId source) {
        if (has(source) && (times.empty() || times[edge] < end_)) visit(edge, source, node);
        ++edge;
      });
    }
  }

  /// Up to `most` of those edges, evenly spaced.
  std::vector<std::size_t> some_edges(std::size_t most) const {
    return some(most, [&](FunctionRef<void(std::size_t)> take) {
      for_each_edge([&](EdgeId edge, NodeId, NodeId) { take(edge); });
    });
  }

  /// The same of the nodes from `first` up to `end`.
  std::vector<std::size_t> some_nodes(std::size_t first, std::size_t end, std::size_t most) const {
    return some(most, [&](FunctionRef<void(std::size_t)> take) {
      for (std::size_t node = first; node < end; ++node) {
        if (has(static_cast<NodeId>(node))) take(node);
      }
    });
  }

 private:
  static std::vector<std::size_t> some(std::size_t most,
                                       FunctionRef<void(FunctionRef<void(std::size_t)>)> list) {
    std::size_t count = 0;
    list([&](std::size_t) { ++count; });
    std::vector<std::size_t> picks = evenly_spaced(count, most);
    auto next = picks.begin();
    count = 0;
    list([&](std::size_t id) {
      if (next != picks.end() && *next == count) *next++ = id;
      ++count;
    });
    return picks;
  }

  Graph graph_;
  Time end_ = -HUGE_VAL;  // The last training item's.
};

/// The test nodes that are no training nodes, and had no edge before the last of those.
/// Empty unless the graph has times and the items are nodes.
inline std::optional<std::size_t> count_unseen_test_nodes(const AnyTask& task) {
  const Dataset& dataset = task.dataset();
  if (!dataset.graph().has_times() || !task.nodes(Split::test)) return std::nullopt;
  std::vector<bool> is_seen(dataset.num_nodes());
  for (const NodeId node : dataset.train()) is_seen[node] = true;
  TrainingPast(task).for_each_edge(
      [&](EdgeId, NodeId from, NodeId to) { is_seen[from] = is_seen[to] = true; });
  return static_cast<std::size_t>(
      std::ranges::count_if(dataset.test(), [&](NodeId node) { return !is_seen[node]; }));
}

}  // namespace sagebrush::detail
