#pragma once

#include <filesystem>

#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// A table of numbers as programs write it: commas, no header and no ids.
inline SourceFile bare_csv(const std::filesystem::path& path) {
  return {.path = path, .text = {.header = false, .delimiter = ',', .decimal = '.', .skip = 0}};
}

}  // namespace sagebrush::detail
