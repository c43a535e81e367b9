#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"

namespace sagebrush::detail {

inline constexpr const char* edge_classes_file = "edge_class_names.txt";

inline constexpr std::array<std::string_view, 28> prepared_names = {
    manifest_name,    "features.npy",      "labels.npy",       "train_idx.npy",
    "val_idx.npy",    "test_idx.npy",      graph_name,         scales_name,
    positions_name,   partition_name,      edge_weights_name,  edge_features_name,
    edge_rows_name,   node_ids_name,       class_names_name,   feature_names_name,
    scans_name,       patch_corners_name,  graph_offsets_name, graph_ids_name,
    types_name,       edge_relations_name, edge_times_name,    node_times_name,
    edge_labels_name, edge_splits_name,    edge_classes_file,  edge_feature_names_name};

/// What import writes.
inline constexpr FolderKind prepared_folder{prepared_names, Manifest::magic, "import", "a dataset"};

/// What each type of node may have, after its prefix.
inline constexpr std::array<std::string_view, 3> names_by_type = {"features.npy",
                                                                  feature_names_name, scales_name};

inline bool is_file_of_type(std::string_view name) {
  const std::size_t end = name.find_first_not_of("0123456789", 4);
  return name.starts_with("type") && end > 4 && end < name.size() && name[end] == '_' &&
         std::ranges::count(names_by_type, name.substr(end + 1)) != 0;
}

/// The names of the types' files that lie in `folder`.
[[gnu::cold]] inline std::vector<std::string> type_files_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    std::string name = entry.path().filename();
    if (name.ends_with(partial_suffix)) name.resize(name.size() - partial_suffix.size());
    if (is_file_of_type(name)) names.push_back(std::move(name));
  }
  return names;
}

/// `prepared_folder` with the files of `types` types, and with those of the folder at `out` and of
/// its drafts. It must outlive the DraftFolder.
class PreparedFolderKind {
 public:
  PreparedFolderKind(const std::filesystem::path& out, std::size_t types)
      : names_(prepared_names.begin(), prepared_names.end()) {
    for (std::size_t type = 0; type < types; ++type) {
      for (const std::string_view name : names_by_type) of_types_.insert(file_of_type(type, name));
    }
    const std::string draft = text(out, partial_suffix);
    for (const std::string& folder :
         {out.native(), draft, text(draft, partial_suffix), text(out, ready_suffix)}) {
      for (std::string& name : type_files_in(folder)) of_types_.insert(std::move(name));
    }
    names_.insert(names_.end(), of_types_.begin(), of_types_.end());
  }
  PreparedFolderKind(const PreparedFolderKind&) = delete;
  PreparedFolderKind& operator=(const PreparedFolderKind&) = delete;

  FolderKind get() const {
    FolderKind kind = prepared_folder;
    kind.names = names_;
    return kind;
  }

 private:
  std::set<std::string> of_types_;
  std::vector<std::string_view> names_;
};

}  // namespace sagebrush::detail
