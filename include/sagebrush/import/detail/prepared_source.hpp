#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

inline std::array<const SourceFile*, 20> files_of(const ImportSources& s) {
  const EdgeValues& e = s.edge_values;
  return {&s.edges,         &s.features,    &s.labels,       &s.train,         &s.val,
          &s.test,          &s.splits,      &s.edge_weights, &s.edge_features, &s.graphs,
          &s.graph_offsets, &s.graph_nodes, &s.graph_edges,  &s.node_times,    &e.times,
          &e.labels,        &e.splits,      &e.train,        &e.val,           &e.test};
}

/// A folder with types would lose them in a plain import.
inline void check_has_no_types(const std::filesystem::path& folder) {
  if (!is_present(folder / types_name)) return;
  fail(folder, ": this dataset has types of node, and cannot be imported again; use it as it is, ",
       "or import the files that it came from");
}

/// A prepared dataset that some of the files belong to. Those files go by its nodes' numbers, and
/// mean what its manifest says: its feature rows may be reordered and scaled.
struct PreparedSource {
  static std::optional<PreparedSource> find(const ImportSources& sources) {
    std::optional<PreparedSource> found;
    for (const SourceFile* file : files_of(sources)) {
      const std::filesystem::path folder = folder_of(*file);
      if (folder.empty() || (found && found->has(*file))) continue;
      if (found) {
        fail(file->path, ": other files are from ", found->folder,
             ", whose nodes may be in another ",
             "order; take files from one prepared dataset only");
      }
      check_has_no_types(folder);
      if (const std::optional<Manifest> manifest = read_manifest(folder))
        found = {folder, *manifest};
    }
    return found;
  }

  bool has(const SourceFile& file) const {
    std::error_code ignored;
    return std::filesystem::equivalent(folder_of(file), folder, ignored);
  }

  /// Copies one of its files, if that is there.
  void copy(const char* name, const std::filesystem::path& draft) const {
    if (!is_present(folder / name)) return;
    std::error_code error;
    std::filesystem::copy_file(folder / name, draft / name, error);
    if (error) fail_io(draft / name, "write to it", error.value());
    File(draft / name).sync();
  }

  std::filesystem::path folder;
  Manifest manifest;

 private:
  /// Empty unless import wrote the file.
  static std::filesystem::path folder_of(const SourceFile& file) {
    const std::filesystem::path folder =
        file.path.has_parent_path() ? file.path.parent_path() : ".";
    const std::string name = file.path.filename();
    const bool is_ours = std::ranges::count(prepared_names, name) != 0 || is_file_of_type(name);
    return is_ours && has_manifest(folder) ? folder : "";
  }
};

}  // namespace sagebrush::detail
