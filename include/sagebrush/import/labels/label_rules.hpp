#pragma once

// Decides what labels that are numbers mean: class numbers, codes or targets.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/node_labels.hpp"
#include "sagebrush/import/detail/intake.hpp"

namespace sagebrush::detail {

struct ImportedLabels {
  /// For each node its class, or 0 if it has targets, or -1.
  std::vector<Label> classes{};
  std::vector<std::string> names{};  ///< Of the classes or the targets, if they have any.
  std::vector<float> targets{};      ///< A row for each node. Empty if there are classes.
  std::optional<Task> task{};        ///< Nothing if the labels fit none without being told.

  std::size_t labelled() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(classes, [](Label label) { return label >= 0; }));
  }
};

/// Stands for "no label" until the negative numbers have been understood.
inline constexpr Label unlabelled = INT32_MIN;

/// Nothing unless it is NaN or a whole number that a class can have.
inline std::optional<Label> as_class(double value) {
  if (std::isnan(value)) return unlabelled;
  if (value != std::floor(value) || std::abs(value) > INT32_MAX) return std::nullopt;
  return static_cast<Label>(value);
}

struct LabelRules {
  enum class Origin : std::uint8_t { table, array, prepared };

  Intake& intake;
  std::filesystem::path path;
  Origin origin;
  std::optional<Task> task;  ///< That the user gave.

  /// The numbers are codes whatever they look like, because some other value meant "no label".
  bool are_codes = false;

  bool wants_classes() const { return task.value_or(Task::multiclass) == Task::multiclass; }

  /// For `labels.classes` as the file has them. Class numbers stay, and codes become names.
  void settle_numbers(ImportedLabels& labels) const {
    labels.task = Task::multiclass;
    const bool are_open = origin != Origin::prepared && labels.names.empty();
    if (are_open && are_signs(labels.classes)) {
      labels.names = {"-1", "1"};
      intake.job.note(path, ": -1 and 1 were taken as the names of two classes");
      std::ranges::replace(labels.classes, -1, 0);
    }
    check_negatives(labels.classes);
    bool has_negative = false;
    for (Label& label : labels.classes) {
      has_negative = has_negative || (label < -1 && label != unlabelled);
      label = std::max(label, -1);
    }
    if (has_negative)
      intake.job.note(path, ": negative labels mean none; for targets, say --task regression");
    if (are_open && labels.names.empty() && (are_codes || is_sparse(labels))) name_codes(labels);
    check_class_numbers(path, labels.classes);
  }

  /// For `labels.targets`, in rows of `width`. They stay targets, unless they are one-hot classes.
  void settle_targets(ImportedLabels& labels, std::size_t width) const {
    bool whole = true;
    bool flags = true;
    labels.classes.assign(intake.nodes.size(), -1);
    for (std::size_t i = 0; i < labels.targets.size(); ++i) {
      const float value = labels.targets[i];
      if (std::isnan(value)) continue;
      if (std::isinf(value))
        fail(path, ": row ", i / width, " has ", value, "; mark what is missing with NaN");
      labels.classes[i / width] = 0;
      whole = whole && value == std::floor(value);
      flags = flags && (value == 0 || value == 1);
    }
    if (!task && whole && width == 1) refuse_sparse("are too large for class numbers");
    if (!task && whole && !flags && origin != Origin::prepared && may_hold_ids(labels, width)) {
      fail(path, ": its ", width,
           " columns of whole numbers could be targets, or could hold ids and ",
           "classes; say --task regression",
           origin == Origin::table ? ", or name the columns (--labels-id, --labels-columns)"
                                   : ", or save one column");
    }
    if (task == Task::multiclass && width != 1) {
      take_one_hot(labels, width);
    } else if (task) {
      check_targets(path, *task, labels.targets, width);
      labels.task = task;
    } else if (const Task guess = suggested_task(labels.targets, width);
               fit_task(guess, labels.targets, width)) {
      labels.task = guess;
    } else {
      labels.names.clear();
    }
  }

 private:
  static bool are_signs(std::span<const Label> classes) {
    const auto is_sign = [](Label label) {
      return label == 1 || label == -1 || label == unlabelled;
    };
    return std::ranges::all_of(classes, is_sign) && std::ranges::count(classes, 1) != 0 &&
           std::ranges::count(classes, -1) != 0;
  }

  /// One negative number among classes marks what has no label, as -1 and PyTorch's -100 do.
  void check_negatives(std::span<const Label> labels) const {
    std::size_t classes = 0;
    std::size_t minus_ones = 0;
    std::size_t others = 0;
    Label example = 0;
    bool vary = false;
    for (const Label label : labels) {
      if (label >= 0) ++classes;
      if (label == -1) ++minus_ones;
      if (label >= -1 || label == unlabelled) continue;
      if (others++ == 0) example = label;
      vary = vary || label != example;
    }
    if (others == 0 || (!vary && classes != 0) || minus_ones + others <= classes ||
        minus_ones > classes + others)
      return;
    fail(path, ": ", minus_ones + others, " of its ", classes + minus_ones + others,
         " labels are negative, such as ", example,
         ", and as classes they would mean no label; say that they are targets (--task "
         "regression), or name those that mean no label (--labels-missing)");
  }

  bool may_hold_ids(const ImportedLabels& labels, std::size_t width) const {
    if (origin == Origin::table) return true;
    for (std::size_t row = 1; row < labels.classes.size(); ++row) {
      if (!(labels.targets[row * width] > labels.targets[(row - 1) * width])) return false;
    }
    return true;
  }

  /// Whether most of the numbers up to the largest have no node.
  static bool is_sparse(const ImportedLabels& labels) {
    const std::size_t classes = Labels(labels.classes).classes();
    if (classes < 16) return false;
    if (classes > 2 * labels.classes.size()) return true;
    std::vector<bool> has_node(classes);
    for (const Label label : labels.classes) {
      if (label >= 0) has_node[static_cast<std::size_t>(label)] = true;
    }
    return 2 * static_cast<std::size_t>(std::ranges::count(has_node, true)) < classes;
  }

  [[noreturn]] void refuse_sparse(const std::string& problem) const {
    fail(path, ": its labels ", problem, "; say whether they are targets (--task regression) or ",
         "codes of classes (--task multiclass)");
  }

  /// A few numbers that recur are codes, such as 110, 2200 and 54000.
  void name_codes(ImportedLabels& labels) const {
    std::vector<Label> codes = labels.classes;
    std::erase(codes, -1);
    const std::size_t labelled = codes.size();
    std::ranges::sort(codes);
    codes.erase(std::unique(codes.begin(), codes.end()), codes.end());
    if (codes.empty()) return;
    if (!task && !are_codes && codes.size() > 2 &&
        std::cmp_less(codes.end()[-2], 2 * codes.size())) {
      fail(path, ": the label ", codes.back(), " lies far above the others, which end at ",
           codes.end()[-2], "; say whether it means no label (--labels-missing ", codes.back(),
           "), is a class (--task multiclass), or is a target (--task regression)");
    }
    if (!task && (codes.size() > 100 || labelled < 3 * codes.size()) && is_sparse(labels))
      refuse_sparse(text("go up to ", codes.back(), ", but have only ", codes.size(), " values"));
    for (Label& label : labels.classes) {
      if (label >= 0)
        label = static_cast<Label>(std::ranges::lower_bound(codes, label) - codes.begin());
    }
    for (const Label code : codes) labels.names.push_back(text(code));
    intake.job.note(path, ": its ", codes.size(), " numbers were taken as the names of classes; ",
                    "for targets, say --task regression");
  }

  void take_one_hot(ImportedLabels& labels, std::size_t width) const {
    for (std::size_t node = 0; node < labels.classes.size(); ++node) {
      if (labels.classes[node] < 0) continue;
      const auto row = std::span(labels.targets).subspan(node * width, width);
      const auto hot = std::find(row.begin(), row.end(), 1.0F);
      const bool has_class = hot != row.end();
      if (std::count(row.begin(), row.end(), 0.0F) + (has_class ? 1 : 0) != std::ssize(row)) {
        fail(path, ": node ", intake.nodes.id(static_cast<NodeId>(node)).shown(),
             " is not one-hot; give it one 1 and otherwise 0, or leave --task multiclass out");
      }
      labels.classes[node] = has_class ? static_cast<Label>(hot - row.begin()) : -1;
    }
    labels.targets = std::vector<float>();
    labels.task = Task::multiclass;
  }
};

}  // namespace sagebrush::detail
