#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/io/detail/direct_file.hpp"
#include "sagebrush/io/detail/mapped_queue.hpp"
#include "sagebrush/io/detail/pread_queue.hpp"
#include "sagebrush/io/detail/scatter_reader.hpp"
#include "sagebrush/io/detail/uring_queue.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

enum class ReadMethod : std::uint8_t {
  automatic,
  uring,  ///< Direct I/O through io_uring. Where the system has none, it becomes `pread`.
  pread,  ///< Direct I/O on a pool of threads.
  mmap,   ///< Through the page cache.
};

constexpr std::string_view name_of(ReadMethod method) {
  constexpr std::array<std::string_view, 4> names = {"auto", "uring", "pread", "mmap"};
  return names.at(static_cast<std::size_t>(method));
}

struct FileReaderOptions {
  ReadMethod method = ReadMethod::automatic;  ///< Which, here, is `uring`.
  std::size_t queue_depth = 128;              ///< Reads in flight. Each has a 32 KiB buffer.
};

namespace detail {

/// A queue whose buffers take no more than a sixteenth of `bytes`.
inline std::size_t queue_depth_within(std::size_t bytes) {
  return std::clamp<std::size_t>(bytes / 16 / ScatterReader::buffer_size, 2,
                                 FileReaderOptions().queue_depth);
}

}  // namespace detail

struct ReadCounters {
  std::size_t reads = 0;
  std::size_t bytes = 0;
};

/// A FeatureSource that copies a store's rows from the disk, and keeps none of them resident.
/// Reads are sorted, merged and queued together. It is a thread-safe handle; calls take turns.
class FileReader {
 public:
  /// `budget` must outlive it.
  FileReader(Budget& budget, AnyFeatureStore store, const FileReaderOptions& options = {})
      : state_(std::make_shared<State>(budget, std::move(store), options)) {}

  /// What a reader with these options takes from the budget.
  static std::size_t bytes_for(const FileReaderOptions& options) {
    return detail::Arena::footprint(options.queue_depth * detail::ScatterReader::buffer_size) +
           overhead(options);
  }

  std::size_t size() const { return state_->store.size(); }
  DType dtype() const { return state_->store.dtype(); }
  std::span<const std::size_t> row_shape() const { return state_->store.row_shape(); }
  std::span<const float> scales() const { return state_->store.scales(); }
  const std::filesystem::path& path() const { return state_->store.path(); }
  void check_unchanged() const { state_->store.check_unchanged(); }

  /// The queues and their buffers are charged to the reader's own budget, so they do not count.
  SourceMemory memory() const {
    return {.resident = state_->store.memory().resident,
            .staging_per_row = state_->store.row_bytes()};
  }

  /// The method in use, never `automatic`.
  ReadMethod method() const { return state_->method; }

  ReadCounters counters() const {
    const std::lock_guard lock(state_->mutex);
    return {state_->reader.reads(), state_->reader.bytes_read()};
  }

  /// Copies the stored bytes of row `ids[i]` to `to[i]`. Blocks.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    State& s = *state_;
    const std::lock_guard lock(s.mutex);
    const std::size_t start = detail::StoreAccess::format(s.store).data_offset;
    s.fetches.resize(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      s.fetches[i] = {start + (s.store.position(ids[i]) * s.store.row_bytes()), to[i]};
    }
    std::sort(s.fetches.begin(), s.fetches.end(),
              [](const auto& a, const auto& b) { return a.offset < b.offset; });
    s.reader.read(s.fetches, s.store.row_bytes());
    s.store.check_unchanged();
  }

  /// See FeatureSource. Each distinct row is read once, into the lease's staging buffer.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    std::vector<NodeId> distinct(ids.begin(), ids.end());
    std::sort(distinct.begin(), distinct.end());
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    const std::size_t row_bytes = state_->store.row_bytes();
    std::byte* const staging = lease.staging(distinct.size() * row_bytes).data();
    std::vector<std::byte*> to(distinct.size());
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = staging + (i * row_bytes);
    read(distinct, to);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto place =
          std::lower_bound(distinct.begin(), distinct.end(), ids[i]) - distinct.begin();
      addresses[i] = to[static_cast<std::size_t>(place)];
    }
  }

 private:
  /// Rings or threads' stacks, or the part of a map that is resident.
  static std::size_t overhead(const FileReaderOptions& options) {
    return options.method == ReadMethod::mmap ? detail::MappedQueue::window
                                              : options.queue_depth * KiB(4);
  }

  struct State {
    State(Budget& budget, AnyFeatureStore rows, const FileReaderOptions& options)
        : store(std::move(rows)),
          file(detail::StoreAccess::map(store).file().reopened()),
          held(budget, "the reader's queues"),
          buffers(budget, "the reader's buffers",
                  options.queue_depth * detail::ScatterReader::buffer_size),
          method(options.method),
          queue(open_queue(options.queue_depth)),
          reader(file, *queue, method == ReadMethod::mmap ? 1 : detail::enable_direct_io(file),
                 detail::allocate<std::byte>(
                     buffers, options.queue_depth * detail::ScatterReader::buffer_size)) {
      held.resize(overhead(options));
    }

    std::unique_ptr<detail::ReadQueue> open_queue(std::size_t depth) {
      if (depth == 0 || depth > 4096)
        detail::fail("FileReader: a queue depth of ", depth, "; give 1 to 4096");
      if (method == ReadMethod::mmap)
        return std::make_unique<detail::MappedQueue>(file.reopened(), depth);
      auto ring = method == ReadMethod::pread ? nullptr : detail::make_uring_queue(file, depth);
      method = ring ? ReadMethod::uring : ReadMethod::pread;
      if (ring) return ring;
      return std::make_unique<detail::PreadQueue>(file.descriptor(), depth);
    }

    AnyFeatureStore store;
    detail::File file;
    Reservation held;
    detail::Arena buffers;
    ReadMethod method;
    std::unique_ptr<detail::ReadQueue> queue;
    detail::ScatterReader reader;
    std::vector<detail::Fetch> fetches;
    std::mutex mutex;
  };

  std::shared_ptr<State> state_;
};

}  // namespace sagebrush
