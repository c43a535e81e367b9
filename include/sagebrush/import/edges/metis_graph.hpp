#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "sagebrush/core/random.hpp"
#include "sagebrush/import/text/matrix_market.hpp"

namespace sagebrush::detail {

/// Reads a graph in the format of METIS and DIMACS 10: a line of neighbours for each node.
class MetisGraph {
 public:
  explicit MetisGraph(const TextFile& file) : lines_(file) {
    std::string_view line;
    while (next(line) && line.empty()) {
    }
    nodes_ = take(line);
    edges_ = take(line);
    const std::size_t code = line.empty() ? 0 : take(line);
    if (code > 111 || code % 100 > 11 || code % 10 > 1)
      refuse(text("has the format ", code, ", whose digits are not all 0 or 1"));
    const std::size_t constraints = line.empty() ? 1 : take(line);
    if (!line.empty()) refuse("has more than a header's four numbers");
    weighted_ = code % 10 == 1;
    node_numbers_ = saturating_add(code / 100, code % 100 >= 10 ? constraints : 0);
  }

  const Lines& lines() const { return lines_; }
  std::size_t nodes() const { return nodes_; }
  bool has_values() const { return weighted_; }
  bool has_node_weights() const { return node_numbers_ != 0; }

  /// Visits every edge in both directions. Call it once.
  void scan(EntryVisitor visit) {
    std::size_t node = 0;
    std::size_t listed = 0;
    std::uint64_t balance = 0;  // Each edge cancels its reverse.
    for (std::string_view line; next(line);) {
      if (node == nodes_) {
        if (line.empty()) continue;
        refuse(text("is past the header's ", nodes_, " nodes"));
      }
      for (std::size_t i = 0; i < node_numbers_; ++i) take(line);
      for (; !line.empty(); ++listed) {
        const std::size_t other = take(line) - 1;
        if (other >= nodes_) refuse(text("names node ", other + 1, ", outside 1 to ", nodes_));
        visit(node, other, weighted_ ? take_weight(line) : 1);
        balance += RandomKey(node).bits(other) - RandomKey(other).bits(node);
      }
      ++node;
    }
    // Editors strip the empty lines of the last nodes, if those have no edges.
    if (nodes_ - node > node + 1)
      refuse(text("is the last, after ", node, " of ", nodes_, " nodes"));
    if (listed != saturating_mul(edges_, 2)) {
      refuse(text("is the last, after ", listed, " neighbours, but the header's ", edges_,
                  " edges make twice that many"));
    }
    if (balance != 0) refuse("is the last, and some edge is listed at only one of its ends");
  }

 private:
  bool next(std::string_view& line) {
    while (lines_.next(line)) {
      line = trimmed(line);
      if (!line.starts_with('%')) return true;
    }
    return false;
  }

  std::size_t take(std::string_view& line) const {
    const std::string_view word = take_word(line);
    const std::optional<std::size_t> number = parse_digits<std::size_t>(word);
    if (!number) refuse(text("has ", in_quotes(word), " where a whole number belongs"));
    return *number;
  }

  double take_weight(std::string_view& line) const {
    const std::string_view word = take_word(line);
    const std::optional<double> weight = parse_number(word);
    if (!weight) refuse(text("has ", in_quotes(word), " where a weight belongs"));
    return *weight;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    lines_.refuse(problem, "; mend it or, if this is no METIS graph, say --edges-format list");
  }

  Lines lines_;
  std::size_t nodes_ = 0;
  std::size_t edges_ = 0;
  std::size_t node_numbers_ = 0;  ///< A size and weights, before the neighbours.
  bool weighted_ = false;
};

}  // namespace sagebrush::detail
