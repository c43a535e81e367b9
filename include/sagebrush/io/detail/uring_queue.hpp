#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/read_queue.hpp"
#include "sagebrush/io/detail/uring_abi.hpp"

namespace sagebrush::detail {

/// Reads through io_uring, which takes many reads in one system call and needs no threads.
class UringQueue final : public ReadQueue {
 public:
  UringQueue(const File& file, std::size_t depth)
      : file_(file), descriptor_(static_cast<int>(::syscall(uring::setup_call, depth, &setup_))) {
    if (descriptor_ < 0 || (setup_.features & uring::features) != uring::features) return;
    rings_ = static_cast<std::byte*>(map(ring_bytes(), uring::rings_offset));
    requests_ = static_cast<uring::Request*>(map(request_bytes(), uring::requests_offset));
    if (!usable()) return;
    // The ring holds indices of requests. Each of its slots always names the same request.
    for (std::uint32_t i = 0; i < setup_.requests; ++i) at(setup_.request_ring.indices)[i] = i;
  }
  ~UringQueue() override {
    if (requests_ != nullptr) ::munmap(requests_, request_bytes());
    if (rings_ != nullptr) ::munmap(rings_, ring_bytes());
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  /// False under Docker's default seccomp profile, for example, and before Linux 5.6.
  bool usable() const { return rings_ != nullptr && requests_ != nullptr; }

  void submit(const Read& read) override {
    requests_[submitted_ & (setup_.requests - 1)] = {
        .descriptor = file_.descriptor(),
        .offset = read.offset,
        .address = reinterpret_cast<std::uintptr_t>(read.buffer.data()),
        .length = static_cast<std::uint32_t>(read.buffer.size()),
        .tag = read.tag};
    ++submitted_;
  }

  Completion wait() override {
    // Entering the kernel costs more than a read does, so reads start and end a group at a time.
    constexpr std::uint32_t group = 16;
    if (unstarted() >= group) enter(0);
    while (load(setup_.result_ring.tail) == completed_) {
      enter(std::clamp((submitted_ - completed_) / 4, 1U, group));
    }
    const uring::Result result =
        at<uring::Result>(setup_.result_ring.results)[completed_ & (setup_.results - 1)];
    store(setup_.result_ring.head, ++completed_);
    return {result.tag, result.value};
  }

 private:
  std::size_t request_bytes() const { return setup_.requests * sizeof(uring::Request); }
  std::size_t ring_bytes() const {
    return std::max(setup_.request_ring.indices + (setup_.requests * sizeof(std::uint32_t)),
                    setup_.result_ring.results + (setup_.results * sizeof(uring::Result)));
  }
  void* map(std::size_t bytes, off_t offset) const {
    void* const start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                               descriptor_, offset);
    return start == MAP_FAILED ? nullptr : start;
  }

  template <class T = std::uint32_t>
  T* at(std::uint32_t offset) const {
    return reinterpret_cast<T*>(rings_ + offset);
  }
  // The kernel reads and writes these counters at the same time as we do.
  std::uint32_t load(std::uint32_t counter) const {
    return __atomic_load_n(at(counter), __ATOMIC_ACQUIRE);
  }
  void store(std::uint32_t counter, std::uint32_t value) const {
    __atomic_store_n(at(counter), value, __ATOMIC_RELEASE);
  }

  std::uint32_t unstarted() const { return submitted_ - load(setup_.request_ring.head); }

  /// Starts the submitted reads, and waits until `results` are ready.
  void enter(std::uint32_t results) const {
    store(setup_.request_ring.tail, submitted_);
    const long status = ::syscall(uring::enter_call, descriptor_, unstarted(), results,
                                  results == 0 ? 0 : uring::wait_for_results, nullptr, 0L);
    if (status < 0 && errno != EINTR && errno != EAGAIN && errno != EBUSY) {
      fail_io(file_.path(), "read it through io_uring", errno);
    }
  }

  const File& file_;
  uring::Setup setup_{};
  int descriptor_;
  std::byte* rings_ = nullptr;
  uring::Request* requests_ = nullptr;
  // Both counts wrap around, as the kernel's do.
  std::uint32_t submitted_ = 0;
  std::uint32_t completed_ = 0;
};

/// Null if this system has no io_uring.
inline std::unique_ptr<ReadQueue> make_uring_queue(const File& file, std::size_t depth) {
  auto* const ring = new UringQueue(file, depth);
  std::unique_ptr<ReadQueue> queue(ring);
  if (!ring->usable()) queue.reset();
  return queue;
}

}  // namespace sagebrush::detail
