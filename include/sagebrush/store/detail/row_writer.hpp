#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/formats/npy_header.hpp"
#include "sagebrush/store/detail/row_format.hpp"

namespace sagebrush::detail {

/// Writes rows of bytes to a new .npy file in any order, and knows which are still missing.
class RowWriter {
 public:
  RowWriter(const std::filesystem::path& path, DType dtype, const Extents& shape)
      : header_(format_npy_header(visit_dtype(dtype, []<class T>(T) { return NpyType::of<T>(); }),
                                  shape)),
        format_(RowFormat::of(path, dtype, shape, header_.size())),
        file_(path) {}

  const std::filesystem::path& path() const { return file_.path(); }
  const RowFormat& format() const { return format_; }

  /// Throws unless `elements` make whole rows that fit from row `first` on.
  void check_fit(std::size_t first, std::size_t elements) const {
    if (elements % format_.row_size() != 0) {
      fail(path(), ": ", elements, " values are not whole rows of ", shape_text(format_.row_shape),
           "; write a multiple of ", format_.row_size());
    }
    if (saturating_add(first, elements / format_.row_size()) > format_.rows) {
      fail(path(), ": writing ", elements / format_.row_size(), " rows from row ", first,
           " passes the end, at ", format_.rows, "; create the store with more rows");
    }
  }

  /// Thread-safe for different rows.
  void write(std::size_t first, std::span<const std::byte> bytes) {
    const std::size_t end = first + (bytes.size() / format_.row_bytes());
    if (first == end) return;
    // Until the write succeeds these rows may be torn, even if they were whole before.
    mark(first, end, false);
    file_.write(format_.data_offset + (first * format_.row_bytes()), bytes);
    mark(first, end, true);
  }

  void check_complete() const {
    const std::lock_guard lock(mutex_);
    const std::size_t missing = written_.contains(0) ? written_.at(0) : 0;
    if (missing < format_.rows) {
      fail(path(), ": row ", missing, " of ", format_.rows,
           " has not been written; write every row before the commit");
    }
  }

  void commit() { file_.commit(std::as_bytes(std::span(header_))); }

 private:
  void mark(std::size_t first, std::size_t end, bool written) {
    const std::lock_guard lock(mutex_);
    // Take out every run that touches [first, end), and note how far they reached.
    std::size_t low = first;
    std::size_t high = end;
    auto run = written_.upper_bound(first);
    if (run != written_.begin() && std::prev(run)->second >= first) --run;
    for (; run != written_.end() && run->first <= end; run = written_.erase(run)) {
      low = std::min(low, run->first);
      high = std::max(high, run->second);
    }
    if (written) {
      written_[low] = high;
      return;
    }
    if (low < first) written_[low] = first;
    if (end < high) written_[end] = high;
  }

  std::string header_;
  RowFormat format_;
  AtomicFile file_;
  mutable std::mutex mutex_;
  std::map<std::size_t, std::size_t> written_;  // Runs of rows, first to end; no two touch.
};

}  // namespace sagebrush::detail
