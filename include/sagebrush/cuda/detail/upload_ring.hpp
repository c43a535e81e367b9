#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

/// Copies from any host memory to the GPU through a ring of pinned memory, so that the source is
/// free on return. It waits only when the GPU is a whole ring behind.
class UploadRing {
 public:
  /// Writes the bytes from `offset` on into `piece`.
  using Fill = FunctionRef<void(std::size_t offset, std::span<std::byte> piece)>;

  /// `stream` must outlive it.
  UploadRing(Budget& host, const Stream& stream)
      : stream_(&stream), ring_(host, "the copies to the GPU", ring_bytes(host)) {}

  static std::size_t ring_bytes(const Budget& host) {
    return round_up(std::clamp(host.limit() / 64, KiB(16), MiB(8)), KiB(4));
  }

  /// Pieces start at multiples of 16.
  void upload(void* to, std::size_t bytes, Fill fill) {
    const std::size_t segment_bytes = ring_.size() / segments;
    for (std::size_t done = 0; done < bytes;) {
      if (used_ == segment_bytes) advance();
      const std::span piece(ring_.data() + (segment_ * segment_bytes) + used_,
                            std::min(bytes - done, segment_bytes - used_));
      fill(done, piece);
      stream_->copy(static_cast<std::byte*>(to) + done, piece.data(), piece.size());
      used_ += round_up(piece.size(), 16);
      done += piece.size();
    }
  }

  void upload(void* to, const void* from, std::size_t bytes) {
    upload(to, bytes, [from](std::size_t offset, std::span<std::byte> piece) {
      std::memcpy(piece.data(), static_cast<const std::byte*>(from) + offset, piece.size());
    });
  }

  /// `to` gets the rows end to end.
  void upload_rows(void* to, std::span<const std::byte* const> rows, std::size_t row_bytes) {
    upload(to, rows.size() * row_bytes, [&](std::size_t at, std::span<std::byte> piece) {
      constexpr std::size_t lookahead = 8;
      for (std::size_t row = at / row_bytes, skip = at % row_bytes; !piece.empty(); ++row) {
        if (row + lookahead < rows.size()) prefetch_row(rows[row + lookahead], row_bytes);
        const std::size_t length = std::min(piece.size(), row_bytes - skip);
        std::memcpy(piece.data(), rows[row] + std::exchange(skip, 0), length);
        piece = piece.subspan(length);
      }
    });
  }

 private:
  static constexpr std::size_t segments = 8;

  void advance() {
    stream_->record(copied_[segment_]);
    segment_ = (segment_ + 1) % segments;
    used_ = 0;
    if (!copied_[segment_].reached()) copied_[segment_].synchronize();
  }

  const Stream* stream_;
  PinnedMemory ring_;
  std::vector<Event> copied_ = std::vector<Event>(segments);
  std::size_t segment_ = 0;
  std::size_t used_ = 0;
};

}  // namespace sagebrush::detail::gpu
