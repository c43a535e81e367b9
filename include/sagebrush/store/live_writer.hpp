#pragma once

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/lock_file.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/detail/live_log.hpp"
#include "sagebrush/store/live_store.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// Updates and appends the rows of a LiveStore. A store has one writer at a time, across processes.
/// Not thread-safe. What is not committed when the writer ends is dropped.
class LiveWriter {
 public:
  /// Makes a store with no rows. Throws if `path` exists.
  [[nodiscard]] static LiveWriter create(const std::filesystem::path& path, DType dtype,
                                         Extents row_shape) {
    row_shape.insert(row_shape.begin(), 0);
    return create(path, detail::RowFormat::of(path, dtype, row_shape), [](detail::ByteSink) {});
  }

  /// Makes a store with a copy of `rows`, in the order of their ids. Rows with scales become
  /// float32. Throws if `path` exists.
  [[nodiscard]] static LiveWriter create(const std::filesystem::path& path,
                                         const AnyFeatureStore& rows) {
    detail::RowFormat format = detail::StoreAccess::format(rows);
    if (!rows.scales().empty()) format.dtype = DType::float32;
    return create(path, format, [&](detail::ByteSink sink) {
      detail::visit_dtype(format.dtype, [&]<class T>(T) { copy_rows<T>(rows, sink); });
    });
  }

  /// Carries on from the last commit. Throws if the store has a writer.
  [[nodiscard]] static LiveWriter open(const std::filesystem::path& path) {
    return LiveWriter(std::make_unique<State>(path, nullptr));
  }

  /// The number of rows, with those not yet committed.
  std::size_t size() const { return state().draft.rows; }

  /// Replaces whole rows from row `first` on, converting to the dtype; those past the end are
  /// added. If this throws, none of them is written, and the writer stays usable.
  template <ElementRange Values>
  void write(std::size_t first, const Values& values) {
    const std::span<const std::ranges::range_value_t<Values>> items(values);
    const State& s = state();
    add_rows(first, items.size(), [&](detail::ByteSink sink) {
      detail::encode_values(s.file.path(), first, s.format.row_size(), items, s.format.dtype, sink);
    });
  }

  /// Adds whole rows at the end, and returns the id of the first.
  template <ElementRange Values>
  std::size_t append(const Values& values) {
    const std::size_t first = size();
    write(first, values);
    return first;
  }

  /// Publishes every write since the last commit, all at once. When this returns, they survive a
  /// power cut. If it throws, the store has all of them or none.
  void commit() {
    if (state().draft == state().committed) return;
    close_record();
    // After a failed flush the file's contents are unknown, so there is no second try.
    std::unique_ptr<State> s = std::move(state_);
    const auto mark = detail::Checksummed<detail::LiveMark>::of(s->draft);
    // The rows are on the disk before a mark names them, and one mark is whole at every moment.
    s->file.sync();
    s->file.write(detail::live_mark_offsets[1 - s->trusted_copy], mark.bytes());
    s->file.sync();
    s->file.write(detail::live_mark_offsets[s->trusted_copy], mark.bytes());
    s->committed = s->draft;
    state_ = std::move(s);
  }

  /// Commits, then replaces the file by one without the old versions of rows. Needs room for a copy
  /// of the rows. Readers keep the old file until they refresh.
  void compact() {
    commit();
    const std::filesystem::path path = state().file.path();
    const LiveStore current = LiveStore::open(path);
    detail::RowFormat format = state().format;
    format.rows = current.size();
    auto draft = std::make_unique<detail::AtomicFile>(path);
    ::chmod(detail::text(path, detail::partial_suffix).c_str(),
            state().file.status().st_mode & ALLPERMS);
    const auto header =
        fill(*draft, format, [&](detail::ByteSink sink) { current.read_all(sink); });
    // From the rename on, a commit to the old file would be lost. It stays locked until then.
    const std::unique_ptr<State> old = std::move(state_);
    draft->commit(header.bytes());
    state_ = std::make_unique<State>(path, std::move(draft));
  }

 private:
  using RowFeed = detail::FunctionRef<void(detail::ByteSink)>;

  struct State {
    /// A file that was just put in place comes with its `maker`, which still has it locked.
    State(const std::filesystem::path& path, std::unique_ptr<detail::AtomicFile> maker)
        : lock(std::move(maker)),
          file(resolved(path), O_RDWR),
          format(detail::read_store_header(file, detail::live_kind)) {
      if (!lock) take_lock();
      const detail::NewestMark newest = detail::read_live_mark(file);
      detail::LiveIndex(format.row_bytes()).advance(file, newest.mark);
      committed = draft = newest.mark;
      trusted_copy = newest.copy;
      if (::ftruncate(file.descriptor(), static_cast<off_t>(committed.end)) != 0) {
        detail::fail_io(path, "drop its uncommitted rows");
      }
      // The last writer may have been killed between renaming the file and flushing its name.
      detail::File(file.path().parent_path(), O_RDONLY | O_DIRECTORY).sync();
    }

    /// Compaction must replace the file, and not a link to it.
    static std::filesystem::path resolved(const std::filesystem::path& path) {
      std::error_code error;
      std::filesystem::path whole =
          std::filesystem::canonical(detail::open_finished(path).path(), error);
      if (error) detail::fail_io(path, "open it", error.value());
      return whole;
    }

    void take_lock() const {
      const bool busy = ::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0;
      if (busy && detail::locks_are_unsupported(errno)) {
        detail::fail(file.path(), ": this file system has no locks, so a second writer could ",
                     "damage the store; move it to another disk, or mount this one with locks");
      }
      if (busy && errno != EWOULDBLOCK) detail::fail_io(file.path(), "lock it");
      // The name must still lead to the file we locked: its last owner may just have compacted it.
      if (busy || !LiveStore::same_file(file, detail::File(file.path()))) {
        detail::fail(file.path(), ": another writer has this store open; wait for it to finish");
      }
    }

    std::unique_ptr<detail::AtomicFile> lock;
    detail::File file;
    detail::RowFormat format;
    detail::LiveMark committed;
    detail::LiveMark draft;        // Its end includes the rows of the open record.
    detail::LiveRecord open;       // The last record, while it can grow. Its header is unwritten.
    std::size_t trusted_copy = 0;  // A mark that is known to hold `committed`.
  };

  explicit LiveWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}

  static LiveWriter create(const std::filesystem::path& path, const detail::RowFormat& format,
                           RowFeed feed) {
    auto draft = std::make_unique<detail::AtomicFile>(path);
    if (struct stat existing{}; ::lstat(path.c_str(), &existing) == 0) {
      detail::fail(path, ": the file exists; use LiveWriter::open, or remove it first");
    }
    draft->commit(fill(*draft, format, feed).bytes());
    return LiveWriter(std::make_unique<State>(path, std::move(draft)));
  }

  /// Writes a store whose rows make one record, all but its header, which is returned.
  static detail::Checksummed<detail::StoreHeader> fill(const detail::AtomicFile& draft,
                                                       detail::RowFormat format, RowFeed feed) {
    const std::size_t bytes = format.bytes();
    detail::LiveMark mark{.rows = std::exchange(format.rows, 0)};
    const auto header = detail::make_store_header(draft.path(), detail::live_kind, format);
    // The marks' pages are written out now, so that a commit needs no new room for them.
    draft.write(0, std::vector<std::byte>(detail::live_log_start));
    if (mark.rows != 0) {
      const std::size_t start = mark.end + detail::live_record_bytes;
      draft.write(mark.end, detail::Checksummed<detail::LiveRecord>::of({0, mark.rows}).bytes());
      feed([&](std::size_t offset, std::span<const std::byte> rows) {
        draft.write(start + offset, rows);
      });
      draft.write(start + bytes, padding_after(bytes));
      mark.end = start + detail::round_up(bytes, 8);
    }
    for (const std::size_t offset : detail::live_mark_offsets) {
      draft.write(offset, detail::Checksummed<detail::LiveMark>::of(mark).bytes());
    }
    return header;
  }

  template <class T>
  static void copy_rows(const AnyFeatureStore& rows, detail::ByteSink sink) {
    const std::size_t row_bytes = rows.row_size() * sizeof(T);
    std::vector<NodeId> ids;
    for (std::size_t first = 0; first < rows.size(); first += ids.size()) {
      ids.resize(std::min(rows.size() - first, detail::ceil_div(MiB(1), row_bytes)));
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      const std::vector<T> values = rows.gather<T>(ids);
      sink(first * row_bytes, std::as_bytes(std::span(values)));
    }
  }

  static std::span<const std::byte> padding_after(std::size_t bytes) {
    static constexpr std::array<std::byte, 8> zeros{};
    return std::span(zeros).first(detail::round_up(bytes, 8) - bytes);
  }

  State& state() const {
    if (!state_) {
      detail::fail("LiveWriter: it has failed to flush or been moved from; open the store again");
    }
    return *state_;
  }

  /// The state changes only after the bytes are written, so a failure leaves only unnamed bytes.
  void add_rows(std::size_t first, std::size_t elements, RowFeed feed) {
    State& s = state();
    if (elements % s.format.row_size() != 0) {
      detail::fail(s.file.path(), ": ", elements, " values are not whole rows of ",
                   shape_text(s.format.row_shape), "; write a multiple of ", s.format.row_size());
    }
    if (first > s.draft.rows) {
      detail::fail(s.file.path(), ": writing row ", first, " would leave a gap after its ",
                   s.draft.rows, " rows; append the rows between them first");
    }
    const std::size_t count = elements / s.format.row_size();
    if (count == 0) return;
    if (first != s.open.first + s.open.count) close_record();
    const std::size_t start = s.draft.end + (s.open.count == 0 ? detail::live_record_bytes : 0);
    feed([&](std::size_t offset, std::span<const std::byte> rows) {
      s.file.write(start + offset, rows);
    });
    s.open = {first - s.open.count, s.open.count + count};
    s.draft = {start + (count * s.format.row_bytes()), std::max(s.draft.rows, first + count)};
  }

  void close_record() {
    State& s = state();
    if (s.open.count == 0) return;
    const std::size_t bytes = s.open.count * s.format.row_bytes();
    s.file.write(s.draft.end, padding_after(bytes));
    s.file.write(s.draft.end - bytes - detail::live_record_bytes,
                 detail::Checksummed<detail::LiveRecord>::of(s.open).bytes());
    s.draft.end = detail::round_up(s.draft.end, 8);
    s.open = {};
  }

  std::unique_ptr<State> state_;
};

}  // namespace sagebrush
