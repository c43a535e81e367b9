#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail {

/// The node types and the relations of a ModelSpec that has them, by number.
class TypedSpec {
 public:
  struct Type {
    std::string name;
    InputSpec features{};   ///< Its shape is empty if the type reads none.
    InputSpec embedding{};  ///< Its width is 0 if the type has none.
    std::size_t first_embedding_row = 0;
    std::vector<TypeId> relations_in{};
  };

  /// The model's number for each of a graph's node types and relations.
  struct Places {
    std::vector<TypeId> types;
    std::vector<TypeId> relations;
  };

  /// Throws, with `who` first, unless the spec describes a model with types.
  TypedSpec(const ModelSpec& spec, std::string_view who) : needs_order_(spec.head.relations != 0) {
    if (spec.relations.size() > GraphTypes::most_relations ||
        spec.inputs.size() > 2 * GraphTypes::most_node_types)
      fail(who, ": it has more node types or relations than a graph can; leave some out");
    for (const InputSpec& input : spec.inputs) add(input, who);
    for (const std::string& name : spec.relations) add(name, who);
    check_layers(spec, who);
  }

  /// Throws, with `data` first, unless the graph has exactly the model's types and relations.
  Places places_of(const GraphTypes& given, std::string_view data) const {
    std::vector<std::string> type_names;
    std::vector<std::string> relation_names;
    for (const NodeType& type : given.node_types()) type_names.push_back(type.name);
    for (const Relation& own : given.relations()) relation_names.push_back(given.name_of(own));
    return {places_in(type_places_, type_names, "node type", data),
            places_in(relation_places_, relation_names, "relation", data)};
  }

  /// The same, and throws too unless each type has the rows that the model reads.
  void check_data(const GraphTypes& given, const Schema& schema, std::string_view data) const {
    const Places places = places_of(given, data);
    if (needs_order_ && !std::ranges::is_sorted(places.relations)) refuse_order(data);
    for (std::size_t i = 0; i < places.types.size(); ++i) {
      const Type& own = types[places.types[i]];
      const Extents& shape = schema.node_types[i].shape;
      if (!own.features.shape.empty() && own.features.shape != shape) {
        fail(data, ": its type '", own.name, "' has ",
             shape.empty() ? "no features" : "rows of shape " + shape_text(shape),
             ", but the model takes ", shape_text(own.features.shape), cure);
      }
      if (own.embedding.width != 0 && own.embedding.rows != given.node_types()[i].count) {
        fail(data, ": its type '", own.name, "' has ", given.node_types()[i].count,
             " nodes, but the model has embeddings for ", own.embedding.rows, cure);
      }
    }
  }

  std::vector<Type> types;
  std::vector<Relation> relations;
  /// One table has the embeddings of all types that have one, type by type.
  std::size_t embedding_rows = 0;
  std::size_t embedding_width = 0;

 private:
  using Names = std::map<std::string, TypeId, std::less<>>;

  static constexpr const char* cure = "; give the model a dataset like its own, or train a new one";

  [[noreturn]] void refuse_order(std::string_view data) const {
    std::vector<std::string> names(relations.size());
    for (const auto& [name, place] : relation_places_) names[place] = printable(name);
    std::string list;
    for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
    fail(data, ": it lists its relations in another order than the model, which scores links with ",
         "a vector for each; import them in the order ", list);
  }

  static std::vector<TypeId> places_in(const Names& known, std::span<const std::string> names,
                                       const char* kind, std::string_view data) {
    std::vector<TypeId> places;
    for (const std::string& name : names) {
      const auto found = known.find(name);
      if (found == known.end())
        fail(data, ": it has the ", kind, " '", printable(name), "', which the model lacks", cure);
      places.push_back(found->second);
    }
    if (places.size() == known.size()) return places;
    for (const auto& [name, place] : known) {
      if (std::ranges::find(places, place) == places.end())
        fail(data, ": it lacks the model's ", kind, " '", printable(name), "'", cure);
    }
    return places;
  }

  void add(const InputSpec& input, std::string_view who) {
    if (input.type.empty() || input.type.find(':') != std::string::npos)
      fail(who, ": an input has no node type, or a colon in it; name a type for every input");
    const auto [entry, is_new] =
        type_places_.emplace(input.type, static_cast<TypeId>(types.size()));
    if (is_new) types.push_back({input.type});
    Type& type = types[entry->second];
    InputSpec& own = input.kind == InputKind::features ? type.features : type.embedding;
    const std::string where = text(who, ": the type '", printable(input.type), "' has ");
    if (!own.type.empty()) fail(where, "two inputs of one kind; give it at most one of each");
    own = input;
    if (input.kind == InputKind::features) {
      if (input.shape.empty()) fail(where, "features with no shape; give that of one row");
      if (input.encoder.channels.empty() && Layout::of(1, input.shape).positions() != 1)
        fail(where, "rows with positions, but the layers take vectors; give it an encoder");
      return;
    }
    if (embedding_width != 0 && embedding_width != input.width)
      fail(where, "an embedding of another width than the others; give all the same width");
    embedding_width = input.width;
    type.first_embedding_row = embedding_rows;
    embedding_rows = saturating_add(embedding_rows, input.rows);
  }

  void add(const std::string& name, std::string_view who) {
    const std::size_t first = name.find(':');
    const std::size_t last = name.rfind(':');
    const auto from = type_places_.find(name.substr(0, first));
    const auto to = type_places_.find(name.substr(last + 1));
    const auto place = static_cast<TypeId>(relations.size());
    if (first == last || from == type_places_.end() || to == type_places_.end() ||
        !relation_places_.emplace(name, place).second) {
      fail(who, ": the relation '", printable(name), "' is repeated, or does not join two of the ",
           "inputs' node types; list each once, as FROM:NAME:TO");
    }
    relations.push_back({from->second, name.substr(first + 1, last - first - 1), to->second});
    types[to->second].relations_in.push_back(place);
  }

  static void check_layers(const ModelSpec& spec, std::string_view who) {
    const auto refuse = [&](bool present, std::string_view what, const char* way_out) {
      if (present) fail(who, ": ", what, " cannot take node types; ", way_out);
    };
    constexpr const char* leave_out = "leave that setting out";
    refuse(spec.checkpointing, "checkpointing", leave_out);
    refuse(spec.head.readout != Readout::none, "a readout", leave_out);
    for (const LayerSpec& layer : spec.layers) {
      refuse(layer.arch != Arch::sage && layer.arch != Arch::rgcn, name_of(layer.arch),
             "use the architecture sage or rgcn");
      const LayerSpec plain{.arch = layer.arch,
                            .out = layer.out,
                            .relu = layer.relu,
                            .dropout = layer.dropout,
                            .reduce = layer.reduce};
      refuse(layer.residual, "residual", leave_out);
      refuse(layer.normalize, "normalize", leave_out);
      refuse(layer != plain, "a layer with a kernel, edge features or a normalisation",
             "give it only a width, an aggregator, ReLU and dropout");
    }
  }

  bool needs_order_;  // DistMult's vectors go by the graph's numbers.
  Names type_places_;
  Names relation_places_;
};

/// The spec of a usual stack, with the inputs and the relations of a graph with types.
inline ModelSpec typed_stack(const GraphTypes& types, const Schema& schema, StackOptions options) {
  const EncoderSpec encoder{options.encoder.empty() ? Extents{8, 16} : options.encoder,
                            options.encoder_kernel, options.encoder_stride};
  const bool asks_for_encoder = !std::exchange(options.encoder, {}).empty();
  ModelSpec spec = ModelSpec::stack(options);
  spec.inputs.clear();
  spec.relations = schema.relations;
  bool has_encoder = false;
  for (std::size_t i = 0; i < schema.node_types.size(); ++i) {
    const TypeSchema& type = schema.node_types[i];
    const bool reads = options.features && !type.shape.empty();
    if (reads) {
      const bool encodes = Layout::of(1, type.shape).positions() != 1;
      has_encoder = has_encoder || encodes;
      spec.inputs.push_back(
          {.shape = type.shape, .encoder = encodes ? encoder : EncoderSpec(), .type = type.name});
    }
    if (reads && options.embedding == 0) continue;
    spec.inputs.push_back({.kind = InputKind::embedding,
                           .rows = types.node_types()[i].count,
                           .width = options.embedding != 0 ? options.embedding : 64,
                           .type = type.name});
  }
  if (asks_for_encoder && !has_encoder)
    fail("the model has an encoder, but no node type has rows with positions; leave it out");
  return spec;
}

}  // namespace sagebrush::detail
