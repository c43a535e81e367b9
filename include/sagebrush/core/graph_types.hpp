#pragma once

// The types of a graph's nodes and edges. Node ids count through the whole graph, type by type:
//
//     const GraphTypes types({{"user", 610}, {"movie", 9724}},
//                            {{0, "rates", 1}, {1, "rev_rates", 0, true}});
//     types.first(1);      // 610, the id of the first movie
//     types.type_of(700);  // 1

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// The place of a node type, or of a relation, in its list.
using TypeId = std::uint16_t;

struct NodeType {
  std::string name;
  std::size_t count = 0;

  bool operator==(const NodeType&) const = default;
};

/// A type of edge. Messages flow from nodes of the type `from` to nodes of the type `to`.
struct Relation {
  TypeId from = 0;
  std::string name;
  TypeId to = 0;
  bool is_reverse =
      false;  ///< Whether its edges are those of the relation before it, turned round.

  bool operator==(const Relation&) const = default;
};

class GraphTypes {
 public:
  static constexpr std::size_t most_node_types = 256;
  static constexpr std::size_t most_relations = 4096;

  GraphTypes(std::vector<NodeType> node_types, std::vector<Relation> relations)
      : node_types_(std::move(node_types)), relations_(std::move(relations)) {
    if (node_types_.empty() || node_types_.size() > most_node_types ||
        relations_.size() > most_relations) {
      detail::fail("GraphTypes: ", node_types_.size(), " node types and ", relations_.size(),
                   " relations; give 1 to ", most_node_types, " and at most ", most_relations);
    }
    for (const NodeType& type : node_types_) add(type);
    between_.assign(node_types_.size() * node_types_.size(), none);
    for (const Relation& relation : relations_) add(relation);
  }

  std::span<const NodeType> node_types() const { return node_types_; }
  std::span<const Relation> relations() const { return relations_; }

  /// A type's nodes are those from `first(type)` up to `first(type + 1)`.
  NodeId first(std::size_t type) const { return firsts_[type]; }
  std::size_t num_nodes() const { return firsts_.back(); }

  /// `node` must be below num_nodes().
  TypeId type_of(NodeId node) const {
    return static_cast<TypeId>(std::upper_bound(firsts_.begin(), firsts_.end(), node) -
                               firsts_.begin() - 1);
  }

  /// Whether two relations join the same types, so that an edge's ends do not show its relation.
  bool has_parallel_relations() const { return has_parallel_relations_; }

  /// The first relation from one type to another, if there is any.
  std::optional<TypeId> relation_between(TypeId from, TypeId to) const {
    const TypeId found = between_[(from * node_types_.size()) + to];
    return found != none ? std::optional(found) : std::nullopt;
  }

  /// Such as "user:rates:movie".
  std::string name_of(const Relation& relation) const {
    return node_types_[relation.from].name + ':' + relation.name + ':' +
           node_types_[relation.to].name;
  }

  bool operator==(const GraphTypes&) const = default;

 private:
  static constexpr TypeId none = UINT16_MAX;

  [[gnu::cold]] void add(const NodeType& type) {
    const auto is_namesake = [&](const NodeType& other) { return other.name == type.name; };
    if (type.name.empty() || std::ranges::count_if(node_types_, is_namesake) != 1)
      detail::fail("GraphTypes: the node type '", type.name, "' needs a name of its own");
    if (type.count == 0 || type.count >= detail::no_node - num_nodes()) {
      detail::fail("GraphTypes: the type '", type.name, "' has ", type.count,
                   " nodes; give each type at least one, and all together under ", detail::no_node);
    }
    firsts_.push_back(static_cast<NodeId>(num_nodes() + type.count));
  }

  [[gnu::cold]] void add(const Relation& relation) {
    const auto place = static_cast<TypeId>(&relation - relations_.data());
    if (std::max(relation.from, relation.to) >= node_types_.size()) {
      detail::fail("GraphTypes: the relation '", relation.name, "' names a node type past the ",
                   node_types_.size(), " that there are; types count from 0");
    }
    const auto is_namesake = [&](const Relation& other) {
      return other.from == relation.from && other.to == relation.to && other.name == relation.name;
    };
    if (std::ranges::count_if(relations_, is_namesake) != 1)
      detail::fail("GraphTypes: the relation ", name_of(relation),
                   " is listed twice; list it once");
    const Relation& before = relations_[place == 0 ? 0 : place - 1U];
    if (relation.is_reverse &&
        (before.is_reverse || before.from != relation.to || before.to != relation.from)) {
      detail::fail("GraphTypes: ", name_of(relation),
                   " is a reverse; list it straight after the relation that it turns round");
    }
    TypeId& known = between_[(relation.from * node_types_.size()) + relation.to];
    has_parallel_relations_ = has_parallel_relations_ || known != none;
    known = std::min(known, place);
  }

  std::vector<NodeType> node_types_;
  std::vector<Relation> relations_;
  std::vector<NodeId> firsts_{0};
  std::vector<TypeId> between_;  // For each pair of node types.
  bool has_parallel_relations_ = false;
};

}  // namespace sagebrush
