#pragma once
#include "sagebrush/import/formats/usual_names.hpp"
namespace sagebrush::detail {
/// A file of edges. If it has several arrays, those with the usual names are the other parts.
inline FoundSources describe_file(const std::filesystem::path& path,
                                  const std::filesystem::path& scratch) {
  FoundSources found{.sources = {.edges = {path}}};
  if (!ArrayFile::recognises(path)) return found;
  const ArrayFile file(path, scratch);
  ImportSources& sources = found.sources;
  for (const auto& [part, source] :
       {std::pair{"features", &sources.features}, std::pair{"labels", &sources.labels},
        std::pair{"train", &sources.train}, std::pair{"val", &sources.val},
        std::pair{"test", &sources.test}}) {
    if (usual_array(file, part)) source->path = path;
  }
  if (file.has("edge_weight")) sources.edge_weights = {path, "edge_weight"};
  return found;
}

}
