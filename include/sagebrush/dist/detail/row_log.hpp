#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/ownership.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Rows that wait for the end of a step, to be applied to a table on this rank or on others. What
/// its buffer cannot hold goes to a scratch file.
class RowLog {
 public:
  /// Takes some rows of the log: a node for each, and their bytes end to end.
  using Apply = FunctionRef<void(std::span<const NodeId> nodes, const std::byte* rows)>;

  /// `memory` is what it takes from the budget, unless that cannot hold a row.
  RowLog(Budget& budget, const char* purpose, std::size_t row_bytes, std::size_t memory,
         std::filesystem::path scratch)
      : row_bytes_(row_bytes),
        capacity_(std::max<std::size_t>(memory / bytes_per_row(), 1)),
        held_(budget, purpose, capacity_ * bytes_per_row()),
        scratch_(std::move(scratch)) {
    buffer_.reserve(capacity_ * record_bytes());
  }

  /// A row of zeros for the caller to fill in, which is valid until the next call.
  std::span<std::byte> add(NodeId node) {
    if (buffer_.size() == capacity_ * record_bytes()) spill();
    const std::size_t at = buffer_.size();
    buffer_.resize(at + record_bytes());
    std::memcpy(&buffer_[at], &node, sizeof(node));
    return std::span(buffer_).last(row_bytes_);
  }

  /// Collective. Gives `apply` the rows of rank 0, then those of rank 1 and so on, and forgets
  /// them. That order does not depend on any rank's memory. With `owners`, a rank gets only the
  /// rows that it owns.
  void replay(const Ranks& ranks, const Ownership* owners, Apply apply) {
    if (spilled_ != 0) spill();
    struct Size {
      std::size_t rows;
      std::size_t capacity;
    };
    const std::size_t rows = (spilled_ + buffer_.size()) / record_bytes();
    const std::vector<Size> sizes = all_gather(ranks, Size{rows, capacity_});
    std::size_t window = capacity_;
    std::size_t before = 0;
    std::size_t total = 0;
    for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
      if (std::cmp_equal(rank, ranks.rank())) before = total;
      total += sizes[rank].rows;
      window = std::min(window, sizes[rank].capacity);
    }
    // The logs count as one, end to end, and each round moves the next `window` rows of that.
    const auto own_offset = [&](std::size_t row) {
      return (std::clamp(row, before, before + rows) - before) * record_bytes();
    };
    for (std::size_t first = 0; first < total; first += window) {
      const std::size_t offset = own_offset(first);
      exchange_rows(ranks, owners, records(offset, own_offset(first + window) - offset));
      apply(nodes_in_, rows_in_.data());
    }
    clear();
  }

  void clear() {
    buffer_.clear();
    spilled_ = 0;
  }

 private:
  std::size_t record_bytes() const { return sizeof(NodeId) + row_bytes_; }
  /// A row lies in the buffer, among those being sent and among those received.
  std::size_t bytes_per_row() const { return (3 * record_bytes()) + sizeof(NodeId); }

  void spill() {
    if (!file_) file_.emplace(scratch_file(scratch_));
    file_->write(spilled_, buffer_);
    spilled_ += buffer_.size();
    buffer_.clear();
  }

  std::span<const std::byte> records(std::size_t offset, std::size_t bytes) {
    if (!file_ || spilled_ == 0) return std::span(buffer_).subspan(offset, bytes);
    buffer_.resize(bytes);
    file_->read(offset, buffer_);
    return buffer_;
  }

  /// Collective. Sends `own` to the owners or to all, and fills `nodes_in_` and `rows_in_`.
  void exchange_rows(const Ranks& ranks, const Ownership* owners, std::span<const std::byte> own) {
    const std::size_t count = own.size() / record_bytes();
    const auto node_at = [&](std::size_t i) {
      NodeId node = 0;
      std::memcpy(&node, &own[i * record_bytes()], sizeof(node));
      return node;
    };
    // With no owners there is one group, which every rank gets.
    const auto group_at = [&](std::size_t i) {
      return owners != nullptr ? static_cast<std::size_t>(owners->owner(node_at(i))) : 0;
    };
    const auto size = static_cast<std::size_t>(ranks.size());
    std::vector<std::size_t> counts(size);
    for (std::size_t i = 0; i < count; ++i) ++counts[group_at(i)];
    std::vector<std::size_t> starts(size);
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), std::size_t{0});
    resize(nodes_out_, rows_out_, count);
    std::vector<std::size_t> next = starts;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t k = next[group_at(i)]++;
      nodes_out_[k] = node_at(i);
      std::memcpy(&rows_out_[k * row_bytes_], &own[(i * record_bytes()) + sizeof(NodeId)],
                  row_bytes_);
    }
    if (owners == nullptr) {
      counts.assign(size, count);
      starts.assign(size, 0);
    }

    const std::vector<std::size_t> coming = all_to_all(ranks, counts);
    std::exclusive_scan(coming.begin(), coming.end(), next.begin(), std::size_t{0});
    resize(nodes_in_, rows_in_, next.back() + coming.back());
    const auto send = [&](const auto& out, auto& in, std::size_t width) {
      exchange(
          ranks,
          [&](std::size_t to) {
            return std::span(out).subspan(starts[to] * width, counts[to] * width);
          },
          [&](std::size_t from) {
            return std::span(in).subspan(next[from] * width, coming[from] * width);
          });
    };
    send(nodes_out_, nodes_in_, 1);
    send(rows_out_, rows_in_, row_bytes_);
  }

  void resize(std::vector<NodeId>& nodes, std::vector<std::byte>& rows, std::size_t count) const {
    nodes.reserve(capacity_);
    rows.reserve(capacity_ * row_bytes_);
    nodes.resize(count);
    rows.resize(count * row_bytes_);
  }

  std::size_t row_bytes_;
  std::size_t capacity_;  // In rows.
  Reservation held_;
  std::filesystem::path scratch_;
  std::vector<std::byte> buffer_;  // Each record is a node's id and then its row.
  std::optional<File> file_;
  std::size_t spilled_ = 0;
  std::vector<NodeId> nodes_out_;
  std::vector<std::byte> rows_out_;
  std::vector<NodeId> nodes_in_;
  std::vector<std::byte> rows_in_;
};

}  // namespace sagebrush::detail
