#pragma once

// Reads and checks the files of a dataset folder, for Dataset and for import.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/detail/labelled_items.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/io/detail/crc32.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

/// Nothing for a plain folder. Throws if this is no folder, or one that import did not finish.
inline std::optional<Manifest> read_manifest(const std::filesystem::path& folder) {
  if (has_manifest(folder)) return ManifestParser(File(folder / manifest_name)).parse();
  if (!is_present(folder / "edge_index.npy")) check_not_half_replaced(folder);
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) {
    fail(folder, ": this is not a folder; a dataset is a folder with features.npy, ",
         "edge_index.npy, labels.npy and train_idx.npy");
  }
  // Without the manifest, reordered or scaled rows would pass for plain ones.
  if (is_present(folder / positions_name) ||
      (is_present(folder / graph_name) && !is_present(folder / "edge_index.npy"))) {
    fail(folder, ": it has no valid ", manifest_name,
         ", so its import or its copy did not finish; import or copy it again");
  }
  return std::nullopt;
}

/// The file, if it is one whose bytes should be those that import wrote. Lists of names may be
/// edited. A file of another size was replaced on purpose, or else its own header shows that it
/// is cut short.
inline std::optional<File> open_if_as_imported(const std::filesystem::path& folder,
                                               const ListedFile& listed) {
  if (listed.name == class_names_name || listed.name == feature_names_name ||
      listed.name == edge_feature_names_name || !is_present(folder / listed.name)) {
    return std::nullopt;
  }
  File file(folder / listed.name);
  if (file.size() != listed.size) return std::nullopt;
  return file;
}

[[noreturn]] inline void fail_checksum(const std::filesystem::path& path) {
  fail(path, ": it does not match its checksum in ", manifest_name,
       ", so it was damaged or edited; copy or import the dataset again");
}

/// Checks those of the named files that the manifest lists against their checksums.
inline void check_checksums(const std::filesystem::path& folder, const Manifest& manifest,
                            std::initializer_list<std::string_view> names) {
  for (const ListedFile& listed : manifest.files) {
    if (std::find(names.begin(), names.end(), listed.name) == names.end()) continue;
    std::optional<File> file = open_if_as_imported(folder, listed);
    if (file && Crc32::of(Blob(std::move(*file))) != listed.crc)
      fail_checksum(folder / listed.name);
  }
}

inline bool is_list(const Extents& shape) {
  return shape.size() == 1 || (shape.size() == 2 && shape[1] == 1);
}

/// Whether `ids` has each number below `count` once.
inline bool is_permutation(std::span<const NodeId> ids, std::size_t count) {
  std::vector<bool> taken(count);
  for (const NodeId id : ids) {
    if (id >= count || taken[id]) return false;
    taken[id] = true;
  }
  return ids.size() == count;
}

/// A list of ids, or a mask with one entry for each node.
inline std::vector<NodeId> read_split(const Array& array, LabelledItems items) {
  const std::size_t nodes = items.count;
  const std::filesystem::path& path = array.path();
  if (!is_list(array.shape()))
    fail(path, ": the shape is ", shape_text(array.shape()), "; a split is one list of node ids");
  std::vector<NodeId> ids = array.read_all<NodeId>();
  const NodeId largest = ids.empty() ? 0 : *std::max_element(ids.begin(), ids.end());
  const bool is_mask =
      array.type().kind == NpyType::Kind::boolean || (ids.size() > 2 && largest <= 1);
  if (is_mask && ids.size() != nodes) {
    fail(path, ": a mask of ", ids.size(), " entries for ", nodes, " ", items.word(),
         "s; give one for each ", items.word(), ", or a list of ids");
  }
  if (is_mask) {
    std::vector<NodeId> chosen;
    chosen.reserve(nodes - static_cast<std::size_t>(std::count(ids.begin(), ids.end(), 0U)));
    for (NodeId node = 0; node < nodes; ++node) {
      if (ids[node] != 0) chosen.push_back(node);
    }
    return chosen;
  }
  if (!ids.empty() && largest >= nodes) {
    fail(path, ": it names ", items.word(), " ", largest, ", but there are ", items.counted(),
         "; ids count from 0");
  }
  return ids;
}

inline std::vector<NodeId> read_split(const std::filesystem::path& npy, std::size_t nodes) {
  return read_split(open_npy(Blob(npy)), nodes);
}

/// The row order and the scales of a prepared folder whose features have this shape.
inline RowEncoding read_encoding(const std::filesystem::path& folder, const Manifest& manifest,
                                 std::size_t nodes, std::size_t channels) {
  const auto refuse = [&](const char* name, const auto&... problem) {
    fail(folder / name, ": ", problem..., "; copy or import the dataset again");
  };
  if (nodes != manifest.nodes) {
    refuse("features.npy", "it has ", nodes, " rows, but the manifest says ", manifest.nodes);
  }
  RowEncoding encoding;
  if (manifest.order != NodeOrder::original) {
    encoding.positions = load_npy<NodeId>(folder / positions_name);
    if (encoding.positions.size() != nodes)
      refuse(positions_name, "it does not fit ", nodes, " rows");
    if (!is_permutation(encoding.positions, nodes))
      refuse(positions_name, "a position is repeated or past the last row");
  }
  if (manifest.scaled) {
    encoding.scales = load_npy<float>(folder / scales_name);
    const auto usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
    if (encoding.scales.size() != channels ||
        !std::all_of(encoding.scales.begin(), encoding.scales.end(), usable)) {
      refuse(scales_name, channels, " channels need a positive scale each");
    }
  }
  return encoding;
}

inline Graph open_prepared_graph(const std::filesystem::path& folder, const Manifest& manifest,
                                 std::size_t memory) {
  Graph graph = Graph::open(folder / graph_name, {.num_nodes = manifest.nodes, .memory = memory});
  if (graph.num_edges() != manifest.edges) {
    fail(folder / graph_name, ": it has ", graph.num_edges(), " edges, but the manifest says ",
         manifest.edges, "; copy or import the dataset again");
  }
  return graph;
}

}  // namespace sagebrush::detail
