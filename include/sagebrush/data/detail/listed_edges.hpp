#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/edge_data.hpp"
#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/graph/link_split.hpp"

namespace sagebrush::detail {

/// The values of an array that has one for each row of the edge list, by edge id.
template <class T>
std::vector<T> read_by_edge(const std::filesystem::path& path, std::span<const NodeId> rows) {
  const Array reader = open_npy_or_tensor(path);
  if (!is_list(reader.shape()) || reader.shape()[0] != rows.size()) {
    fail(path, ": the shape is ", shape_text(reader.shape()), ", but there are ", rows.size(),
         " edges; give each one value");
  }
  const std::vector<T> listed = reader.read_all<T>();
  std::vector<T> values(rows.size());
  for (std::size_t edge = 0; edge < rows.size(); ++edge) values[edge] = listed[rows[edge]];
  return values;
}

/// What a dataset's folder says of its edges. It says nothing of a graph that has replaced its own.
[[gnu::cold]] inline ListedEdges listed_edges(const Dataset& dataset, bool with_labels = false) {
  const std::filesystem::path& folder = dataset.folder();
  if (!has_folder_graph(dataset)) return {};
  const std::filesystem::path splits = array_path(folder, "edge_splits");
  const std::filesystem::path labels = array_path(folder, "edge_labels");
  with_labels = with_labels && is_present(labels);
  if (!with_labels && !is_present(splits) && !is_present(array_path(folder, "edge_times")))
    return {};
  ListedEdges listed{.rows = read_edge_rows(folder, dataset.is_prepared(), dataset.graph())};
  if (is_present(splits)) listed.splits = read_by_edge<std::uint8_t>(splits, listed.rows);
  if (with_labels) listed.labels = read_by_edge<float>(labels, listed.rows);
  return listed;
}

/// Empty if the edges' labels are numbers.
inline std::vector<std::string> edge_class_names(const Dataset& dataset) {
  if (dataset.folder().empty()) return {};
  return read_names(dataset.folder() / "edge_class_names.txt");
}

/// 0 for no names.
inline std::uint64_t names_checksum(std::span<const std::string> names) {
  std::uint64_t sum = 0;
  for (const std::string& name : names) {
    for (const char c : name + '\n')
      sum = RandomKey().derive(sum).bits(static_cast<unsigned char>(c));
  }
  return sum >> 32U;
}

}  // namespace sagebrush::detail
