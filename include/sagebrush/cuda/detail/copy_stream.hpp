#pragma once

// What the sources, the sampler and the loader share to move data beside the backend's work.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/cuda/detail/upload_ring.hpp"

namespace sagebrush::detail::gpu {

/// Memory of one kind that grows to the largest request, with an eighth to spare if there is room.
template <class Kind>
class Growing {
 public:
  Growing(Budget& budget, const char* purpose) : budget_(&budget), purpose_(purpose) {}

  /// To grow is to lose the contents, and to wait for the device unless frees are deferred.
  std::byte* reserve(std::size_t bytes) {
    if (memory_ && bytes <= memory_->size()) return memory_->data();
    if (memory_) memory_->retire();
    const bool roomy = bytes + (bytes / 8) <= budget_->limit() - budget_->used();
    return memory_.emplace(*budget_, purpose_, roomy ? bytes + (bytes / 8) : bytes).data();
  }

 private:
  Budget* budget_;
  const char* purpose_;
  std::optional<Kind> memory_;
};

/// A stream of its own on the engine's GPU, and a ring of pinned memory that feeds it. It serves
/// one thread at a time, which must have made that GPU current.
class CopyStream {
 public:
  CopyStream(Budget& host, const Engine& engine)
      : stream_((engine.make_current(), Stream())), ring_(host, stream_) {}

  /// The rows to borrow from a source at a time: about a ring's worth, with their bookkeeping.
  static std::size_t chunk_rows(const Budget& host, std::size_t row_bytes) {
    return std::max<std::size_t>(UploadRing::ring_bytes(host) / (row_bytes + bytes_per_row), 1);
  }

  /// What borrowing a chunk can take: a reader's staging buffer, and lists.
  static std::size_t chunk_bytes(const Budget& host, std::size_t row_bytes) {
    return chunk_rows(host, row_bytes) * (row_bytes + (row_bytes / 16) + bytes_per_row);
  }

  static std::size_t transfer_bytes(const Budget& host, std::size_t row_bytes) {
    return UploadRing::ring_bytes(host) + chunk_bytes(host, row_bytes);
  }

  const Stream& stream() const { return stream_; }

  /// These two queue a copy from any host memory, which is free again on return.
  void upload(void* to, std::span<const std::byte> bytes) {
    ring_.upload(to, bytes.data(), bytes.size());
  }
  void upload_rows(void* to, std::span<const std::byte* const> rows, std::size_t row_bytes) {
    ring_.upload_rows(to, rows, row_bytes);
  }

  /// Sleeps until the work queued so far is done.
  void finish() {
    stream_.record(done_);
    done_.synchronize();
  }

 private:
  static constexpr std::size_t bytes_per_row = 64;

  Stream stream_;
  UploadRing ring_;
  Event done_;
};

}  // namespace sagebrush::detail::gpu
