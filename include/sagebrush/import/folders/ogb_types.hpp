#pragma once

// An OGB dataset with several types of node: in text, as ogbn-mag unpacks, or from DatasetSaver.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/table_reader.hpp"
#include "sagebrush/import/folders/joined_relation.hpp"
#include "sagebrush/import/folders/ogb.hpp"

namespace sagebrush::detail {

class OgbTypedFolder {
 public:
  static FoundSources describe(const std::filesystem::path& folder) {
    OgbTypedFolder ogb(folder);
    is_present(ogb.raw_ / "num_nodes_dict.npz") ? ogb.list_arrays() : ogb.list_tables();
    if (ogb.found_.sources.relations.empty())
      fail(ogb.raw_, ": it has no relation's edges; unpack the dataset again");
    ogb.found_.notes.emplace_back("read as an OGB dataset with types");
    ogb.choose_splits(folder / "split");
    ogb.note_unused();
    return std::move(ogb.found_);
  }

 private:
  explicit OgbTypedFolder(const std::filesystem::path& folder) : raw_(folder / "raw") {}

  SourceFile used(SourceFile file) {
    used_.insert(file.path);
    return file;
  }

  SourceFile rows_in(const std::filesystem::path& stem) {
    SourceFile file = ogb_table(stem);
    if (!file.path.empty()) file.id_column = "none";
    return used(std::move(file));
  }

  /// No file unless it has such an array.
  SourceFile array_in(const std::filesystem::path& path, const std::string& name) {
    return is_present(path) && ArrayFile(path).has(name) ? used({path, name}) : SourceFile{};
  }

  void add_relation(const std::string& name, SourceFile edges) {
    std::optional<RelationSources> relation = joined_relation(name, "___", used(std::move(edges)));
    if (!relation || relation->edges.path.empty())
      fail(raw_, ": it has no edges for ", in_quotes(name), "; unpack the dataset again");
    found_.sources.relations.push_back(std::move(*relation));
  }

  [[noreturn]] static void refuse_counts(const std::filesystem::path& path) {
    fail(path, ": it does not give one number of nodes for each type; import reads one graph with ",
         "types, and no set of them");
  }

  void list_tables() {
    const std::filesystem::path counts = ogb_table(raw_ / "num-node-dict").path;
    Table table({{TextFile{Blob(counts)}}}, {.header = true, .delimiter = ','}, {"--nodes"});
    if (table.layout().rows.size() != 1 || !table.next()) refuse_counts(counts);
    for (std::size_t i = 0; i < table.width(); ++i) {
      const std::string& name = table.layout().names[i];
      const std::optional<std::size_t> nodes = parse_digits<std::size_t>(table[i]);
      if (!nodes) refuse_counts(counts);
      found_.sources.node_types.push_back(
          {.name = name,
           .features = rows_in(raw_ / "node-feat" / name / "node-feat"),
           .labels = rows_in(raw_ / "node-label" / name / "node-label"),
           .nodes = nodes});
    }
    for (const std::string& name : names_in_folder(raw_ / "relations")) {
      if (!name.starts_with('.')) add_relation(name, ogb_table(raw_ / "relations" / name / "edge"));
    }
  }

  void list_arrays() {
    const ArrayFile counts(raw_ / "num_nodes_dict.npz");
    for (const std::string& name : counts.names()) {
      const Array count = counts.open(name);
      if (count.size() != 1) refuse_counts(counts.path());
      found_.sources.node_types.push_back({.name = name,
                                           .features = array_in(raw_ / "node_feat_dict.npz", name),
                                           .labels = array_in(raw_ / "node-label.npz", name),
                                           .nodes = count.read_all<std::uint64_t>()[0]});
    }
    const ArrayFile edges(raw_ / "edge_index_dict.npz");
    for (const std::string& name : edges.names()) add_relation(name, {edges.path(), name});
  }

  /// As in OGB, split_dict.pt comes before the tables.
  SourceFile split_of(const std::filesystem::path& folder, const std::string& type,
                      const char* part) {
    if (!is_present(folder / "split_dict.pt")) return ogb_table(folder / type / part);
    return array_in(folder / "split_dict.pt", text(part, ".") + type);
  }

  void choose_splits(const std::filesystem::path& split) {
    for (NodeTypeSources& type : found_.sources.node_types) {
      if (type.labels.path.empty()) continue;
      std::vector<std::string> kinds = names_in_folder(split);
      std::erase_if(kinds, [&](const std::string& kind) {
        return split_of(split / kind, type.name, "train").path.empty();
      });
      if (kinds.size() != 1) {
        type.train.unsettled =
            text(split, ": it has ", kinds.size(), " splits of ", in_quotes(type.name),
                 "; name the files of one with --train, --val and --test, as TYPE=FILE");
        continue;
      }
      type.train = split_of(split / kinds[0], type.name, "train");
      type.val = split_of(split / kinds[0], type.name, "valid");
      type.test = split_of(split / kinds[0], type.name, "test");
      found_.notes.push_back(text("took the split ", in_quotes(kinds[0])));
    }
  }

  void note_unused() {
    for (const std::filesystem::path& path : files_in(raw_)) {
      const std::string name = path.filename();
      const bool is_index = name.starts_with("num") || name.starts_with("edge_reltype") ||
                            name.starts_with("triplet-type") || name.starts_with("nodetype-has");
      if (is_index || used_.contains(path)) continue;
      found_.notes.push_back(text("left out raw/",
                                  printable(path.lexically_relative(raw_).native()),
                                  name.starts_with("node_year") ? " (see --nodes-time)" : ""));
    }
  }

  std::filesystem::path raw_;
  std::set<std::filesystem::path> used_;
  FoundSources found_;
};

}  // namespace sagebrush::detail
