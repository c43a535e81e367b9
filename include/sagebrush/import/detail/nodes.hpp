#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/csr.hpp"
#include "sagebrush/import/detail/id_table.hpp"

namespace sagebrush::detail {

/// The nodes of a dataset that is being imported, and the ids that its files know them by.
///
/// The first file that can decides who they are: a table with ids lists them, or rows without ids
/// count them. Failing both, they stay open, and are all that the other files name.
class Nodes {
 public:
  using Code = IdTable::Code;

  /// The graphs of a set have ids in the same way, and their `unit` is "graph".
  Nodes(std::string origin, std::size_t memory, const char* unit = "node")
      : ids_(std::move(origin), memory), unit_(unit) {}

  const char* unit() const { return unit_; }
  bool are_graphs() const { return std::string_view(unit_) == "graph"; }

  bool is_open() const { return kind_ == Kind::open; }
  bool is_counted() const { return kind_ == Kind::counted; }
  /// Whether a file gave their ids, even if those only count up.
  bool were_listed() const { return were_listed_; }
  std::size_t size() const { return is_counted() ? count_ : ids_.size(); }
  std::size_t word_count() const { return ids_.word_count(); }
  std::size_t bytes() const { return ids_.bytes(); }

  /// The file that decided.
  const std::string& origin() const { return origin_; }
  std::int64_t first_id() const { return first_; }

  /// Whether the ids are the nodes' own numbers, and need not be kept.
  bool is_plain() const { return is_counted() && first_ == 0; }

  /// The nodes are `count` numbers from `first` on.
  void count(std::string origin, std::size_t count, std::int64_t first) {
    check_node_count(origin, count);
    if (first > std::numeric_limits<std::int64_t>::max() - no_node)
      fail(origin, ": ids cannot start at ", first, "; give a smaller --first-id");
    origin_ = std::move(origin);
    kind_ = Kind::counted;
    count_ = count;
    first_ = first;
    order_ = std::vector<Code>();
  }

  /// Adds the next row's id. False if an earlier row had it.
  bool list(const Name& id) {
    const std::size_t before = ids_.size();
    order_.push_back(ids_.add(id));
    return ids_.size() != before;
  }

  /// The nodes are those that were listed, in that order. Ids that count up from 0 or 1 are only
  /// row numbers, which `first` may shift.
  void close_list(std::string origin, std::optional<std::int64_t> first) {
    were_listed_ = true;
    for (const Code start : {0U, 1U}) {
      if (!counts_up_from(start)) continue;
      count(std::move(origin), order_.size(), first.value_or(start));
      return;
    }
    number(std::move(origin));
  }

  /// The nodes are those that were named, sorted.
  void close(std::string origin) {
    has_order_ = ids_.word_count() == 0;
    order_ = ids_.sorted();
    if (counts_up_from(0)) {
      count(std::move(origin), order_.size(), 0);
    } else {
      number(std::move(origin));
    }
  }

  /// `no_node` for an id that is unknown. While the nodes are open, none is.
  Code code(const Name& id) {
    if (kind_ == Kind::open) return ids_.add(id);
    if (kind_ == Kind::listed) return ids_.find(id);
    if (!id.is_number()) {  // Such as 007.
      const auto number = parse_digits<std::int64_t>(id.words);
      return number ? counted(*number) : no_node;
    }
    return counted(id.number);
  }

  /// The same for many numbers. Returns whether all are known.
  bool code_all(std::span<const std::int64_t> ids, std::span<Code> codes) {
    if (kind_ == Kind::open) {
      ids_.add_all(ids, codes);
      return true;
    }
    if (kind_ == Kind::listed) {
      ids_.find_all(ids, codes);
    } else {
      std::transform(ids.begin(), ids.end(), codes.begin(),
                     [this](std::int64_t id) { return counted(id); });
    }
    return std::find(codes.begin(), codes.end(), no_node) == codes.end();
  }

  /// Whether some file has named this id so far. For nodes that are open.
  bool has(const Name& id) const { return ids_.find(id) != no_node; }

  /// Throws if the user cannot know the nodes' order, on which this file relies.
  void check_order(const std::filesystem::path& path) const {
    if (has_order_) return;
    fail(path, ": it goes by the ", unit_, "s' order, but only ", origin_,
         " names them, in words; ", "give a table with a column of ids");
  }

  /// For nodes that are no longer open.
  Code code_of_row(std::size_t row) const {
    if (row >= size()) return no_node;
    return is_counted() ? static_cast<Code>(row) : order_[row];
  }

  NodeId node(Code code) const {
    return is_counted() || code == no_node ? code : ids_.number_of(code);
  }

  /// Gives the numbers that the dataset will have, which differ from node()'s after move().
  void to_nodes(std::span<Code> codes) const {
    if (!is_counted()) ids_.renumber(codes);
    if (!are_moved()) return;
    for (Code& code : codes) code = places_[code];
  }

  /// Node i will be the dataset's node `places[i]`. The places must outlive this.
  void move(std::span<const NodeId> places) { places_ = places; }
  bool are_moved() const { return !places_.empty(); }

  /// For a message, while the nodes are open and there is one.
  Name any_id() const { return ids_.any(); }

  /// For nodes that are open too. It lasts until the next new id.
  Name id_of_code(Code code) const { return is_counted() ? id(code) : ids_.name(code); }

  Name id(NodeId node) const {
    return is_counted() ? Name{first_ + node} : ids_.name(order_[node]);
  }

  /// Whether the ids are the numbers from `first` on, in any order.
  bool is_range_from(std::int64_t first) {
    for (std::size_t i = 0; i < size(); ++i) {
      if (code({first + static_cast<std::int64_t>(i)}) == no_node) return false;
    }
    return true;
  }

 private:
  enum class Kind : std::uint8_t { open, counted, listed };

  bool counts_up_from(Code start) const {
    for (std::size_t i = 0; i < order_.size(); ++i) {
      const Name id = ids_.name(order_[i]);
      if (order_[i] != start + i || !id.is_number() || std::cmp_not_equal(id.number, start + i))
        return false;
    }
    return true;
  }

  void number(std::string origin) {
    origin_ = std::move(origin);
    kind_ = Kind::listed;
    ids_.number(order_);
  }

  Code counted(std::int64_t id) const {
    const std::uint64_t row = static_cast<std::uint64_t>(id) - static_cast<std::uint64_t>(first_);
    return row < count_ ? static_cast<Code>(row) : no_node;
  }

  IdTable ids_;
  const char* unit_;
  std::span<const NodeId> places_;
  Kind kind_ = Kind::open;
  bool has_order_ = true;
  bool were_listed_ = false;
  std::string origin_;
  std::size_t count_ = 0;
  std::int64_t first_ = 0;
  std::vector<Code> order_;
};

}  // namespace sagebrush::detail
