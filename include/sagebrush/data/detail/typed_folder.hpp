#pragma once

// Reads the node types, the relations and each type's features from a prepared folder.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/data/dataset_options.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/detail/edge_data.hpp"
#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/data/manifest.hpp"

namespace sagebrush::detail {

class TypedFolder {
 public:
  static bool has_types(const std::filesystem::path& folder, const Manifest& manifest) {
    return is_listed(manifest, types_name) || is_present(folder / types_name);
  }

  /// Both must outlive it.
  TypedFolder(const std::filesystem::path& folder, const Manifest& manifest)
      : folder_(folder), manifest_(manifest) {
    check_checksums(folder, manifest, {types_name, edge_relations_name});
    const std::vector<std::string> lines = read_names(folder / types_name);
    if (lines.empty() || lines.front() != "sagebrush-types\t1")
      refuse(types_name, "it is missing, or is not version 1 of a list of types");
    for (std::size_t i = 1; i < lines.size(); ++i) {
      if (!add(fields_of(lines[i]))) refuse(types_name, text("line ", i + 1, " is damaged"));
    }
  }

  std::size_t num_nodes() const { return manifest_.nodes; }

  [[gnu::cold]] Graph with_types(const Graph& graph) const {
    GraphTypes types(node_types_, relations_);
    std::vector<TypeId> by_edge;
    if (types.has_parallel_relations()) {
      const std::vector<TypeId> listed = load_npy<TypeId>(folder_ / edge_relations_name);
      if (listed.size() != graph.num_edges())
        refuse(edge_relations_name, "it does not have a relation for each edge");
      by_edge.reserve(listed.size());
      for (const NodeId row : read_edge_rows(folder_, true, graph)) by_edge.push_back(listed[row]);
    }
    return graph.with_types(std::move(types), std::move(by_edge));
  }

  [[gnu::cold]] std::vector<TypeFeatures> open_features() const {
    std::vector<TypeFeatures> all;
    for (std::size_t i = 0; i < node_types_.size(); ++i) {
      const std::string name = file_of_type(i, "features.npy");
      if (!is_listed(manifest_, name) && !is_present(folder_ / name)) continue;
      AnyFeatureStore store = AnyFeatureStore::open(folder_ / name);
      const std::string scales = file_of_type(i, scales_name);
      if (is_listed(manifest_, scales) || is_present(folder_ / scales)) {
        check_checksums(folder_, manifest_, {scales});
        store = store.decoded({.scales = load_npy<float>(folder_ / scales)});
      }
      all.push_back(
          {node_types_[i].name, store, read_names(folder_ / file_of_type(i, feature_names_name))});
    }
    return all;
  }

 private:
  static bool is_listed(const Manifest& manifest, std::string_view name) {
    return std::ranges::find(manifest.files, name, &ListedFile::name) != manifest.files.end();
  }

  static std::vector<std::string> fields_of(std::string_view line) {
    std::vector<std::string> fields(1);
    for (const char c : line) {
      if (c == '\t') {
        fields.emplace_back();
      } else {
        fields.back() += c;
      }
    }
    return fields;
  }

  bool add(const std::vector<std::string>& fields) {
    if (fields.size() == 3 && fields[0] == "node") {
      NodeType& type = node_types_.emplace_back(NodeType{fields[1]});
      const char* const end = fields[2].data() + fields[2].size();
      const auto [stop, error] = std::from_chars(fields[2].data(), end, type.count);
      return error == std::errc() && stop == end;
    }
    if (fields.size() != 5 || fields[0] != "relation") return false;
    const auto place = [&](const std::string& name) {
      return static_cast<TypeId>(std::ranges::find(node_types_, name, &NodeType::name) -
                                 node_types_.begin());
    };
    relations_.push_back({place(fields[1]), fields[2], place(fields[3]), fields[4] == "reverse"});
    return std::max(relations_.back().from, relations_.back().to) < node_types_.size() &&
           (fields[4] == "forward" || fields[4] == "reverse");
  }

  [[noreturn]] void refuse(const char* name, std::string_view problem) const {
    fail(folder_ / name, ": ", problem, "; copy or import the dataset again");
  }

  const std::filesystem::path& folder_;
  const Manifest& manifest_;
  std::vector<NodeType> node_types_;
  std::vector<Relation> relations_;
};

}  // namespace sagebrush::detail
