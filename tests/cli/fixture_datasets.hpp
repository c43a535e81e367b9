#pragma once

#include <cstdint>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/io/weights.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"

namespace test {

/// Writes each tensor named FOLDER/ARRAY as a dataset's file. There are no labels and no splits.
inline void write_fixture_datasets(const sb::Weights& tensors, const TempDir& folder) {
  for (const auto& [name, array] : tensors) {
    if (name.find('/') == std::string::npos) continue;
    const fs::path path = folder.path() / (name + ".npy");
    fs::create_directory(path.parent_path());
    if (name.ends_with("edge_index") || name.ends_with("graph_offsets")) {
      sb::save_npy(path, std::vector<std::int64_t>(array.values.begin(), array.values.end()),
                   array.shape);
    } else {
      sb::save_npy(path, array.values, array.shape);
    }
  }
}

}  // namespace test
