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
  RowLease() = default;
  RowLease(const RowLease&) = delete;
  RowLease& operator=(const RowLease&) = delete;
  ~RowLease() { release(); }

  /// For a source: ends the last lease and starts one of `count` rows, whose addresses it must
  /// fill in. Each must be aligned for the source's dtype.
  std::span<const std::byte*> start(std::size_t count) {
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
      staging_.reset(static_cast<std::byte*>(::operator new(bytes + (bytes / 16), page)));
      staging_size_ = bytes + (bytes / 16);
    }
    return {staging_.get(), bytes};
  }

  /// For a source: adds a step to take when the lease ends. It must not throw.
  void on_release(std::function<void()> step) { on_release_.push_back(std::move(step)); }

  std::span<const std::byte* const> addresses() const { return addresses_; }

  /// The memory that the lease itself holds.
  std::size_t bytes() const { return (addresses_.capacity() * sizeof(void*)) + staging_size_; }

  void release() noexcept {
    for (; !on_release_.empty(); on_release_.pop_back()) on_release_.back()();
    addresses_.clear();
  }

  /// Set by a holder that ends each lease only once a device has finished with its rows. Otherwise
  /// a source must allow for work that is still queued there.
  bool outlasts_device_work = false;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  static constexpr std::align_val_t page{4096};
  struct Free {
    void operator()(std::byte* memory) const { ::operator delete(memory, page); }
  };

  std::vector<const std::byte*> addresses_;
  std::unique_ptr<std::byte, Free> staging_;
  std::size_t staging_size_ = 0;
  std::vector<std::function<void()>> on_release_;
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
};

/// Where a Loader gets feature rows. A source is a handle: cheap to copy, with copies that share
/// the rows. So one source can wrap another by value. It may also have:
///
/// - `scales()`: a span with a positive factor for each channel's stored values;
/// - `forecast()`: a Forecast*, or null, if it gains from knowing the future;
/// - `read(ids, to)`: copies each row to its own address, which saves a cache one copy;
/// - `on_device()`: true if the addresses that it lends are for a device, and not for the host.
template <class S>
concept FeatureSource = std::copy_constructible<S> &&
                        requires(const S& source, std::span<const NodeId> ids, RowLease& lease) {
                          { source.size() } -> std::convertible_to<std::size_t>;
                          { source.dtype() } -> std::convertible_to<DType>;
                          {
                            source.row_shape()
                          } -> std::convertible_to<std::span<const std::size_t>>;
                          // Makes rows `ids` addressable, in that order, and throws if one does not
                          // exist. It may block, and several threads call it at once, each with its
                          // own lease. There may be no ids.
                          source.lend(ids, lease);
                        };

}  // namespace sagebrush
