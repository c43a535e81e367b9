#pragma once

// What the names in a table's header say about its columns.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

/// What a column's name says that it holds.
enum class Meaning : std::uint8_t {
  unknown,
  index,
  id,
  source,
  target,
  weight,
  label,
  split,
  graph
};

inline Meaning meaning_of(std::string_view name) {
  const std::string word = folded(name);
  if (name.empty() || word.starts_with("unnamed0") || is_among(word, {"index", "idx"}))
    return Meaning::index;
  if (is_among(word, {"id", "node", "nodeid", "nodeidx", "nid", "vertex", "vertexid", "name",
                      "nodename", "paperid", "userid", "edgeid"})) {
    return Meaning::id;
  }
  if (is_among(word, {"source", "src", "from", "sourceid", "srcid", "fromid", "sourcenode",
                      "fromnode", "fromnodeid", "startid", "node1", "id1", "head"})) {
    return Meaning::source;
  }
  if (is_among(word, {"target", "dst", "dest", "destination", "to", "targetid", "dstid", "toid",
                      "targetnode", "tonode", "tonodeid", "endid", "node2", "id2", "tail"})) {
    return Meaning::target;
  }
  if (is_among(word, {"weight", "weights", "edgeweight", "value"})) return Meaning::weight;
  if (is_among(word, {"label", "labels", "class", "classlabel"})) return Meaning::label;
  if (is_among(word, {"graph", "graphid", "graphids", "graphidx", "graphindex", "graphindicator",
                      "graphname", "graphno", "graphnum", "graphnumber"}))
    return Meaning::graph;
  return word == "split" ? Meaning::split : Meaning::unknown;
}

/// The split that a word names, as 0, 1 or 2.
inline std::optional<std::size_t> split_named(std::string_view name) {
  const std::string word = folded(name);
  if (is_among(word, {"train", "training", "tr"})) return 0;
  if (is_among(word, {"val", "valid", "validation", "dev", "va"})) return 1;
  if (is_among(word, {"test", "testing", "te"})) return 2;
  return std::nullopt;
}

/// What is left of one word of a column's name, without what only says which end it is.
inline std::string without_role(std::string word) {
  constexpr std::string_view roles =
      " id idx index name no key node vertex start end begin origin dest destination in out left "
      "right"
      " first second head tail row col column parent child friend neighbor neighbour follower "
      "followee"
      " followed following follows citing cited sender receiver recipient caller callee payer payee"
      " trustor truster trustee other subject object ego alter pre post ";
  if (word.size() < 2) return {};
  if (word.size() > 2 && word.ends_with("id")) word.resize(word.size() - 2);
  for (const std::string_view role : {"from", "to", "src", "dst", "source", "target"}) {
    if (word.starts_with(role)) word.erase(0, role.size());
  }
  return roles.find(" " + word + " ") == std::string_view::npos ? word : std::string();
}

/// The kind of thing that a column of an edge list holds: "user" for `from_user_id` and `user2`.
/// Empty if the name gives only the end's role, as `source`, `u` and `follower` do.
inline std::string kind_of_end(std::string_view name) {
  if (meaning_of(name) == Meaning::source || meaning_of(name) == Meaning::target) return {};
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_lower = [](char c) { return (c >= 'a' && c <= 'z') || (c & 0x80) != 0; };
  std::string kind;
  for (std::size_t at = 0, end = 0; at < name.size(); at = std::max(end, at + 1)) {
    for (end = at; end < name.size() && is_upper(name[end]);) ++end;
    while (end < name.size() && is_lower(name[end])) ++end;
    kind += without_role(folded(name.substr(at, end - at)));
  }
  // `post` is a role beside `pre`, but a kind of thing beside `user`.
  return kind.empty() && folded(name).starts_with("post") ? "post" : kind;
}

/// Whether the names of an edge list's ends are such as `user_id` and `item_id`.
inline bool name_two_kinds(std::string_view source, std::string_view target) {
  if (folded(source) == "u" && folded(target) == "i") return true;
  const std::string from = kind_of_end(source);
  const std::string to = kind_of_end(target);
  return !from.empty() && !to.empty() && from != to;
}

/// Whether a kind_of_end() is something that people commonly have a table of.
inline bool is_known_kind(const std::string& kind) {
  constexpr std::string_view kinds =
      " u i user customer client visitor reviewer author actor item movie film product book song "
      "track artist album playlist video anime game article news paper post ad business restaurant "
      "recipe merchant venue tag genre category course drug disease asin isbn sku ";
  return kinds.find(" " + kind + " ") != std::string_view::npos;
}

/// Whether such ends are surely different things. `buyer_id,seller_id` may well be the same people.
inline bool name_known_kinds(std::string_view source, std::string_view target) {
  return (folded(source) == "u" && folded(target) == "i") ||
         (name_two_kinds(source, target) && is_known_kind(kind_of_end(source)) &&
          is_known_kind(kind_of_end(target)));
}

/// Such as `Store ID`, `store_id`, `storeId` and `productid`, but not `paid` or `GRID`.
inline bool names_ids(std::string_view name) {
  const std::string word = folded(name);
  if (name.size() < 3 || folded(name.substr(name.size() - 2)) != "id") return false;
  const char before = name[name.size() - 3];
  return std::string_view(" _-.").find(before) != std::string_view::npos ||
         (before >= 'a' && before <= 'z' && name[name.size() - 2] == 'I') ||
         is_known_kind(word.substr(0, word.size() - 2));
}

/// Whether the column has the ids of that type of node, as `Product ID` has those of "product".
inline bool names_ids_of(std::string_view name, std::string_view type) {
  const std::string kind = folded(type);
  return !kind.empty() && (folded(name) == kind || (names_ids(name) && kind_of_end(name) == kind));
}

/// Such as `Order ID`, which in a table of customers and products only numbers the rows.
inline bool names_event_ids(std::string_view name) {
  const std::string word = folded(name);
  return word.ends_with("id") &&
         is_among(word.substr(0, word.size() - 2),
                  {"order", "transaction", "txn", "invoice", "purchase", "sale", "payment",
                   "rating", "review", "event", "interaction", "click", "record", "row"});
}

inline bool names_relations(std::string_view name) {
  return is_among(folded(name), {"relation", "rel", "r", "predicate", "relationtype", "relationid",
                                 "relationship", "edgetype", "etype"});
}

}  // namespace sagebrush::detail
