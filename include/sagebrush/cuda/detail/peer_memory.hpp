#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/cuda/detail/descriptors.hpp"
#include "sagebrush/cuda/detail/driver.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/identity.hpp"
#include "sagebrush/dist/detail/together.hpp"

namespace sagebrush::detail::gpu {

/// One range of addresses over a piece of each rank's GPU, end to end, which every rank's kernels
/// can read and write. The ranks may be processes or threads. A piece lives until the last rank has
/// let go of it, so destruction waits only for this rank's device.
class PeerMemory {
 public:
  PeerMemory(const PeerMemory&) = delete;
  PeerMemory& operator=(const PeerMemory&) = delete;
  ~PeerMemory() {
    if (start_ == 0) return;
    const OnDevice there(kind_.location.id);
    cudaDeviceSynchronize();
    for (; !starts_.empty(); starts_.pop_back()) {
      driver_.unmap(start_ + starts_.back(), mapped_ - starts_.back());
      mapped_ = starts_.back();
    }
    driver_.free(start_, size_);
  }

  /// Collective. What the size of every piece must be a multiple of.
  static std::size_t granule(const Engine& engine, const Ranks& ranks) {
    engine.make_current();
    const CUmemAllocationProp kind = shareable_on(engine);
    std::size_t own = 0;
    if (Driver().granularity_of(&own, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS) {
      own = MiB(2);  // Sharing will be refused.
    }
    return all_reduce(ranks, own, [](std::size_t a, std::size_t b) { return std::lcm(a, b); });
  }

  /// Collective. Zeros, of which `pieces` has each rank's size; none is 0. Null on every rank if
  /// any is refused: for want of peer access or of shareable memory, or because they are on two
  /// machines.
  static std::unique_ptr<PeerMemory> share(Engine& engine, const Ranks& ranks,
                                           std::span<const std::size_t> pieces,
                                           const char* purpose) {
    engine.make_current();
    const int device = engine.device.index;
    if (!on_all(ranks, can_reach(device, all_gather(ranks, uuid_of(device))))) return nullptr;
    std::unique_ptr<PeerMemory> memory(new PeerMemory(engine, purpose));
    if (!on_all(ranks, memory->map(ranks, pieces, purpose))) return nullptr;
    const auto own = pieces.begin() + ranks.rank();
    together(ranks, [&] {
      engine.stream.zero(memory->data() + std::accumulate(pieces.begin(), own, std::size_t{0}),
                         *own);
      engine.stream.synchronize();
    });
    return memory;
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::byte* data() const { return reinterpret_cast<std::byte*>(start_); }

 private:
  static constexpr auto as_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

  /// A hold on a piece. A mapping is another, so this one may go once that is made.
  struct Handle {
    explicit Handle(const Driver& calls) : driver(calls) {}
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() {
      if (status == CUDA_SUCCESS) driver.let_go(value);
    }

    const Driver& driver;
    CUmemGenericAllocationHandle value = 0;
    CUresult status = CUDA_ERROR_NOT_FOUND;
  };

  PeerMemory(Engine& engine, const char* purpose)
      : charged_(engine.budget, purpose), kind_(shareable_on(engine)) {}

  static bool on_all(const Ranks& ranks, bool here) {
    return all_reduce(ranks, here ? 1 : 0, std::bit_and()) != 0;
  }

  static CUmemAllocationProp shareable_on(const Engine& engine) {
    CUmemAllocationProp kind{};
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.requestedHandleTypes = as_descriptor;
    kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, engine.device.index};
    return kind;
  }

  bool map(const Ranks& ranks, std::span<const std::size_t> pieces, const char* purpose) {
    Handle own(driver_);
    together(ranks, [&] {
      on_device_budget([&] { charged_.resize(pieces[static_cast<std::size_t>(ranks.rank())]); });
      DeferredFrees::flush();
      own.status = driver_.create(&own.value, charged_.bytes(), &kind_, 0);
      if (own.status == CUDA_ERROR_OUT_OF_MEMORY) fail_out_of_memory(purpose, charged_.bytes());
    });
    const Descriptor offered = descriptor_of(own);
    const std::vector<Descriptor> others = swap_descriptors(ranks, offered);

    size_ = std::accumulate(pieces.begin(), pieces.end(), std::size_t{0});
    Driver::check(driver_.reserve(&start_, size_, 0, 0, 0));
    for (std::size_t rank = 0; rank < pieces.size(); ++rank) {
      Handle theirs(driver_);
      if (const std::intptr_t number = others[rank].get(); number >= 0) {
        theirs.status =  // NOLINTNEXTLINE(performance-no-int-to-ptr): as the driver takes it
            driver_.import_handle(&theirs.value, reinterpret_cast<void*>(number), as_descriptor);
      }
      const Handle& piece = static_cast<int>(rank) == ranks.rank() ? own : theirs;
      if (piece.status != CUDA_SUCCESS) return false;
      if (driver_.map(start_ + mapped_, pieces[rank], 0, piece.value, 0) != CUDA_SUCCESS)
        return false;
      starts_.push_back(mapped_);
      mapped_ += pieces[rank];
    }
    // This takes the place of cudaDeviceEnablePeerAccess, which does not cover mapped memory.
    const CUmemAccessDesc access{kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return driver_.set_access(start_, size_, &access, 1) == CUDA_SUCCESS;
  }

  Descriptor descriptor_of(const Handle& piece) const {
    int number = -1;
    const bool exported =
        piece.status == CUDA_SUCCESS &&
        driver_.export_handle(&number, piece.value, as_descriptor, 0) == CUDA_SUCCESS;
    return Descriptor(exported ? number : -1);
  }

  Driver driver_;
  Reservation charged_;
  CUmemAllocationProp kind_;
  CUdeviceptr start_ = 0;
  std::size_t size_ = 0;
  std::size_t mapped_ = 0;
  std::vector<std::size_t> starts_;  // Of each mapping.
};

}  // namespace sagebrush::detail::gpu
