#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/import/edges/edge_cells.hpp"
#include "sagebrush/import/labels/splits.hpp"

namespace sagebrush::detail {

/// Reads which listed edges are to train on (0), to validate on (1) and to test on (2).
class EdgeSplits {
 public:
  EdgeSplits(const EdgesOfFile& edges, std::span<std::uint8_t> splits)
      : edges_(edges), values_(edges.intake->sources.edge_values), splits_(splits) {}

  static bool are_given(const EdgeValues& values) {
    return is_given(values.splits) || is_given(values.train) || is_given(values.val) ||
           is_given(values.test);
  }

  void read() {
    if (!are_given(values_)) return;
    is_given(values_.splits) ? read_names() : read_lists();
    const auto count = [&](int split) { return std::ranges::count(splits_, split); };
    const std::filesystem::path& path = edges_.intake->sources.edges.path;
    if (count(0) == 0) fail(path, ": its split leaves no edge to train on; check the split");
    edges_.intake->job.note(path, ": ", count(0), " edges to train, ", count(1),
                            " to validate and ", count(2), " to test");
  }

 private:
  static constexpr std::uint8_t unlisted = 3;

  void read_names() {
    EdgeCells cells(edges_, values_.splits, "--edges-split");
    if (cells.array) {
      for_each_element<std::int64_t>(*cells.array, [&](std::size_t row, std::int64_t split) {
        if (split < 0 || split > 2)
          fail(values_.splits.path, ": edge ", row, " has the split ", split,
               "; write 0 to train, 1 to validate and 2 to test");
        splits_[row] = static_cast<std::uint8_t>(split);
        return true;
      });
    }
    if (!cells.table) return;
    Table& table = *cells.table;
    cells.for_each_row(table, [&](std::size_t row) {
      const std::string_view field = table[cells.column];
      const std::size_t split =
          split_named(field).value_or(parse_digits<std::size_t>(field).value_or(unlisted));
      if (split > 2) table.refuse("has the split ", in_quotes(field), "; write train, val or test");
      splits_[row] = static_cast<std::uint8_t>(split);
    });
  }

  void read_lists() {
    std::ranges::fill(splits_, unlisted);
    const std::array files = {&values_.train, &values_.val, &values_.test};
    for (std::size_t split = 0; split < files.size(); ++split) {
      const SourceFile& file = *files.at(split);
      if (!is_given(file)) continue;
      split_ = static_cast<std::uint8_t>(split);
      path_ = file.path;
      is_array(file.path) ? read_array(edges_.intake->arrays.open(file, split_parts.at(split)))
                          : read_table(file);
    }
    const auto left = std::ranges::find(splits_, unlisted);
    if (left != splits_.end() && is_given(values_.train)) {
      fail(edges_.intake->sources.edges.path, ": no split has its edge ", left - splits_.begin(),
           ", counting from 0; list every edge, or leave out --edges-train to train on all that "
           "are not held out");
    }
    std::ranges::replace(splits_, unlisted, std::uint8_t{0});
  }

  void read_array(const Array& array) {
    const auto is_flag = [](std::size_t, std::int64_t value) { return value == 0 || value == 1; };
    const bool is_mask = array.type().kind == NpyType::Kind::boolean ||
                         (array.size() > 2 && for_each_element<std::int64_t>(array, is_flag));
    if (is_mask) check_one_each(array, splits_.size(), "edge");
    if (std::ranges::count(array.shape(), array.size()) == 0) {
      fail(array.path(), ": the shape is ", shape_text(array.shape()),
           "; a split of the edges is a list of their row numbers, or a mask");
    }
    for_each_element<std::int64_t>(array, [&](std::size_t i, std::int64_t value) {
      if (!is_mask || value != 0) add(is_mask ? static_cast<std::int64_t>(i) : value);
      return true;
    });
  }

  void read_table(const SourceFile& file) {
    Table table = edges_.intake->table(file, {text("--edges-", split_parts.at(split_))});
    if (table.layout().rows.empty()) return;
    const std::vector<std::size_t> columns = file.columns.empty()
                                                 ? other_columns(table, std::nullopt)
                                                 : named_columns(table, file, table.flag());
    if (columns.size() != 1)
      fail(table.path(), ": a split of the edges is one column of their row numbers; name it (",
           table.flag(), "-columns)");
    for (table.rewind(); table.next();) {
      const std::optional<std::int64_t> row = parse_whole(table[columns[0]]);
      if (!row) table.refuse("has ", in_quotes(table[columns[0]]), "; give an edge's row number");
      add(*row);
    }
  }

  void add(std::int64_t row) {
    if (row < 0 || row >= std::ssize(splits_))
      fail(path_, ": it names edge ", row, ", but there are ", splits_.size(),
           "; row numbers count from 0, without the header");
    std::uint8_t& split = splits_[static_cast<std::size_t>(row)];
    if (split != unlisted && split != split_)
      fail(path_, ": edge ", row, " is in the ", split_parts.at(split),
           " split too; put each edge in one");
    split = split_;
  }

  const EdgesOfFile& edges_;
  const EdgeValues& values_;
  std::span<std::uint8_t> splits_;
  std::uint8_t split_ = 0;  ///< Whose list is being read, from `path_`.
  std::filesystem::path path_;
};

}  // namespace sagebrush::detail
