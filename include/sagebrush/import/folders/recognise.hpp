#pragma once

#include <filesystem>
#include <optional>

#include "sagebrush/import/folders/graphbolt.hpp"
#include "sagebrush/import/folders/ogb.hpp"
#include "sagebrush/import/folders/tgraphx.hpp"

namespace sagebrush::detail {

/// Nothing for a dataset folder of our own, plain or prepared, or for one that is not known.
inline std::optional<FoundSources> recognise_folder(const std::filesystem::path& folder,
                                                    const std::filesystem::path& scratch) {
  const auto has = [&](const char* name) { return is_present(folder / name); };
  const bool is_plain =
      has("features.npy") && has("edge_index.npy") && has("labels.npy") && has("train_idx.npy");
  if (is_plain || has_manifest(folder)) return std::nullopt;
  if (is_raw_folder(folder)) return describe_raw_folder(folder);
  if (has(tgraphx_index_name)) return describe_tgraphx_store(folder);
  if (is_ogb_folder(folder)) return describe_ogb_folder(folder);
  if (is_graphbolt_folder(folder)) return GraphBoltFolder(folder).describe(scratch);
  return std::nullopt;
}

}  // namespace sagebrush::detail
