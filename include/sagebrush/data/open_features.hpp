#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "sagebrush/data/dataset.hpp"

namespace sagebrush {
namespace detail {

/// The folder in which import wrote this file of node features, if it did.
inline std::optional<std::filesystem::path> prepared_folder_of(const std::filesystem::path& file) {
  std::error_code absent;
  for (const auto& path : {file, std::filesystem::canonical(file, absent)}) {
    const std::string name = path.filename();
    std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
    const bool of_nodes =
        name == "features.npy" || (name.starts_with("type") && name.ends_with("_features.npy"));
    if (of_nodes && (has_manifest(folder) || is_present(folder / positions_name))) return folder;
  }
  return std::nullopt;
}

}  // namespace detail

/// Opens a .npy file, or the features of a dataset's folder. Row `i` is node `i`'s, also where
/// import has reordered or quantised the file, which AnyFeatureStore::open() reads as it lies.
inline AnyFeatureStore open_features(const std::filesystem::path& path) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(path, absent);
  const auto folder = is_folder ? std::optional(path) : detail::prepared_folder_of(path);
  if (!folder) return AnyFeatureStore::open(path);
  const Dataset dataset = Dataset::open(*folder, {.labelled = false});
  if (!dataset.has_types() && is_folder) return dataset.features();
  if (is_folder) {
    detail::fail(path, ": it has node types, each with its own features; open one type's file, ",
                 "which is typeN_features.npy for type number N");
  }
  const auto is_asked_for = [&](const AnySource& source) {
    return source.file() != nullptr && std::filesystem::equivalent(source.path(), path, absent);
  };
  if (is_asked_for(dataset.source())) return dataset.features();
  for (std::size_t type = 0; type < dataset.schema().node_types.size(); ++type) {
    const AnySource& source = dataset.source(static_cast<TypeId>(type));
    if (is_asked_for(source)) return *source.file();
  }
  return AnyFeatureStore::open(path);
}

}  // namespace sagebrush
