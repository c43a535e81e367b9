#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/import/edges/plain_pairs.hpp"

namespace sagebrush::detail {

/// Consecutive batches of plain lines, which one thread hands to another.
class PlainRun {
 public:
  PlainRun(char delimiter, bool has_values) : delimiter_(delimiter), has_values_(has_values) {}

  std::span<const PlainPairs> batches() const { return std::span(batches_).first(count_); }

  /// Takes up to `most` batches. False if another kind of line follows them, or the end.
  bool take(Lines& lines, std::size_t most) {
    for (count_ = 0; count_ < most;) {
      if (count_ == batches_.size()) batches_.emplace_back(delimiter_, has_values_);
      if (!batches_[count_++].take(lines)) return false;
    }
    return true;
  }

 private:
  char delimiter_;
  bool has_values_;
  std::vector<PlainPairs> batches_;
  std::size_t count_ = 0;
};

}  // namespace sagebrush::detail
