#pragma once

// Checks the arguments of Dataset::from().

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset_options.hpp"
#include "sagebrush/data/detail/dataset_parts.hpp"
#include "sagebrush/data/detail/graph_offsets.hpp"
#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/data/detail/time_split.hpp"
#include "sagebrush/data/detail/typed_parts.hpp"
#include "sagebrush/data/supervision.hpp"
#include "sagebrush/store/no_features.hpp"

namespace sagebrush::detail {

/// Throws unless every node has a row, and every edge too if there are edge features.
inline void check_graph_fits(const Graph& graph, const AnySource& source,
                             const std::optional<AnyFeatureStore>& edge_features) {
  if (source.size() < graph.num_nodes()) {
    fail(source.name(), ": it has ", source.size(), " rows, but the graph has ", graph.num_nodes(),
         " nodes; give each a row");
  }
  if (edge_features && edge_features->size() != graph.num_edges()) {
    fail(edge_features->path(), ": it has ", edge_features->size(), " rows, but there are ",
         graph.num_edges(), " edges; give each a row");
  }
}

inline NodeLabels given_labels(const std::string& name, LabelledItems items, Supervision& given) {
  const std::size_t nodes = items.count;
  if (given.task == Task::links)
    fail(name, ": links need no supervision; leave it out, and train on a LinkTask");
  if (!given.labels.empty() && !given.targets.empty())
    fail(name, ": it is given both labels and targets; give one of them");
  if (!given.targets.empty()) {
    if (given.targets.size() % nodes != 0) {
      fail(name, ": there are ", given.targets.size(), " targets for ", items.counted(),
           "; give each ", items.word(), " a row of targets, with NaN for what is missing");
    }
    const std::size_t width = given.targets.size() / nodes;
    return NodeLabels::of_targets(name, std::move(given.targets), width, given.task);
  }
  if (given.labels.empty()) {
    NodeLabels none(nodes);
    none.task = given.task.value_or(Task::multiclass);
    return none;
  }
  if (given.labels.size() != nodes) {
    fail(name, ": there are ", given.labels.size(), " labels for ", items.counted(), "; give each ",
         items.word(), " one class number, or -1 for none");
  }
  if (given.task && given.task != Task::multiclass) {
    fail(name, ": its task is ", name_of(*given.task),
         ", but labels are class numbers; give targets in their place");
  }
  return NodeLabels::of_classes(std::move(given.labels));
}

/// Names may add classes that no node has, but not columns of targets.
inline void name_outputs(const std::string& name, std::size_t names, NodeLabels& truth) {
  if (names == 0) return;
  if (names < truth.classes || (!truth.targets.empty() && names != truth.classes)) {
    fail(name, ": there are ", names, " names for ", truth.classes,
         truth.targets.empty() ? " classes" : " columns of targets", "; give each one, or none");
  }
  truth.classes = names;
}

inline SplitLists given_splits(const std::string& name, const NodeLabels& truth,
                               LabelledItems items, Splits given, const Graph& graph) {
  if (given.train.empty() && given.val.empty() && given.test.empty())
    return time_split(truth.labels, graph);
  SplitLists splits = {std::move(given.train), std::move(given.val), std::move(given.test)};
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const auto largest = std::max_element(splits[i].begin(), splits[i].end());
    if (largest == splits[i].end() || *largest < truth.labels.size()) continue;
    fail(name, ": ", split_words.at(i), " names ", items.word(), " ", id_text(*largest),
         ", but there are ", items.counted(), "; ids count from 0");
  }
  return splits;
}

[[gnu::cold]] inline DatasetParts given_parts(Graph graph, AnySource source,
                                              Supervision supervision, Splits splits,
                                              DatasetExtras extras) {
  const std::string& name = extras.name;
  if (source.typed() != nullptr &&
      (!extras.feature_names.empty() || !extras.graph_offsets.empty())) {
    fail(name, ": it has node types, so it cannot be a set of graphs, and the names of its ",
         "columns go with each type's features; leave both out of its extras");
  }
  const std::size_t nodes = source.size();
  if (nodes == 0 || nodes > no_node || source.row_size() == 0) {
    fail(source.name(), ": it has ", nodes, " rows of ", source.row_size(), " values; give 1 to ",
         no_node, " rows that are not empty, or NoFeatures");
  }
  check_graph_fits(graph, source, extras.edge_features);
  const bool is_labelled = !supervision.labels.empty() || !supervision.targets.empty();
  if (is_labelled && graph.num_nodes() < nodes && !GraphAccess::count_is_inferred(graph)) {
    fail(name, ": the graph has ", graph.num_nodes(), " nodes, but there are ", nodes,
         " rows of features; make the graph with num_nodes = ", nodes);
  }
  if (const std::size_t count = extras.feature_names.size();
      count != 0 && count != source.row_size()) {
    fail(name, ": there are ", count, " names for ", source.row_size(),
         " columns of features; give each one, or none");
  }
  std::vector<NodeId>& offsets = extras.graph_offsets;
  if (!offsets.empty()) {
    check_graph_offsets(name, offsets, nodes);
    check_graphs_are_apart(name, offsets, graph);
    if (source.is_blank()) source = NoFeatures::ones(nodes);
  }
  const LabelledItems items{offsets.empty() ? nodes : offsets.size() - 1, !offsets.empty()};
  NodeLabels truth = given_labels(name, items, supervision);
  check_class_numbers(name, truth.labels);
  name_outputs(name, supervision.names.size(), truth);
  SplitLists lists = given_splits(name, truth, items, std::move(splits), graph);
  Schema schema{.feature_names = std::move(extras.feature_names),
                .task = truth.task,
                .outputs = truth.classes,
                .class_names = std::move(supervision.names)};
  if (source.typed() != nullptr) schema.node_types = type_schemas(*source.typed());
  if (!is_labelled) truth.classes = 0;
  return {
      std::move(extras.name), std::move(graph), std::move(source), std::move(extras.edge_features),
      std::move(truth),       std::move(lists), std::move(schema), {},
      std::move(offsets)};
}

[[gnu::cold]] inline DatasetParts given_parts(const Graph& graph,
                                              std::vector<TypeFeatures> features,
                                              Supervision supervision, Splits splits,
                                              DatasetExtras extras) {
  Schema typed;
  const TypedRows rows = typed_rows(extras.name, graph, std::move(features), typed);
  DatasetParts parts =
      given_parts(graph, rows, std::move(supervision), std::move(splits), std::move(extras));
  parts.schema.node_types = std::move(typed.node_types);
  return parts;
}

}  // namespace sagebrush::detail
