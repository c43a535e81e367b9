#pragma once

// Turns one path, of a folder or a file, into the files to import.

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sagebrush/import/folders/tu.hpp>
#include <set>
#include <string>
#include <system_error>

#include "sagebrush/import/detail/prepared_source.hpp"
#include "sagebrush/import/detail/table_reader.hpp"
#include "sagebrush/import/folders/array_bundle.hpp"
#include "sagebrush/import/folders/graphbolt.hpp"
#include "sagebrush/import/folders/ogb.hpp"
#include "sagebrush/import/folders/ogb_types.hpp"
#include "sagebrush/import/folders/tgraphx.hpp"

namespace sagebrush::detail {

/// A file of edges. GraphML and NetworkX's JSON have the nodes' attributes too.
inline FoundSources describe_table(const std::filesystem::path& path) {
  if (is_among(kind_of_file(path), {".nii", ".tif", ".tiff"}))
    fail(path, ": this is an image; to cut it into a graph, give it to --image, with --patch");
  FoundSources found{.sources = {.edges = {path}}};
  const Blob file(path);
  const std::string start = is_parquet(file) ? "" : start_of({file});
  if (is_graphml(start) || is_node_link(start)) found.sources.features = {path};
  return found;
}

/// A folder of our own: prepared, or plain with .npy and .pt files.
inline FoundSources describe_dataset_folder(const std::filesystem::path& folder) {
  check_has_no_types(folder);
  FoundSources found = describe_raw_folder(folder);
  ImportSources& sources = found.sources;
  const auto if_present = [&](const char* name) {
    return is_present(folder / name) ? SourceFile{folder / name} : SourceFile{};
  };
  sources.edge_values = {if_present(edge_times_name), if_present(edge_labels_name),
                         if_present(edge_splits_name)};
  sources.node_times = if_present(node_times_name);
  if (!is_raw_folder(folder))
    sources.features.path = is_present(folder / "features.npy") ? folder / "features.npy" : "";
  if (has_manifest(folder)) {
    sources.edges = {folder / graph_name};
    sources.features = {folder / "features.npy"};
    // A dataset that had no labels has an empty split, which should not hinder new labels.
    if (sources.val.path.empty() && sources.test.path.empty() &&
        open_npy(Blob(folder / "train_idx.npy")).size() == 0)
      sources.train = {};
    return found;
  }
  if (!sources.features.path.empty()) {
    const Extents shape = ArrayFile(sources.features.path).open().shape();
    if (!shape.empty()) sources.nodes = shape[0];
  }
  std::set<std::string> unused;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (is_among(kind_of_file(entry.path()), {".npy", ".npz", ".pt", ".csv"}))
      unused.insert(entry.path().filename());
  }
  for (const SourceFile* file : files_of(sources)) unused.erase(file->path.filename());
  if (!unused.empty())
    found.notes.push_back(text(folder, ": these files were not used: ", some_in_quotes(unused)));
  return found;
}

/// Nothing for a folder whose layout is not known.
inline std::optional<FoundSources> describe_source(const std::filesystem::path& path,
                                                   const std::filesystem::path& scratch) {
  if (!is_folder(path)) return is_array(path) ? describe_file(path, scratch) : describe_table(path);
  const auto has = [&](const char* name) { return is_present(path / name); };
  const bool is_plain =
      has("features.npy") && has("edge_index.npy") && has("labels.npy") && has("train_idx.npy");
  if (read_manifest(path) || is_plain || is_raw_folder(path)) return describe_dataset_folder(path);
  if (has(tgraphx_index_name)) return describe_tgraphx_store(path);
  if (std::optional<FoundSources> found = TuFolder::describe(path)) return found;
  if (has_ogb_types(path)) return OgbTypedFolder::describe(path);
  if (is_ogb_folder(path)) return describe_ogb_folder(path);
  if (is_graphbolt_folder(path)) return GraphBoltFolder(path).describe(scratch);
  if (has("edge_index.npy") || has("edge_index.pt")) return describe_dataset_folder(path);
  return std::nullopt;
}

[[noreturn]] inline void refuse_unknown_folder(const std::filesystem::path& folder) {
  fail(folder, ": this folder has no layout that import knows (edge_index.npy with features.npy, ",
       "TU's, OGB's, GraphBolt's or TGraphX's); name its files with --edges, --features and "
       "--labels. ",
       "For parts of one edge list, say --edges ", folder);
}

}  // namespace sagebrush::detail
