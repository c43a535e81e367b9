#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/group_split.hpp"
#include "sagebrush/import/images/patch_labels.hpp"
#include "sagebrush/import/images/spatial_blocks.hpp"
#include "sagebrush/import/labels/splits.hpp"
#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

/// Splits the labelled patches: as the scans say, by patient or scan, in spatial blocks, or at
/// random.
class PatchSplits {
 public:
  /// `files` and `scans` are in step. All the arguments must outlive this object.
  PatchSplits(ImportJob& job, const PatchOptions& options, std::span<const ScanFiles> files,
              std::span<const CutScan> scans, const File& list, const PatchLabels& labels)
      : job_(job), options_(options), files_(files), scans_(scans), list_(list), labels_(labels) {}

  void write(const std::filesystem::path& draft) {
    draft_ = draft;
    if (job_.summary.labelled == 0) {
      GrowingFile(path_of(0), NpyType::of<NodeId>(), {0}).finish();
    } else if (std::any_of(files_.begin(), files_.end(), has_split)) {
      write_given();
    } else if (scans_.size() > 1) {
      write_by_patient();
    } else if (options_.random_split) {
      write_random();
    } else {
      write_blocks();
    }
  }

 private:
  /// A labelled patch.
  struct Item {
    std::size_t scan;
    NodeId node;
    std::size_t cell;
    Label label;
  };

  using Groups = GroupSplit::Groups;

  static bool has_split(const ScanFiles& scan) { return !scan.split.empty(); }

  std::filesystem::path path_of(std::size_t split) const {
    return draft_ / text(split_parts.at(split), "_idx.npy");
  }

  void for_each_item(FunctionRef<void(const Item&)> visit) const {
    for (std::size_t scan = 0; scan < scans_.size(); ++scan) {
      for (PatchCursor at(list_, scans_[scan]); !at.is_done(); at.next()) {
        if (const Label label = labels_.of(at.patch()); label >= 0)
          visit({scan, static_cast<NodeId>(at.node()), at.patch().cell, label});
      }
    }
  }

  void need(std::size_t bytes) const {
    if (bytes + job_.reserve <= job_.memory) return;
    fail(job_.out, ": splitting the patches needs a budget of more than ",
         format_bytes(bytes + job_.reserve), ", and it is ", format_bytes(job_.memory),
         "; raise it (--memory)");
  }

  void write_given() {
    std::vector<std::size_t> splits;
    for (const ScanFiles& scan : files_)
      splits.push_back(split_named(scan.split).value_or(GroupSplit::unused));
    write_lists([&](const Item& item) { return splits[item.scan]; },
                "the scans' own splits were kept");
    if (options_.split != PatchOptions().split)
      job_.warn("--split was not used, because the scans have their splits");
  }

  void write_by_patient() {
    std::map<std::string, std::size_t> patients;  // "P01" and "p-01" are one.
    Groups group_of;
    for (const ScanFiles& scan : files_) {
      const std::size_t own = group_of.size();
      group_of.push_back(scan.patient.empty()
                             ? own
                             : patients.try_emplace(folded(scan.patient), own).first->second);
    }
    const char* const unit = patients.empty() ? "scans" : "patients";
    write_groups(
        scans_.size(), [&](const Item& item, Groups& out) { out.assign(1, group_of[item.scan]); },
        text("whole ", unit, " were dealt to the splits"));
    warn_if_empty(text("there are too few ", unit, " to hold some out and still train on every ",
                       "class; give the table a column 'split'"));
  }

  void write_blocks() {
    const PatchGrid& grid = scans_[0].grid;
    Voxel low = grid.count;
    Voxel high{};
    for_each_item([&](const Item& item) {
      const Voxel place = grid.place_of(item.cell);
      for (std::size_t axis = 0; axis < 3; ++axis) {
        low[axis] = std::min(low[axis], place[axis]);
        high[axis] = std::max(high[axis], place[axis]);
      }
    });
    const SpatialBlocks blocks(grid, low, high);
    write_groups(
        blocks.size(), [&](const Item& item, Groups& out) { blocks.find(item.cell, out); },
        text("the scan was split in ", blocks.size(), " spatial blocks (see --random-split)"));
    warn_if_empty(
        "no block can be held out and still leave every class to train on; cut smaller "
        "patches, or say --random-split");
  }

  void write_random() {
    need(16 * scans_[0].nodes);
    std::vector<Label> classes(scans_[0].nodes, -1);
    for_each_item([&](const Item& item) { classes[item.node] = item.label; });
    const SplitLists lists = random_split(classes, options_.split, job_.options.seed);
    write_lists(
        [&](const Item& item) {
          for (std::size_t split = 0; split < lists.size(); ++split) {
            if (std::binary_search(lists[split].begin(), lists[split].end(), item.node))
              return split;
          }
          return GroupSplit::unused;
        },
        text("each class was split at random, with the seed ", job_.options.seed));
    const PatchGrid& grid = scans_[0].grid;
    job_.warn("held-out patches ", grid.core == grid.patch ? "adjoin" : "share voxels with",
              " training ones, so their scores will be higher than a new scan's; leave out ",
              "--random-split for a fairer test");
  }

  void write_groups(std::size_t count, FunctionRef<void(const Item&, Groups&)> find,
                    const std::string& method) {
    GroupSplit dealer(count, labels_.values().size());
    Groups groups;
    for_each_item([&](const Item& item) {
      find(item, groups);
      dealer.add(groups, item.label);
      need(dealer.bytes());
    });
    dealer.deal(options_.split, RandomKey(job_.options.seed));
    write_lists(
        [&](const Item& item) {
          find(item, groups);
          return dealer.split_of(groups);
        },
        text(method, ", with the seed ", job_.options.seed));
  }

  void write_lists(FunctionRef<std::size_t(const Item&)> split_of, const std::string& method) {
    std::vector<bool> is_trained(labels_.values().size());
    for_each_item([&](const Item& item) {
      const std::size_t split = split_of(item);
      ++sizes_.at(split);
      if (split == GroupSplit::train) is_trained[static_cast<std::size_t>(item.label)] = true;
    });
    for (std::size_t split = 0; split < split_parts.size(); ++split) {
      if (split != GroupSplit::train && sizes_[split] == 0) continue;
      GrowingFile file(path_of(split), NpyType::of<NodeId>(), {sizes_[split]});
      for_each_item([&](const Item& item) {
        if (split_of(item) == split) file.add(item.node);
      });
      file.finish();
    }
    job_.note(method, ": ", sizes_[0], " patches to train, ", sizes_[1], " to validate and ",
              sizes_[2], " to test");
    if (const std::size_t lost = sizes_[GroupSplit::straddling]; lost != 0)
      job_.note(lost, " labelled patches are in no split, because they reach into two");
    if (const auto absent = std::count(is_trained.begin(), is_trained.end(), false); absent != 0) {
      job_.warn(absent, " of the ", is_trained.size(), " classes have no patch to train on, so ",
                "they will never be predicted; change the splits");
    }
  }

  void warn_if_empty(const std::string& reason) {
    const auto is_empty = [&](std::size_t split) {
      return sizes_[split] == 0 && options_.split[split] > 0;
    };
    if (is_empty(1) || is_empty(2))
      job_.warn("no patch is left to ", is_empty(2) ? "test" : "validate", " on, because ", reason);
  }

  ImportJob& job_;
  const PatchOptions& options_;
  std::span<const ScanFiles> files_;
  std::span<const CutScan> scans_;
  const File& list_;
  const PatchLabels& labels_;
  std::filesystem::path draft_;
  std::array<std::size_t, 5> sizes_{};  ///< As GroupSplit numbers the splits.
};

}  // namespace sagebrush::detail
