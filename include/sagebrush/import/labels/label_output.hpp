#pragma once

// Writes the labels and the splits, of nodes or of graphs.

#include <array>
#include <cstddef>
#include <filesystem>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/labels/balanced_split.hpp>
#include <sagebrush/import/labels/label_rules.hpp>
#include <sagebrush/import/labels/splits.hpp>
#include <sagebrush/io/npy.hpp>
#include <span>
#include <string>

namespace sagebrush::detail {

inline void save_labels(ImportJob& job, const ImportedLabels& labels,
                        const std::filesystem::path& draft) {
  const std::size_t rows = labels.classes.size();
  const std::size_t width = labels.targets.size() / rows;
  if (width == 0) {
    save_npy(draft / "labels.npy", labels.classes);
  } else {
    save_npy(draft / "labels.npy", labels.targets,
             width == 1 ? Extents{rows} : Extents{rows, width});
  }
  write_names(draft / class_names_name, labels.names);
  job.summary.task = labels.task;
  job.summary.labelled = labels.labelled();
  job.summary.outputs = width != 0 ? width : Labels(labels.classes).classes();
}

inline void save_splits(const SplitLists& splits, const std::filesystem::path& draft) {
  for (std::size_t i = 0; i < splits.size(); ++i) {
    if (i == 0 || !splits.at(i).empty())
      save_npy(draft / text(split_parts.at(i), "_idx.npy"), splits.at(i));
  }
}

/// `item` is such as "node".
inline std::string describe_sizes(const SplitLists& splits, const char* item) {
  return text(splits[0].size(), " ", item, "s to train, ", splits[1].size(), " to validate and ",
              splits[2].size(), " to test");
}

/// BalancedSplit::deal(), with its notes. `item` and `group` are such as "scan" and "patient".
inline SplitLists deal_groups(ImportJob& job, std::span<const Label> classes,
                              std::span<const NodeId> group_of, std::size_t groups,
                              const std::array<double, 3>& shares, const char* item,
                              const char* group) {
  SplitLists splits = BalancedSplit::deal(classes, group_of, groups, shares, job.options.seed);
  job.note("whole ", group, "s were dealt to the splits, with the seed ", job.options.seed, ": ",
           describe_sizes(splits, item));
  const auto is_empty = [&](std::size_t i) { return splits.at(i).empty() && shares.at(i) > 0; };
  if (is_empty(1) || is_empty(2)) {
    job.warn("no ", item, " is left to ", is_empty(2) ? "test" : "validate", " on, because there ",
             "are too few ", group, "s; give the table a column 'split'");
  }
  return splits;
}

}  // namespace sagebrush::detail
