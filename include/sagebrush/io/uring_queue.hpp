#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <memory>

#include "sagebrush/io/file.hpp"
#include "sagebrush/io/read_queue.hpp"

// The CMake target defines this, and links the library, where liburing is installed.
#ifdef SAGEBRUSH_HAS_LIBURING
#include <liburing.h>
// Kernel headers that come with it take names that programs use.
#undef BLOCK_SIZE
#undef BLOCK_SIZE_BITS
#endif

namespace sagebrush::detail {

#ifdef SAGEBRUSH_HAS_LIBURING

/// Reads through io_uring: many for one system call, and no threads.
class UringQueue final : public ReadQueue {
 public:
  UringQueue(const File& file, std::size_t depth)
      : file_(file), open_(::io_uring_queue_init(static_cast<unsigned>(depth), &ring_, 0) == 0) {}
  ~UringQueue() override {
    if (open_) ::io_uring_queue_exit(&ring_);
  }

  /// False under Docker's default seccomp profile, for one, and before Linux 5.6.
  bool usable() const { return open_ && (ring_.features & IORING_FEAT_RW_CUR_POS) != 0; }

  void submit(const Read& read) override {
    io_uring_sqe* const entry = ::io_uring_get_sqe(&ring_);
    ::io_uring_prep_read(entry, file_.descriptor(), read.buffer.data(),
                         static_cast<unsigned>(read.buffer.size()), read.offset);
    entry->user_data = read.tag;
    ++outstanding_;
  }

  Completion wait() override {
    // Entering the kernel costs more than a read does, so do both things a group at a time.
    constexpr unsigned group = 16;
    if (::io_uring_sq_ready(&ring_) >= group) enter(0);
    io_uring_cqe* entry = nullptr;
    while (::io_uring_peek_cqe(&ring_, &entry) != 0) enter(std::clamp(outstanding_ / 4, 1U, group));
    const Completion completion{entry->user_data, entry->res};
    ::io_uring_cqe_seen(&ring_, entry);
    --outstanding_;
    return completion;
  }

 private:
  void enter(unsigned completions) {
    const int result = ::io_uring_submit_and_wait(&ring_, completions);
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY) {
      fail_io(file_.path(), "read it through io_uring", -result);
    }
  }

  const File& file_;
  io_uring ring_{};
  bool open_;
  unsigned outstanding_ = 0;
};

/// Null if this system has no io_uring.
inline std::unique_ptr<ReadQueue> make_uring_queue(const File& file, std::size_t depth) {
  auto queue = std::make_unique<UringQueue>(file, depth);
  if (!queue->usable()) return nullptr;
  return queue;
}

#else

inline std::unique_ptr<ReadQueue> make_uring_queue(const File& /*file*/, std::size_t /*depth*/) {
  return nullptr;
}

#endif

}  // namespace sagebrush::detail
