#pragma once

// Turns one path, of a folder or a file, into the files to import.

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "sagebrush/import/detail/intake.hpp"
#include "sagebrush/import/folders/array_bundle.hpp"
#include "sagebrush/import/folders/recognise.hpp"

namespace sagebrush::detail {

/// Nothing for a prepared folder, or a folder that is not known. A whole plain folder of .npy files
/// needs no reading, and is described only if `always`.
inline std::optional<FoundSources> describe_source(const std::filesystem::path& path,
                                                   const std::filesystem::path& scratch,
                                                   bool always) {
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored))
    return describe_file(path, scratch);
  if (std::optional<FoundSources> known = recognise_folder(path, scratch)) return known;
  const auto has = [&](const char* name) { return is_present(path / name); };
  const auto is_tensor = [&](const char* stem) {
    return array_path(path, stem).extension() == ".pt";
  };
  constexpr std::array stems = {"edge_index", "val_idx", "test_idx", "edge_weight",
                                "edge_features"};
  const bool is_whole = has("features.npy") && has("labels.npy") && has("train_idx.npy") &&
                        std::none_of(stems.begin(), stems.end(), is_tensor);
  const bool has_edges = has("edge_index.npy") || (has("edge_index.pt") && has("features.npy"));
  if (has_manifest(path) || !has_edges || (is_whole && !always)) return std::nullopt;
  FoundSources plain = describe_raw_folder(path);
  plain.sources.features.path = has("features.npy") ? path / "features.npy" : "";
  return plain;
}

}  // namespace sagebrush::detail
