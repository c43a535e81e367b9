#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/import/edges/edge_cells.hpp"
#include "sagebrush/import/labels/label_array.hpp"

namespace sagebrush::detail {

/// Reads the labels of edges. Words are classes. So are whole numbers that have two values, or a
/// column called `label` or `class`. Other numbers, such as ratings, are targets.
class EdgeLabels {
 public:
  /// Looks at all labels, to learn what they are.
  EdgeLabels(std::span<const EdgesOfFile> files, std::optional<Task> task) {
    for (const EdgesOfFile& edges : files) {
      for_each_label(edges, [&](std::size_t, double number, std::string_view word) {
        ++labelled_;
        if (!word.empty() && words_.size() <= most_classes) words_.emplace(word);
        if (word.empty() && numbers_.size() <= most_classes) numbers_.insert(number);
      });
    }
    Intake& intake = *files[0].intake;
    if (task == Task::multilabel)
      fail(path_, ": an edge has one label; give --edges-task multiclass or regression");
    if (labelled_ == 0) fail(path_, ": no edge has a label; check the column (--edges-label)");
    if (intake.prepared_with(intake.sources.edge_values.labels) != nullptr) {
      if (task != Task::regression)
        names_ = read_names(intake.prepared->folder / edge_classes_file);
      if (!task || !names_.empty()) return;
    }
    if (are_classes(task)) name_classes();
    intake.job.note(path_, ": ", labelled_, " edges have labels, which are ",
                    names_.empty() ? "targets" : text(names_.size(), " classes"),
                    task ? "" : " (see --edges-task)");
  }

  /// Empty for targets.
  const std::vector<std::string>& class_names() const { return names_; }

  /// Leaves the edges that have no label alone.
  void read(const EdgesOfFile& edges, std::span<float> labels) {
    for_each_label(edges, [&](std::size_t row, double number, std::string_view word) {
      if (!word.empty()) {
        labels[row] = word_classes_.find(word)->second;
      } else {
        labels[row] =
            number_classes_.empty() ? static_cast<float>(number) : number_classes_.at(number);
      }
    });
  }

 private:
  static constexpr std::size_t most_classes = 4096;

  /// A label is a word or, if that is empty, a number.
  using Visitor = FunctionRef<void(std::size_t row, double number, std::string_view word)>;

  void for_each_label(const EdgesOfFile& edges, Visitor visit) {
    const ImportSources& sources = edges.intake->sources;
    if (!is_given(sources.edge_values.labels)) return;
    std::set<double> missing;
    for (const std::string& word : sources.missing_labels) {
      if (const auto number = parse_number(word)) missing.insert(*number);
    }
    const auto visit_number = [&](std::size_t row, double number) {
      if (std::isnan(number) || missing.contains(number)) return true;
      if (!std::isfinite(static_cast<float>(number)))
        fail(path_, ": edge ", row, " has the label ", number, "; mark what is missing with NaN");
      visit(row, number, {});
      return true;
    };
    EdgeCells cells(edges, sources.edge_values.labels, "--edges-label");
    if (cells.array) {
      path_ = cells.array->path();
      for_each_element<double>(*cells.array, visit_number);
    }
    if (!cells.table) return;
    Table& table = *cells.table;
    path_ = table.path();
    is_called_label_ = table.find(Meaning::label) == cells.column;
    cells.for_each_row(table, [&](std::size_t row) {
      const std::string_view field = table[cells.column];
      if (is_missing(field) || std::ranges::count(sources.missing_labels, field) != 0) return;
      const std::optional<double> number = table.number(field);
      number ? void(visit_number(row, *number)) : visit(row, 0, table.name(field, "label").words);
    });
  }

  bool are_classes(std::optional<Task> task) const {
    if (!words_.empty() && (task == Task::regression || (!task && !numbers_.empty()))) {
      fail(path_, ": the edges' labels should be numbers, but one is ", in_quotes(*words_.begin()),
           "; say that it means no label (--labels-missing), or that all are classes "
           "(--edges-task multiclass)");
    }
    if (task) return task == Task::multiclass;
    const auto is_whole = [](double number) { return number == std::floor(number); };
    return !words_.empty() ||
           (std::ranges::all_of(numbers_, is_whole) && (is_called_label_ || numbers_.size() <= 2));
  }

  void name_classes() {
    if (words_.size() + numbers_.size() > most_classes) {
      fail(path_, ": the edges' labels have more than ", most_classes,
           " values; check the column (--edges-label), or say --edges-task regression");
    }
    for (const double number : numbers_) {
      number_classes_[number] = static_cast<float>(names_.size());
      std::array<char, 32> digits{};
      const bool is_whole = number == std::floor(number) && std::abs(number) < 1e15;
      char* const last = digits.data() + digits.size();
      names_.emplace_back(
          digits.data(),
          is_whole ? std::to_chars(digits.data(), last, static_cast<std::int64_t>(number)).ptr
                   : std::to_chars(digits.data(), last, number).ptr);
    }
    for (const std::string& word : words_) {
      word_classes_[word] = static_cast<float>(names_.size());
      names_.push_back(word);
    }
  }

  std::filesystem::path path_;
  std::size_t labelled_ = 0;
  bool is_called_label_ = false;
  std::set<std::string, std::less<>> words_;
  std::set<double> numbers_;
  std::vector<std::string> names_;
  std::map<std::string, float, std::less<>> word_classes_;
  std::map<double, float> number_classes_;
};

}  // namespace sagebrush::detail
