#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/images/patch_list.hpp"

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

  /// After the last count().
  void settle(ImportJob& job) {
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

  std::optional<std::int32_t> unlabelled_;
  std::map<std::int32_t, std::size_t> patches_;
  std::vector<std::int32_t> values_;
};

}  // namespace sagebrush::detail
