#pragma once

// Reads and checks the list of scans.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <sagebrush/import/images/scan_set.hpp>
#include <sagebrush/import/labels/label_table.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/detail/table_reader.hpp"
#include "sagebrush/import/images.hpp"

namespace sagebrush::detail {

/// What an import holds for each scan, at most.
inline constexpr std::size_t bytes_per_scan = KiB(3);

class ScanTable {
 public:
  ScanTable(ImportJob& job, const SourceFile& file) : job_(job), table_(open(job, file)) {}

  std::vector<ScanFiles> read() {
    const std::size_t image = column({"path", "image", "scan", "file", "imagepath", "filename"});
    const std::size_t mask = column({"mask", "maskpath", "labelmap", "segmentation"});
    const std::size_t patient = column({"patient", "patientid", "subject", "subjectid",
                                        "participant", "participantid", "case", "caseid"});
    const std::size_t split = column({"split"});
    if (label_) used_.insert(*label_);
    if (label_ && mask != absent) {
      fail(table_.path(), ": ", table_.describe(*label_), " gives each scan a label, and ",
           table_.describe(mask), " gives each patch one; keep one of the two");
    }
    check_columns(image, patient == absent && split == absent && (mask != absent || label_));
    std::vector<ScanFiles> scans;
    while (table_.next()) {
      if (job_.reserve + (scans.size() * bytes_per_scan) > job_.memory)
        table_.refuse("has more scans than the budget can list; raise it (--memory)");
      ScanFiles& scan = scans.emplace_back();
      scan.image = file_in(image);
      scan.mask = file_in(mask);
      scan.patient = table_[patient];
      if (split != absent) scan.split = is_missing(table_[split]) ? "none" : table_[split];
      if (scan.image.path.empty()) table_.refuse("has no path; fill it in");
      if (label_) add_id(image, *label_);
      if (patient != absent && is_missing(scan.patient))
        table_.refuse("has no patient, so its split could not follow theirs; fill it in");
    }
    if (scans.empty()) fail(table_.path(), ": it lists no scan; add a line for each");
    return scans;
  }

  /// After read(). Nothing unless the table has a column of labels.
  std::optional<ScanSet> read_set(const std::vector<std::string>& missing) {
    if (!label_) return std::nullopt;
    const ImportSources sources{.labels = {.columns = {table_.key(*label_)}},
                                .missing_labels = missing};
    Intake intake(job_, sources);
    intake.nodes = Nodes(table_.path(), 0, "scan");
    intake.nodes.count(table_.path(), ids_.size(), 0);
    ImportedLabels labels{.classes = std::vector<Label>(ids_.size(), -1)};
    if (has_labels_) labels = LabelTable(intake, table_, {.values = {*label_}}).read();
    return ScanSet{std::move(ids_), std::move(labels)};
  }

 private:
  static constexpr std::size_t absent = too_large;

  void add_id(std::size_t image, std::size_t label) {
    if (!can_be_name(table_[image]))
      table_.refuse("has a control character in its path; rename the file");
    ids_.emplace_back(table_[image]);
    has_labels_ = has_labels_ || !is_missing(table_[label]);
    const std::filesystem::path mask = file_in(label).path;
    if (!is_among(kind_of_file(mask), {".nii", ".tif", ".tiff", ".png", ".npy", ".npz", ".mat"}))
      return;
    table_.refuse("has a file for its label; if ", table_.describe(label),
                  " has the masks' paths, call it 'mask'");
  }

  static Table open(const ImportJob& job, SourceFile file) {
    check_folder_spares(job.out, file.path);
    if (!is_parquet(Blob(file.path))) file.text.header = file.text.header.value_or(true);
    file.text.comments = file.text.comments.value_or(false);
    const ImportSources no_sources;
    const TableReader reader{job.memory / 2, job.scratch, no_sources};
    return {reader.open(file, "--scans"), file.text, {"--scans"}};
  }

  /// The first column that has one of these names, or `absent`.
  std::size_t column(std::initializer_list<std::string_view> names) {
    const std::vector<std::string>& all = table_.layout().names;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!is_among(folded(all[i]), names)) continue;
      used_.insert(i);
      return i;
    }
    return absent;
  }

  void check_columns(std::size_t image, bool splits_by_scan) {
    if (image == absent) {
      fail(table_.path(), ": it has no column 'path'; give it a header such as ",
           "path,mask,patient,split");
    }
    std::set<std::string> unused;
    for (std::size_t i = 0; i < table_.layout().names.size(); ++i) {
      const std::string& name = table_.layout().names[i];
      if (!used_.contains(i) && meaning_of(name) != Meaning::index) unused.insert(name);
    }
    if (unused.empty()) return;
    job_.note(table_.path(), ": these columns were not used: ", some_in_quotes(unused),
              "; import knows path, mask, label, patient and split");
    if (!splits_by_scan) return;
    job_.warn(table_.path(), ": no column is called 'patient', so two scans of one patient may be ",
              "in different splits; if one of the unused columns names the patients, rename it");
  }

  /// A cell holds FILE, or FILE:ARRAY if no file has that whole name. It may be from Windows.
  ImageFile file_in(std::size_t column) const {
    std::string cell(table_[column]);
    if (is_missing(cell)) return {};
    const std::filesystem::path folder = table_.part_path().parent_path();
    if (!is_present(folder / cell)) std::replace(cell.begin(), cell.end(), '\\', '/');
    const std::size_t colon = cell.rfind(':');
    if (colon == std::string_view::npos || is_present(folder / cell) ||
        !is_present(folder / cell.substr(0, colon)))
      return {folder / cell};
    return {folder / cell.substr(0, colon), cell.substr(colon + 1)};
  }

  ImportJob& job_;
  Table table_;
  std::set<std::size_t> used_;
  std::optional<std::size_t> label_ = table_.find(Meaning::label);
  std::vector<std::string> ids_;
  bool has_labels_ = false;
};

/// Throws if a scan or a patient could be in two splits.
inline void check_scan_splits(std::span<const ScanFiles> scans) {
  std::set<std::pair<std::string, std::string_view>> images;
  std::map<std::string_view, std::size_t> split_of;
  for (const ScanFiles& scan : scans) {
    const std::filesystem::path& path = scan.image.path;
    if (!images.emplace(resolved(path), scan.image.array).second)
      fail(path, ": this scan is listed twice; list it once");
    if (scan.split.empty() != scans[0].split.empty())
      fail(path, ": only some scans have a split; give each one, which may be 'none'");
    if (scan.split.empty() || folded(scan.split) == "none") continue;
    const std::optional<std::size_t> split = split_named(scan.split);
    if (!split)
      fail(path, ": its split is ", in_quotes(scan.split), "; write train, val, test or none");
    if (!scan.patient.empty() &&
        split_of.try_emplace(scan.patient, *split).first->second != *split) {
      fail(path, ": its split is ", in_quotes(scan.split), ", but the patient ",
           in_quotes(scan.patient),
           " has a scan in another; give all of a patient's scans one split");
    }
  }
}

}  // namespace sagebrush::detail
