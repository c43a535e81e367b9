#pragma once

// One file that holds a whole dataset: PyG's `Data.to_dict()`, TGraphX's `Graph.save`, or any other
// file of arrays that have the usual names.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/folders/hetero_data.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// No file if no array has a usual name for `part`. Unsettled if several do.
inline SourceFile bundled_part(const ArrayFile& file, std::string_view part) {
  const std::vector<std::string> names = usual_arrays(file, part);
  if (names.empty()) return {};
  if (names.size() == 1) return {file.path(), names[0]};
  return {.path = file.path(), .unsettled = several_candidates(file, part, names)};
}

/// A file of edges. If it has several arrays, those with the usual names are the other parts.
inline FoundSources describe_file(const std::filesystem::path& path,
                                  const std::filesystem::path& scratch) {
  FoundSources only_edges{.sources = {.edges = {path}}};
  const ArrayFile file(path, scratch);
  if (file.has("payload.triples")) {
    fail(path, ": this is a TGraphX KnowledgeGraph, whose edges have types; save its triples as a ",
         "table with the header head,relation,tail");
  }
  if (std::optional<FoundSources> typed = HeteroDataFile::describe(file)) return std::move(*typed);
  if (file.names().size() == 1) return only_edges;

  ImportSources sources{.edges = bundled_part(file, "edges"),
                        .features = bundled_part(file, "features"),
                        .labels = bundled_part(file, "labels"),
                        .train = bundled_part(file, "train"),
                        .val = bundled_part(file, "val"),
                        .test = bundled_part(file, "test"),
                        .edge_weights = bundled_part(file, "edge-weights"),
                        .edge_features = bundled_part(file, "edge-features"),
                        .graphs = bundled_part(file, "graphs")};
  if (sources.graphs.path.empty()) sources.graph_offsets = bundled_part(file, "graph-offsets");
  // A sparse matrix may have no name.
  sources.edges.path = path;
  // `class_names` goes only with labels that are found by their usual name.
  if (file.has("class_names")) sources.labels.array.clear();
  if (file.has("num_nodes")) {
    if (const Array count = file.open("num_nodes"); count.size() == 1)
      sources.nodes = count.read_all<std::uint64_t>()[0];
  }
  return {sources};
}

}  // namespace sagebrush::detail
