#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "sagebrush/data/import/sources.hpp"
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// A folder in another library's layout, as the files to import.
struct KnownFolder {
  ImportSources sources{};
  std::vector<std::string> notes{};  ///< What it was taken for, and what is left out.

  /// A file made for `sources`, which has no name, and goes with the last copy of this.
  std::shared_ptr<const File> temporary{};
};

/// A table of numbers as programs write it: commas, no header and no ids.
inline SourceFile bare_csv(const std::filesystem::path& path) {
  return {.path = path, .text = {.header = false, .delimiter = ',', .decimal = '.', .skip = 0}};
}

}  // namespace sagebrush::detail
