#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/cuda/detail/device.hpp"
#include "sagebrush/cuda/detail/driver.hpp"

namespace sagebrush::detail::gpu {

/// A range of the GPU's addresses, whose start has memory behind it. Backing more moves nothing.
class VirtualMemory {
 public:
  /// On the calling thread's GPU.
  explicit VirtualMemory(std::size_t capacity) {
    kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind_.location = {CU_MEM_LOCATION_TYPE_DEVICE, current_device()};
    Driver::check(driver_.granularity_of(&granule_, &kind_, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    capacity_ = round_up(capacity, granule_);
    Driver::check(driver_.reserve(&start_, capacity_, 0, 0, 0));
  }
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;
  ~VirtualMemory() {
    release();
    driver_.free(start_, capacity_);
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::byte* data() const { return reinterpret_cast<std::byte*>(start_); }
  std::size_t size() const { return size_; }

  /// Backs at least the first `bytes`, or returns false if the GPU has no room.
  [[nodiscard]] bool back(std::size_t bytes) {
    if (bytes <= size_) return true;
    if (bytes > capacity_) return false;
    const std::size_t more = round_up(bytes, granule_) - size_;
    starts_.reserve(starts_.size() + 1);
    CUmemGenericAllocationHandle memory = 0;
    CUresult status = driver_.create(&memory, more, &kind_, 0);
    if (status == CUDA_SUCCESS) {
      status = driver_.map(start_ + size_, more, 0, memory, 0);
      driver_.let_go(memory);  // The mapping keeps it.
    }
    if (status == CUDA_SUCCESS) {
      const CUmemAccessDesc access{kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      status = driver_.set_access(start_ + size_, more, &access, 1);
      if (status != CUDA_SUCCESS) driver_.unmap(start_ + size_, more);
    }
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return false;
    Driver::check(status);
    starts_.push_back(size_);
    size_ += more;
    return true;
  }

  /// Waits for the device, and gives the memory back. The addresses stay.
  void release() {
    if (size_ == 0) return;
    const OnDevice there(kind_.location.id);
    cudaDeviceSynchronize();
    // The driver promises to unmap only a range just as it was mapped.
    for (; !starts_.empty(); starts_.pop_back()) {
      driver_.unmap(start_ + starts_.back(), size_ - starts_.back());
      size_ = starts_.back();
    }
  }

 private:
  Driver driver_;
  CUmemAllocationProp kind_{};
  std::size_t granule_ = 0;
  std::size_t capacity_ = 0;
  CUdeviceptr start_ = 0;
  std::size_t size_ = 0;
  std::vector<std::size_t> starts_;  // Of each mapping.
};

}  // namespace sagebrush::detail::gpu
