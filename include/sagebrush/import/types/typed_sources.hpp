#pragma once

// Divides the sources of a graph with types into plain ones: for each type, and for each relation.

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/import/detail/request.hpp"

namespace sagebrush::detail {

class TypedSources {
 public:
  TypedSources(ImportJob& job, ImportSources sources) : job_(job), all_(std::move(sources)) {
    check_options();
    list_types();
    for (const Part& part : parts) share_out(part);
    share_out_the_rest();
    find_labelled_type();
  }

  const ImportSources& all() const { return all_; }

  /// In the order in which the relations name them.
  const std::vector<NodeTypeSources>& types() const { return types_; }

  /// The type that has the labels and the splits.
  std::optional<std::size_t> labelled() const { return labelled_; }

  std::size_t type_named(std::string_view name) const {
    return static_cast<std::size_t>(std::ranges::find(types_, name, &NodeTypeSources::name) -
                                    types_.begin());
  }

  ImportSources sources_of_type(std::size_t index) const {
    const NodeTypeSources& type = types_[index];
    ImportSources sources = common();
    sources.edges = {first_file_with(type.name)};
    for (const Part& part : parts) sources.*part.shared = type.*part.own;
    sources.categorical = type.categorical;
    sources.nodes = type.nodes;
    if (is_table(type.features)) sources.feature_format = all_.feature_format;
    if (!type.features.path.empty()) sources.channels_last = all_.channels_last;
    if (index != labelled_) sources.labels = sources.splits = {.columns = {"none"}};
    return sources;
  }

  /// The edges' shared columns are left to RelationFile, which sees whether the table has them.
  ImportSources sources_of_relation(const RelationSources& relation) const {
    ImportSources sources = common();
    sources.edges = relation.edges;
    take_layout(sources.edges, all_.edges);
    sources.edge_values = relation.values;
    sources.edge_features = all_.edge_features;
    sources.relation_column = all_.relation_column;
    sources.edge_format = all_.edge_format;
    return sources;
  }

  /// A file of nodes, as it is given for all types and for one.
  struct Part {
    const char* flag;
    SourceFile ImportSources::* shared;
    SourceFile NodeTypeSources::* own;
  };

  static constexpr std::array<Part, 7> parts = {
      {{"--features", &ImportSources::features, &NodeTypeSources::features},
       {"--labels", &ImportSources::labels, &NodeTypeSources::labels},
       {"--train", &ImportSources::train, &NodeTypeSources::train},
       {"--val", &ImportSources::val, &NodeTypeSources::val},
       {"--test", &ImportSources::test, &NodeTypeSources::test},
       {"--splits", &ImportSources::splits, &NodeTypeSources::splits},
       {"--nodes-time", &ImportSources::node_times, &NodeTypeSources::times}}};

 private:
  ImportSources common() const {
    return {.task = all_.task,
            .split = all_.split,
            .first_id = all_.first_id,
            .drop_self_loops = all_.drop_self_loops,
            .drop_weights = all_.drop_weights,
            .mixed_ids = all_.mixed_ids,
            .drop_unknown = all_.drop_unknown,
            .label_format = all_.label_format,
            .missing_labels = all_.missing_labels,
            .encoding = all_.encoding,
            .graphs = {.columns = {"none"}},
            .date_order = all_.date_order};
  }

  static bool is_table(const SourceFile& file) {
    return !file.path.empty() && file.unsettled.empty() && !is_array(file.path);
  }

  /// What is said of all such files holds for a table that does not say otherwise.
  static void take_layout(SourceFile& file, const SourceFile& shared) {
    if (file.id_column.empty()) file.id_column = shared.id_column;
    if (!is_table(file)) return;
    if (file.columns.empty() && !is_declined(shared)) file.columns = shared.columns;
    const auto take = [&](auto member) {
      if (!(file.text.*member)) file.text.*member = shared.text.*member;
    };
    take(&TextFormat::header);
    take(&TextFormat::delimiter);
    take(&TextFormat::decimal);
    take(&TextFormat::skip);
    take(&TextFormat::comments);
    take(&TextFormat::separator);
    if (file.text.encoding.empty()) file.text.encoding = shared.text.encoding;
  }

  void check_options() const {
    const auto refuse = [&](bool is_asked, const char* what, const char* cure) {
      if (is_asked) fail(job_.out, ": a graph with types takes no ", what, "; ", cure);
    };
    const bool are_several = all_.relations.size() > 1;
    refuse(job_.options.order != NodeOrder::original, "--order", "keep the original one");
    refuse(!all_.edges.path.empty(), "edges or points without types",
           "give each file as --edges FROM:NAME:TO=FILE");
    refuse((is_given(all_.graphs) && !is_declined(all_.graphs)) || is_given(all_.graph_offsets),
           "--graphs or --graph-offsets", "import the set of graphs without types");
    refuse(all_.reverse, "--reverse", "swap the columns (--edges-columns) and the types");
    refuse(is_given(all_.edge_weights), "--edge-weights", "make them a column of the edges");
    refuse(is_given(all_.edge_features) && are_several, "--edge-features for several relations",
           "leave them out");
    refuse(all_.bipartite == false, "--bipartite no", "give both ends the same type");
    if (all_.directed && all_.undirected)
      fail(job_.out, ": the edges cannot be both --directed and --undirected; say one");
    for (const EdgeValuePart& part : edge_value_parts) {
      if (!are_several || (all_.edge_values.*part.member).path.empty()) continue;
      fail(job_.out, ": there are several relations; say whose edges ", part.flag,
           " is for, as in ", part.flag, " ", name_of(all_.relations[0]), "=FILE");
    }
  }

  static std::string name_of(const RelationSources& relation) {
    return text(relation.from, ":", relation.name, ":", relation.to);
  }

  void check_name(const std::string& name) const {
    if (can_be_name(name) && name.find_first_of(":\t") == std::string::npos) return;
    fail(job_.out, ": ", in_quotes(name),
         " cannot name a type or a relation; give a name without colons, tabs and line breaks");
  }

  std::vector<std::string> type_names() const {
    std::vector<std::string> names;
    names.reserve(types_.size());
    for (const NodeTypeSources& type : types_) names.push_back(type.name);
    return names;
  }

  void list_types() {
    for (const RelationSources& relation : all_.relations) {
      if (relation.edges.path.empty() && relation.edges.unsettled.empty())
        fail(job_.out, ": no file has the edges of ", printable(name_of(relation)),
             "; check the name, or add them (--edges)");
      check_name(relation.name);
      for (const std::string& name : {relation.from, relation.to}) {
        check_name(name);
        if (type_named(name) == types_.size()) types_.push_back({name});
      }
    }
    const std::vector<std::string> joined = type_names();
    for (const NodeTypeSources& type : all_.node_types) {
      check_name(type.name);
      if (std::ranges::count(all_.node_types, type.name, &NodeTypeSources::name) != 1)
        fail(job_.out, ": the type ", in_quotes(type.name), " is listed twice; list it once");
      // A folder may have a type without edges. Elsewhere it is a slip.
      if (type_named(type.name) == types_.size() && !type.nodes) {
        fail(job_.out, ": no relation has the type ", in_quotes(type.name), "; name one of ",
             some_in_quotes(joined), ", or name the types as in --edges FROM:NAME:TO=FILE");
      }
      types_.resize(std::max(types_.size(), type_named(type.name) + 1));
      types_[std::min(type_named(type.name), types_.size() - 1)] = type;
    }
    if (types_.size() > GraphTypes::most_node_types)
      fail(job_.out, ": there are ", types_.size(), " types of node; give at most ",
           GraphTypes::most_node_types);
  }

  [[noreturn]] void refuse_unowned(const std::string& flag, const char* value) const {
    const std::vector<std::string> names = type_names();
    fail(job_.out, ": the nodes have the types ", some_in_quotes(names), "; say which ", flag,
         " is for, as in ", flag, " ", names.back(), "=", value);
  }

  /// Gives the types what was said of a part without naming a type.
  void share_out(const Part& part) {
    const SourceFile& shared = all_.*part.shared;
    const auto has_file = [&](const NodeTypeSources& type) {
      return !(type.*part.own).path.empty();
    };
    const auto has_table = [](const NodeTypeSources& type) { return is_table(type.features); };
    if (shared.path.empty() && std::ranges::any_of(types_, has_file)) {
      for (NodeTypeSources& type : types_) {
        if (has_file(type)) take_layout(type.*part.own, shared);
      }
    } else if (types_.size() == 1 && is_given(shared)) {
      types_[0].*part.own = shared;
    } else if (!shared.path.empty()) {
      refuse_unowned(part.flag, "FILE");
    } else if (is_given(shared) && !is_declined(shared)) {
      if (std::ranges::count_if(types_, has_table) != 1)
        refuse_unowned(text(part.flag, "-columns"), "COLUMN");
      (*std::ranges::find_if(types_, has_table)).*part.own = shared;
    }
  }

  void share_out_the_rest() {
    if (all_.nodes && types_.size() != 1) refuse_unowned("--nodes", "N");
    if (all_.nodes) types_[0].nodes = all_.nodes;
    bool has_table = false;
    for (NodeTypeSources& type : types_) {
      if (!is_table(type.features)) continue;
      has_table = true;
      if (type.categorical.empty()) type.categorical = all_.categorical;
    }
    if (!has_table && !all_.categorical.empty())
      fail(job_.out, ": --features-categorical needs a table; give --features one");
  }

  void find_labelled_type() {
    if (types_.size() == 1) labelled_ = 0;
    for (std::size_t i = 0; i < types_.size() && types_.size() != 1; ++i) {
      const NodeTypeSources& type = types_[i];
      const auto is_there = [](const SourceFile* file) {
        return (is_given(*file) && !is_declined(*file)) || !file->unsettled.empty();
      };
      if (std::ranges::none_of(
              std::array{&type.labels, &type.train, &type.val, &type.test, &type.splits}, is_there))
        continue;
      if (labelled_) {
        fail(job_.out, ": both ", in_quotes(types_[*labelled_].name), " and ", in_quotes(type.name),
             " have labels or splits; give them to one type, and import again for the other");
      }
      labelled_ = i;
    }
  }

  /// For messages.
  std::filesystem::path first_file_with(const std::string& type) const {
    for (const RelationSources& relation : all_.relations) {
      if (relation.from == type || relation.to == type) return relation.edges.path;
    }
    return all_.relations[0].edges.path;
  }

  ImportJob& job_;
  ImportSources all_;
  std::vector<NodeTypeSources> types_;
  std::optional<std::size_t> labelled_;
};

}  // namespace sagebrush::detail
