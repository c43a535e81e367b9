#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sagebrush::detail {

/// Finds out which of a context's parameters form one model. A context may hold several models,
/// and nothing declares them, so two parameters count as one model's once a tape has used both.
class ParameterGroups {
 public:
  struct Entry {
    std::size_t offset = 0;  ///< In the context's flat buffer.
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::size_t group = 0;
    bool is_trained = true;
  };

  /// Returns the new parameter's index.
  std::size_t add(std::size_t offset, std::size_t rows, std::size_t columns) {
    entries_.push_back({offset, rows, columns, entries_.size()});
    return entries_.size() - 1;
  }

  std::span<const Entry> entries() const { return entries_; }

  void set_untrained(std::size_t index) { entries_[index].is_trained = false; }

  /// Calls `visit(offset, size)` for each run of the flat buffer that optimizers may change.
  template <class Visit>
  void for_each_trained_run(Visit visit) const {
    std::size_t first = 0;
    std::size_t end = 0;
    for (const Entry& entry : entries_) {
      if (!entry.is_trained && end > first) visit(first, end - first);
      end = entry.offset + (entry.rows * entry.columns);
      if (!entry.is_trained) first = end;
    }
    if (end > first) visit(first, end - first);
  }

  void note_use(std::size_t index, std::uint64_t tape) {
    const std::size_t group = entries_[index].group;
    if (tape_ != tape) {
      tape_ = tape;
      group_ = group;
    }
    if (group == group_) return;
    for (Entry& entry : entries_) {
      if (entry.group == group) entry.group = group_;
    }
  }

  /// For a model whose layers never share a tape, as in a pipeline.
  void join_all() {
    for (Entry& entry : entries_) entry.group = 0;
    group_ = 0;
  }

  /// A parameter that has been used together with those at `offsets`, but is not one of them.
  std::optional<Entry> left_out_of(std::span<const std::size_t> offsets) const {
    const auto is_listed = [&](const Entry& entry) {
      return std::find(offsets.begin(), offsets.end(), entry.offset) != offsets.end();
    };
    std::vector<bool> has_listed(entries_.size());
    for (const Entry& entry : entries_) {
      if (is_listed(entry)) has_listed[entry.group] = true;
    }
    for (const Entry& entry : entries_) {
      if (has_listed[entry.group] && !is_listed(entry)) return entry;
    }
    return std::nullopt;
  }

  std::vector<Entry> products;  ///< See Context::expect_product().

 private:
  std::vector<Entry> entries_;
  std::uint64_t tape_ = UINT64_MAX;
  std::size_t group_ = 0;  // Of the parameters that `tape_` has used.
};

}  // namespace sagebrush::detail
