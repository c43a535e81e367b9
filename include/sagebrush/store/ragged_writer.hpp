#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/store/detail/store_header.hpp"
#include "sagebrush/store/ragged_store.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// Fills a new RaggedStore, row after row. Destroyed without a commit, it leaves nothing behind.
class RaggedWriter {
 public:
  /// `row_shape` ends in `dyn`, as `{channels, dyn}` does. Nothing at `path` changes until the
  /// commit.
  RaggedWriter(const std::filesystem::path& path, DType dtype, const Extents& row_shape)
      : format_(empty_format(path, dtype, row_shape)),
        lines_(format_.row_size()),
        file_(std::make_unique<detail::AtomicFile>(path)) {}

  /// The number of rows so far.
  std::size_t size() const { return offsets_.size() - 1; }

  /// Adds one row in C order, converting to the dtype. The number of values gives its length, which
  /// may be 0. If this throws, the row is not added, and the writer stays usable.
  template <ElementRange Values>
  void append(const Values& values) {
    const std::span<const std::ranges::range_value_t<Values>> items(values);
    const detail::AtomicFile& draft = file();
    if (items.size() % lines_ != 0) {
      detail::fail(draft.path(), ": row ", size(), " has ", items.size(),
                   " values, which do not fill its fixed axes; give a multiple of ", lines_);
    }
    detail::encode_values(draft.path(), size(), items.size(), items, format_.dtype,
                          [&](std::size_t offset, std::span<const std::byte> bytes) {
                            draft.write(values_end() + offset, bytes);
                          });
    const std::size_t length = items.size() / lines_;
    offsets_.push_back(offsets_.back() + length);
    format_.row_shape.back() = std::max(format_.row_shape.back(), length);
  }

  /// Puts the file in place, atomically and durably, and opens it. Stores that had the old file
  /// open keep reading the old rows.
  RaggedStore commit() {
    // A row that failed may have left bytes behind.
    const std::filesystem::path draft = detail::text(file().path(), detail::partial_suffix);
    if (::truncate(draft.c_str(), static_cast<off_t>(values_end())) != 0) {
      detail::fail_io(draft, "set its size");
    }
    file().write(detail::round_up(values_end(), 8), std::as_bytes(std::span(offsets_)));
    format_.rows = size();
    // After a failed flush the draft's contents are unknown, so there is no second try.
    const std::unique_ptr<detail::AtomicFile> finished = std::move(file_);
    finished->commit(
        detail::make_store_header(finished->path(), detail::ragged_kind, format_).bytes());
    return RaggedStore::open(finished->path());
  }

 private:
  static detail::RowFormat empty_format(const std::filesystem::path& path, DType dtype,
                                        Extents shape) {
    if (std::count(shape.begin(), shape.end(), dyn) != 1 || shape.back() != dyn) {
      detail::fail(path, ": ragged rows cannot have the shape ", shape_text(shape),
                   "; make the last axis dyn, and no other");
    }
    shape.back() = 1;
    shape.insert(shape.begin(), 0);
    detail::RowFormat format = detail::RowFormat::of(path, dtype, shape);
    // Too many axes are refused now, and not after every row has been written.
    detail::make_store_header(path, detail::ragged_kind, format);
    return format;
  }

  const detail::AtomicFile& file() const {
    if (!file_) detail::fail("RaggedWriter: it has committed or been moved from; create another");
    return *file_;
  }

  std::size_t values_end() const {
    return detail::ragged_values_start + (offsets_.back() * lines_ * size_of(format_.dtype));
  }

  detail::RowFormat format_;  // The last axis is the longest so far, and at least 1.
  std::size_t lines_;
  std::unique_ptr<detail::AtomicFile> file_;
  std::vector<std::uint64_t> offsets_{0};
};

}  // namespace sagebrush
