#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/mapping.hpp"
#include "sagebrush/io/detail/merged_reads.hpp"
#include "sagebrush/store/detail/store_header.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {
namespace detail {

inline constexpr StoreKind ragged_kind{"SAGERAGG", 1, "ragged store"};
inline constexpr std::size_t ragged_values_start = 4096;

/// A ragged store's file. Offsets are checked as they are used, so that opening reads none.
class RaggedFile {
 public:
  struct Row {
    const std::byte* values;
    std::size_t length;
  };

  explicit RaggedFile(const std::filesystem::path& path)
      : map_(open_finished(path)), format_(read_store_header(map_.file(), ragged_kind)) {
    const std::size_t table = saturating_mul(saturating_add(format_.rows, 1), 8);
    if (format_.row_shape.empty() || map_.size() < saturating_add(ragged_values_start, table)) {
      wrong_size();
    }
    map_.file().read(map_.size() - 8, std::as_writable_bytes(std::span(&total_length_, 1)));
    step_bytes_ = format_.row_bytes() / format_.row_shape.back();
    const std::size_t values = saturating_mul(total_length_, step_bytes_);
    if (values > map_.size() || ragged_values_start + round_up(values, 8) + table != map_.size()) {
      wrong_size();
    }
    map_.expect_scattered_reads();
    offsets_ = reinterpret_cast<const std::uint64_t*>(map_.data() + (map_.size() - table));
    if (offsets_[0] != 0) wrong_size();
  }

  const Mapping& map() const { return map_; }

  /// The last axis is the longest row's.
  const RowFormat& format() const { return format_; }

  Row row(std::size_t id) const {
    check_row_exists(map_.file().path(), id, format_.rows);
    const std::size_t begin = offsets_[id];
    const std::size_t end = offsets_[id + 1];
    map_.check_readable();
    check_offsets(id, begin, end);
    return {map_.data() + ragged_values_start + (begin * step_bytes_), end - begin};
  }

  /// Gives `take` each of those rows with its place among them. It reads them without the map,
  /// whose pages would stay resident.
  void read_rows(std::span<const NodeId> ids, FunctionRef<void(std::size_t, Row)> take) const {
    using Ends = std::array<std::uint64_t, 2>;
    constexpr std::size_t piece = 256;
    std::array<Ends, piece> ends;  // NOLINT(*-member-init): filled below
    for (std::size_t first = 0; first < ids.size(); first += piece) {
      const std::span<const NodeId> some = ids.subspan(first, std::min(piece, ids.size() - first));
      const auto ends_of = [&](std::size_t i) -> FileStretch {
        check_row_exists(map_.file().path(), some[i], format_.rows);
        return {map_.size() - ((format_.rows + 1 - some[i]) * 8), sizeof(Ends)};
      };
      read_merged(map_.file(), some.size(), ends_of, [&](std::size_t i, auto bytes) {
        std::memcpy(ends[i].data(), bytes.data(), bytes.size());
      });
      const auto values_of = [&](std::size_t i) -> FileStretch {
        const auto [begin, end] = ends[i];
        check_offsets(some[i], begin, end);
        return {ragged_values_start + (begin * step_bytes_), (end - begin) * step_bytes_};
      };
      read_merged(map_.file(), some.size(), values_of, [&](std::size_t i, auto bytes) {
        take(first + i, {bytes.data(), ends[i][1] - ends[i][0]});
      });
    }
  }

 private:
  void check_offsets(std::size_t id, std::size_t begin, std::size_t end) const {
    if (begin > end || end > total_length_ || end - begin > format_.row_shape.back()) {
      fail(map_.file().path(), ": the offsets of row ", id, " are damaged (", begin, " to ", end,
           ", of ", total_length_, "); copy the file again");
    }
  }

  [[noreturn]] void wrong_size() const {
    fail(map_.file().path(), ": the offsets of its ", format_.rows, " rows do not fit its ",
         map_.size(), " bytes, so it is cut short or damaged; copy the file again");
  }

  Mapping map_;
  RowFormat format_;
  std::size_t step_bytes_ = 0;  // What one more step along the last axis adds to a row.
  std::uint64_t total_length_ = 0;
  const std::uint64_t* offsets_ = nullptr;
};

}  // namespace detail

/// A mapped file of rows whose last axis varies, such as signals `[channels, length]`. Fetched
/// rows are padded at the end of that axis: with zeros to the longest, or as padded_to() says.
///
/// It is a read-only handle: copies share the map, and every call is thread-safe.
class RaggedStore {
 public:
  /// Reads no rows.
  static RaggedStore open(const std::filesystem::path& path) {
    return RaggedStore(std::make_shared<const detail::RaggedFile>(path));
  }

  /// The same file, fetched at `length`: shorter rows are filled with `value`, and longer ones lose
  /// their end.
  RaggedStore padded_to(std::size_t length, double value = 0) const {
    Extents shape = row_shape_;
    shape.back() = length;
    shape.insert(shape.begin(), size());
    RaggedStore store = *this;
    store.row_shape_ = detail::RowFormat::of(path(), dtype(), shape).row_shape;
    detail::visit_dtype(dtype(), [&]<class T>(T) {
      store.padding_ = value;
      store.padding_ = static_cast<detail::Arithmetic<T>>(store.padding_as<T>());
    });
    return store;
  }

  const std::filesystem::path& path() const { return file_->map().file().path(); }
  DType dtype() const { return file_->format().dtype; }

  /// The number of rows.
  std::size_t size() const { return file_->format().rows; }

  /// The shape of a padded row, and its number of elements.
  std::span<const std::size_t> row_shape() const { return row_shape_; }
  std::size_t row_size() const { return detail::element_count(row_shape_); }

  /// A row's last axis as it is stored, whatever the padding.
  std::size_t length(std::size_t id) const { return file_->row(id).length; }

  /// One row as it is stored, without a copy: `[the other axes together, length]`. Valid while any
  /// copy of the store lives. Throws unless T is the stored type.
  template <Element T>
  Rows<const T> row(std::size_t id) const {
    detail::check_view_dtype(path(), dtype(), dtype_of<T>);
    file_->map().expose();
    const auto [values, stored] = file_->row(id);
    return {reinterpret_cast<const T*>(values), lines(), stored};
  }

  /// Copies padded rows `ids` into `out`, in the order given, converting to U. Throws if a value
  /// would not survive: an integer must be exact, and a finite number must stay finite.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    detail::check_gather_room(path(), ids.size(), row_size(), out);
    file_->map().check_unchanged();
    const U padding = padding_as<U>();
    for (std::size_t i = 0; i < ids.size(); ++i)
      pad(ids[i], file_->row(ids[i]), padding, out[i].data());
    file_->map().check_unchanged();
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// See FeatureSource. The rows are padded into the lease's staging buffer.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    const std::size_t row_bytes = row_size() * size_of(dtype());
    std::byte* const staging = lease.staging(detail::saturating_mul(ids.size(), row_bytes)).data();
    detail::visit_dtype(dtype(), [&]<class T>(T) {
      gather(ids, Rows<T>{reinterpret_cast<T*>(staging), ids.size(), row_size()});
    });
    for (std::size_t i = 0; i < ids.size(); ++i) addresses[i] = staging + (i * row_bytes);
  }

  /// See FeatureSource. It bypasses the map, so that the rows do not stay resident.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    detail::visit_dtype(dtype(), [&]<class T>(T) {
      const T padding = padding_as<T>();
      file_->read_rows(ids, [&](std::size_t i, detail::RaggedFile::Row stored) {
        pad(ids[i], stored, padding, reinterpret_cast<T*>(to[i]));
      });
    });
    check_unchanged();
  }

  /// See FeatureSource.
  SourceMemory memory() const {
    return {.mapped = file_->map().size(), .staging_per_row = row_size() * size_of(dtype())};
  }
  void drop_pages() const { file_->map().drop_pages(); }

  /// Throws if the file was written to or cut since it was opened.
  void check_unchanged() const { file_->map().check_unchanged(); }

 private:
  explicit RaggedStore(std::shared_ptr<const detail::RaggedFile> file)
      : file_(std::move(file)), row_shape_(file_->format().row_shape) {}

  std::size_t lines() const { return row_size() / row_shape_.back(); }

  /// Writes row `id`, which is `stored`, to `out` at the padded length.
  template <class U>
  void pad(std::size_t id, detail::RaggedFile::Row stored, U padding, U* out) const {
    const Rows<U> padded{out, lines(), row_shape_.back()};
    const std::size_t kept = std::min(stored.length, padded.width);
    const std::size_t line_bytes = stored.length * size_of(dtype());
    for (std::size_t line = 0; line < padded.count; ++line) {
      detail::decode_values(path(), id, stored.values + (line * line_bytes), dtype(),
                            padded[line].first(kept));
      std::fill_n(padded[line].data() + kept, padded.width - kept, padding);
    }
  }

  template <class U>
  U padding_as() const {
    U padding{};
    if (!detail::convert(padding_, padding)) {
      detail::fail(path(), ": ", name_of(dtype_of<U>), " cannot hold the padding ", padding_,
                   "; pad with another value");
    }
    return padding;
  }

  std::shared_ptr<const detail::RaggedFile> file_;
  Extents row_shape_;
  double padding_ = 0;  // Exact in the stored type, so that gather() and lend() agree.
};

}  // namespace sagebrush
