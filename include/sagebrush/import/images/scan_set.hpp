#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/graphs/set_output.hpp>
#include <sagebrush/import/images.hpp>
#include <sagebrush/import/images/patch_list.hpp>
#include <sagebrush/import/labels/balanced_split.hpp>
#include <sagebrush/import/labels/label_output.hpp>
#include <span>
#include <string>
#include <vector>

namespace sagebrush::detail {

/// Scans that have one label each, and so make a set with a graph for each.
struct ScanSet {
  std::vector<std::string> ids;  ///< The paths, as the table spells them.
  ImportedLabels labels;

  /// `files` and `scans` are in step with the ids.
  void write(ImportJob& job, std::span<const ScanFiles> files, std::span<const CutScan> scans,
             const std::array<double, 3>& shares, const std::filesystem::path& draft) const {
    std::vector<NodeId> offsets{0};
    for (const CutScan& scan : scans)
      offsets.push_back(static_cast<NodeId>(scan.first_node + scan.nodes));
    write_graph_offsets(job, offsets, draft);
    write_names(draft / graph_ids_name, ids);
    save_labels(job, labels, draft);
    SplitLists splits;
    if (job.summary.labelled != 0) {
      splits = files[0].split.empty() ? by_patient(job, files, shares) : given(job, files, shares);
      warn_of_untrained_classes(job, splits[0]);
    }
    save_splits(splits, draft);
  }

 private:
  SplitLists given(ImportJob& job, std::span<const ScanFiles> files,
                   const std::array<double, 3>& shares) const {
    SplitLists splits;
    for (NodeId scan = 0; scan < files.size(); ++scan) {
      const std::optional<std::size_t> split = split_named(files[scan].split);
      if (split && labels.classes[scan] >= 0) splits.at(*split).push_back(scan);
    }
    job.note("the scans' own splits were kept: ", describe_sizes(splits, "scan"));
    if (shares != PatchOptions().split)
      job.warn("--split was not used, because the scans have their splits");
    return splits;
  }

  SplitLists by_patient(ImportJob& job, std::span<const ScanFiles> files,
                        const std::array<double, 3>& shares) const {
    std::map<std::string, NodeId> patients;  // "P01" and "p-01" are one.
    std::vector<NodeId> group_of;
    for (const ScanFiles& scan : files) {
      const auto own = static_cast<NodeId>(group_of.size());
      group_of.push_back(scan.patient.empty()
                             ? own
                             : patients.try_emplace(folded(scan.patient), own).first->second);
    }
    return deal_groups(job, labels.classes, group_of, files.size(), shares, "scan",
                       patients.empty() ? "scan" : "patient");
  }

  void warn_of_untrained_classes(ImportJob& job, std::span<const NodeId> train) const {
    std::vector<Label> trained;
    for (const NodeId scan : train) trained.push_back(labels.classes[scan]);
    const std::size_t absent = count_used_classes(labels.classes) - count_used_classes(trained);
    if (absent == 0) return;
    job.warn(absent, " of the classes have no scan to train on, so they will never be predicted; ",
             "change the splits");
  }
};

}  // namespace sagebrush::detail
