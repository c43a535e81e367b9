#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>

#include "sagebrush/core/detail/arithmetic.hpp"

namespace sagebrush::detail {

/// A large array of zeros whose pages go back to the system with it. What a vector frees, malloc
/// may keep resident, and the next stage of a job would then start above its budget.
template <class T>
class PageArray {
 public:
  explicit PageArray(std::size_t size) : size_(size) {
    void* const start =
        ::mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    data_ = static_cast<T*>(start);
  }
  PageArray(const PageArray&) = delete;
  PageArray& operator=(const PageArray&) = delete;
  ~PageArray() { ::munmap(data_, bytes()); }

  /// For an array that will be filled. Faults and TLB misses are then fewer.
  void prefer_huge_pages() const { ::madvise(data_, bytes(), MADV_HUGEPAGE); }

  /// Keeps the pages that it has, and with them the values that still fit. It may move.
  void resize(std::size_t size) {
    void* const start = ::mremap(data_, bytes(), bytes_for(size), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) throw std::bad_alloc();
    data_ = static_cast<T*>(start);
    size_ = size;
  }

  std::span<T> span() const { return {data_, size_}; }
  T& operator[](std::size_t i) const { return data_[i]; }

 private:
  static std::size_t bytes_for(std::size_t size) {
    return std::max<std::size_t>(saturating_mul(size, sizeof(T)), 1);
  }
  std::size_t bytes() const { return bytes_for(size_); }

  std::size_t size_;
  T* data_ = nullptr;
};

}  // namespace sagebrush::detail
