#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/arena.hpp"
#include "sagebrush/core/prefetch.hpp"
#include "sagebrush/io/scratch_file.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/file_reader.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush::detail {

/// The rows that one rank owns, which start as zeros. Any number of threads may read, or one write.
class Shard {
 public:
  /// In memory that someone else has mapped.
  Shard(Budget& budget, RowFormat format, std::byte* memory)
      : budget_(&budget),
        format_(std::move(format)),
        row_bytes_(format_.row_bytes()),
        arena_(budget, purpose, format_.bytes()),
        data_(memory) {}

  /// In memory if it takes no more than `memory`. Otherwise in a file with no name, behind a reader
  /// and a cache that take `cache_bytes`.
  Shard(Budget& budget, RowFormat format, std::size_t memory, std::size_t cache_bytes,
        const std::filesystem::path& folder)
      : Shard(budget, std::move(format), nullptr) {
    if (Arena::footprint(format_.bytes()) <= memory) {
      data_ = arena_.allocate(format_.bytes());
      return;
    }
    const File& file = file_.emplace(scratch_file(folder));
    if (::ftruncate(file.descriptor(), static_cast<off_t>(format_.bytes())) != 0) {
      fail_io(folder, "make room for a shard in it");
    }
    cache_bytes_ = cache_bytes;
  }

  static constexpr const char* purpose = "the rows of this rank's shard";

  bool is_in_memory() const { return !file_; }
  std::byte* data() const { return data_; }

  /// Copies rows to `out`, one after the other.
  void read(std::span<const NodeId> indices, std::byte* out) const {
    if (indices.empty()) return;
    if (file_) {
      read_from_disk(indices, out);
      return;
    }
    constexpr std::size_t lookahead = 8;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (i + lookahead < indices.size()) prefetch_row(address(indices[i + lookahead]), row_bytes_);
      std::memcpy(out + (i * row_bytes_), address(indices[i]), row_bytes_);
    }
  }

  /// Overwrites the rows from `first` on.
  void write(std::size_t first, std::span<const std::byte> rows) const {
    if (file_) {
      file_->write(first * row_bytes_, rows);
    } else {
      std::copy(rows.begin(), rows.end(), address(first));
    }
  }

  /// Reads one row as the last write left it.
  void read_written(std::size_t index, std::span<std::byte> row) const {
    if (file_) {
      file_->read(index * row_bytes_, row);
    } else {
      std::copy_n(address(index), row_bytes_, row.begin());
    }
  }

  /// Makes writes visible to read(). Call it before the first.
  void publish() {
    if (!file_) return;
    const std::lock_guard lock(mutex_);
    disk_.reset();
    const FileReaderOptions options{.queue_depth = queue_depth_within(cache_bytes_)};
    const FileReader reader(*budget_, StoreAccess::open(file_->reopened(), format_), options);
    const std::size_t rest = cache_bytes_ - std::min(cache_bytes_, FileReader::bytes_for(options));
    const RowCache cache(*budget_, reader, {.bytes = rest, .policy = policy_below_a_cache});
    disk_ =
        cache.capacity() != 0 ? Disk{AnySource(cache), cache.capacity()} : Disk{AnySource(reader)};
  }

 private:
  struct Disk {
    AnySource source;
    std::size_t most_rows = too_large;  ///< Asked for more, a cache would take memory for the rest.
  };

  void read_from_disk(std::span<const NodeId> indices, std::byte* out) const {
    std::vector<std::byte*> to;
    for (; !indices.empty(); indices = indices.subspan(to.size())) {
      const std::lock_guard lock(mutex_);
      if (!disk_) fail("a shard was read after a write to it failed; make the table again");
      to.resize(std::min(indices.size(), disk_->most_rows));
      for (std::byte*& row : to) row = std::exchange(out, out + row_bytes_);
      disk_->source.read(indices.first(to.size()), to);
    }
  }

  std::byte* address(std::size_t index) const { return data_ + (index * row_bytes_); }

  Budget* budget_;
  RowFormat format_;
  std::size_t row_bytes_;
  Arena arena_;
  std::byte* data_;

  std::optional<File> file_;
  std::size_t cache_bytes_ = 0;
  mutable std::mutex mutex_;
  std::optional<Disk> disk_;
};

}  // namespace sagebrush::detail
