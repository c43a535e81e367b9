#pragma once

// TGraphX's two folders: raw rows with .pt files, and its MemmapFeatureStore.

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/data/detail/raw_folder.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/io/formats/json_object.hpp"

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
                      .edge_features = if_present("edge_features"),
                      .graph_offsets = if_present("graph_offsets")}};
}

/// The store's arrays have any names, so the usual ones are looked for. An array may also be a .pt
/// file beside the store.
inline FoundSources describe_tgraphx_store(const std::filesystem::path& folder) {
  const auto index = read_json_object(Blob(folder / tgraphx_index_name));
  if (!index)
    fail(folder / tgraphx_index_name, ": this is not a JSON object; save the store again");
  std::set<std::string> unused;
  for (const JsonMember& entry : *index) unused.insert(entry.key);
  const auto take = [&](std::string_view part) -> SourceFile {
    std::vector<std::string> files;
    for (const std::string& name : usual_names(part)) {
      // The index has absolute paths too, but they go stale when the folder moves.
      if (unused.erase(name) != 0 || is_present(folder / (name + ".npy"))) {
        files.push_back(name + ".npy");
      } else if (is_present(folder / (name + ".pt"))) {
        files.push_back(name + ".pt");
      }
    }
    if (files.empty()) return {};
    if (files.size() == 1) return {folder / files[0]};
    return {.unsettled = text(folder, ": ", some_in_quotes(files), " could each be meant for --",
                              part, "; name one, as in --", part, " ", folder / files[0])};
  };
  FoundSources found{.sources = {.edges = take("edges"),
                                 .features = take("features"),
                                 .labels = take("labels"),
                                 .train = take("train"),
                                 .val = take("val"),
                                 .test = take("test"),
                                 .edge_weights = take("edge-weights"),
                                 .edge_features = take("edge-features")}};
  const auto is_missing = [](const SourceFile& file) {
    return file.path.empty() && file.unsettled.empty();
  };
  const auto require = [&](SourceFile& file, std::string_view names, std::string_view flag) {
    if (!is_missing(file)) return;
    file.unsettled = text(folder, ": this TGraphX store has no array called ", names,
                          "; add it, or name its file with ", flag);
  };
  SourceFile& features = found.sources.features;
  if (is_missing(features) && unused.size() == 1)
    features.path = folder / (unused.extract(unused.begin()).value() + ".npy");
  require(features, "x, features or node_features", "--features");
  require(found.sources.edges, "edge_index", "--edges");

  const std::string name = printable(features.path.filename().native());
  found.notes.push_back(
      text("read as a TGraphX store", name.empty() ? "" : ", with the features in ", name));
  for (const std::string& array : unused)
    found.notes.push_back(text("left out the store's array '", printable(array), "'"));
  return found;
}

}  // namespace sagebrush::detail
