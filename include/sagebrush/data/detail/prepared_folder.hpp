#pragma once

#include <array>
#include <string_view>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"

namespace sagebrush::detail {

inline constexpr std::array<std::string_view, 26> prepared_names = {
    manifest_name,    "features.npy",      "labels.npy",       "train_idx.npy",
    "val_idx.npy",    "test_idx.npy",      graph_name,         scales_name,
    positions_name,   partition_name,      edge_weights_name,  edge_features_name,
    edge_rows_name,   node_ids_name,       class_names_name,   feature_names_name,
    scans_name,       patch_corners_name,  graph_offsets_name, graph_ids_name,
    types_name,       edge_relations_name, edge_times_name,    node_times_name,
    edge_labels_name, edge_splits_name};

/// What import writes.
inline constexpr FolderKind prepared_folder{prepared_names, Manifest::magic, "import", "a dataset"};

}  // namespace sagebrush::detail
