#pragma once

// DGL GraphBolt's OnDiskDataset.

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/import/folders/bare_csv.hpp"
#include "sagebrush/import/folders/graphbolt_index.hpp"
#include "sagebrush/import/folders/joined_relation.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

inline constexpr const char* graphbolt_index_name = "metadata.yaml";

/// Any folder may have a `metadata.yaml` of its owner's, so the contents decide. Throws for one
/// that seems to describe a graph but cannot be parsed.
inline bool is_graphbolt_folder(const std::filesystem::path& folder) {
  if (!is_present(folder / graphbolt_index_name)) return false;
  const Blob file(folder / graphbolt_index_name);
  try {
    const YamlExpander::Tree index = YamlExpander::read(file);
    return (index.contains("graph") && index["graph"].is_object()) ||
           index.contains("graph_topology");
  } catch (const Error&) {
    const std::string start = file.read_text(0, std::min(file.size(), YamlExpander::longest));
    if (start.find("graph:") != std::string::npos) throw;
    return false;
  }
}

/// Whether a name such as "feat", "feat_0" or "paper_features" says that it holds features.
inline bool names_features(std::string_view name) {
  constexpr std::array<std::string_view, 9> words = {
      "feat", "feats", "feature", "features", "nfeat", "efeat", "attr", "attrs", "attributes"};
  std::string word;
  for (const char c : text(name, " ")) {
    if (const auto letter = static_cast<unsigned char>(c); std::isalpha(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
    } else if (std::count(words.begin(), words.end(), std::exchange(word, "")) != 0) {
      return true;
    }
  }
  return name == "x" || name == "X";
}

class GraphBoltFolder {
 public:
  explicit GraphBoltFolder(const std::filesystem::path& folder)
      : GraphBoltFolder(folder, Blob(folder / graphbolt_index_name)) {}

  GraphBoltFolder(std::filesystem::path folder, const Blob& index)
      : folder_(std::move(folder)), index_(YamlExpander::read(index)) {}

  /// GraphBolt keeps labels with each split. They are merged into a file in `scratch`.
  FoundSources describe(const std::filesystem::path& scratch) && {
    if (!at(index_, "graph_topology").is_null())
      refuse("this is GraphBolt's preprocessed copy", "import the folder that it was made from");
    found_.notes.emplace_back("read as a GraphBolt dataset");
    if (has_types()) {
      choose_types();
    } else {
      found_.sources.nodes = count_in(only(list(at(index_, "graph"), "nodes"), "type of node"));
      choose_edges();
      choose_arrays();
    }
    if (const Tree* task = choose_task()) {
      has_types() ? take_task(*task, type_of(*list(*task, sets[0])[0]), scratch)
                  : take_task(*task, found_.sources, scratch);
    }
    return std::move(found_);
  }

 private:
  using Tree = YamlExpander::Tree;
  using Entries = std::vector<const Tree*>;

  static constexpr std::array sets = {"train_set", "validation_set", "test_set"};

  /// Null if `map` lacks the key, or is no map.
  static const Tree& at(const Tree& map, const char* key) {
    static const Tree absent;
    return map.contains(key) ? map[key] : absent;
  }

  /// Empty if the value is absent, or is no scalar.
  static std::string word(const Tree& map, const char* key) {
    const Tree& value = at(map, key);
    return value.is_string() ? value.get<std::string>() : "";
  }

  Entries list(const Tree& map, const char* key) const {
    const Tree& value = at(map, key);
    if (!value.is_array() && !value.is_null())
      refuse(text("'", key, "' is not a list"), "start each of its entries with a dash");
    Entries entries;
    for (const Tree& entry : value) entries.push_back(&entry);
    return entries;
  }

  std::string message(std::string_view problem, std::string_view cure) const {
    return text(folder_ / graphbolt_index_name, ": ", problem, "; ", cure);
  }

  [[noreturn]] void refuse(std::string_view problem, std::string_view cure) const {
    fail(message(problem, cure));
  }

  const Tree& only(const Entries& entries, std::string_view what) const {
    if (entries.size() == 1) return *entries[0];
    refuse(text("import needs one ", what, ", and it lists ", entries.size()),
           "in place of the folder, name the files with --edges, --features and --labels");
  }

  SourceFile file_of(const Tree& entry) const {
    const std::string path = word(entry, "path");
    if (path.empty()) refuse("an entry has no path", "add it");
    return {folder_ / path};
  }

  void leave_out(std::string_view what, const Tree& entry) {
    found_.notes.push_back(text("left out the ", what, " '", printable(word(entry, "name")), "'"));
  }

  /// `nodes` is an ImportSources or a NodeTypeSources.
  template <class Nodes>
  void take_task(const Tree& task, Nodes& nodes, const std::filesystem::path& scratch) {
    nodes.train = split_of(task, sets[0]);
    nodes.val = split_of(task, sets[1]);
    nodes.test = split_of(task, sets[2]);
    const bool needs_labels = nodes.labels.path.empty() && nodes.labels.unsettled.empty();
    note_unused_in_sets(task, needs_labels);
    try {
      if (needs_labels) nodes.labels = merge_labels(task, nodes.nodes.value_or(0), scratch);
    } catch (const Error& error) {
      nodes.labels.unsettled = text(error.what(), ", or give other labels (--labels)");
    }
  }

  bool has_types() const {
    const Entries nodes = list(at(index_, "graph"), "nodes");
    const Entries edges = list(at(index_, "graph"), "edges");
    const auto is_typed = [](const Tree* entry) { return !word(*entry, "type").empty(); };
    return nodes.size() + edges.size() > 2 && !edges.empty() &&
           std::ranges::all_of(nodes, is_typed) && std::ranges::all_of(edges, is_typed);
  }

  NodeTypeSources& type_of(const Tree& entry) {
    std::vector<NodeTypeSources>& types = found_.sources.node_types;
    const auto found = std::ranges::find(types, word(entry, "type"), &NodeTypeSources::name);
    if (found == types.end())
      refuse(text("it does not list the type of node ", in_quotes(word(entry, "type"))),
             "add it to graph.nodes");
    return *found;
  }

  SourceFile edges_of(const Tree& entry) const {
    return word(entry, "format") == "csv" ? bare_csv(file_of(entry).path) : file_of(entry);
  }

  void choose_types() {
    for (const Tree* entry : list(at(index_, "graph"), "edges")) {
      std::optional<RelationSources> relation =
          joined_relation(word(*entry, "type"), ":", edges_of(*entry));
      if (!relation)
        refuse(text(in_quotes(word(*entry, "type")), " is no type of edge"),
               "write it as user:rates:movie");
      found_.sources.relations.push_back(std::move(*relation));
    }
    Entries all = arrays();
    for (const Tree* entry : list(at(index_, "graph"), "nodes")) {
      const std::string type = word(*entry, "type");
      found_.sources.node_types.push_back(
          {.name = type,
           .features = choose(take(all, "node", names_features, type), "features"),
           .labels = choose(take(all, "node", names_labels, type), "labels"),
           .nodes = count_in(*entry)});
    }
    for (const Tree* entry : all) leave_out(printable(word(*entry, "type")) + " array", *entry);
  }

  Entries arrays() const {
    Entries all = list(index_, "feature_data");
    for (const Tree* entry : list(at(index_, "graph"), "feature_data")) all.push_back(entry);
    return all;
  }

  static bool names_labels(std::string_view name) {
    return name == "label" || name == "labels" || name == "y";
  }

  std::size_t count_in(const Tree& nodes) const {
    const std::string digits = word(nodes, "num");
    std::size_t count = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
    if (error != std::errc() || end != digits.data() + digits.size())
      refuse("it gives no number of nodes", "add graph.nodes.num");
    return count;
  }

  void choose_edges() {
    const Entries types = list(at(index_, "graph"), "edges");
    SourceFile& edges = found_.sources.edges;
    if (types.size() == 1) {
      edges = edges_of(*types[0]);
    } else {
      edges.unsettled = message(text("import needs one type of edge, and it lists ", types.size()),
                                "name the file of one with --edges");
    }
  }

  /// An array is taken only if its name says what it is, so that a timestamp is no model input.
  void choose_arrays() {
    Entries all = arrays();
    ImportSources& sources = found_.sources;
    const auto names_weights = [](std::string_view name) {
      return name == "weight" || name == "weights" || name == "edge_weight";
    };
    const auto any_name = [](std::string_view) { return true; };

    sources.labels = choose(take(all, "node", names_labels), "labels");
    if (const Entries named = take(all, "node", names_features); !named.empty()) {
      sources.features = choose(named, "features");
    } else if (const Entries others = take(all, "node", any_name); !others.empty()) {
      sources.features =
          unsettled(others, "features", "no node array is named as features: it has ",
                    "; for no features, remove those entries");
    }
    // With several types of edge, nothing says which arrays go with the file that a flag names.
    if (sources.edges.unsettled.empty()) {
      sources.edge_weights = choose(take(all, "edge", names_weights), "edge-weights");
      sources.edge_features = choose(take(all, "edge", names_features), "edge-features");
    }
    for (const Tree* entry : all) leave_out(printable(word(*entry, "domain")) + " array", *entry);
  }

  /// Removes the entries of `domain` whose names are `wanted` from `all`, and returns them.
  static Entries take(Entries& all, std::string_view domain, bool (*wanted)(std::string_view),
                      std::string_view type = {}) {
    Entries taken;
    Entries left;
    for (const Tree* entry : all) {
      const bool suits = word(*entry, "domain") == domain && wanted(word(*entry, "name")) &&
                         (type.empty() || word(*entry, "type") == type);
      (suits ? taken : left).push_back(entry);
    }
    all = std::move(left);
    return taken;
  }

  SourceFile choose(const Entries& candidates, std::string_view part) {
    if (candidates.empty()) return {};
    if (candidates.size() == 1) return file_of(*candidates[0]);
    return unsettled(candidates, part, text("several arrays could be meant for --", part, ": "),
                     "");
  }

  SourceFile unsettled(const Entries& candidates, std::string_view part, std::string_view problem,
                       std::string_view other_cure) {
    std::vector<std::string> names;
    for (const Tree* entry : candidates) names.push_back(word(*entry, "name"));
    found_.notes.push_back(
        text("left out ", some_in_quotes(names), ", unless --", part, " names the file"));
    return {.unsettled = message(text(problem, some_in_quotes(names)),
                                 text("name the file to use, as in --", part, " ",
                                      file_of(*candidates[0]).path, other_cure))};
  }

  Entries entries_of(const Tree& task, const char* set) const {
    const Entries types = list(task, set);
    return types.empty() ? types : list(only(types, "type of node in a set"), "data");
  }

  /// A set's entry that is called one of `names`; null if there is none.
  const Tree* entry_of(const Tree& task, const char* set,
                       std::initializer_list<std::string_view> names) const {
    for (const Tree* entry : entries_of(task, set)) {
      if (std::count(names.begin(), names.end(), word(*entry, "name")) != 0) return entry;
    }
    return nullptr;
  }

  const Tree* seeds_of(const Tree& task, const char* set) const {
    return entry_of(task, set, {"seeds", "seed_nodes"});
  }

  SourceFile split_of(const Tree& task, const char* set) const {
    const Tree* seeds = seeds_of(task, set);
    return seeds == nullptr ? SourceFile{} : file_of(*seeds);
  }

  /// The first whose seeds are nodes, not pairs, and of one type.
  const Tree* choose_task() {
    const Tree* chosen = nullptr;
    for (const Tree* task : list(index_, "tasks")) {
      const bool may_suit = chosen == nullptr && list(*task, sets[0]).size() == 1;
      const std::filesystem::path seeds = may_suit ? split_of(*task, sets[0]).path : "";
      if (!seeds.empty() && ArrayFile(seeds).open().shape().size() == 1) {
        chosen = task;
      } else {
        leave_out("task", *task);
      }
    }
    return chosen;
  }

  void note_unused_in_sets(const Tree& task, bool uses_labels) {
    for (const char* set : sets) {
      const Tree* seeds = seeds_of(task, set);
      const Tree* labels =
          uses_labels && seeds != nullptr ? entry_of(task, set, {"labels"}) : nullptr;
      for (const Tree* entry : entries_of(task, set)) {
        if (entry != seeds && entry != labels) leave_out(text(set, "'s array"), *entry);
      }
    }
  }

  SourceFile merge_labels(const Tree& task, std::size_t nodes,
                          const std::filesystem::path& scratch) {
    std::vector<float> merged;
    std::size_t width = 0;
    for (const char* set : sets) {
      const Tree* entry = entry_of(task, set, {"labels"});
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
    if (merged.empty()) return {};
    const auto file = std::make_shared<const File>(scratch_file(scratch));
    const std::string header = format_npy_header(NpyType::of<float>(), Extents{nodes, width});
    file->write(0, std::as_bytes(std::span(header)));
    file->write(header.size(), std::as_bytes(std::span(merged)));
    found_.temporary = file;
    return {text("/proc/self/fd/", file->descriptor())};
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
  Tree index_;
  FoundSources found_;
};

}  // namespace sagebrush::detail
