#pragma once

// What `sagebrush info` says of a dataset's node types and relations.

#include <cstddef>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/data/dataset.hpp>
#include <vector>

#include "message.hpp"
#include "output.hpp"

namespace cli {

/// For each relation. It reads every edge.
inline std::vector<std::size_t> count_edges_by_relation(const sagebrush::Graph& graph) {
  std::vector<std::size_t> counts(graph.types()->relations().size());
  std::vector<sagebrush::NodeId> buffer;
  sagebrush::EdgeId edge = 0;
  for (sagebrush::NodeId node = 0; node < graph.num_nodes(); ++node) {
    for (const sagebrush::NodeId source : graph.neighbors(node, buffer))
      ++counts[graph.relation_of(edge++, source, node)];
  }
  return counts;
}

/// Of all types' features, or of the one source of a dataset without types.
inline std::size_t feature_bytes(const sagebrush::Dataset& dataset) {
  if (!dataset.has_types()) return dataset.num_nodes() * dataset.source().row_bytes();
  std::size_t bytes = 0;
  for (std::size_t type = 0; type < dataset.schema().node_types.size(); ++type) {
    const sagebrush::AnySource& rows = dataset.source(static_cast<sagebrush::TypeId>(type));
    if (!rows.is_blank()) bytes += rows.size() * rows.row_bytes();
  }
  return bytes;
}

inline void add_types(Json& json, const sagebrush::Dataset& dataset) {
  const sagebrush::Schema& schema = dataset.schema();
  if (!dataset.has_types()) return;
  json["row_shape"] = json["dtype"] = nullptr;
  json["node_types"] = json["edge_types"] = json["type_features"] = Json::object();
  for (std::size_t i = 0; i < schema.node_types.size(); ++i) {
    const sagebrush::TypeSchema& type = schema.node_types[i];
    json["node_types"][type.name] = dataset.graph().types()->node_types()[i].count;
    if (type.shape.empty()) continue;
    json["type_features"][type.name] = {
        {"row_shape", type.shape},
        {"dtype", name_of(type.dtype)},
        {"scaled", !dataset.source(static_cast<sagebrush::TypeId>(i)).scales().empty()},
        {"feature_names", type.feature_names}};
  }
  const std::vector<std::size_t> counts = count_edges_by_relation(dataset.graph());
  for (std::size_t i = 0; i < counts.size(); ++i)
    json["edge_types"][schema.relations[i]] = counts[i];
  json["labelled_types"] = schema.labelled_types;
}

inline void print_types(const sagebrush::Dataset& dataset) {
  const sagebrush::Schema& schema = dataset.schema();
  for (std::size_t i = 0; i < schema.node_types.size(); ++i) {
    const sagebrush::TypeSchema& type = schema.node_types[i];
    print_line("node type  ", without_controls(type.name), ": ",
               dataset.graph().types()->node_types()[i].count, " nodes, ",
               type.shape.empty()
                   ? "no features"
                   : text(sagebrush::shape_text(type.shape), " ", name_of(type.dtype)));
    print_names("columns    ", type.feature_names);
  }
  const std::vector<std::size_t> counts = count_edges_by_relation(dataset.graph());
  for (std::size_t i = 0; i < counts.size(); ++i)
    print_line("relation   ", without_controls(schema.relations[i]), ": ",
               count_of(counts[i], "edge"));
  print_names("labelled   ", schema.labelled_types);
}

}  // namespace cli
