#pragma once

// The user's own words for a dataset's nodes and classes, which import keeps.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/dataset.hpp"

namespace sagebrush {
namespace detail {

/// The user's ids of a dataset's nodes, or of its graphs.
class IdList {
 public:
  static IdList of_nodes(const Dataset& dataset) { return {dataset, dataset.num_nodes()}; }
  /// Of the graphs if it is a set, and otherwise of the nodes.
  static IdList of_items(const Dataset& dataset) { return {dataset, items_of(dataset)}; }

  /// Whether they are other than the numbers.
  bool is_stored() const { return dataset_.is_prepared() && is_present(path()); }

  /// Visits each id, in order, and holds none.
  void for_each(FunctionRef<void(std::string_view)> visit) const {
    if (!is_stored()) {
      for (std::size_t i = 0; i < items_.count; ++i) visit(std::to_string(i));
      return;
    }
    if (const std::size_t count = for_each_name(path(), [](std::string_view) {});
        count != items_.count) {
      fail(path(), ": it has ", count, " ids for ", items_.count, " ", items_.word(),
           "s; copy or import the dataset again");
    }
    if (const auto manifest = read_manifest(dataset_.folder()))
      check_checksums(dataset_.folder(), *manifest, {name()});
    for_each_name(path(), visit);
  }

  std::vector<std::string> all() const {
    std::vector<std::string> ids;
    for_each([&](std::string_view id) { ids.emplace_back(id); });
    return ids;
  }

 private:
  IdList(const Dataset& dataset, LabelledItems items) : dataset_(dataset), items_(items) {}

  const char* name() const { return items_.are_graphs ? graph_ids_name : node_ids_name; }
  std::filesystem::path path() const { return dataset_.folder() / name(); }

  const Dataset& dataset_;
  LabelledItems items_;
};

}  // namespace detail

/// Each node's id in the files that it was imported from, or else its number.
inline std::vector<std::string> node_ids(const Dataset& dataset) {
  return detail::IdList::of_nodes(dataset).all();
}

/// The same for the graphs of a set. Empty for any other dataset.
inline std::vector<std::string> graph_ids(const Dataset& dataset) {
  if (dataset.num_graphs() == 0) return {};
  return detail::IdList::of_items(dataset).all();
}

/// The nodes of the named types, in rising order.
inline std::vector<NodeId> nodes_of_types(const Graph& graph, std::span<const std::string> names) {
  std::vector<NodeId> nodes;
  for (const std::string& name : names) {
    if (graph.types() == nullptr ||
        std::ranges::count(graph.types()->node_types(), name, &NodeType::name) == 0)
      detail::fail("the graph has no node type '", printable(name), "'; name one of its own");
  }
  for (std::size_t i = 0; !names.empty() && i < graph.types()->node_types().size(); ++i) {
    const NodeType& type = graph.types()->node_types()[i];
    if (std::ranges::count(names, type.name) == 0) continue;
    nodes.resize(nodes.size() + type.count);
    const std::span<NodeId> own = std::span(nodes).last(type.count);
    std::iota(own.begin(), own.end(), graph.types()->first(i));
  }
  return nodes;
}

/// The name of each class. Empty if the labels were class numbers or targets.
inline std::vector<std::string> class_names(const Dataset& dataset) {
  const Schema& schema = dataset.schema();
  return schema.task == Task::multiclass ? schema.class_names : std::vector<std::string>();
}

}  // namespace sagebrush
