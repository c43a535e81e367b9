#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/mapping.hpp"
#include "sagebrush/io/detail/merged_reads.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/detail/live_log.hpp"
#include "sagebrush/store/detail/row_writer.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

class LiveWriter;

/// One commit of a store that a LiveWriter, in any process, may be changing. Its rows and its size
/// never change; refreshed() gives a later commit.
///
/// It is a read-only handle: copies share the map, and every call is thread-safe.
class LiveStore {
 public:
  /// The last commit. Reads the header of each record, and no rows. Never waits for the writer.
  static LiveStore open(const std::filesystem::path& path) { return {path, nullptr}; }

  /// The last commit as of now. Reads only the records since this one, unless the file was
  /// compacted.
  [[nodiscard]] LiveStore refreshed() const { return {path(), state_}; }

  const std::filesystem::path& path() const { return file().path(); }
  DType dtype() const { return state_->format.dtype; }
  std::span<const std::size_t> row_shape() const { return state_->format.row_shape; }

  /// The number of rows.
  std::size_t size() const { return state_->index.mark().rows; }

  /// The number of elements in a row.
  std::size_t row_size() const { return state_->format.row_size(); }

  /// One row, without a copy. Valid while any copy of this commit's handle lives. Throws unless T
  /// is the stored type.
  template <Element T>
  RowView<T> row(std::size_t id) const {
    detail::check_view_dtype(path(), dtype(), dtype_of<T>);
    state_->map.expose();
    return {reinterpret_cast<const T*>(address(id)), row_shape()};
  }

  /// Copies rows `ids` into `out`, in the order given, converting to U. Throws if a value would
  /// not survive: an integer must be exact, and a finite number must stay finite.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    detail::check_gather_room(path(), ids.size(), row_size(), out);
    check_unchanged();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      detail::decode_values(path(), ids[i], address(ids[i]), dtype(), out[i]);
    }
    state_->map.check_readable();
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// See FeatureSource. The rows are lent where they lie, and the lease keeps the map alive.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    check_unchanged();
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    lease.keep(state_);
    for (std::size_t i = 0; i < ids.size(); ++i) addresses[i] = address(ids[i]);
  }

  /// See FeatureSource. It bypasses the map, so that the rows do not stay resident.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    check_unchanged();
    const std::size_t row_bytes = state_->format.row_bytes();
    const auto place = [&](std::size_t i) -> detail::FileStretch {
      detail::check_row_exists(path(), ids[i], size());
      return {state_->index.find(ids[i]).offset, row_bytes};
    };
    if (row_bytes > detail::longest_merged_read / 2) {
      for (std::size_t i = 0; i < ids.size(); ++i) file().read(place(i).offset, {to[i], row_bytes});
      return;
    }
    detail::read_merged(file(), ids.size(), place, [&](std::size_t i, auto row) {
      std::memcpy(to[i], row.data(), row.size());
    });
  }

  /// See FeatureSource. The map includes the rows that later records have replaced.
  SourceMemory memory() const {
    return {.resident = state_->index.bytes(), .mapped = state_->map.size()};
  }
  void drop_pages() const { state_->map.drop_pages(); }

  /// Throws if the file was cut short of this commit. A writer's later work does not count.
  void check_unchanged() const {
    state_->map.check_readable();
    if (const std::size_t now = file().size(); now < state_->index.mark().end) {
      detail::fail(path(), ": the file shrank to ", now, " bytes while it was open; restore it, ",
                   "and change it only through a LiveWriter");
    }
  }

  /// Writes this commit's rows to an .npy file, atomically and durably, and opens it.
  AnyFeatureStore save(const std::filesystem::path& npy) const {
    if (std::error_code ignored; std::filesystem::equivalent(npy, path(), ignored)) {
      detail::fail(npy, ": saving here would replace the live store; choose another name");
    }
    Extents shape = state_->format.row_shape;
    shape.insert(shape.begin(), size());
    detail::RowWriter writer(npy, dtype(), shape);
    read_all([&](std::size_t offset, std::span<const std::byte> bytes) {
      writer.write(offset / state_->format.row_bytes(), bytes);
    });
    writer.commit();
    return AnyFeatureStore::open(npy);
  }

 private:
  friend class LiveWriter;

  struct State {
    State(detail::File file, detail::RowFormat rows, detail::LiveIndex places)
        : map(std::move(file), detail::Mapping::Writes::expected),
          format(std::move(rows)),
          index(std::move(places)) {
      map.expect_scattered_reads();
    }

    detail::Mapping map;
    detail::RowFormat format;
    detail::LiveIndex index;
  };

  LiveStore(const std::filesystem::path& path, const std::shared_ptr<const State>& earlier) {
    detail::File file = detail::open_finished(path);
    detail::RowFormat format = detail::read_store_header(file, detail::live_kind);
    const detail::LiveMark mark = detail::read_live_mark(file).mark;
    const bool continues =
        earlier && same_file(file, earlier->map.file()) && earlier->index.mark().end <= mark.end;
    if (continues && earlier->index.mark() == mark) {
      state_ = earlier;
      return;
    }
    detail::LiveIndex index = continues ? earlier->index : detail::LiveIndex(format.row_bytes());
    index.advance(file, mark);
    // Mapped after the mark was read, so that the map covers the commit.
    state_ = std::make_shared<const State>(std::move(file), std::move(format), std::move(index));
  }

  static bool same_file(const detail::File& a, const detail::File& b) {
    const struct stat first = a.status();
    const struct stat second = b.status();
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
  }

  const detail::File& file() const { return state_->map.file(); }

  const std::byte* address(std::size_t id) const {
    detail::check_row_exists(path(), id, size());
    return state_->map.data() + state_->index.find(id).offset;
  }

  /// Gives `sink` every row in order, in pieces of whole rows. It bypasses the map, so that the
  /// rows do not stay resident.
  void read_all(detail::ByteSink sink) const {
    const std::size_t row_bytes = state_->format.row_bytes();
    const std::size_t piece = std::min(size(), detail::ceil_div(MiB(4), row_bytes));
    std::vector<std::byte> buffer(piece * row_bytes);
    for (std::size_t first = 0; first < size(); first += piece) {
      const std::size_t end = std::min(first + piece, size());
      for (std::size_t id = first; id < end;) {
        const detail::LiveIndex::Run run = state_->index.find(id);
        const std::size_t count = std::min(run.end, end) - id;
        file().read(run.offset,
                    std::span(buffer).subspan((id - first) * row_bytes, count * row_bytes));
        id += count;
      }
      sink(first * row_bytes, std::span(buffer).first((end - first) * row_bytes));
    }
  }

  std::shared_ptr<const State> state_;
};

}  // namespace sagebrush
