#pragma once

// What marks a folder as a prepared dataset; docs/data.md gives its layout.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"

namespace sagebrush {

/// The order in which a prepared dataset's feature rows lie in their file.
enum class NodeOrder : std::uint8_t {
  original,
  bfs,    ///< Breadth first.
  rcm,    ///< Reverse Cuthill-McKee.
  parts,  ///< Part by part, and ascending within each. The folder keeps the partition.
};

namespace detail {

inline constexpr std::array<std::string_view, 4> order_names = {"original", "bfs", "rcm", "parts"};

inline constexpr const char* manifest_name = "manifest.txt";
inline constexpr const char* graph_name = "edges.graph";
inline constexpr const char* positions_name = "row_positions.npy";
inline constexpr const char* edge_weights_name = "edge_weight.npy";
inline constexpr const char* edge_features_name = "edge_features.npy";
inline constexpr const char* edge_feature_names_name = "edge_feature_names.txt";
inline constexpr const char* edge_rows_name = "edge_rows.npy";
inline constexpr const char* partition_name = "nodes.partition";
inline constexpr const char* node_ids_name = "node_ids.txt";
inline constexpr const char* class_names_name = "class_names.txt";
inline constexpr const char* feature_names_name = "feature_names.txt";
inline constexpr const char* scales_name = "scales.npy";
inline constexpr const char* graph_offsets_name = "graph_offsets.npy";
inline constexpr const char* graph_ids_name = "graph_ids.txt";
inline constexpr const char* types_name = "types.tsv";
inline constexpr const char* edge_relations_name = "edge_relations.npy";
inline constexpr const char* edge_times_name = "edge_times.npy";
inline constexpr const char* node_times_name = "node_times.npy";
inline constexpr const char* edge_labels_name = "edge_labels.npy";
inline constexpr const char* edge_splits_name = "edge_splits.npy";
inline constexpr const char* scans_name = "scans.jsonl";
inline constexpr const char* patch_corners_name = "patch_corners.npy";

/// Such as "type0_features.npy".
inline std::string file_of_type(std::size_t type, std::string_view name) {
  return text("type", type, "_", name);
}

struct ListedFile {
  std::string name;
  std::size_t size = 0;
  std::size_t crc = 0;
};

struct Manifest {
  static constexpr std::string_view magic = "sagebrush-dataset";
  static constexpr std::size_t oldest_version = 2;
  static constexpr std::size_t current_version = 3;
  static constexpr std::string_view no_task = "unknown";

  std::size_t nodes = 0;
  std::size_t edges = 0;
  NodeOrder order = NodeOrder::original;
  bool scaled = false;
  std::optional<Task> task{};  ///< Without it, the labels suggest one. Version 2 has none.
  std::vector<ListedFile> files{};
};

/// Whether a folder's `class_names.txt` names classes, and not targets.
inline bool has_classes(std::optional<Task> task) {
  return task.value_or(Task::multiclass) == Task::multiclass;
}

/// A plain folder may have a `manifest.txt` of its owner's, so the contents decide.
inline bool has_manifest(const std::filesystem::path& folder) {
  return file_starts_with(folder / manifest_name, Manifest::magic);
}

/// Reads lines of a key, a space and a value, in a fixed order.
class ManifestParser {
 public:
  explicit ManifestParser(const File& file)
      : path_(file.path()), contents_(file.read_text(0, std::min(file.size(), KiB(64)))) {}

  Manifest parse() {
    const std::size_t version = number(Manifest::magic);
    if (version > Manifest::current_version) {
      fail(path_, ": the dataset has format version ", version,
           ", and this Sagebrush reads up to version ", Manifest::current_version,
           "; upgrade Sagebrush");
    }
    if (version < Manifest::oldest_version) damaged(Manifest::magic);
    Manifest manifest{
        .nodes = number("nodes"),
        .edges = number("edges"),
        .order = static_cast<NodeOrder>(choice("order", order_names)),
        .scaled = choice("scaled", std::array<std::string_view, 2>{"no", "yes"}) == 1};
    if (version > 2) manifest.task = task();
    for (std::size_t left = number("files"); left > 0; --left) {
      const std::string name(value("file"));
      if (name != printable(name) || name.find('/') != std::string::npos) damaged("file");
      manifest.files.push_back({name, number("bytes"), number("crc32", 16)});
    }
    if (at_ != contents_.size()) damaged("end");
    return manifest;
  }

 private:
  [[noreturn]] void damaged(std::string_view key) const {
    fail(path_, ": the manifest is damaged at its '", key, "'; copy or import the dataset again");
  }

  std::string_view value(std::string_view key) {
    const std::string_view rest = std::string_view(contents_).substr(at_);
    const std::size_t end = rest.find('\n');
    if (end == std::string_view::npos || !rest.starts_with(text(key, " "))) damaged(key);
    at_ += end + 1;
    return rest.substr(key.size() + 1, end - key.size() - 1);
  }

  std::size_t number(std::string_view key, int base = 10) {
    const std::string_view digits = value(key);
    std::size_t number = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    if (error != std::errc() || end != digits.data() + digits.size()) damaged(key);
    return number;
  }

  std::size_t choice(std::string_view key, std::span<const std::string_view> names) {
    const std::string_view name = value(key);
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (names[i] == name) return i;
    }
    damaged(key);
  }

  std::optional<Task> task() {
    const std::string_view name = value("task");
    for (const Task task : {Task::multiclass, Task::multilabel, Task::regression}) {
      if (name == name_of(task)) return task;
    }
    if (name != Manifest::no_task) damaged("task");
    return std::nullopt;
  }

  std::filesystem::path path_;
  std::string contents_;
  std::size_t at_ = 0;
};

inline void write_manifest(const std::filesystem::path& folder, const Manifest& manifest) {
  std::string lines =
      text(Manifest::magic, " ", Manifest::current_version, "\nnodes ", manifest.nodes, "\nedges ",
           manifest.edges, "\norder ", order_names.at(static_cast<std::size_t>(manifest.order)),
           "\nscaled ", manifest.scaled ? "yes" : "no", "\ntask ",
           manifest.task ? name_of(*manifest.task) : Manifest::no_task, "\nfiles ",
           manifest.files.size(), "\n");
  for (const auto& [name, size, crc] : manifest.files) {
    std::array<char, 17> hex{};
    std::snprintf(hex.data(), hex.size(), "%08zx", crc);
    lines += text("file ", name, "\nbytes ", size, "\ncrc32 ", std::string_view(hex.data()), "\n");
  }
  AtomicFile(folder / manifest_name).commit(std::as_bytes(std::span(lines)));
}

}  // namespace detail

/// Such as "rcm".
constexpr std::string_view name_of(NodeOrder order) {
  return detail::order_names.at(static_cast<std::size_t>(order));
}

}  // namespace sagebrush
