#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// Joins rows with consecutive numbers into one write.
class RowBatcher {
 public:
  /// Takes rows from number `first` on.
  using Write = std::function<void(std::size_t first, std::span<const std::byte> rows)>;

  /// It holds at most `capacity` bytes. A larger row is written at once.
  RowBatcher(std::size_t capacity, Write write) : write_(std::move(write)) {
    rows_.reserve(capacity);
  }

  void add(std::size_t number, std::span<const std::byte> row) {
    if (number != first_ + count_ || rows_.size() + row.size() > rows_.capacity()) flush();
    if (row.size() > rows_.capacity()) {
      write_(number, row);
      return;
    }
    if (count_++ == 0) first_ = number;
    rows_.insert(rows_.end(), row.begin(), row.end());
  }

  /// Writes the rows that it holds. Call it after the last add().
  void flush() {
    if (std::exchange(count_, 0) != 0) write_(first_, rows_);
    rows_.clear();
  }

 private:
  Write write_;
  std::vector<std::byte> rows_;
  std::size_t first_ = 0;
  std::size_t count_ = 0;
};

}  // namespace sagebrush::detail
