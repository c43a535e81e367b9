#pragma once

#include <fcntl.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/scratch_file.hpp"
#include "sagebrush/store/cache/recency.hpp"
#include "sagebrush/store/cache/row_slots.hpp"

namespace sagebrush::detail {

/// Keeps the most recently used rows of a table in slots, and writes one to a file with no name
/// when it leaves changed. A row that never changes takes no room on the disk.
class WriteBackCache {
 public:
  /// Fills in a row that has never been written.
  using Start = FunctionRef<void(NodeId row, float* values)>;

  static constexpr std::size_t bytes_per_slot =
      RowSlots::bytes_per_slot + sizeof(NodeId) + sizeof(Slot) + sizeof(std::size_t);
  static std::size_t fixed_bytes(std::size_t rows) { return ceil_div(rows, 8); }

  /// `slots` must outlive it.
  WriteBackCache(std::size_t rows, Rows<float> slots, const std::filesystem::path& folder)
      : slots_(slots),
        file_(scratch_file(folder)),
        index_(slots.count),
        policy_(slots.count, {}),
        changed_(slots.count, no_node),
        in_file_(rows) {
    ::posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_RANDOM);
    pinned_.reserve(most_rows());
    missing_.reserve(most_rows());
  }

  /// The most that one fetch() takes.
  std::size_t most_rows() const { return std::min<std::size_t>(slots_.count, 1024); }

  /// The slots of `rows`, which hold them until the next call. After a failure, changes may have
  /// been lost, so every later call fails too.
  std::span<const Slot> fetch(std::span<const NodeId> rows, bool will_change, Start start) {
    if (std::exchange(failed_, true)) {
      fail("Embedding: rows were lost when its scratch file failed; open the last saved table");
    }
    index_.release(policy_, pinned_);
    pinned_.resize(rows.size());
    missing_.clear();
    index_.acquire(policy_, rows, pinned_, missing_);

    // Writing part of a page reads it first, so the leaving rows are announced too.
    announce([&](std::size_t i) { return changed_[pinned_[i]]; });
    announce([&](std::size_t i) { return rows[i]; });
    for (const std::size_t i : missing_) {
      const std::span<float> slot = slots_[pinned_[i]];
      if (const NodeId leaving = std::exchange(changed_[pinned_[i]], no_node); leaving != no_node) {
        file_.write(leaving * slot.size_bytes(), std::as_bytes(slot));
        in_file_[leaving] = true;
      }
      if (in_file_[rows[i]]) {
        file_.read(rows[i] * slot.size_bytes(), std::as_writable_bytes(slot));
      } else {
        start(rows[i], slot.data());
      }
    }
    for (std::size_t i = 0; will_change && i < rows.size(); ++i) changed_[pinned_[i]] = rows[i];
    failed_ = false;
    return pinned_;
  }

 private:
  /// Has the kernel read a row for each miss, all at once, so that the disk's queue stays full.
  void announce(FunctionRef<NodeId(std::size_t)> row_of) const {
    const std::size_t bytes = slots_.width * sizeof(float);
    std::size_t first = 0;
    std::size_t end = 0;
    const auto send = [&] {
      if (first == end) return;
      ::posix_fadvise(file_.descriptor(), static_cast<off_t>(first * bytes),
                      static_cast<off_t>((end - first) * bytes), POSIX_FADV_WILLNEED);
    };
    for (const std::size_t i : missing_) {
      const std::size_t row = row_of(i);
      if (row == no_node || !in_file_[row]) continue;
      if (row != end) {
        send();
        first = row;
      }
      end = row + 1;
    }
    send();
  }

  Rows<float> slots_;
  File file_;
  RowSlots index_;
  Lru policy_;
  std::vector<NodeId> changed_;  // For each slot, its row if the file's copy is out of date.
  std::vector<bool> in_file_;
  std::vector<Slot> pinned_;
  std::vector<std::size_t> missing_;
  bool failed_ = false;
};

}  // namespace sagebrush::detail
