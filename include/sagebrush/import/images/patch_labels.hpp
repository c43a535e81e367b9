#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/images/patch_list.hpp"
#include "sagebrush/import/text/unicode.hpp"

namespace sagebrush::detail {

/// Numbers the masks' values as classes, from the smallest.
class PatchLabels {
 public:
  explicit PatchLabels(std::optional<std::int32_t> no_label) : unlabelled_(no_label) {}

  bool is_label(std::int64_t value) const {
    return value != KeptPatch::no_mask && value != unlabelled_;
  }

  void count(const KeptPatch& patch, const std::filesystem::path& mask) {
    if (patch.value == KeptPatch::no_mask) return;
    ++patches_[static_cast<std::int32_t>(patch.value)];
    if (patches_.size() <= most_classes) return;
    fail(mask, ": the patches have more than ", most_classes, " different labels; check that this ",
         "is a mask of classes, and not an image or a mask of single objects");
  }

  /// Takes a value that the masks have, whether or not it becomes a patch's label.
  void notice(std::int64_t value) {
    if (is_label(value) && seen_.size() < most_classes)
      seen_.insert(static_cast<std::int32_t>(value));
  }

  /// After the last count().
  void settle(ImportJob& job) {
    report_lost(job);
    if (const auto found = unlabelled_ ? patches_.find(*unlabelled_) : patches_.end();
        found != patches_.end()) {
      if (patches_.size() == 2) {
        job.note("the patches have only one label but ", found->first, ", so that is a class too");
        unlabelled_.reset();
      } else {
        job.note(found->second, " patches have no label, because the mask is mostly ", found->first,
                 " there; to make that a class, say --unlabelled none");
        patches_.erase(found);
      }
    }
    for (const auto& [value, patches] : patches_) {
      values_.push_back(value);
      job.summary.labelled += patches;
    }
    job.summary.outputs = values_.size();
    if (!values_.empty()) job.summary.task = Task::multiclass;
  }

  /// Each class's value in the masks.
  const std::vector<std::int32_t>& values() const { return values_; }

  /// -1 if it has none.
  Label of(const KeptPatch& patch) const {
    if (!is_label(patch.value)) return -1;
    return static_cast<Label>(std::lower_bound(values_.begin(), values_.end(), patch.value) -
                              values_.begin());
  }

 private:
  static constexpr std::size_t most_classes = 4096;

  /// An atlas may lose a few small regions. A lesion among three tissues deserves a warning.
  void report_lost(ImportJob& job) const {
    std::vector<std::string> lost;
    for (const std::int32_t value : seen_) {
      if (value != 0 && !patches_.contains(value)) lost.push_back(std::to_string(value));
    }
    if (lost.empty()) return;
    const std::string words = text(
        "these values of the mask are the commonest in no patch that was kept, so they are no "
        "classes: ",
        some_in_quotes(lost), "; cut smaller patches, or give a smaller --stride");
    10 * lost.size() > patches_.size() ? job.warn(words) : job.note(words);
  }

  std::optional<std::int32_t> unlabelled_;
  std::set<std::int32_t> seen_;
  std::map<std::int32_t, std::size_t> patches_;
  std::vector<std::int32_t> values_;
};

}  // namespace sagebrush::detail
