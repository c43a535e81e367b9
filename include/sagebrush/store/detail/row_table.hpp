#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/address_range.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/store/detail/row_file.hpp"

namespace sagebrush::detail {

/// The size of a RowTable and the memory that it may use, from which its cost follows.
struct RowTableSize {
  std::size_t rows = 0;
  std::size_t row_bytes = 0;
  std::size_t memory = 0;  ///< The rows stay in memory if they take no more than this.
  std::size_t cache = 0;   ///< Otherwise their cache takes this much, but holds at least one row.

  bool is_in_memory() const { return saturating_mul(rows, row_bytes) <= memory; }

  /// The rows that are in memory at once.
  std::size_t slots() const {
    if (is_in_memory()) return rows;
    const std::size_t room = cache - std::min(cache, RowFile::fixed_bytes(rows));
    return std::clamp<std::size_t>(room / (row_bytes + RowFile::bytes_per_slot), 1, rows);
  }

  /// What the table takes from its budget.
  std::size_t bytes() const {
    if (is_in_memory()) return rows * row_bytes;
    return RowFile::fixed_bytes(rows) + (slots() * (row_bytes + RowFile::bytes_per_slot));
  }
};

/// Writable rows of bytes, in memory or in a scratch file behind a cache. Embeddings, the shards of
/// a ShardedTable and the history of control variates all keep their rows in one.
///
/// Any number of threads may read it, or one may write. Row numbers are not checked.
class RowTable {
 public:
  /// Rows start as zeros, which `start` may then overwrite. `purpose` is a plural noun that names
  /// the rows in the budget and in messages.
  RowTable(Budget& budget, const char* purpose, const RowTableSize& size,
           const std::filesystem::path& scratch, RowStart start = {})
      : held_(budget, purpose, size.bytes()), range_(mapped_bytes(size)) {
    if (size.rows != 0 && !range_.grow(mapped_bytes(size))) {
      fail<BudgetError>("the system refused ", format_bytes(size.bytes()), " of memory for ",
                        purpose, "; lower the budget, or raise the process's limits");
    }
    slots_ = {range_.data(), size.slots(), size.row_bytes};
    if (!size.is_in_memory()) {
      file_.emplace(purpose, size.rows, slots_, scratch, std::move(start));
      return;
    }
    for (NodeId row = 0; start && row < size.rows; ++row) start(row, slots_[row].data());
  }

  /// A table in memory that someone else has mapped, and has charged to `budget`.
  RowTable(Budget& budget, const char* purpose, Rows<std::byte> memory)
      : held_(budget, purpose), range_(0), slots_(memory) {}

  bool is_in_memory() const { return !file_; }
  std::size_t row_bytes() const { return slots_.width; }

  /// The rows, end to end. Null unless they are in memory.
  std::byte* data() const { return file_ ? nullptr : slots_.data; }

  /// Both call `visit(i, values)` with a pointer to each row `rows[i]`, in order.
  template <class T, class Visit>
  void read(std::span<const NodeId> rows, const Visit& visit) const {
    for_each<const T>(rows, false, visit);
  }
  template <class T, class Visit>
  void change(std::span<const NodeId> rows, const Visit& visit) {
    for_each<T>(rows, true, visit);
  }

  /// Copies `rows` to `out`, one after the other.
  void gather(std::span<const NodeId> rows, std::byte* out) const {
    read<std::byte>(rows, [out, bytes = row_bytes()](std::size_t i, const std::byte* row) {
      std::memcpy(out + (i * bytes), row, bytes);
    });
  }

  /// Both move whole, consecutive rows from `first` on, with at most one system call.
  void read_run(std::size_t first, std::span<std::byte> out) const {
    if (!file_) {
      std::copy_n(slots_.data + (first * row_bytes()), out.size(), out.begin());
      return;
    }
    const std::lock_guard lock(mutex_);
    file_->read_run(first, {out.data(), out.size() / row_bytes(), row_bytes()});
  }
  void write_run(std::size_t first, std::span<const std::byte> rows) {
    if (!file_) {
      std::copy(rows.begin(), rows.end(), slots_.data + (first * row_bytes()));
      return;
    }
    const std::lock_guard lock(mutex_);
    file_->write_run(first, {rows.data(), rows.size() / row_bytes(), row_bytes()});
  }

 private:
  static std::size_t mapped_bytes(const RowTableSize& size) {
    return round_up(size.slots() * size.row_bytes, KiB(64));
  }

  template <class T, class Visit>
  void for_each(std::span<const NodeId> rows, bool will_change, const Visit& visit) const {
    constexpr std::size_t lookahead = 8;
    const std::size_t most = file_ ? file_->most_rows() : rows.size();
    for (std::size_t first = 0; first < rows.size(); first += most) {
      std::span<const NodeId> places = rows.subspan(first, std::min(most, rows.size() - first));
      std::unique_lock lock(mutex_, std::defer_lock);
      if (file_) {
        lock.lock();
        places = file_->fetch(places, will_change);
      }
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (i + lookahead < places.size())
          prefetch_row(slots_[places[i + lookahead]].data(), row_bytes());
        visit(first + i, reinterpret_cast<T*>(slots_[places[i]].data()));
      }
    }
  }

  Reservation held_;
  AddressRange range_;
  Rows<std::byte> slots_;  // Every row, or the cache's slots.
  mutable std::mutex mutex_;
  mutable std::optional<RowFile> file_;  // Reading it changes its cache.
};

}  // namespace sagebrush::detail
