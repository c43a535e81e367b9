#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/data/detail/prefetcher.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/io/detail/direct_file.hpp"

namespace sagebrush::detail {

/// Writes a file from its start. One buffer fills while another thread writes the other, past the
/// page cache if the file system allows. The caller charges the budget.
class FileAppender {
 public:
  /// Direct writes of less would wait on the disk for too long.
  static constexpr std::size_t least_memory = KiB(512);

  FileAppender(const File& file, std::size_t memory)
      : file_(file.reopened(O_WRONLY)),
        size_(memory / 2 / page_alignment * page_alignment),
        buffers_(2 * size_),
        writer_(0, SIZE_MAX, 2, 1, [this](std::size_t number) { write(number); }) {
    enable_direct_io(file_);
  }

  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const std::size_t count = std::min(bytes.size(), size_ - filled_);
      std::memcpy(&buffers_[(next_ % 2 * size_) + filled_], bytes.data(), count);
      bytes = bytes.subspan(count);
      filled_ += count;
      if (filled_ == size_) submit();
    }
  }

  /// Blocks. The file may then end with up to a page of padding.
  void finish() {
    submit();
    submit();
  }

 private:
  /// A Prefetcher starts on two items at once, so the first buffer of data is its third.
  static constexpr std::size_t first = 2;

  /// Lets the buffer be written, and waits until the other one has been.
  void submit() {
    lengths_.at(next_ % 2) = round_up(filled_, page_alignment);
    filled_ = 0;
    writer_.advance_to(next_++ - 1);
  }

  void write(std::size_t number) {
    if (number < first) return;
    file_.write((number - first) * size_,
                buffers_.span().subspan(number % 2 * size_, lengths_.at(number % 2)));
  }

  File file_;
  std::size_t size_;  // Of one buffer.
  PageArray<std::byte> buffers_;
  std::array<std::size_t, 2> lengths_{};
  std::size_t filled_ = 0;
  std::size_t next_ = first;
  Prefetcher writer_;
};

}  // namespace sagebrush::detail
