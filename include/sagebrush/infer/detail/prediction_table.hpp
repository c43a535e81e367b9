#pragma once

// Predictions as a table, with the user's own ids and class names.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/data/names.hpp"
#include "sagebrush/infer/detail/list_places.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/row_batcher.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

inline bool is_signed_number(std::string_view text) {
  if (text.find_first_of("+-") != 0) return false;
  double value = 0;
  const char* const end = text.data() + text.size();
  return text.size() > 1 && text[1] != '-' && std::from_chars(&text[1], end, value).ptr == end;
}

/// A field that CSV readers give back as it was, and that no spreadsheet runs as a formula.
inline std::string csv_field(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !is_signed_number(text);
  std::string field = is_formula ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

/// A comma, and then the number.
inline std::string number_field(float value) {
  std::array<char, 32> digits{','};
  return {digits.data(), std::to_chars(&digits[1], &digits.back(), value).ptr};
}

/// The likeliest class and its probability, each after a comma.
inline std::string class_fields(std::span<const float> row, std::span<const std::string> names) {
  const auto best =
      static_cast<std::size_t>(std::max_element(row.begin(), row.end()) - row.begin());
  float total = 0;
  for (const float x : row) total += std::exp(x - row[best]);
  return "," + (best < names.size() ? csv_field(names[best]) : std::to_string(best)) +
         number_field(1 / total);
}

/// Visits the id of each of `nodes`, or of those graphs of a set, in that order. Unless they
/// ascend, it holds their ids.
inline void for_each_id_of(Budget& budget, const Dataset& dataset, std::span<const NodeId> nodes,
                           FunctionRef<void(std::string_view)> visit) {
  const IdList list = IdList::of_items(dataset);
  if (!list.is_stored()) {
    for (const NodeId node : nodes) visit(std::to_string(node));
    return;
  }
  ListPlaces places(budget, nodes);
  const bool ascend = ListPlaces::bytes_for(nodes) == 0;
  Reservation held(budget, "the ids of the table's rows",
                   ascend ? 0 : nodes.size() * sizeof(std::string));
  std::vector<std::string> ids(ascend ? 0 : nodes.size());
  NodeId node = 0;
  list.for_each([&](std::string_view id) {
    places.for_each(node++, [&](std::size_t place) {
      if (ascend) {
        visit(id);
        return;
      }
      held.resize(held.bytes() + id.size());
      ids[place] = id;
    });
  });
  for (const std::string& id : ids) visit(id);
}

/// Writes a CSV line for each listed node: its id, its type if they have several, then its class
/// and that class's probability, or else all of its outputs.
class PredictionTable {
 public:
  /// `names` are those of the classes, if they have any.
  PredictionTable(Budget& budget, const Dataset& dataset, std::span<const NodeId> nodes, Task task,
                  std::vector<std::string> names, std::filesystem::path path)
      : budget_(budget),
        dataset_(dataset),
        nodes_(nodes),
        task_(task),
        names_(std::move(names)),
        path_(std::move(path)),
        rows_(scratch_file(path_.has_parent_path() ? path_.parent_path() : ".")) {}

  /// Keeps outputs until write(), in a file with no name, by their node's place in the list.
  void set(std::size_t node, std::span<const float> row) {
    width_ = row.size();
    batcher_.add(node, std::as_bytes(row));
  }

  /// Puts the table in place, once every node has been set().
  void write() {
    batcher_.flush();
    AtomicFile file(path_);
    const std::size_t total = nodes_.size() * width_;
    const GraphTypes* const types = types_to_show();
    std::string lines = (types != nullptr ? "id,type" : "id") + header();
    std::size_t place = 0;
    std::size_t written = 0;
    std::vector<float> rows;
    std::size_t read = 0;
    std::size_t used = 0;
    const auto flush = [&] {
      file.write(written, std::as_bytes(std::span(lines)));
      written += lines.size();
      lines.clear();
    };
    for_each_id_of(budget_, dataset_, nodes_, [&](std::string_view id) {
      if (used == rows.size()) {
        flush();
        rows.resize(std::min(width_ * (1 + (8192 / width_)), total - read));
        rows_.read(read * sizeof(float), std::as_writable_bytes(std::span(rows)));
        read += rows.size();
        used = 0;
      }
      lines += csv_field(id);
      if (types != nullptr)
        lines += ',' + csv_field(types->node_types()[types->type_of(nodes_[place++])].name);
      lines += outputs(std::span(rows).subspan(used, width_)) + '\n';
      used += width_;
    });
    flush();
    file.commit({});
  }

 private:
  /// Null unless the rows have several types.
  const GraphTypes* types_to_show() const {
    const GraphTypes* const types = dataset_.graph().types();
    if (types == nullptr || nodes_.empty() || dataset_.num_graphs() != 0) return nullptr;
    const auto [low, high] = std::ranges::minmax(nodes_);
    return high < types->num_nodes() && types->type_of(low) != types->type_of(high) ? types
                                                                                    : nullptr;
  }

  /// The outputs' part of it.
  std::string header() const {
    if (task_ == Task::multiclass) return ",class,probability\n";
    const char* stem = ",target_";
    if (task_ == Task::multilabel) stem = ",probability_";
    if (task_ == Task::links) stem = ",embedding_";
    std::string line;
    for (std::size_t i = 0; i < width_; ++i) line += stem + std::to_string(i);
    return line + '\n';
  }

  std::string outputs(std::span<const float> row) const {
    if (task_ != Task::multiclass) {
      std::string fields;
      for (const float x : row)
        fields += number_field(task_ == Task::multilabel ? 1 / (1 + std::exp(-x)) : x);
      return fields;
    }
    return class_fields(row, names_);
  }

  Budget& budget_;
  const Dataset& dataset_;
  std::span<const NodeId> nodes_;
  Task task_;
  std::vector<std::string> names_;
  std::filesystem::path path_;
  File rows_;
  std::size_t width_ = 0;
  RowBatcher batcher_{KiB(64), [this](std::size_t first, std::span<const std::byte> rows) {
                        rows_.write(first * width_ * sizeof(float), rows);
                      }};
};

}  // namespace sagebrush::detail
