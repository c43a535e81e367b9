#pragma once

// Finds the type of node that a table is for, from its column of ids: under edges headed
// `Customer ID,Product ID`, a table with a row for each `Product ID` is the products'.

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/import/nodes/node_table.hpp"
#include "sagebrush/import/types/typed_sources.hpp"

namespace sagebrush::detail {

using EndTypes = std::array<std::string, 2>;

/// Which of the types has a row of this table for each of its ids.
inline std::optional<std::size_t> owner_of_table(const Intake& intake, const SourceFile& file,
                                                 const char* flag, const EndTypes& types) {
  if (std::error_code ignored;
      !is_regular_file(file.path, ignored) || is_array(file.path) || file.id_column == "none")
    return std::nullopt;
  try {
    const Table table(intake.tables().open(file, flag), file.text, {flag});
    const std::vector<std::string>& names = table.layout().names;
    const std::optional<std::size_t> given =
        file.id_column.empty() ? std::nullopt : std::optional(table.column(file.id_column, flag));
    if (!given && has_plain_id(table)) return std::nullopt;
    for (std::size_t column = 0; column < names.size(); ++column) {
      for (std::size_t end = 0; end < types.size() && given.value_or(column) == column; ++end) {
        if (names_ids_of(names[column], types.at(end)) && has_no_repeats(table, column)) return end;
      }
    }
  } catch (const Error&) {
    return std::nullopt;  // It may be text of another kind. Its own reader reports any fault.
  }
  return std::nullopt;
}

/// The parts of a table that are for each type, or nothing if some part does not show its type.
inline std::optional<std::array<SourceFile, 2>> parts_by_owner(const Intake& intake,
                                                               const SourceFile& file,
                                                               const char* flag,
                                                               const EndTypes& types) {
  std::array<SourceFile, 2> owned;
  SourceFile part = file;
  part.more.clear();
  for (const std::filesystem::path& path : parts_of(file)) {
    part.path = path;
    const std::optional<std::size_t> owner = owner_of_table(intake, part, flag, types);
    if (!owner) return std::nullopt;
    SourceFile& own = owned.at(*owner);
    if (own.path.empty()) {
      own = part;
    } else {
      own.more.push_back(path);
    }
  }
  return owned;
}

/// The intake's sources, with each table of nodes that names no type moved to the type that it
/// shows. A table that shows none stays as it is.
inline ImportSources with_tables_by_type(const Intake& intake, const EndTypes& types) {
  ImportSources sources = intake.sources;
  // In `user_id,author_id`, a table of users may well be for both ends.
  const auto are_people = [](const std::string& kind) {
    return is_among(kind, {"user", "customer", "client", "visitor", "reviewer", "author"});
  };
  if (types[0] == types[1] || (std::ranges::all_of(types, are_people) && sources.bipartite != true))
    return sources;
  const auto type_named = [&all = sources.node_types](const std::string& name) -> NodeTypeSources& {
    const auto found = std::ranges::find(all, name, &NodeTypeSources::name);
    return found != all.end() ? *found : all.emplace_back(NodeTypeSources{name});
  };
  for (const TypedSources::Part& part : TypedSources::parts) {
    SourceFile& shared = sources.*part.shared;
    const auto has_own = [&](const NodeTypeSources& type) { return is_given(type.*part.own); };
    if (shared.path.empty() || !shared.unsettled.empty() || are_same_files(shared, sources.edges) ||
        std::ranges::any_of(sources.node_types, has_own))
      continue;
    const auto owned = parts_by_owner(intake, shared, part.flag, types);
    if (!owned) continue;
    shared = {};
    for (std::size_t end = 0; end < types.size(); ++end) {
      if (!owned->at(end).path.empty()) type_named(types.at(end)).*part.own = owned->at(end);
    }
  }
  return sources;
}

}  // namespace sagebrush::detail
