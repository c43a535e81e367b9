#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/file_watch.hpp"
#include "sagebrush/io/detail/read_queue.hpp"

namespace sagebrush::detail {

/// A stretch of a file, and where it should go.
struct Fetch {
  std::size_t offset;
  std::byte* to;
};

/// Reads many stretches of one length through a queue that it keeps full.
///
/// Stretches that lie close together become one read. One that is aligned and alone goes straight
/// to its place; the others pass through aligned buffers.
class ScatterReader {
 public:
  static constexpr std::size_t buffer_size = KiB(32);
  static constexpr std::size_t widest_gap = KiB(8);  ///< Reading it costs less than a new request.

  /// `buffers` start on a page, and hold `buffer_size` for each read that the queue can take.
  ScatterReader(const File& file, ReadQueue& queue, std::size_t alignment,
                std::span<std::byte> buffers)
      : file_(file),
        queue_(queue),
        alignment_(alignment),
        buffers_(buffers),
        requests_(buffers.size() / buffer_size),
        idle_(requests_.size()) {}

  /// `fetches` are in the order of their offsets. If this throws, no read is still outstanding.
  void read(std::span<const Fetch> fetches, std::size_t length) {
    if (idle_.size() != depth_) fail_io(file_.path(), "read it after its queue failed", EIO);
    divide_buffers(fetches, length);
    rest_ = fetches;
    length_ = length;
    progress_ = 0;
    error_ = 0;
    while (true) {
      while (!idle_.empty() && !rest_.empty() && error_ == 0) {
        const std::size_t tag = idle_.back();
        idle_.pop_back();
        requests_[tag] = next_request(buffers_.data() + (tag * longest_buffered_));
        submit(tag);
      }
      if (idle_.size() == depth_) break;
      complete(queue_.wait());
    }
    if (error_ == truncated) {
      fail(file_.path(), ": the file shrank to ", file_.size(), " bytes while it was open",
           changed_file_cure);
    }
    if (error_ != 0) fail_io(file_.path(), "read it", error_);
  }

  std::size_t reads() const { return reads_; }
  std::size_t bytes_read() const { return bytes_read_; }

 private:
  static constexpr int truncated = -1;
  static constexpr std::size_t longest_read = MiB(16);
  static constexpr int most_retries = 1000;

  struct Request {
    std::span<const Fetch> fetches;
    std::size_t begin = 0;  // Aligned.
    std::size_t end = 0;    // The end of what is needed, which may be the file's.
    std::byte* buffer = nullptr;
    bool in_place = false;
    std::size_t done = 0;
    int retries = 0;
  };

  std::size_t align_down(std::size_t offset) const { return offset / alignment_ * alignment_; }

  /// Where the stretches lie close together, a few long reads cost less than many short ones.
  void divide_buffers(std::span<const Fetch> fetches, std::size_t length) {
    constexpr std::size_t fewest_reads = 16;
    const std::size_t span = fetches.empty() ? 0 : fetches.back().offset - fetches.front().offset;
    const std::size_t spacing = std::min(widest_gap, KiB(2) + (3 * length));
    const bool is_dense = span >= buffers_.size() && span / fetches.size() <= spacing;
    const std::size_t joined =
        is_dense ? std::max<std::size_t>(requests_.size() / fewest_reads, 1) : 1;
    longest_buffered_ = joined * buffer_size;
    gap_ = joined == 1 ? widest_gap : 2 * widest_gap;
    depth_ = requests_.size() / joined;
    idle_.resize(depth_);
    std::iota(idle_.begin(), idle_.end(), std::size_t{0});
  }

  Request next_request(std::byte* buffer) {
    const Fetch& first = rest_.front();
    const std::size_t begin = align_down(first.offset + progress_);
    std::size_t end = first.offset + length_;
    std::size_t count = 1;
    for (; progress_ == 0 && count < rest_.size(); ++count) {
      const std::size_t next = rest_[count].offset;
      if (next > end + gap_ || next + length_ > begin + longest_buffered_) break;
      end = next + length_;
    }
    const auto address = reinterpret_cast<std::uintptr_t>(first.to);
    const bool in_place = count == 1 && (first.offset | length_ | address) % alignment_ == 0;
    const std::size_t limit = begin + (in_place ? longest_read : longest_buffered_);
    const Request request{rest_.first(count), begin, std::min(end, limit),
                          in_place ? first.to + progress_ : buffer, in_place};
    progress_ = end > limit ? limit - first.offset : 0;
    if (progress_ == 0) rest_ = rest_.subspan(count);
    return request;
  }

  void submit(std::size_t tag) {
    const Request& r = requests_[tag];
    const std::size_t from = align_down(r.done);
    queue_.submit(
        {r.begin + from, {r.buffer + from, round_up(r.end - r.begin, alignment_) - from}, tag});
    ++reads_;
  }

  void complete(ReadQueue::Completion completion) {
    Request& r = requests_[completion.tag];
    int error = 0;
    if (completion.result >= 0) {
      const auto got = static_cast<std::size_t>(completion.result);
      bytes_read_ += got;
      // A short read is resumed. One that gets no further than the last has met the file's end.
      const std::size_t reached = align_down(r.done) + got;
      if (reached <= r.done) error = truncated;
      r.done = reached;
    } else if ((completion.result != -EINTR && completion.result != -EAGAIN) ||
               ++r.retries > most_retries) {
      error = static_cast<int>(-completion.result);
    }
    if (error_ == 0) error_ = error;

    if (error_ == 0 && r.begin + r.done < r.end) {
      submit(completion.tag);
      return;
    }
    if (error_ == 0 && !r.in_place) deliver(r);
    idle_.push_back(completion.tag);
  }

  void deliver(const Request& r) const {
    for (const Fetch& fetch : r.fetches) {
      const std::size_t from = std::max(fetch.offset, r.begin);
      const std::size_t end = std::min(fetch.offset + length_, r.end);
      std::memcpy(fetch.to + (from - fetch.offset), r.buffer + (from - r.begin), end - from);
    }
  }

  const File& file_;
  ReadQueue& queue_;
  std::size_t alignment_;
  std::span<std::byte> buffers_;
  std::vector<Request> requests_;
  std::vector<std::size_t> idle_;
  std::size_t depth_ = requests_.size();  // The reads that may be in flight.
  std::size_t longest_buffered_ = buffer_size;
  std::size_t gap_ = widest_gap;
  std::size_t reads_ = 0;
  std::size_t bytes_read_ = 0;

  // The call in progress.
  std::span<const Fetch> rest_;
  std::size_t length_ = 0;
  std::size_t progress_ = 0;  // Bytes of the first of rest_ that earlier requests cover.
  int error_ = 0;
};

}  // namespace sagebrush::detail
