#pragma once

// Finds what is legal in a dataset but probably a mistake. Each function returns a sentence for the
// user, with its cure, or nothing if all is well.

#include <cstddef>
#include <optional>
#include <string>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/data/supervision.hpp"

namespace sagebrush {

/// Warns if a node is in two splits, which inflates the scores.
inline std::optional<std::string> split_overlap_warning(const Dataset& dataset) {
  const std::string overlap = detail::split_overlap(dataset);
  if (overlap.empty()) return std::nullopt;
  return overlap + detail::split_overlap_cure;
}

/// Warns if there are 100 classes or more and at most half of them have a node. Such labels are
/// probably whole numbers that were meant as regression targets.
inline std::optional<std::string> unused_classes_warning(const Dataset& dataset) {
  if (dataset.task() != Task::multiclass || dataset.classes() < 100) return std::nullopt;
  const std::size_t used = detail::count_used_classes(dataset.labels());
  if (2 * used > dataset.classes()) return std::nullopt;
  return detail::text("the labels are taken as ", dataset.classes(), " classes, of which only ",
                      used, " have a ", detail::items_of(dataset).word(),
                      "; if they are numbers to predict, say --task regression");
}

}  // namespace sagebrush
