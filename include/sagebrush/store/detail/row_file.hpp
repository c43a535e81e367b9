#pragma once

#include <fcntl.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/store/cache/recency.hpp"
#include "sagebrush/store/cache/row_slots.hpp"

namespace sagebrush::detail {

/// Fills in a row that has never been written.
using RowStart = std::function<void(NodeId row, std::byte* bytes)>;

/// The rows of a RowTable that exceeds its memory: a scratch file behind a write-back cache of the
/// most recently used rows. A row that never changes takes no room on the disk.
///
/// Changes may be lost when a call fails, so every later call fails too.
class RowFile {
 public:
  static constexpr std::size_t bytes_per_slot =
      RowSlots::bytes_per_slot + sizeof(NodeId) + sizeof(Slot) + sizeof(std::size_t);
  static std::size_t fixed_bytes(std::size_t rows) { return ceil_div(rows, 8); }

  /// `slots` is the cache's memory, and must outlive it.
  RowFile(const char* purpose, std::size_t rows, Rows<std::byte> slots,
          const std::filesystem::path& folder, RowStart start)
      : purpose_(purpose),
        slots_(slots),
        start_(std::move(start)),
        file_(scratch_file(folder)),
        index_(slots.count),
        policy_(slots.count, {}),
        changed_(slots.count, no_node),
        in_file_(rows) {
    ::posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_RANDOM);
    pinned_.reserve(most_rows());
    missing_.reserve(most_rows());
  }

  /// The most rows that one fetch() takes.
  std::size_t most_rows() const { return std::min<std::size_t>(slots_.count, 1024); }

  /// Brings `rows` into the cache and returns their slots, which hold them until the next fetch.
  std::span<const Slot> fetch(std::span<const NodeId> rows, bool will_change) {
    begin();
    index_.release(policy_, pinned_);
    pinned_.resize(rows.size());
    missing_.clear();
    index_.acquire(policy_, rows, pinned_, missing_);

    // Writing part of a page reads it first, so the leaving rows are announced too.
    announce([&](std::size_t i) { return changed_[pinned_[i]]; });
    announce([&](std::size_t i) { return rows[i]; });
    for (const std::size_t i : missing_) {
      const std::span<std::byte> slot = slots_[pinned_[i]];
      if (const NodeId leaving = std::exchange(changed_[pinned_[i]], no_node); leaving != no_node) {
        file_.write(leaving * slot.size(), slot);
        in_file_[leaving] = true;
      }
      if (in_file_[rows[i]]) {
        file_.read(rows[i] * slot.size(), slot);
      } else {
        start(rows[i], slot);
      }
    }
    for (std::size_t i = 0; will_change && i < rows.size(); ++i) changed_[pinned_[i]] = rows[i];
    failed_ = false;
    return pinned_;
  }

  /// Copies the consecutive rows from `first` on, in one read that leaves the cache as it is.
  void read_run(std::size_t first, Rows<std::byte> out) {
    begin();
    std::size_t stored = out.count;
    while (stored != 0 && !in_file_[first + stored - 1]) --stored;
    file_.read(first * out.width, out.flat().first(stored * out.width));
    for (std::size_t i = 0; i < out.count; ++i) {
      const auto row = static_cast<NodeId>(first + i);
      if (const Slot slot = index_.map().find(row); slot != no_slot) {
        std::copy_n(slots_[slot].data(), out.width, out[i].data());
      } else if (!in_file_[row]) {
        start(row, out[i]);
      }
    }
    failed_ = false;
  }

  /// Overwrites the consecutive rows from `first` on, in one write.
  void write_run(std::size_t first, Rows<const std::byte> rows) {
    begin();
    file_.write(first * rows.width, rows.flat());
    for (std::size_t i = 0; i < rows.count; ++i) {
      in_file_[first + i] = true;
      if (const Slot slot = index_.map().find(static_cast<NodeId>(first + i)); slot != no_slot)
        std::copy_n(rows[i].data(), rows.width, slots_[slot].data());
    }
    failed_ = false;
  }

 private:
  /// Marks the file as failed until the caller has finished.
  void begin() {
    if (!std::exchange(failed_, true)) return;
    fail(purpose_, " were lost when their scratch file failed; start again, or open the last ",
         "saved table");
  }

  void start(NodeId row, std::span<std::byte> bytes) const {
    std::fill(bytes.begin(), bytes.end(), std::byte{});
    if (start_) start_(row, bytes.data());
  }

  /// Has the kernel read a row for each miss, all at once, so that the disk's queue stays full.
  void announce(FunctionRef<NodeId(std::size_t)> row_of) const {
    if (missing_.size() < 2) return;
    std::size_t first = 0;
    std::size_t end = 0;
    const auto send = [&] {
      if (first == end) return;
      ::posix_fadvise(file_.descriptor(), static_cast<off_t>(first * slots_.width),
                      static_cast<off_t>((end - first) * slots_.width), POSIX_FADV_WILLNEED);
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

  const char* purpose_;
  Rows<std::byte> slots_;
  RowStart start_;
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
