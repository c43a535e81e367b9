#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Takes rows 0 to `count - 1` in any order, each once, and gives them back in order.
///
/// Rows that do not fit in memory first go, many at a time, to their region of a scratch file. Each
/// region is then put in order in memory. The caller charges the budget.
class RowSorter {
 public:
  struct Size {
    std::size_t count;
    std::size_t row_bytes;
    std::size_t memory;

    bool fits() const { return count <= memory / row_bytes; }
    std::size_t record_bytes() const { return sizeof(std::uint32_t) + row_bytes; }
    std::size_t region_rows() const {
      return std::clamp<std::size_t>(memory / 2 / record_bytes(), 1, UINT32_MAX);
    }
    std::size_t regions() const { return ceil_div(count, region_rows()); }
    std::size_t buffer_rows() const { return memory / regions() / (record_bytes() + 8); }

    /// Whether it can sort them with far fewer writes than rows. If not, it must not be made.
    bool is_feasible() const { return fits() || buffer_rows() >= 4; }
    std::size_t scratch_bytes() const { return fits() ? 0 : count * record_bytes(); }
  };

  RowSorter(const Size& size, const std::filesystem::path& scratch) : size_(size) {
    if (size.fits()) {
      rows_.resize(size.count * size.row_bytes);
      return;
    }
    file_.emplace(scratch_file(scratch));
    rows_.resize(size.regions() * buffer_rows_ * size.record_bytes());
    filled_.resize(size.regions());
  }

  void add(std::size_t number, std::span<const std::byte> row) {
    if (!file_) {
      std::memcpy(&rows_[number * row.size()], row.data(), row.size());
      return;
    }
    File& file = *file_;
    const std::size_t region = number / region_rows_;
    const auto place = static_cast<std::uint32_t>(number % region_rows_);
    std::byte* const record = record_of(region, filled_[region]++ % buffer_rows_);
    std::memcpy(record, &place, sizeof(place));
    std::memcpy(record + sizeof(place), row.data(), row.size());
    if (filled_[region] % buffer_rows_ == 0) flush(file, region, buffer_rows_);
  }

  /// Gives `take` runs of rows, with the number of each run's first.
  void finish(FunctionRef<void(std::size_t first, std::span<const std::byte> rows)> take) {
    if (!file_) {
      take(0, rows_);
      return;
    }
    File& file = *file_;
    for (std::size_t region = 0; region < filled_.size(); ++region)
      flush(file, region, filled_[region] % buffer_rows_);
    rows_ = std::vector<std::byte>();
    rows_.resize(region_rows_ * size_.record_bytes());
    std::vector<std::byte> sorted(region_rows_ * size_.row_bytes);
    for (std::size_t region = 0; region < filled_.size(); ++region) {
      const std::size_t count = filled_[region];
      file.read(region * region_rows_ * size_.record_bytes(),
                std::span(rows_).first(count * size_.record_bytes()));
      for (std::size_t i = 0; i < count; ++i) {
        std::uint32_t place = 0;
        std::memcpy(&place, record_of(0, i), sizeof(place));
        std::memcpy(&sorted[place * size_.row_bytes], record_of(0, i) + sizeof(place),
                    size_.row_bytes);
      }
      take(region * region_rows_, std::span(sorted).first(count * size_.row_bytes));
    }
  }

 private:
  std::byte* record_of(std::size_t region, std::size_t index) {
    return &rows_[((region * buffer_rows_) + index) * size_.record_bytes()];
  }

  /// Writes a region's last `count` rows.
  void flush(File& file, std::size_t region, std::size_t count) {
    const std::size_t first = (region * region_rows_) + filled_[region] - count;
    file.write(first * size_.record_bytes(), {record_of(region, 0), count * size_.record_bytes()});
  }

  Size size_;
  std::size_t region_rows_ = size_.region_rows();
  std::size_t buffer_rows_ = size_.buffer_rows();
  std::optional<File> file_;
  std::vector<std::byte> rows_;  // All of the rows, or else a buffer of records for each region.
  std::vector<std::size_t> filled_;
};

}  // namespace sagebrush::detail
