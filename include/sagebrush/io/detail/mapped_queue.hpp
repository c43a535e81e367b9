#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/io/detail/mapping.hpp"
#include "sagebrush/io/detail/read_queue.hpp"

namespace sagebrush::detail {

/// Copies out of a map of its own, through the page cache. Read-ahead is off, each read is
/// announced when it is queued, and pages are unmapped behind it so that they do not stay resident.
class MappedQueue final : public ReadQueue {
 public:
  /// One fault can map a whole huge page, so that is the unit that is unmapped.
  static constexpr std::size_t window = MiB(2);

  MappedQueue(File file, std::size_t depth) : map_(std::move(file)), waiting_(depth) {
    if (map_.data() != nullptr) map_.advise(MADV_RANDOM);
  }

  void submit(const Read& read) override {
    map_.advise(MADV_WILLNEED, read.offset, read.buffer.size());
    waiting_.push(read);
  }

  Completion wait() override {
    const Read read = waiting_.pop();
    const std::size_t start = read.offset / window * window;
    if (start != resident_) map_.advise(MADV_DONTNEED, std::exchange(resident_, start), window);
    const std::size_t end = std::min(
        {read.offset + read.buffer.size(), start + window, map_.size(), map_.file().size()});
    if (end <= read.offset) return {read.tag, 0};
    std::memcpy(read.buffer.data(), map_.data() + read.offset, end - read.offset);
    if (map_.take_fault()) return {read.tag, map_.file().size() < end ? 0 : -EIO};
    return {read.tag, static_cast<std::ptrdiff_t>(end - read.offset)};
  }

 private:
  Mapping map_;
  Ring<Read> waiting_;
  std::size_t resident_ = 0;
};

}  // namespace sagebrush::detail
