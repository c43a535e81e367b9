#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/data/manifest.hpp"

namespace sagebrush {

/// Lists every file that the dataset in `folder` reads, or would read if the file appeared. Check
/// an output against them with would_replace() before the dataset is opened.
[[gnu::cold]] inline std::vector<std::filesystem::path> dataset_paths(
    const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const char* name : {"edge_index.npy", "edge_index.pt", "features.bin", "metadata.json",
                           "features_metadata.json"}) {
    paths.push_back(folder / name);
  }
  for (const std::string_view name : detail::prepared_names) {
    // A plain folder is a natural place for the user's own partition.
    if (name == detail::partition_name && !detail::has_manifest(folder)) continue;
    paths.push_back(folder / name);
    if (name.ends_with(".npy")) paths.push_back((folder / name).replace_extension(".pt"));
  }
  for (const std::string& name : detail::type_files_in(folder)) paths.push_back(folder / name);
  return paths;
}

}  // namespace sagebrush
