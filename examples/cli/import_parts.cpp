#include "import_parts.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "import_flags.hpp"
#include "values.hpp"

namespace cli {
namespace {

using sagebrush::EdgeValues;
using sagebrush::ImportSources;
using sagebrush::NodeTypeSources;
using sagebrush::RelationSources;
using sagebrush::SourceFile;

struct NodePart {
  const char* flag;
  SourceFile ImportSources::* shared;
  SourceFile NodeTypeSources::* own;
  const char* help;
};

constexpr std::array<NodePart, 7> node_parts = {
    {{"--features", &ImportSources::features, &NodeTypeSources::features,
      "A table, an array, or a folder of .npy files"},
     {"--labels", &ImportSources::labels, &NodeTypeSources::labels, "Numbers or names"},
     {"--train", &ImportSources::train, &NodeTypeSources::train, "Node ids, or a mask"},
     {"--val", &ImportSources::val, &NodeTypeSources::val, "The same"},
     {"--test", &ImportSources::test, &NodeTypeSources::test, "The same"},
     {"--splits", &ImportSources::splits, &NodeTypeSources::splits,
      "Or a table that says train, val or test for each node"},
     {"--nodes-time", &ImportSources::node_times, &NodeTypeSources::times,
      "The nodes' times: a column of the features, or a file"}}};

/// What precedes the first '=', unless all of it is a path.
std::string prefix_of(Text given) {
  std::error_code ignored;
  const std::size_t equals = given.find('=');
  if (equals == std::string::npos || std::filesystem::exists(parse_file(given).path, ignored))
    return {};
  const std::string prefix = given.substr(0, equals);
  return prefix.find('/') == std::string::npos ? prefix : std::string();
}

std::string relation_in(Text given) {
  const std::string prefix = prefix_of(given);
  return prefix.find(':') != std::string::npos ? prefix : std::string();
}

/// A column's name may have a '=' of its own, so only a type that other flags name counts.
std::string known_type_in(const ImportSources& s, Text given) {
  const std::string name = given.substr(0, given.find('='));
  const auto has_it = [&](const RelationSources& r) { return r.from == name || r.to == name; };
  const bool is_known = std::ranges::any_of(s.relations, has_it) ||
                        std::ranges::count(s.node_types, name, &NodeTypeSources::name) != 0;
  return is_known && name != given ? name : std::string();
}

NodeTypeSources& type_named(ImportSources& s, Text name) {
  const auto found = std::ranges::find(s.node_types, name, &NodeTypeSources::name);
  return found != s.node_types.end() ? *found : s.node_types.emplace_back(NodeTypeSources{name});
}

RelationSources& relation_named(ImportSources& s, Text name) {
  if (std::ranges::count(name, ':') != 2) refuse(name, "a relation, such as user:rates:movie");
  const std::size_t first = name.find(':');
  const std::size_t last = name.rfind(':');
  RelationSources named{name.substr(0, first), name.substr(first + 1, last - first - 1),
                        name.substr(last + 1)};
  for (RelationSources& r : s.relations) {
    if (r.from == named.from && r.name == named.name && r.to == named.to) return r;
  }
  return s.relations.emplace_back(std::move(named));
}

SourceFile& file_of(ImportSources& s, const NodePart& part, Text type) {
  return type.empty() ? s.*part.shared : type_named(s, type).*part.own;
}

/// How a flag stores values that may have an owner, which is a type or a relation.
struct Owned {
  std::function<std::string(Text)> owner_in;
  std::function<void(Text owner, Text value)> store;
  std::function<void(Text owner, Text value)> store_further{};  ///< If an owner may have several.
  std::function<void()> start{};                                ///< Before the first value.
};

/// Adds a flag that may be repeated, for one owner after another.
void add_owned(Flags& flags, Text name, Text type, Text help, const Owned& owned) {
  const auto firsts = std::make_shared<std::map<std::string, std::string>>();
  const auto store = [=](Text given) {
    const std::string owner = owned.owner_in(given);
    const std::string value = owner.empty() ? given : given.substr(owner.size() + 1);
    const auto [first, is_new] = firsts->try_emplace(owner, given);
    try {
      if (is_new) {
        owned.store(owner, value);
      } else if (owned.store_further) {
        owned.store_further(owner, value);
      } else if (first->second != given) {
        throw UsageError(name + " is given twice, as '" + first->second + "' and '" + given +
                         "'; give it once");
      }
    } catch (const std::invalid_argument& error) {
      throw UsageError(name + ": " + error.what());
    }
  };
  flags
      .add(name, type, help,
           [=](Text given) {
             firsts->clear();
             if (owned.start) owned.start();
             store(given);
           })
      .store_more = store;
}

Owned file_values(Text flag, std::string (*owner_in)(Text),
                  const std::function<SourceFile&(Text)>& slot) {
  return {owner_in, [=](Text owner, Text value) { store_file(flag, slot(owner), value, false); },
          [=](Text owner, Text value) { store_file(flag, slot(owner), value, true); }};
}

/// A column, unless there is such a file.
SourceFile column_or_file(Text given) {
  if (given.empty()) refuse(given, "a column or a path");
  std::error_code ignored;
  SourceFile file = parse_file(given);
  if (std::filesystem::is_regular_file(file.path, ignored)) return file;
  return given == "none" ? SourceFile{} : SourceFile{.columns = {given}};
}

}  // namespace

Names parse_names(Text given) {
  return parse_list(given, "source,target", [](Text name) { return name; });
}

void store_file(Text flag, SourceFile& file, Text given, bool is_further) {
  if (is_further) {
    const SourceFile part = parse_file(given);
    if (part.array != file.array || file.path.empty())
      throw UsageError(flag + ": '" + given +
                       "' is not like the first part; name the same array of each file");
    file.more.push_back(part.path);
    return;
  }
  if (given.empty()) refuse(given, "a path");
  std::error_code ignored;
  const bool is_none = given == "none" && !std::filesystem::exists(given, ignored);
  file = is_none ? SourceFile{} : parse_file(given);
  if (is_none && (flag == "--labels" || flag == "--splits" || flag == "--graphs"))
    file.columns = {"none"};
}

void describe_main_parts(Flags& flags, ImportSources& s) {
  Owned edges = file_values("--edges", relation_in, [&s](Text relation) -> SourceFile& {
    return relation.empty() ? s.edges : relation_named(s, relation).edges;
  });
  edges.start = [&s] {
    s.edges = {};
    s.relations.clear();
  };
  add_owned(flags, "--edges", "FILE",
            "An edge list, an adjacency list or matrix, or a whole graph. With types, "
            "user:rates:movie=FILE for each relation, and TYPE=FILE in the flags below",
            edges);
  for (const NodePart& part : node_parts) {
    if (part.own == &NodeTypeSources::times) continue;
    add_owned(flags, part.flag, "FILE", part.help,
              file_values(part.flag, prefix_of, [&s, &part](Text type) -> SourceFile& {
                return file_of(s, part, type);
              }));
  }
}

void describe_times_and_links(Flags& flags, ImportSources& s) {
  flags.group("Times, and labels and splits of edges. With types, RELATION=VALUE is for one only");
  const auto slot = [&s](SourceFile EdgeValues::* member) {
    return [&s, member](Text relation) -> SourceFile& {
      return (relation.empty() ? s.edge_values : relation_named(s, relation).values).*member;
    };
  };
  const auto add_column = [&](Text name, SourceFile EdgeValues::* member, Text help) {
    add_owned(flags, name, "COLUMN|FILE", help,
              {relation_in, [file = slot(member)](Text relation, Text value) {
                 file(relation) = column_or_file(value);
               }});
  };
  const auto add_list = [&](Text name, SourceFile EdgeValues::* member, Text help) {
    add_owned(flags, name, "FILE", help, file_values(name, relation_in, slot(member)));
  };
  add_column("--edges-time", &EdgeValues::times,
             "Numbers or dates, by name or from 1; or an array");
  const NodePart& times = node_parts.back();
  add_owned(flags, times.flag, "COLUMN|FILE", times.help, {prefix_of, [&s](Text type, Text value) {
                                                             file_of(s, node_parts.back(), type) =
                                                                 column_or_file(value);
                                                           }});
  flags.choice("--dates", s.date_order, {"auto", "day-first", "month-first", "year-first"},
               "What 01/02/03 means [auto]");
  add_column("--edges-label", &EdgeValues::labels, "A class or a target for each edge");
  flags.add("--edges-task", "multiclass|regression", "What those labels are", [&s](Text given) {
    if (given != "multiclass" && given != "regression") refuse(given, "multiclass or regression");
    s.edge_task = given == "multiclass" ? sagebrush::Task::multiclass : sagebrush::Task::regression;
  });
  add_column("--edges-split", &EdgeValues::splits, "Says train, val or test for each edge");
  add_list("--edges-train", &EdgeValues::train, "Or row numbers from 0, or a mask [the others]");
  add_list("--edges-val", &EdgeValues::val, "The same");
  add_list("--edges-test", &EdgeValues::test, "The same");
  flags.text("--edges-relation", "COLUMN|none", s.relation_column, "Names each edge's relation");
}

void describe_node_columns(Flags& flags, ImportSources& s) {
  const auto type_in = [&s](Text given) { return known_type_in(s, given); };
  for (const NodePart& part : node_parts) {
    add_owned(
        flags, std::string(part.flag) + "-columns", "LIST", "",
        {.owner_in = type_in,
         .store = [&s, &part](Text type,
                              Text value) { file_of(s, part, type).columns = parse_names(value); },
         .start = [&s, &part] { (s.*part.shared).columns.clear(); }});
    add_owned(flags, std::string(part.flag) + "-id", "COLUMN", "",
              {.owner_in = type_in,
               .store =
                   [&s, &part](Text type, Text value) {
                     if (value.empty()) refuse(value, "a column");
                     file_of(s, part, type).id_column = value;
                   },
               .start = [&s, &part] { (s.*part.shared).id_column.clear(); }});
  }
}

void describe_edge_columns(Flags& flags, ImportSources& s) {
  const auto owner_in = [&s](Text given) {
    return s.relations.empty() ? std::string() : relation_in(given);
  };
  add_owned(flags, "--edges-columns", "LIST", "By name or from 1: source,destination[,weight]",
            {owner_in, [&s](Text relation, Text value) {
               (relation.empty() ? s.edges : relation_named(s, relation).edges).columns =
                   parse_names(value);
             }});
}

void describe_categorical(Flags& flags, ImportSources& s) {
  add_owned(flags, "--features-categorical", "LIST", "Columns that become one-hot features",
            {.owner_in = [&s](Text given) { return known_type_in(s, given); },
             .store =
                 [&s](Text type, Text value) {
                   (type.empty() ? s.categorical : type_named(s, type).categorical) =
                       parse_names(value);
                 },
             .start = [&s] { s.categorical.clear(); }});
}

void describe_node_count(Flags& flags, ImportSources& s) {
  add_owned(flags, "--nodes", "N", "The ids are N numbers from the first on",
            {prefix_of, [&s](Text type, Text value) {
               (type.empty() ? s.nodes : type_named(s, type).nodes) =
                   parse_integer<std::size_t>(value, 1);
             }});
}

}  // namespace cli
