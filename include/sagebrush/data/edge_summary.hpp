#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/listed_edges.hpp"

namespace sagebrush {

/// The labels and the splits of a dataset's edges. Edges are directed, so a reverse that import
/// added counts too.
struct EdgeSummary {
  std::optional<std::size_t> labelled{};   ///< Empty if the folder has no labels for edges.
  std::vector<std::string> class_names{};  ///< Empty if the labels are numbers.
  std::array<std::size_t, 3> splits{};     ///< Training, validation and test; 0 if none are given.
};

namespace detail {

/// Reads one of the folder's arrays in pieces, if it is there.
template <class T, class Visit>
void for_each_edge_value(const Dataset& dataset, const char* name, Visit visit) {
  const std::filesystem::path path = array_path(dataset.folder(), name);
  if (!is_present(path)) return;
  const Array array = open_npy_or_tensor(path);
  const std::size_t edges = dataset.graph().num_edges();
  if (array.size() != edges)
    fail(path, ": it has ", array.size(), " values for ", edges, " edges; give each edge one");
  std::vector<T> values;
  for (std::size_t first = 0; first < edges; first += values.size()) {
    values.resize(std::min<std::size_t>(edges - first, 1U << 16U));
    array.read(first, std::span(values));
    std::ranges::for_each(values, visit);
  }
}

}  // namespace detail

/// Streams the arrays of the dataset's folder. A dataset without a folder has none.
inline EdgeSummary summarize_edges(const Dataset& dataset) {
  if (dataset.folder().empty()) return {};
  EdgeSummary summary{.class_names = detail::edge_class_names(dataset)};
  detail::for_each_edge_value<float>(dataset, "edge_labels", [&](float label) {
    summary.labelled = summary.labelled.value_or(0) + (std::isnan(label) ? 0U : 1U);
  });
  detail::for_each_edge_value<std::uint8_t>(dataset, "edge_splits", [&](std::uint8_t split) {
    if (split >= summary.splits.size())
      detail::fail(dataset.name(), ": an edge has the split ", int{split}, "; give 0, 1 or 2");
    ++summary.splits.at(split);
  });
  return summary;
}

}  // namespace sagebrush
