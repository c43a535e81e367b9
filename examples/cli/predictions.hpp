#pragma once

// Predictions as a table, with the user's own ids and class names.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <sagebrush/data/names.hpp>
#include <sagebrush/io/scratch_file.hpp>
#include <sagebrush/io/text/fields.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cli {

/// A field that CSV readers give back as it was, and that no spreadsheet runs as a formula.
inline std::string csv_field(std::string_view text) {
  const bool is_formula =
      text.find_first_of("=+-@\t\r") == 0 && !sagebrush::detail::parse_number(text);
  std::string field = is_formula ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

/// Writes a line for each node: its id, and its class with its probability, or else its targets.
class PredictionTable {
 public:
  /// `names` are those of the classes, if they have any.
  PredictionTable(const sagebrush::Dataset& dataset, sagebrush::Task task,
                  std::vector<std::string> names, std::filesystem::path path)
      : dataset_(dataset),
        task_(task),
        names_(std::move(names)),
        path_(std::move(path)),
        rows_(
            sagebrush::detail::scratch_file(path_.has_parent_path() ? path_.parent_path() : ".")) {}

  /// Keeps a node's outputs until write(), in a file with no name. Nodes may come in any order.
  void set(std::size_t node, std::span<const float> row) {
    width_ = row.size();
    rows_.write(node * row.size_bytes(), std::as_bytes(row));
  }

  /// Puts the table in place, once every node has been set().
  void write() const {
    sagebrush::detail::AtomicFile file(path_);
    const std::size_t total = dataset_.features().size() * width_;
    std::string lines = header();
    std::size_t written = 0;
    std::vector<float> rows;
    std::size_t read = 0;
    std::size_t used = 0;
    const auto flush = [&] {
      file.write(written, std::as_bytes(std::span(lines)));
      written += lines.size();
      lines.clear();
    };
    sagebrush::detail::for_each_node_id(dataset_, [&](std::string_view id) {
      if (used == rows.size()) {
        flush();
        rows.resize(std::min(width_ * (1 + (8192 / width_)), total - read));
        rows_.read(read * sizeof(float), std::as_writable_bytes(std::span(rows)));
        read += rows.size();
        used = 0;
      }
      lines += csv_field(id) + outputs(std::span(rows).subspan(used, width_)) + '\n';
      used += width_;
    });
    flush();
    file.commit({});
  }

 private:
  std::string header() const {
    if (task_ == sagebrush::Task::multiclass) return "id,class,probability\n";
    const char* const stem = task_ == sagebrush::Task::multilabel ? ",probability_" : ",target_";
    std::string line = "id";
    for (std::size_t i = 0; i < width_; ++i) line += stem + std::to_string(i);
    return line + '\n';
  }

  static std::string number_field(float value) {
    std::array<char, 32> digits{','};
    return {digits.data(), std::to_chars(&digits[1], &digits.back(), value).ptr};
  }

  std::string outputs(std::span<const float> row) const {
    if (task_ != sagebrush::Task::multiclass) {
      std::string fields;
      for (const float x : row)
        fields += number_field(task_ == sagebrush::Task::multilabel ? 1 / (1 + std::exp(-x)) : x);
      return fields;
    }
    const auto best =
        static_cast<std::size_t>(std::max_element(row.begin(), row.end()) - row.begin());
    float total = 0;
    for (const float x : row) total += std::exp(x - row[best]);
    return "," + (best < names_.size() ? csv_field(names_[best]) : std::to_string(best)) +
           number_field(1 / total);
  }

  const sagebrush::Dataset& dataset_;
  sagebrush::Task task_;
  std::vector<std::string> names_;
  std::filesystem::path path_;
  sagebrush::detail::File rows_;
  std::size_t width_ = 0;
};

}  // namespace cli
