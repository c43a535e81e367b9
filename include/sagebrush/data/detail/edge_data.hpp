#pragma once

// A dataset's optional edge weights, edge features and times. The edges' rows follow the user's
// edge list.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/detail/raw_folder.hpp"
#include "sagebrush/graph/edge_rows.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

inline bool has_edge_data(const std::filesystem::path& folder) {
  return is_present(array_path(folder, "edge_weight")) ||
         is_present(array_path(folder, "edge_features")) ||
         is_present(array_path(folder, "edge_times"));
}

/// For each edge id, its row in those files. A prepared folder has no edge list, and keeps these.
inline std::vector<NodeId> read_edge_rows(const std::filesystem::path& folder, bool prepared,
                                          const Graph& graph) {
  if (!prepared) {
    const EdgeIndex list(open_npy_or_tensor(array_path(folder, "edge_index")));
    return edge_rows(graph, list.path().native(), list.size(),
                     [&](EdgeChunkVisitor visit) { list.scan(visit); });
  }
  std::vector<NodeId> rows = load_npy<NodeId>(folder / edge_rows_name);
  if (!is_permutation(rows, graph.num_edges())) {
    fail(folder / edge_rows_name, ": it does not list each of ", graph.num_edges(),
         " edges once; copy or import the dataset again");
  }
  return rows;
}

/// A tensor may have any strides and alignment, so its rows are copied to a file in `scratch`.
[[gnu::cold]] inline AnyFeatureStore open_edge_features(const std::filesystem::path& path,
                                                        const std::filesystem::path& scratch) {
  if (path.extension() != ".pt") return AnyFeatureStore::open(path);
  const Array tensor = open_npy_or_tensor(path);
  RowFormat format =
      RowFormat::of(path, tensor.type().dtype().value_or(DType::float32), tensor.shape());
  File copy = scratch_file(scratch);
  const std::size_t element = size_of(format.dtype);
  std::vector<std::byte> piece;
  for (std::size_t first = 0; first < tensor.size(); first += piece.size() / element) {
    const std::size_t count = std::min(tensor.size() - first, KiB(64));
    piece.resize(count * element);
    if (tensor.type().dtype()) {
      tensor.read_stored(first, piece);
    } else {
      tensor.read(first, std::span(reinterpret_cast<float*>(piece.data()), count));
    }
    copy.write(first * element, piece);
  }
  return StoreAccess::open(std::move(copy), std::move(format));
}

/// `what` is "edge" or "node".
[[gnu::cold]] inline std::vector<Time> read_times(const std::filesystem::path& path,
                                                  std::size_t count, const char* what) {
  const Array reader = open_npy_or_tensor(path);
  if (!is_list(reader.shape()) || reader.shape()[0] != count) {
    fail(path, ": the shape is ", shape_text(reader.shape()), ", but there are ", count, " ", what,
         "s; give each one time");
  }
  std::vector<Time> times = reader.read_all<Time>();
  for (std::size_t i = 0; i < count; ++i) {
    if (times[i] < after_everything) continue;
    fail(path, ": ", what, " ", i, " has the time ", times[i],
         "; give a number, or minus infinity for one that was always there");
  }
  return times;
}

/// Gives `graph` its weights and times, and returns the features by edge id.
inline std::optional<AnyFeatureStore> open_edge_data(const std::filesystem::path& folder,
                                                     bool prepared,
                                                     const std::filesystem::path& scratch,
                                                     Graph& graph) {
  if (const std::filesystem::path path = array_path(folder, "node_times"); is_present(path))
    graph = graph.with_node_times(read_times(path, graph.num_nodes(), "node"));
  if (!has_edge_data(folder)) return std::nullopt;
  std::vector<NodeId> rows = read_edge_rows(folder, prepared, graph);

  if (const std::filesystem::path path = array_path(folder, "edge_times"); is_present(path)) {
    const std::vector<Time> listed = read_times(path, rows.size(), "edge");
    std::vector<Time> times(rows.size());
    for (std::size_t edge = 0; edge < rows.size(); ++edge) times[edge] = listed[rows[edge]];
    graph = graph.with_edge_times(std::move(times));
  }

  if (const std::filesystem::path path = array_path(folder, "edge_weight"); is_present(path)) {
    const Array reader = open_npy_or_tensor(path);
    if (!is_list(reader.shape()) || reader.shape()[0] != rows.size()) {
      fail(path, ": the shape is ", shape_text(reader.shape()), ", but there are ", rows.size(),
           " edges; give each one weight");
    }
    const std::vector<float> listed = reader.read_all<float>();
    std::vector<float> weights(rows.size());
    for (std::size_t edge = 0; edge < rows.size(); ++edge) {
      weights[edge] = listed[rows[edge]];
      if (!std::isfinite(weights[edge]))
        fail(path, ": edge ", rows[edge], " has the weight ", weights[edge],
             "; give finite weights");
    }
    graph = graph.with_weights(std::move(weights));
  }

  const std::filesystem::path path = array_path(folder, "edge_features");
  if (!is_present(path)) return std::nullopt;
  const AnyFeatureStore store = open_edge_features(path, scratch);
  if (store.size() != rows.size()) {
    fail(path, ": it has ", store.size(), " rows, but there are ", rows.size(),
         " edges; give each a row");
  }
  return store.decoded({.positions = std::move(rows)});
}

}  // namespace sagebrush::detail
