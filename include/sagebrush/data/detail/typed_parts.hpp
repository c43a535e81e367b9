#pragma once

// Checks each node type's features against a graph's types, and describes them in a Schema.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/labels.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/dataset_options.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/store/no_features.hpp"

namespace sagebrush::detail {

inline void check_type_features(const std::string& name, const NodeType& type,
                                const TypeFeatures& given) {
  require_host(given.rows, "a dataset with node types");
  if (given.rows.size() != type.count || given.rows.typed() != nullptr ||
      given.rows.row_size() == 0) {
    fail(given.rows.path().empty() ? name : given.rows.name(), ": there are ", given.rows.size(),
         " rows of features for the ", type.count, " nodes of the type '", type.name,
         "'; give each a row");
  }
  if (!given.names.empty() && given.names.size() != given.rows.row_size()) {
    fail(name, ": there are ", given.names.size(), " names for the ", given.rows.row_size(),
         " columns of the type '", type.name, "'; give each one, or none");
  }
}

/// What the rows themselves show, which is all but the columns' names.
[[gnu::cold]] inline std::vector<TypeSchema> type_schemas(const TypedRows& typed) {
  std::vector<TypeSchema> all;
  for (const AnySource& rows : typed.sources()) {
    TypeSchema& own = all.emplace_back(TypeSchema{typed.types().node_types()[all.size()].name});
    if (rows.is_blank()) continue;
    own.shape.assign(rows.row_shape().begin(), rows.row_shape().end());
    if (own.shape.empty()) own.shape = {1};
    own.dtype = rows.dtype();
  }
  return all;
}

/// The source of all types' features. It fills in the schema's `node_types`.
[[gnu::cold]] inline TypedRows typed_rows(const std::string& name, const Graph& graph,
                                          std::vector<TypeFeatures> features, Schema& schema) {
  if (graph.types() == nullptr)
    fail(name, ": its features are by node type, but its graph has none; call with_types()");
  const GraphTypes& types = *graph.types();
  std::vector<AnySource> sources;
  std::vector<std::vector<std::string>> columns;
  for (const NodeType& type : types.node_types()) {
    if (type.name.find(':') != std::string::npos)
      fail(name, ": the node type '", type.name, "' has a colon in its name; rename it");
    sources.emplace_back(NoFeatures(type.count));
    columns.emplace_back();
    const auto given = std::ranges::find(features, type.name, &TypeFeatures::type);
    if (given == features.end()) continue;
    check_type_features(name, type, *given);
    if (const AnySource& rows = given->rows; !rows.is_blank()) {
      sources.back() = rows;
      columns.back() = std::move(given->names);
    }
    features.erase(given);
  }
  if (!features.empty()) {
    fail(name, ": there are features for '", features.front().type, "', which is no node type of ",
         "its graph or is listed twice; list each type at most once, by its name");
  }
  TypedRows rows(graph, std::move(sources));
  schema.node_types = type_schemas(rows);
  for (std::size_t i = 0; i < columns.size(); ++i)
    schema.node_types[i].feature_names = std::move(columns[i]);
  return rows;
}

/// Fills in what the schema says of the relations and of the labels.
inline void describe_types(const GraphTypes& types, std::span<const Label> labels, Schema& schema) {
  schema.shape = {};
  schema.dtype = DType::float32;
  schema.relations.clear();
  for (const Relation& relation : types.relations())
    schema.relations.push_back(types.name_of(relation));
  schema.labelled_types.clear();
  for (std::size_t i = 0; i < types.node_types().size(); ++i) {
    const NodeType& type = types.node_types()[i];
    if (std::ranges::max(labels.subspan(types.first(i), type.count)) >= 0)
      schema.labelled_types.push_back(type.name);
  }
}

}  // namespace sagebrush::detail
