#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "sagebrush/data/manifest.hpp"
#include "sagebrush/data/prepared_folder.hpp"

namespace sagebrush::detail {

/// Every file that the dataset in `folder` reads, or would read if it appeared.
[[gnu::cold]] inline std::vector<std::filesystem::path> dataset_paths(
    const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const char* name : {"edge_index.npy", "edge_index.pt", "features.bin", "metadata.json",
                           "features_metadata.json"}) {
    paths.push_back(folder / name);
  }
  for (const std::string_view name : prepared_names) {
    // A plain folder is a natural place for the user's own partition.
    if (name == partition_name && !has_manifest(folder)) continue;
    paths.push_back(folder / name);
    if (name.ends_with(".npy")) paths.push_back((folder / name).replace_extension(".pt"));
  }
  return paths;
}

}  // namespace sagebrush::detail
