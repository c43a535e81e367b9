#pragma once

// The user's own words for a dataset's nodes and classes, which import keeps.

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/dataset.hpp"

namespace sagebrush {
namespace detail {

/// Whether the nodes have ids other than their numbers.
inline bool has_node_ids(const Dataset& dataset) {
  return dataset.is_prepared() && is_present(dataset.folder() / node_ids_name);
}

/// Visits each node's id, in order, and holds none.
inline void for_each_node_id(const Dataset& dataset, FunctionRef<void(std::string_view)> visit) {
  const std::size_t nodes = dataset.num_nodes();
  const std::filesystem::path list = dataset.folder() / node_ids_name;
  if (!has_node_ids(dataset)) {
    for (std::size_t node = 0; node < nodes; ++node) visit(std::to_string(node));
    return;
  }
  if (const std::size_t count = for_each_name(list, [](std::string_view) {}); count != nodes)
    fail(list, ": it has ", count, " ids for ", nodes, " nodes; copy or import the dataset again");
  if (const auto manifest = read_manifest(dataset.folder()))
    check_checksums(dataset.folder(), *manifest, {node_ids_name});
  for_each_name(list, visit);
}

}  // namespace detail

/// Each node's id in the files that it was imported from, or else its number.
inline std::vector<std::string> node_ids(const Dataset& dataset) {
  std::vector<std::string> ids;
  detail::for_each_node_id(dataset, [&](std::string_view id) { ids.emplace_back(id); });
  return ids;
}

/// The name of each class. Empty if the labels were class numbers or targets.
inline std::vector<std::string> class_names(const Dataset& dataset) {
  const Schema& schema = dataset.schema();
  return schema.task == Task::multiclass ? schema.class_names : std::vector<std::string>();
}

}  // namespace sagebrush
