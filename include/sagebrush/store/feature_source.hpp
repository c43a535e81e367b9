#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// A source's promise that some rows will stay at their addresses. Its buffers are reused.
///
/// A map lends its own pages. A cache lends its slots, and unpins them on release. A source whose
/// rows are not in memory copies them to the staging buffer. The first layer cannot tell which.
class RowLease {
 public:
  /// What a plan allows for each row that is lent: its address, and the lists of ids and places
  /// that a source keeps while it fetches.
  static constexpr std::size_t bytes_per_row = sizeof(void*) + 32;

  /// The most memory that staging() takes for so many rows.
  static constexpr std::size_t staging_bytes(std::size_t rows, std::size_t row_bytes) {
    return (rows + ((rows + spare_part - 1) / spare_part)) * row_bytes;
  }

  RowLease() = default;
  RowLease(const RowLease&) = delete;
  RowLease& operator=(const RowLease&) = delete;
  ~RowLease() { release(); }

  /// For a source: ends the last lease and starts one of `count` rows, whose addresses it must
  /// fill in. Each must be aligned for the source's dtype.
  [[gnu::noinline]] std::span<const std::byte*> start(std::size_t count) {
    release();
    addresses_.resize(count);
    return addresses_;
  }

  /// For a source: uninitialised memory that starts on a page, and lasts as long as the lease. Call
  /// it once, after start().
  std::span<std::byte> staging(std::size_t bytes) {
    if (staging_size_ < bytes) {
      staging_.reset();  // First, so that the old and the new never add up.
      staging_size_ = 0;
      staging_.reset(static_cast<std::byte*>(::operator new(bytes + (bytes / spare_part), page)));
      staging_size_ = bytes + (bytes / spare_part);
    }
    return {staging_.get(), bytes};
  }

  /// For a source: adds a step to take when the lease ends. It must not throw.
  void on_release(std::function<void()> step) { on_release_.push_back(std::move(step)); }

  /// For a source: keeps `owner` alive until the lease ends. A reused lease allocates nothing here.
  void keep(std::shared_ptr<const void> owner) { kept_.push_back(std::move(owner)); }

  std::span<const std::byte* const> addresses() const { return addresses_; }

  /// The memory that the lease itself holds.
  std::size_t bytes() const { return (addresses_.capacity() * sizeof(void*)) + staging_size_; }

  [[gnu::noinline]] void release() noexcept {
    for (; !on_release_.empty(); on_release_.pop_back()) on_release_.back()();
    kept_.clear();
    addresses_.clear();
  }

  /// Set by a holder that ends each lease only once a device has finished with its rows. Otherwise
  /// a source must allow for work that is still queued there.
  bool outlasts_device_work = false;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  static constexpr std::size_t spare_part = 16;  // Staging leaves a sixteenth to grow into.
  static constexpr std::align_val_t page{4096};
  struct Free {
    void operator()(std::byte* memory) const { ::operator delete(memory, page); }
  };

  std::vector<const std::byte*> addresses_;
  std::unique_ptr<std::byte, Free> staging_;
  std::size_t staging_size_ = 0;
  std::vector<std::function<void()>> on_release_;
  std::vector<std::shared_ptr<const void>> kept_;
};

struct CacheCounters {
  std::size_t hits = 0;
  std::size_t misses = 0;
};

/// How a source hears of the batches that it will be asked for. Thread-safe.
class Forecast {
 public:
  Forecast() = default;
  Forecast(const Forecast&) = delete;
  Forecast& operator=(const Forecast&) = delete;
  virtual ~Forecast() = default;

  /// Whether another batch is worth sampling.
  virtual bool has_room() = 0;
  /// Adds the batch that follows those announced so far. False if there is no room for it yet.
  virtual bool announce(std::span<const NodeId> ids) = 0;
  /// Whether this is the earliest announced batch that has not been lent.
  virtual bool is_next(std::span<const NodeId> ids) = 0;
  virtual void clear() = 0;
  /// Whether the batch that announce() was last given would not fit even alone.
  virtual bool is_too_small() { return false; }
};

/// What a source costs in the host's memory, beyond what it charges to a budget itself.
struct SourceMemory {
  std::size_t resident = 0;  ///< Bytes that it holds however its rows are read.
  /// Bytes of a file that lend() brings into memory. If they do not fit, a plan puts a cache over
  /// read() instead. They count as resident unless the source has read() and drop_pages().
  std::size_t mapped = 0;
  std::size_t staging_per_row = 0;  ///< What lend() asks of RowLease::staging() for each row.
};

namespace detail {

/// The members that every FeatureSource has.
template <class S>
concept LendsRows = requires(const S& source, std::span<const NodeId> ids, RowLease& lease) {
  { source.size() } -> std::convertible_to<std::size_t>;
  { source.dtype() } -> std::convertible_to<DType>;
  { source.row_shape() } -> std::convertible_to<std::span<const std::size_t>>;
  source.lend(ids, lease);
};

}  // namespace detail

/// Where a Loader gets feature rows. A source is a handle: cheap to copy, with copies that share
/// the rows. So one source can wrap another by value.
///
/// It has `size()`, `dtype()`, `row_shape()` and `lend(ids, lease)`. The last makes rows `ids`
/// addressable, in that order, and throws if one does not exist. It may block, and several threads
/// call it at once, each with its own lease. There may be no ids. A source may also have:
///
/// - `memory()`: its SourceMemory. By default, a plan assumes that it stages every row it lends;
/// - `scales()`: a span with a positive factor for each channel's stored values;
/// - `forecast()`: a Forecast*, or null, if it gains from knowing the future;
/// - `read(ids, to)`: copies each row to its own address on the host, and keeps none resident;
/// - `drop_pages()`: gives the pages that `memory().mapped` counts back to the system;
/// - `path()`: its file, which messages name and no output may replace;
/// - `check_unchanged()`: throws if the rows have changed since it was opened;
/// - `is_blank()`: true if the rows only stand in for features that the nodes do not have;
/// - `on_device()`: true if the addresses that it lends are for a device, and not for the host.
template <class S>
concept FeatureSource = detail::LendsRows<S> && std::copy_constructible<S>;

}  // namespace sagebrush
