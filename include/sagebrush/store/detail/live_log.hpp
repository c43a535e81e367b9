#pragma once

// A live store's file: a header, two copies of a mark that says where the committed log ends, and
// the log, whose records each hold a run of rows. No byte of the log before a mark ever changes,
// and no reader looks past one. That is why readers need no lock.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/store/detail/store_header.hpp"

namespace sagebrush::detail {

inline constexpr StoreKind live_kind{"SAGELIVE", 1, "live store"};

/// Each has a page of its own, so that a torn write spoils nothing else.
inline constexpr std::array<std::size_t, 2> live_mark_offsets = {4096, 8192};
inline constexpr std::size_t live_log_start = 12288;

struct LiveMark {
  std::uint64_t end = live_log_start;
  std::uint64_t rows = 0;

  bool operator==(const LiveMark&) const = default;
};

/// The rows follow, padded to a multiple of 8 bytes.
struct LiveRecord {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

inline constexpr std::size_t live_record_bytes = sizeof(Checksummed<LiveRecord>);

struct NewestMark {
  LiveMark mark;
  std::size_t copy = 0;  ///< Which of the two it came from.
};

/// The last commit. Throws if the file does not hold all of it.
inline NewestMark read_live_mark(const File& file) {
  using Copies = std::array<Checksummed<LiveMark>, 2>;
  const auto same = [](const auto& a, const auto& b) {
    return a.fields == b.fields && a.checksum == b.checksum;
  };
  // A writer tears one copy at a time, but a slow reader may meet it at both. Then they change.
  Copies now{};
  while (!now[0].intact() && !now[1].intact()) {
    const Copies before = now;
    for (std::size_t i = 0; i < 2; ++i) file.read(live_mark_offsets[i], now[i].writable_bytes());
    if (same(now[0], before[0]) && same(now[1], before[1])) {
      fail(file.path(), ": both of its commit marks are damaged; restore the file from a copy");
    }
  }
  const bool second =
      !now[0].intact() || (now[1].intact() && now[1].fields.end > now[0].fields.end);
  const std::size_t copy = second ? 1 : 0;
  if (const std::size_t size = file.size(); size < now[copy].fields.end) {
    fail(file.path(), ": the file ends after ", size, " bytes, but its last commit ends at ",
         now[copy].fields.end, "; copy it again");
  }
  return {now[copy].fields, copy};
}

/// Where the newest version of each row lies, as of one commit.
class LiveIndex {
 public:
  /// Rows that lie one after the other.
  struct Run {
    std::size_t end;  ///< One past the last row.
    std::size_t offset;
  };

  explicit LiveIndex(std::size_t row_bytes) : row_bytes_(row_bytes) {}

  const LiveMark& mark() const { return mark_; }

  /// The memory that it holds. Each run is a node of a tree, with its links and a heap header.
  std::size_t bytes() const {
    return runs_.size() * (sizeof(decltype(runs_)::value_type) + (5 * sizeof(void*)));
  }

  /// Takes in the records up to `target`. Reads no rows.
  void advance(const File& file, const LiveMark& target) {
    while (mark_.end < target.end) {
      Checksummed<LiveRecord> record;
      file.read(mark_.end, record.writable_bytes());
      const auto [first, count] = record.fields;
      const std::size_t bytes = saturating_mul(count, row_bytes_);
      if (!record.intact() || count == 0 || first > mark_.rows || bytes > target.end) damaged(file);
      overlay(first, {first + count, mark_.end + live_record_bytes});
      mark_.end += live_record_bytes + round_up(bytes, 8);
      mark_.rows = std::max(mark_.rows, first + count);
    }
    if (mark_ != target) damaged(file);
  }

  /// The run from `row` on. The row must exist.
  Run find(std::size_t row) const {
    const auto& [first, run] = *std::prev(runs_.upper_bound(row));
    return {run.end, run.offset + ((row - first) * row_bytes_)};
  }

 private:
  [[noreturn]] void damaged(const File& file) const {
    fail(file.path(), ": the log is damaged at byte ", mark_.end, "; restore the file from a copy");
  }

  void overlay(std::size_t first, Run run) {
    if (run.end < mark_.rows) runs_.try_emplace(run.end, find(run.end));
    const auto next = runs_.erase(runs_.lower_bound(first), runs_.lower_bound(run.end));
    if (next != runs_.begin()) std::prev(next)->second.end = first;
    runs_.emplace_hint(next, first, run);
  }

  std::size_t row_bytes_;
  LiveMark mark_;
  std::map<std::size_t, Run> runs_;  // By first row. Together they cover each row once.
};

}  // namespace sagebrush::detail
