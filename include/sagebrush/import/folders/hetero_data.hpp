#pragma once

// PyG's `HeteroData.to_dict()`, whose arrays have names such as `paper.x` and
// `author___writes___paper.edge_index`.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/folders/joined_relation.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/usual_names.hpp"

namespace sagebrush::detail {

class HeteroDataFile {
 public:
  /// Nothing if the file has no relation.
  static std::optional<FoundSources> describe(const ArrayFile& file) {
    HeteroDataFile data(file);
    std::vector<std::string> stores;
    for (const std::string& name : file.names()) {
      const std::string store = name.substr(0, name.rfind('.'));
      if (store != name && std::ranges::count(stores, store) == 0) stores.push_back(store);
    }
    for (const std::string& store : stores) data.add(store);
    if (data.found_.sources.relations.empty()) return std::nullopt;
    data.found_.notes.emplace_back("read as PyG's HeteroData");
    if (!data.unused_.empty())
      data.found_.notes.push_back(
          text(file.path(), ": these arrays were not used: ", some_in_quotes(data.unused_),
               "; a flag takes one as FILE:NAME"));
    return std::move(data.found_);
  }

 private:
  explicit HeteroDataFile(const ArrayFile& file) : file_(file) {
    for (const std::string& name : file.names()) unused_.insert(name);
  }

  /// The first of `names` that a store has.
  SourceFile take(const std::string& store, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      std::string array = store;
      array.append(".").append(name);
      if (unused_.erase(array) != 0) return {file_.path(), array};
    }
    return {};
  }

  /// As in PyG's samplers, times are in `time`.
  void add(const std::string& store) {
    if (std::optional<RelationSources> relation = joined_relation(store, "___", {})) {
      relation->edges = take(store, {"edge_index"});
      if (relation->edges.path.empty()) return;
      relation->values.times = take(store, {"time", "edge_time"});
      found_.sources.relations.push_back(std::move(*relation));
      return;
    }
    NodeTypeSources type{.name = store,
                         .features = take(store, {"x"}),
                         .labels = take(store, {"y"}),
                         .train = take(store, usual_names("train")),
                         .val = take(store, usual_names("val")),
                         .test = take(store, usual_names("test")),
                         .times = take(store, {"time"})};
    if (const SourceFile count = take(store, {"num_nodes"}); !count.path.empty()) {
      if (const Array array = file_.open(count.array); array.size() == 1)
        type.nodes = array.read_all<std::uint64_t>()[0];
    }
    for (const SourceFile* rows : {&type.features, &type.labels, &type.times}) {
      if (type.nodes || rows->path.empty()) continue;
      if (const Extents shape = file_.open(rows->array).shape(); !shape.empty())
        type.nodes = shape[0];
    }
    if (type.nodes) found_.sources.node_types.push_back(std::move(type));
  }

  const ArrayFile& file_;
  std::set<std::string> unused_;
  FoundSources found_;
};

}  // namespace sagebrush::detail
