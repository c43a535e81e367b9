#pragma once

// TGraphX's two layouts: raw rows with .pt files, and its MemmapFeatureStore.

#include <filesystem>
#include <initializer_list>
#include <set>
#include <string>

#include "sagebrush/data/detail/raw_folder.hpp"
#include "sagebrush/import/folders/bare_csv.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/io/formats/document.hpp"

namespace sagebrush::detail {

inline constexpr const char* tgraphx_index_name = "feature_store_metadata.json";

inline FoundSources describe_raw_folder(const std::filesystem::path& folder) {
  const auto if_present = [&](const char* stem) {
    const std::filesystem::path path = array_path(folder, stem);
    return is_present(path) ? SourceFile{path} : SourceFile{};
  };
  return {.sources = {.edges = {array_path(folder, "edge_index")},
                      .features = {folder / raw_features_name},
                      .labels = if_present("labels"),
                      .train = if_present("train_idx"),
                      .val = if_present("val_idx"),
                      .test = if_present("test_idx"),
                      .edge_weights = if_present("edge_weight"),
                      .edge_features = if_present("edge_features")}};
}

/// The store's arrays have any names, so PyTorch Geometric's are looked for, and ours. An array may
/// also be a .pt file beside the store.
inline FoundSources describe_tgraphx_store(const std::filesystem::path& folder) {
  const Document index = read_json_object(Blob(folder / tgraphx_index_name));
  std::set<std::string> unused;
  for (const Document& entry : index.items) unused.insert(entry.key);
  const auto take = [&](std::initializer_list<const char*> names) -> SourceFile {
    for (const char* name : names) {
      // The index has absolute paths too, but they go stale when the folder moves.
      const std::filesystem::path npy = folder / text(name, ".npy");
      if (unused.erase(name) != 0 || is_present(npy)) return {npy};
      if (is_present(folder / text(name, ".pt"))) return {folder / text(name, ".pt")};
    }
    return {};
  };
  FoundSources found{.sources = {.edges = take({"edge_index"}),
                                 .features = take({"x", "features", "node_features"}),
                                 .labels = take({"y", "labels", "node_labels"}),
                                 .train = take({"train_idx", "train_mask"}),
                                 .val = take({"val_idx", "val_mask"}),
                                 .test = take({"test_idx", "test_mask"}),
                                 .edge_weights = take({"edge_weight"}),
                                 .edge_features = take({"edge_features", "edge_attr"})}};
  std::filesystem::path& features = found.sources.features.path;
  if (features.empty() && unused.size() == 1)
    features = folder / (unused.extract(unused.begin()).value() + ".npy");
  if (features.empty() || found.sources.edges.path.empty()) {
    fail(folder, ": this TGraphX store has no array called ",
         features.empty() ? "x, features or node_features" : "edge_index",
         "; add it, or name the files with --edges, --features and --labels");
  }
  found.notes.push_back(text("read as a TGraphX store, with the features in ",
                             printable(features.filename().native())));
  for (const std::string& name : unused)
    found.notes.push_back(text("left out the store's array '", printable(name), "'"));
  return found;
}

}  // namespace sagebrush::detail
