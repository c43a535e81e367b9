#pragma once

// The user's own words for a dataset's nodes and classes, which import keeps.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/data/dataset.hpp"

namespace sagebrush {
namespace detail {

/// Visits the lines of one of a prepared dataset's lists of names. Returns how many there were.
inline std::size_t for_each_name(const Dataset& dataset, const char* list,
                                 FunctionRef<void(std::string_view)> visit) {
  if (!dataset.is_prepared() || !is_present(dataset.folder() / list)) return 0;
  const File file(dataset.folder() / list);
  std::size_t count = 0;
  for (std::size_t at = 0, size = file.size(); at < size;) {
    const std::string piece = file.read_text(at, std::min(KiB(64), size - at));
    std::size_t start = 0;
    for (std::size_t end = 0; (end = piece.find('\n', start)) != std::string::npos; ++count) {
      visit(std::string_view(piece).substr(start, end - start));
      start = end + 1;
    }
    if (start == 0) fail(file.path(), ": a line does not end; copy or import the dataset again");
    at += start;
  }
  return count;
}

/// Visits each node's id, in order, and holds none.
inline void for_each_node_id(const Dataset& dataset, FunctionRef<void(std::string_view)> visit) {
  const std::size_t nodes = dataset.features().size();
  const std::size_t count = for_each_name(dataset, node_ids_name, [](std::string_view) {});
  if (count == nodes) {
    for_each_name(dataset, node_ids_name, visit);
  } else if (!dataset.is_prepared() || !is_present(dataset.folder() / node_ids_name)) {
    for (std::size_t node = 0; node < nodes; ++node) visit(std::to_string(node));
  } else {
    fail(dataset.folder() / node_ids_name, ": it has ", count, " ids for ", nodes,
         " nodes; copy or import the dataset again");
  }
}

}  // namespace detail

/// Each node's id in the files that it was imported from, or else its number.
inline std::vector<std::string> node_ids(const Dataset& dataset) {
  std::vector<std::string> ids;
  detail::for_each_node_id(dataset, [&](std::string_view id) { ids.emplace_back(id); });
  return ids;
}

/// The name of each class. Empty if the labels were class numbers.
inline std::vector<std::string> class_names(const Dataset& dataset) {
  std::vector<std::string> names;
  detail::for_each_name(dataset, detail::class_names_name,
                        [&](std::string_view name) { names.emplace_back(name); });
  return names;
}

}  // namespace sagebrush
