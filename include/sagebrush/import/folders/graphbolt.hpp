#pragma once

// DGL GraphBolt's OnDiskDataset, with one type of node and of edge.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/import/folders/bare_csv.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/yaml.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

inline constexpr const char* graphbolt_index_name = "metadata.yaml";

/// Any folder may have a `metadata.yaml` of its owner's, so the contents decide.
inline bool is_graphbolt_folder(const std::filesystem::path& folder) {
  if (!is_present(folder / graphbolt_index_name)) return false;
  const std::string lines = "\n" + document_text(Blob(folder / graphbolt_index_name));
  return lines.find("\ngraph:") != std::string::npos ||
         lines.find("\ngraph_topology:") != std::string::npos;
}

class GraphBoltFolder {
 public:
  explicit GraphBoltFolder(const std::filesystem::path& folder)
      : folder_(folder), index_(YamlParser::read(Blob(folder / graphbolt_index_name))) {}

  /// GraphBolt keeps labels with each split. They are merged into a file in `scratch`.
  FoundSources describe(const std::filesystem::path& scratch) && {
    if (!index_["graph_topology"].is_null())
      refuse("this is GraphBolt's preprocessed copy", "import the folder that it was made from");
    const Document& edges = only(index_["graph"]["edges"], "type of edge");
    const auto nodes = only(index_["graph"]["nodes"], "type of node")["num"].count();
    if (!nodes) refuse("it gives no number of nodes", "add graph.nodes.num");
    found_.notes.emplace_back("read as a GraphBolt dataset");
    ImportSources& sources = found_.sources;
    sources.nodes = nodes;
    sources.edges = edges["format"].text == "csv" ? bare_csv(file_of(edges).path) : file_of(edges);
    choose_features();
    if (const Document* task = choose_task()) {
      sources.train = split_of(*task, sets[0]);
      sources.val = split_of(*task, sets[1]);
      sources.test = split_of(*task, sets[2]);
      if (sources.labels.path.empty()) merge_labels(*task, *nodes, scratch);
    }
    return std::move(found_);
  }

 private:
  static constexpr std::array sets = {"train_set", "validation_set", "test_set"};

  [[noreturn]] void refuse(std::string_view problem, std::string_view cure) const {
    fail(folder_ / graphbolt_index_name, ": ", problem, "; ", cure);
  }

  const Document& only(const Document& list, std::string_view what) const {
    if (list.items.size() == 1) return list.items[0];
    refuse(text("import needs one ", what, ", and it lists ", list.items.size()),
           "name the files with --edges, --features and --labels");
  }

  SourceFile file_of(const Document& entry) const {
    if (entry["path"].text.empty()) refuse("an entry has no path", "add it");
    return {folder_ / entry["path"].text};
  }

  void leave_out(std::string_view what, const Document& entry) {
    found_.notes.push_back(text("left out the ", what, " '", printable(entry["name"].text), "'"));
  }

  /// For nodes and for edges alike: the one called "feat", or else the first.
  void choose_features() {
    const std::vector<Document>& all = index_["feature_data"].items;
    ImportSources& sources = found_.sources;
    for (const bool preferred : {true, false}) {
      for (const Document& entry : all) {
        const std::string& name = entry["name"].text;
        const std::string& domain = entry["domain"].text;
        if ((name == "feat") != preferred) continue;
        SourceFile& of_nodes =
            name == "label" || name == "labels" ? sources.labels : sources.features;
        SourceFile& role = domain == "node" ? of_nodes : sources.edge_features;
        if (role.path.empty() && (domain == "node" || domain == "edge")) {
          role = file_of(entry);
        } else {
          leave_out("feature", entry);
        }
      }
    }
  }

  /// A set's entry that is called one of `names`; null if there is none.
  const Document* entry_of(const Document& task, const char* set,
                           std::initializer_list<std::string_view> names) const {
    if (task[set].items.empty()) return nullptr;
    for (const Document& entry : only(task[set], "type of node in a set")["data"].items) {
      if (std::find(names.begin(), names.end(), entry["name"].text) != names.end()) return &entry;
    }
    return nullptr;
  }

  SourceFile split_of(const Document& task, const char* set) const {
    const Document* seeds = entry_of(task, set, {"seeds", "seed_nodes"});
    return seeds == nullptr ? SourceFile{} : file_of(*seeds);
  }

  /// The first whose seeds are nodes, not pairs.
  const Document* choose_task() {
    const Document* chosen = nullptr;
    for (const Document& task : index_["tasks"].items) {
      const std::filesystem::path seeds = split_of(task, sets[0]).path;
      if (chosen == nullptr && !seeds.empty() && ArrayFile(seeds).open().shape().size() == 1) {
        chosen = &task;
      } else {
        leave_out("task", task);
      }
    }
    return chosen;
  }

  void merge_labels(const Document& task, std::size_t nodes, const std::filesystem::path& scratch) {
    std::vector<float> merged;
    std::size_t width = 0;
    for (const char* set : sets) {
      const Document* entry = entry_of(task, set, {"labels"});
      const std::filesystem::path seeds_path = split_of(task, set).path;
      if (entry == nullptr || seeds_path.empty()) continue;
      const Array seeds = ArrayFile(seeds_path).open();
      const Array labels = ArrayFile(file_of(*entry).path).open();
      if (seeds.size() == 0) continue;
      if (width == 0) {
        width = std::max<std::size_t>(labels.size() / seeds.size(), 1);
        if (saturating_mul(nodes, width) > usable_memory() / sizeof(float))
          refuse(text("the labels of ", nodes, " nodes do not fit in memory"), "check that number");
        merged.assign(nodes * width, std::numeric_limits<float>::quiet_NaN());
      }
      scatter(seeds, labels, width, merged);
    }
    if (merged.empty()) return;
    const auto file = std::make_shared<const File>(scratch_file(scratch));
    const std::string header = format_npy_header(NpyType::of<float>(), Extents{nodes, width});
    file->write(0, std::as_bytes(std::span(header)));
    file->write(header.size(), std::as_bytes(std::span(merged)));
    found_.temporary = file;
    found_.sources.labels = {text("/proc/self/fd/", file->descriptor())};
  }

  static void scatter(const Array& seeds, const Array& labels, std::size_t width,
                      std::span<float> merged) {
    if (labels.size() != seeds.size() * width || labels.shape().empty() ||
        labels.shape()[0] != seeds.size()) {
      fail(labels.path(), ": the shape is ", shape_text(labels.shape()), ", but there are ",
           seeds.size(), " seeds; give each a row of ", width);
    }
    constexpr std::size_t chunk = 1U << 10U;
    std::vector<NodeId> ids;
    std::vector<float> rows;
    for (std::size_t first = 0; first < seeds.size(); first += chunk) {
      ids.resize(std::min(chunk, seeds.size() - first));
      rows.resize(ids.size() * width);
      seeds.read(first, std::span(ids));
      labels.read(first * width, std::span(rows));
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const std::size_t node = ids[i / width];
        if (node >= merged.size() / width) {
          fail(seeds.path(), ": it names node ", node, ", but there are ", merged.size() / width,
               " nodes; ids count from 0");
        }
        float& label = merged[(node * width) + (i % width)];
        if (!std::isnan(label) && label != rows[i])
          fail(labels.path(), ": node ", node, " has two different labels; give it one");
        label = rows[i];
      }
    }
  }

  std::filesystem::path folder_;
  Document index_;
  FoundSources found_;
};

}  // namespace sagebrush::detail
