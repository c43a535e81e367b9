#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/import/formats/npy_text.hpp"
#include "sagebrush/import/labels/label_rules.hpp"

namespace sagebrush::detail {

/// Calls `visit(index, value)` for an array's elements, until it returns false. Returns whether it
/// got to the end.
template <class T, class Visit>
bool for_each_element(const Array& array, Visit visit) {
  std::vector<T> values;
  for (std::size_t first = 0; first < array.size(); first += values.size()) {
    values.resize(std::min<std::size_t>(array.size() - first, 1U << 13U));
    array.read(first, std::span(values));
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!visit(first + i, values[i])) return false;
    }
  }
  return true;
}

/// Reads a class number, or a row of targets, for each node.
class LabelArray {
 public:
  explicit LabelArray(Intake& intake)
      : intake_(intake),
        prepared_(intake.prepared_with(intake.sources.labels)),
        array_(open(intake)),
        rules_{intake, array_.path(),
               prepared_ != nullptr ? LabelRules::Origin::prepared : LabelRules::Origin::array,
               intake.task()} {
    const Extents& shape = array_.shape();
    if (shape.empty() || shape.size() > 2 || array_.size() == 0) {
      fail(array_.path(), ": the shape is ", shape_text(shape),
           "; give each node one class number, or a row of targets");
    }
    if (intake.nodes.are_graphs() || intake.graphs) intake.nodes.check_order(array_.path());
    intake.count_nodes(array_.path(), shape[0]);
    intake.check_row_order(intake.sources.labels, "--labels");
    if (prepared_ != nullptr && !rules_.task) rules_.task = prepared_->manifest.task;
    for (const std::string& word : intake.sources.missing_labels) {
      if (const std::optional<double> number = parse_number(word)) missing_.push_back(*number);
    }
    rules_.are_codes = !missing_.empty();
    // Among a prepared dataset's classes, -1 is no label, even if they are now to be targets.
    if (prepared_ != nullptr && prepared_->manifest.task == Task::multiclass)
      missing_.push_back(-1);
  }

  std::size_t width() const { return array_.size() / array_.shape()[0]; }

  ImportedLabels read() {
    ImportedLabels labels{.names = read_class_names()};
    if (width() == 1 && rules_.wants_classes() && read_classes(labels.classes)) {
      check_names(labels);
      rules_.settle_numbers(labels);
      return labels;
    }
    labels.targets = array_.read_all<float>();
    for (const double value : missing_)
      std::ranges::replace(labels.targets, static_cast<float>(value), NAN);
    if (labels.names.size() != width()) labels.names.clear();
    rules_.settle_targets(labels, width());
    return labels;
  }

 private:
  /// MATLAB has no lists, and saves one as a row.
  static Array open(Intake& intake) {
    Array array = intake.arrays.open(intake.sources.labels, "labels");
    const Extents& shape = array.shape();
    if (shape.size() != 2 || shape[0] != 1 || (!intake.nodes.is_open() && intake.nodes.size() == 1))
      return array;
    return {array.bytes(), array.type(), {array.size()}};
  }

  /// False if some are not whole numbers.
  bool read_classes(std::vector<Label>& classes) const {
    classes.resize(array_.size());
    return for_each_element<double>(array_, [&](std::size_t i, double value) {
      const std::optional<Label> label =
          as_class(std::ranges::count(missing_, value) != 0 ? NAN : value);
      classes[i] = label.value_or(0);
      return label.has_value();
    });
  }

  /// Labels do without names, so a list that does not fit is only noted.
  std::vector<std::string> read_class_names() const {
    const SourceFile& source = intake_.sources.labels;
    // The names of classes do not name targets, nor the other way round.
    if (prepared_ != nullptr) {
      if (has_classes(rules_.task) != has_classes(prepared_->manifest.task)) return {};
      return read_names(prepared_->folder / class_names_name);
    }
    const std::optional<Blob> file = intake_.arrays.file(source).npz_member("class_names");
    if (!file || !source.array.empty()) return {};
    intake_.arrays.mark_used(source, "class_names");
    try {
      intake_.need(saturating_mul(file->size(), 40), file->path(), "the names");
      std::vector<std::string> names = read_npy_text(*file);
      if (std::ranges::all_of(names, can_be_name)) return names;
      fail(file->path(), ": one is empty or too long, or has a control character");
    } catch (const Error& error) {
      intake_.job.note("the class names were left out: ", error.what());
      return {};
    }
  }

  void check_names(ImportedLabels& labels) const {
    if (labels.names.empty() ||
        std::cmp_less(std::ranges::max(labels.classes), labels.names.size()))
      return;
    labels.names.clear();
    intake_.job.note(array_.path(), ": the class names were left out, because a class has none");
  }

  Intake& intake_;
  const PreparedSource* prepared_;
  Array array_;
  LabelRules rules_;
  std::vector<double> missing_;
};

}  // namespace sagebrush::detail
