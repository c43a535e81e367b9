#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/io/scratch_file.hpp"

namespace sagebrush::detail {

/// Rows that wait to be written to a table. What a small buffer cannot hold goes to a scratch file.
class RowLog {
 public:
  RowLog(Budget& budget, std::size_t row_bytes, std::filesystem::path scratch)
      : record_bytes_(sizeof(NodeId) + row_bytes),
        capacity_(capacity_for(budget, row_bytes)),
        held_(budget, "the history's pending rows", bytes_for(budget, row_bytes)),
        scratch_(std::move(scratch)) {
    buffer_.reserve(capacity_);
  }

  /// The buffer, and what replay() sends and receives.
  static std::size_t bytes_for(const Budget& budget, std::size_t row_bytes) {
    return 3 * capacity_for(budget, row_bytes);
  }

  void add(NodeId node, const void* row) {
    if (buffer_.size() == capacity_) spill();
    const std::size_t at = buffer_.size();
    buffer_.resize(at + record_bytes_);
    std::memcpy(&buffer_[at], &node, sizeof(node));
    std::memcpy(&buffer_[at + sizeof(node)], row, record_bytes_ - sizeof(node));
  }

  /// Collective. Gives `write` the rows of every rank, in the same order on all, and forgets them.
  void replay(const Ranks& ranks, FunctionRef<void(NodeId, const std::byte* row)> write) {
    if (spilled_ != 0) spill();
    const std::size_t total = spilled_ + buffer_.size();
    const std::size_t most =
        round_up(ceil_div(capacity_, static_cast<std::size_t>(ranks.size())), record_bytes_);
    std::vector<std::byte> own;
    for (std::size_t done = 0;; done += own.size()) {
      own.resize(std::min(most, total - done));
      if (file_ && spilled_ != 0) {
        file_->read(done, own);
      } else {
        std::copy_n(buffer_.begin() + static_cast<std::ptrdiff_t>(done), own.size(), own.begin());
      }
      const std::vector<std::byte> all = all_gather(ranks, own);
      if (all.empty()) break;
      for (std::size_t at = 0; at < all.size(); at += record_bytes_) {
        NodeId node = 0;
        std::memcpy(&node, &all[at], sizeof(node));
        write(node, &all[at + sizeof(node)]);
      }
    }
    clear();
  }

  void clear() {
    buffer_.clear();
    spilled_ = 0;
  }

 private:
  static std::size_t capacity_for(const Budget& budget, std::size_t row_bytes) {
    return round_up(std::clamp(budget.limit() / 1024, KiB(16), MiB(4)), sizeof(NodeId) + row_bytes);
  }

  void spill() {
    if (!file_) file_.emplace(scratch_file(scratch_));
    file_->write(spilled_, buffer_);
    spilled_ += buffer_.size();
    buffer_.clear();
  }

  std::size_t record_bytes_;  // A node's id, and then its row.
  std::size_t capacity_;
  Reservation held_;
  std::filesystem::path scratch_;
  std::vector<std::byte> buffer_;
  std::optional<File> file_;
  std::size_t spilled_ = 0;
};

}  // namespace sagebrush::detail
