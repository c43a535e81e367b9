#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/machine.hpp"

namespace sagebrush::detail {

/// Memory that grows at its end and never moves. It starts on a huge page.
///
/// Normally it reserves addresses for its whole capacity. Under `ulimit -v`, reserved addresses
/// count as used. So it then starts far from any other map, and takes addresses only as it grows.
class AddressRange {
 public:
  static constexpr std::size_t huge_page = MiB(2);

  /// `capacity`, and each size, is a whole number of pages.
  explicit AddressRange(std::size_t capacity) : capacity_(capacity) {}
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  ~AddressRange() { release(); }

  /// Null while it is empty.
  std::byte* data() const { return base_; }

  /// Makes the first `size` bytes usable. False if the system refuses.
  bool grow(std::size_t size) {
    if (base_ == nullptr && !start_apart(size)) reserve();
    if (base_ == nullptr) return false;
    const bool grown = size == size_ || (reserved_.empty() ? map_at(base_ + size_, size - size_)
                                                           : back_reserved(size));
    if (grown) size_ = size;
    return grown;
  }

  void release() {
    if (!reserved_.empty()) {
      ::munmap(reserved_.data(), reserved_.size());
    } else if (base_ != nullptr) {
      ::munmap(base_, size_);
    }
    reserved_ = {};
    base_ = nullptr;
    size_ = 0;
  }

 private:
  static constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

  /// Without MAP_FIXED, the kernel takes the address only if it is free.
  static bool map_at(std::byte* address, std::size_t bytes) {
    void* const start = ::mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start != address && start != MAP_FAILED) ::munmap(start, bytes);
    if (start == address) ::madvise(start, bytes, MADV_HUGEPAGE);
    return start == address;
  }

  /// The kernel puts its own maps just below the stack, and all of them fit within the limit. So
  /// the addresses between a quarter and a half of the stack's are free, and each range takes a
  /// stretch of them that is as long as the limit.
  bool start_apart(std::size_t size) {
    constexpr std::size_t most_ranges = 1024;
    const std::size_t quarter =
        std::bit_ceil(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0))) / 4;
    const std::size_t limit = address_limit();
    if (limit > quarter / 16) return false;
    const std::size_t stride = std::bit_ceil(std::max(limit, huge_page));
    for (std::size_t i = 0; i < std::min(quarter / stride, most_ranges); ++i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): no object is there yet
      auto* const address = reinterpret_cast<std::byte*>(quarter + (i * stride));
      if (!map_at(address, size)) continue;
      base_ = address;
      size_ = size;
      return true;
    }
    return false;
  }

  void reserve() {
    // The system may refuse the whole capacity. Settle for less.
    for (std::size_t size = std::min(capacity_, round_up(address_limit() / 4, huge_page));
         size != 0; size = size > huge_page ? round_up(size / 2, huge_page) : 0) {
      void* const start = ::mmap(nullptr, size + huge_page, PROT_NONE, flags, -1, 0);
      if (start == MAP_FAILED) continue;
      reserved_ = {static_cast<std::byte*>(start), size + huge_page};
      const auto address = reinterpret_cast<std::uintptr_t>(start);
      base_ = reserved_.data() + (round_up(address, huge_page) - address);
      ::madvise(base_, size, MADV_HUGEPAGE);
      return;
    }
  }

  bool back_reserved(std::size_t size) const {
    return size + huge_page <= reserved_.size() &&
           ::mprotect(base_ + size_, size - size_, PROT_READ | PROT_WRITE) == 0;
  }

  std::size_t capacity_;
  std::span<std::byte> reserved_;  ///< Empty if the range takes addresses as it grows.
  std::byte* base_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace sagebrush::detail
