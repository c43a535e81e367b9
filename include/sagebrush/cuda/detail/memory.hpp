#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/cuda/detail/device.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

/// Gives memory back once no queued work can be using it.
struct Release {
  cudaError_t (*release)(void*) = nullptr;
  int device = current_device();

  void operator()(void* memory) const {
    const OnDevice there(device);
    cudaDeviceSynchronize();
    release(memory);
  }
};

/// Freeing waits for the whole GPU. If NCCL is waiting there for another rank, which needs the
/// freeing thread to go on, the job hangs. So outgrown buffers wait here, in no budget.
class DeferredFrees {
 public:
  using List = std::vector<std::unique_ptr<void, Release>>;

  /// Defers frees on `device` while the result lives. The last to end frees what is left.
  static std::shared_ptr<List> hold(int device) {
    const std::scoped_lock lock(mutex);
    std::shared_ptr<List> list = lists[device].lock();
    if (list == nullptr) lists[device] = list = std::make_shared<List>();
    return list;
  }

  static void add(std::unique_ptr<void, Release> memory) {
    with_list(memory.get_deleter().device, [&](List& list) { list.push_back(std::move(memory)); });
  }

  /// Frees those of the calling thread's GPU, and returns whether there were any.
  static bool flush() {
    List freed;
    with_list(current_device(), [&](List& list) { freed.swap(list); });
    return !freed.empty();
  }

 private:
  static void with_list(int device, FunctionRef<void(List&)> change) {
    std::shared_ptr<List> list;  // It may be the last holder, so it ends after the lock.
    const std::scoped_lock lock(mutex);
    list = lists[device].lock();
    if (list != nullptr) change(*list);
  }

  static inline std::mutex mutex;
  static inline std::map<int, std::weak_ptr<List>> lists;
};

/// Whether `allocate()` found room, if need be after the deferred frees. Other errors throw.
inline bool allocate_or_flush(const char* place, FunctionRef<cudaError_t()> allocate) {
  cudaError_t status = allocate();
  for (; status == cudaErrorMemoryAllocation; status = allocate()) {
    forget_last_error();
    if (!DeferredFrees::flush()) return false;
  }
  check(status, place);
  return true;
}

/// Uninitialised bytes that kernels can address, aligned to 256 and charged to a budget. Running
/// out of either throws BudgetError. Destruction waits for the device, so keep it out of a step.
class Memory {
 public:
  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  std::size_t size() const { return charged_.bytes(); }

  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(memory_.get()), size() / sizeof(T)};
  }

  /// Empties it. Unlike destruction, this does not wait for the device while frees are deferred.
  void retire() {
    DeferredFrees::add(std::move(memory_));
    charged_.resize(0);
  }

 protected:
  using Allocate = void* (*)(const char* purpose, std::size_t bytes);

  Memory(Budget& budget, const char* purpose, std::size_t bytes, Allocate allocate, Release release)
      : charged_(budget, purpose, bytes),
        memory_(bytes == 0 ? nullptr : allocate(purpose, bytes), release) {}
  ~Memory() = default;

 private:
  Reservation charged_;
  std::unique_ptr<void, Release> memory_;
};

[[noreturn]] inline void fail_out_of_memory(const char* purpose, std::size_t bytes) {
  fail<BudgetError>("the GPU is out of memory: ", purpose, " need ", format_bytes(bytes),
                    " more, and ", format_bytes(free_device_memory()),
                    " are free; lower the batch size, the fanouts or the hidden width, or stop "
                    "the GPU's other processes");
}

/// Whether `address` is in device or unified memory.
inline bool is_on_device(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "locating an array");
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

/// On the GPU, where the host cannot touch it.
class DeviceMemory : public Memory {
 public:
  DeviceMemory(Budget& budget, const char* purpose, std::size_t bytes)
      : Memory(budget, purpose, bytes, allocate, {cudaFree}) {}

 private:
  static void* allocate(const char* purpose, std::size_t bytes) {
    void* memory = nullptr;
    if (!allocate_or_flush("allocating on the GPU", [&] { return cudaMalloc(&memory, bytes); }))
      fail_out_of_memory(purpose, bytes);
    return memory;
  }
};

/// On the host, page-locked: copies do not block, and kernels read it in place at the same address.
class PinnedMemory : public Memory {
 public:
  PinnedMemory(Budget& budget, const char* purpose, std::size_t bytes)
      : Memory(budget, purpose, bytes, allocate, {cudaFreeHost}) {}

 private:
  static void* allocate(const char* purpose, std::size_t bytes) {
    void* memory = nullptr;
    constexpr unsigned flags = cudaHostAllocPortable | cudaHostAllocMapped;
    const auto pin = [&] { return cudaHostAlloc(&memory, bytes, flags); };
    if (allocate_or_flush("pinning host memory", pin)) return memory;
    fail<BudgetError>("the system refused to pin ", format_bytes(bytes), " of memory for ", purpose,
                      "; lower the memory budget, or free some of the host's memory");
  }
};

/// Unified memory: its pages move to whichever side touches them. It must fit in the GPU's free
/// memory, because asking for more can hang the card.
class ManagedMemory : public Memory {
 public:
  ManagedMemory(Budget& budget, const char* purpose, std::size_t bytes)
      : Memory(budget, purpose, bytes, allocate, {cudaFree}) {}

  /// A hint: each side may keep its own copy of a page, which makes writes slow.
  void advise_read_mostly() const {
    if (size() == 0 || !takes_hints_) return;
    check(cudaMemAdvise(data(), size(), cudaMemAdviseSetReadMostly, gpu_),
          "advising on unified memory");
  }

  /// A hint: moves these bytes' pages to the GPU, in the stream's order.
  void prefetch(const Stream& stream, std::size_t offset, std::size_t bytes) const {
    if (bytes == 0 || !takes_hints_) return;
#if CUDART_VERSION >= 13000
    check(cudaMemPrefetchAsync(data() + offset, bytes, gpu_, 0, stream.get()), "prefetching rows");
#else
    check(cudaMemPrefetchAsync(data() + offset, bytes, gpu_, stream.get()), "prefetching rows");
#endif
  }

 private:
  static void* allocate(const char* purpose, std::size_t bytes) {
    DeferredFrees::flush();
    if (const std::size_t free = free_device_memory(); bytes > free) {
      fail<BudgetError>(purpose, " need ", format_bytes(bytes),
                        " of unified memory, but the GPU has ", format_bytes(free),
                        " free; keep them in pinned memory instead");
    }
    void* memory = nullptr;
    check(cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal), "allocating unified memory");
    return memory;
  }

#if CUDART_VERSION >= 13000
  cudaMemLocation gpu_{cudaMemLocationTypeDevice, current_device()};
#else
  int gpu_ = current_device();
#endif
  bool takes_hints_ = device_attribute(cudaDevAttrConcurrentManagedAccess) != 0;
};

}  // namespace sagebrush::detail::gpu
