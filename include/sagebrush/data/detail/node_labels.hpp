#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/labels.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/data/detail/labelled_items.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// How many classes have a node.
inline std::size_t count_used_classes(std::span<const Label> labels) {
  std::vector<Label> sorted(labels.begin(), labels.end());
  std::erase_if(sorted, [](Label label) { return label < 0; });
  std::sort(sorted.begin(), sorted.end());
  return static_cast<std::size_t>(std::unique(sorted.begin(), sorted.end()) - sorted.begin());
}

/// A model has an output for each number up to the largest class. Throws if that one is so far
/// above the rest that it must be a stray value, a marker for "none", or a target.
inline void check_class_numbers(const std::filesystem::path& path, std::span<const Label> labels) {
  const auto largest = std::max_element(labels.begin(), labels.end());
  if (largest == labels.end() || *largest < 0xFFFF) return;
  const std::size_t used = count_used_classes(labels);
  if (std::cmp_less(*largest / 16, used)) return;
  fail(
      path, ": node ", largest - labels.begin(), " has the label ", *largest, ", but only ", used,
      " classes have a node; number the classes from 0, with -1 for no label, or name the task as ",
      "regression");
}

/// The task that rows of `width` targets suggest.
inline Task suggested_task(std::span<const float> targets, std::size_t width) {
  std::size_t present = 0;
  std::size_t fractions = 0;
  for (const float value : targets) {
    present += std::isnan(value) ? 0U : 1U;
    fractions += value > std::floor(value) ? 1U : 0U;
  }
  if (2 * fractions > present) return Task::regression;
  return width == 1 ? Task::multiclass : Task::multilabel;
}

/// Why a task cannot take this value in a row of `width`, and the cure. Null if it can.
inline const char* target_problem(Task task, std::size_t width, float value) {
  if (std::isnan(value)) return nullptr;
  if (std::isinf(value)) return "which is no target; mark missing ones with NaN";
  if (task == Task::multilabel && (value < 0 || value > 1))
    return "but a multi-label target is 0 or 1; correct it, or name the task as regression";
  if (task != Task::multiclass) return nullptr;
  if (width != 1) return "among several columns; a multiclass task needs one class number a node";
  if (value != std::floor(value) || std::abs(value) >= 0x1p24F)
    return "which is no class number; correct it, or name the task as regression";
  return nullptr;
}

inline bool fit_task(Task task, std::span<const float> targets, std::size_t width) {
  return std::none_of(targets.begin(), targets.end(),
                      [&](float value) { return target_problem(task, width, value) != nullptr; });
}

inline void check_targets(const std::filesystem::path& path, Task task,
                          std::span<const float> targets, std::size_t width) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (const char* problem = target_problem(task, width, targets[i]))
      fail(path, ": node ", i / width, " has ", targets[i], ", ", problem);
  }
}

/// A dataset's checked labels: a class for each node, or a row of targets.
class NodeLabels {
 public:
  /// No node has a label.
  explicit NodeLabels(std::size_t nodes) : labels(nodes, -1) {}

  /// See DatasetOptions::task.
  NodeLabels(const Array& array, LabelledItems items, std::optional<Task> given) {
    const std::filesystem::path& path = array.path();
    const Extents& shape = array.shape();
    if (shape.empty() || shape.size() > 2 || shape[0] != items.count ||
        (shape.size() == 2 && shape[1] == 0)) {
      fail(path, ": the shape is ", shape_text(shape), ", but there are ", items.counted(),
           "; give each ", items.word(), " one class number, or -1 for none, or a row of targets");
    }
    const std::size_t width = shape.size() == 2 ? shape[1] : 1;
    const bool is_real = array.type().kind == NpyType::Kind::real;
    *this = width == 1 && !is_real && given.value_or(Task::multiclass) == Task::multiclass
                ? of_classes(array.read_all<Label>())
                : of_targets(path, array.read_all<float>(), width, given);
  }

  static NodeLabels of_classes(std::vector<Label> labels) {
    NodeLabels truth(0);
    truth.labels = std::move(labels);
    truth.classes = Labels(truth.labels).classes();
    return truth;
  }

  /// Takes rows of `width` targets. Messages call them `name`.
  static NodeLabels of_targets(const std::filesystem::path& name, std::vector<float> targets,
                               std::size_t width, std::optional<Task> given) {
    NodeLabels truth(targets.size() / width);
    truth.task = given ? *given : suggested_task(targets, width);
    check_targets(name, truth.task, targets, width);
    const bool are_classes = truth.task == Task::multiclass;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (std::isnan(targets[i])) continue;
      truth.labels[i / width] = are_classes ? static_cast<Label>(targets[i]) : 0;
    }
    if (are_classes) return of_classes(std::move(truth.labels));
    truth.classes = width;
    truth.targets = std::move(targets);
    return truth;
  }

  /// Class or target column `i` becomes `new_of_old[i]` of `outputs`, or is dropped if that is
  /// negative. Columns that nothing becomes are missing.
  void renumber(std::span<const Label> new_of_old, std::size_t outputs) {
    const auto fits = [&](Label label) { return std::cmp_less(label, outputs); };
    if (new_of_old.size() < classes || !std::all_of(new_of_old.begin(), new_of_old.end(), fits))
      fail("Dataset: each of ", classes, " classes needs a new number below ", outputs);
    if (task == Task::multiclass) {
      for (Label& label : labels) {
        if (label >= 0) label = new_of_old[static_cast<std::size_t>(label)];
      }
    } else {
      move_columns(new_of_old, outputs);
    }
    classes = outputs;
  }

  Task task = Task::multiclass;
  std::size_t classes = 0;
  std::vector<Label> labels;
  std::vector<float> targets;

 private:
  void move_columns(std::span<const Label> new_of_old, std::size_t outputs) {
    std::vector<float> moved(labels.size() * outputs, std::numeric_limits<float>::quiet_NaN());
    for (std::size_t node = 0; node < labels.size(); ++node) {
      labels[node] = -1;
      for (std::size_t column = 0; column < classes; ++column) {
        const float value = targets[(node * classes) + column];
        if (new_of_old[column] < 0 || std::isnan(value)) continue;
        moved[(node * outputs) + static_cast<std::size_t>(new_of_old[column])] = value;
        labels[node] = 0;
      }
    }
    targets = std::move(moved);
  }
};

}  // namespace sagebrush::detail
