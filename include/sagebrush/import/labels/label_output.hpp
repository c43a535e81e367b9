#pragma once

// Writes the labels and the splits, of nodes or of graphs.

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/labels/balanced_split.hpp>
#include <sagebrush/import/labels/label_rules.hpp>
#include <sagebrush/import/labels/splits.hpp>
#include <sagebrush/io/npy.hpp>
#include <span>
#include <string>
#include <vector>

namespace sagebrush::detail {

/// Where the nodes of one type lie among all. With a `total` of 0, they are all.
struct RunOfType {
  std::size_t first = 0;
  std::size_t total = 0;
};

/// Saves rows of `width`, with `absent` for the nodes of other types.
template <class T>
void save_rows_of_run(const std::filesystem::path& path, const std::vector<T>& values,
                      std::size_t width, RunOfType run, T absent) {
  std::vector<T> padded(run.total * width, absent);
  if (run.total != 0) std::ranges::copy(values, padded.data() + (run.first * width));
  const std::vector<T>& all = run.total != 0 ? padded : values;
  const std::size_t rows = all.size() / width;
  save_npy(path, all, width == 1 ? Extents{rows} : Extents{rows, width});
}

inline void save_labels(ImportJob& job, const ImportedLabels& labels,
                        const std::filesystem::path& draft, RunOfType run = {}) {
  const std::size_t width = labels.targets.size() / labels.classes.size();
  if (width == 0) {
    save_rows_of_run(draft / "labels.npy", labels.classes, 1, run, Label{-1});
  } else {
    save_rows_of_run(draft / "labels.npy", labels.targets, width, run,
                     std::numeric_limits<float>::quiet_NaN());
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
