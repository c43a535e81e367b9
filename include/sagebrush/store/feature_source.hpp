#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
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

  /// For a source: memory that lasts as long as the lease. Call it once, after start().
  std::span<std::byte> staging(std::size_t bytes) {
    if (staging_.size() < bytes) staging_.resize(bytes);
    return std::span(staging_).first(bytes);
  }

  /// For a source: adds a step to take when the lease ends. It must not throw.
  void on_release(std::function<void()> step) { on_release_.push_back(std::move(step)); }

  std::span<const std::byte* const> addresses() const { return addresses_; }

  /// The memory that the lease itself holds.
  std::size_t bytes() const {
    return (addresses_.capacity() * sizeof(void*)) + staging_.capacity();
  }

  void release() noexcept {
    for (; !on_release_.empty(); on_release_.pop_back()) on_release_.back()();
    addresses_.clear();
  }

 private:
  std::vector<const std::byte*> addresses_;
  std::vector<std::byte> staging_;
  std::vector<std::function<void()>> on_release_;
};

/// Where a Loader gets feature rows. A source is a handle: cheap to copy, with copies that share
/// the rows. So one source can wrap another by value.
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
                          // own lease.
                          source.lend(ids, lease);
                        };

}  // namespace sagebrush
