#include "cuda/emulator/memory.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <utility>

#include "cuda/emulator/address_sanitizer.hpp"
#include "cuda/emulator/pages.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"

namespace emulator {
namespace {

/// Addresses are never reused, so a stale pointer stays wrong.
struct Region {
  std::span<std::byte> addresses;
  std::size_t used = 0;
  bool open = false;
};

constexpr std::size_t region_bytes = std::size_t{1}
                                     << 43U;  // Each context reserves a card's worth.
/// An allocation starts this far into a page, to be no better aligned than CUDA promises.
constexpr std::size_t lead_bytes = 256;

/// Enabling peer access opens a device's `allocated` memory, but not what it has `mapped`.
struct DeviceRegions {
  Region allocated{map_pages(region_bytes / 4, PROT_NONE)};
  Region mapped{map_pages(region_bytes, PROT_NONE)};
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): no test can run without it
std::array<DeviceRegions, most_devices> device_regions;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): no test can run without it
Region host_region{map_pages(region_bytes)};
std::map<const void*, Allocation> allocations;
std::array<Allocation*, 256> recent_allocations{};  // By page: the race checker asks per access.
int open_accesses = 0;
struct sigaction next_handler;

Region* device_region_at(const void* address) {
  for (auto& [allocated, mapped] : device_regions) {
    if (holds(allocated.addresses, address)) return &allocated;
    if (holds(mapped.addresses, address)) return &mapped;
  }
  return nullptr;
}

void on_segfault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  if (device_region_at(info->si_addr) != nullptr) {
    fault(running != nullptr ? "it touched another device's memory, to which it has no peer access"
                             : "host code touched device memory");
  }
  ::sigaction(SIGSEGV, &next_handler, nullptr);  // The access repeats, and goes there.
}

/// Catch2 installs its own handler for each test, so this must be repeated.
void catch_host_accesses() {
  struct sigaction ours{};
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ours.sa_sigaction = on_segfault;
  struct sigaction before{};
  ::sigaction(SIGSEGV, &ours, &before);
  if (before.sa_sigaction != on_segfault) next_handler = before;
}

std::size_t bytes_in(Space space) {
  std::size_t total = 0;
  for (const auto& [start, allocation] : allocations) {
    if (space == Space::device && allocation.device != thread_device) continue;
    if (allocation.space == space) total += allocation.bytes.size() - allocation.foreign_bytes;
  }
  return total;
}

std::size_t room_in(Space space) {
  if (space == Space::managed) return region_bytes / 4;
  const bool on_device = space == Space::device;
  const std::size_t capacity = on_device ? machine.device_memory : machine.pinnable_memory;
  const std::size_t used =
      on_device ? bytes_in(space) : bytes_in(Space::pinned) + bytes_in(Space::registered);
  return capacity - std::min(capacity, used);
}

/// The pages around an allocation of `bytes`, with at least one to spare after it.
std::size_t extent_of(std::size_t bytes) {
  return sagebrush::detail::round_up(lead_bytes + bytes, page_bytes) + page_bytes;
}

cudaError_t allocate(Space space, void** out, std::size_t bytes) {
  return runtime_call([&] {
    *out = nullptr;
    if (bytes == 0) return space == Space::managed ? cudaErrorInvalidValue : cudaSuccess;
    if (bytes > room_in(space)) return cudaErrorMemoryAllocation;
    Region& region = space == Space::device ? device_regions[thread_device].allocated : host_region;
    const std::size_t extent = extent_of(bytes);
    if (extent > region.addresses.size() - region.used)
      fault("the emulator has run out of addresses");
    std::byte* const start = region.addresses.data() + region.used + lead_bytes;
    region.used += extent;

    catch_host_accesses();
    const DeviceAccess access;
    DeviceAccess::also(start);
    std::memset(start, std::to_integer<int>(poison), std::min(bytes, most_poisoned));
    asan::forbid(start - lead_bytes, lead_bytes);
    asan::forbid(start + bytes, extent - lead_bytes - bytes);
    allocations.emplace(start, Allocation{{start, bytes}, space, thread_device});
    ++thread_counts.allocations;
    *out = start;
    return cudaSuccess;
  });
}

/// Drops the allocation that starts at `start`, if it is in one of `spaces`.
cudaError_t release(void* start, std::initializer_list<Space> spaces, cudaError_t otherwise) {
  return runtime_call([&] {
    const auto found = allocations.find(start);
    if (found == allocations.end()) return otherwise;
    const Allocation& allocation = found->second;
    if (std::find(spaces.begin(), spaces.end(), allocation.space) == spaces.end()) return otherwise;
    if (allocation.space == Space::registered) {
      ++thread_counts.host_waits;  // It may wait, but does not promise to.
    } else {
      wait_for_device(allocation.device);
      const std::span<std::byte> bytes = allocation.bytes;
      ::madvise(bytes.data() - lead_bytes, extent_of(bytes.size()), MADV_DONTNEED);
      asan::forbid(start, std::min(bytes.size(), most_poisoned));
    }
    if (!allocation.shadow.empty()) ::munmap(allocation.shadow.data(), allocation.shadow.size());
    recent_allocations = {};
    allocations.erase(found);
    return cudaSuccess;
  });
}

cudaError_t check_hint(const void* start, std::size_t bytes, cudaMemLocation location) {
  if (bytes == 0 || !is_allocated(start, bytes)) return cudaErrorInvalidValue;
  if (allocation_at(start)->space != Space::managed) return cudaErrorInvalidValue;
  if (location.type == cudaMemLocationTypeHost) return cudaSuccess;
  if (location.type != cudaMemLocationTypeDevice) return cudaErrorInvalidValue;
  return is_device(location.id) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t prefetch(const void* start, std::size_t bytes, cudaMemLocation location,
                     cudaStream_t stream) {
  const cudaError_t status = check_hint(start, bytes, location);
  if (status != cudaSuccess) return status;
  enqueue(stream, "a prefetch", [] {});
  thread_counts.bytes_prefetched += bytes;
  return cudaSuccess;
}

void set_open(Region& region, bool open) {
  if (std::exchange(region.open, open) == open) return;
  if (::mprotect(region.addresses.data(), region.addresses.size(),
                 open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
    fault("the system refused to change the protection of device memory");
  }
}

}  // namespace

Allocation* allocation_at(const void* address) {
  const std::size_t page = reinterpret_cast<std::uintptr_t>(address) / page_bytes;
  Allocation*& recent = recent_allocations[page % recent_allocations.size()];
  if (recent != nullptr && holds(recent->bytes, address)) return recent;
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation& candidate = std::prev(after)->second;
  if (!holds(candidate.bytes, address)) return nullptr;
  return recent = &candidate;
}

bool is_allocated(const void* address, std::size_t bytes) {
  const Allocation* const allocation = allocation_at(address);
  return allocation != nullptr && holds(allocation->bytes, address, bytes);
}

bool is_runtime_address(const void* address) {
  return device_region_at(address) != nullptr || holds(host_region.addresses, address);
}

std::byte* reserve_device_addresses(std::size_t bytes) {
  Region& region = device_regions[thread_device].mapped;
  std::size_t& used = region.used;
  if (bytes + page_bytes > region_bytes - used) fault("the emulator has run out of addresses");
  return region.addresses.data() + std::exchange(used, used + bytes + page_bytes);
}

std::size_t free_device_bytes() { return room_in(Space::device); }

void extend_device_allocation(std::byte* start, std::size_t bytes) {
  Allocation& allocation =
      allocations.try_emplace(start, Allocation{{start, 0}, Space::device, thread_device})
          .first->second;
  const std::size_t before = allocation.bytes.size();
  allocation.bytes = {start, before + bytes};
  catch_host_accesses();
  const DeviceAccess access;
  DeviceAccess::also(start);
  asan::allow(start + before, std::min(bytes, most_poisoned));
  std::memset(start + before, std::to_integer<int>(poison), std::min(bytes, most_poisoned));
  if (std::span<std::byte>& shadow = allocation.shadow; !shadow.empty()) {
    const std::size_t size = shadow.size() / before * (before + bytes);
    shadow = {static_cast<std::byte*>(::mremap(shadow.data(), shadow.size(), size, MREMAP_MAYMOVE)),
              size};
  }
  ++thread_counts.allocations;
}

void adopt_device_allocation(const Allocation& allocation) {
  catch_host_accesses();
  allocations.emplace(allocation.bytes.data(), allocation);
  ++thread_counts.allocations;
}

void drop_device_allocation(std::byte* start) {
  const Allocation& allocation = allocations.at(start);
  ::madvise(start, allocation.bytes.size(), MADV_DONTNEED);
  asan::forbid(start, std::min(allocation.bytes.size(), most_poisoned));
  if (!allocation.shadow.empty()) ::munmap(allocation.shadow.data(), allocation.shadow.size());
  recent_allocations = {};
  allocations.erase(start);
}

DeviceAccess::DeviceAccess() { ++open_accesses; }

DeviceAccess::~DeviceAccess() {
  if (--open_accesses != 0) return;
  for (auto& [allocated, mapped] : device_regions) {
    set_open(allocated, false);
    set_open(mapped, false);
  }
}

void DeviceAccess::as_kernel_of(std::size_t device) {
  for (std::size_t owner = 0; owner < most_devices; ++owner) {
    set_open(device_regions[owner].allocated, owner == device || peer_enabled[device]);
    set_open(device_regions[owner].mapped, owner == device);
  }
}

void DeviceAccess::also(const void* address) {
  if (Region* const region = device_region_at(address)) set_open(*region, true);
}

}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

using emulator::Space;

cudaError_t cudaMalloc(void** out, size_t bytes) {
  return emulator::allocate(Space::device, out, bytes);
}

cudaError_t cudaMallocManaged(void** out, size_t bytes, unsigned /*flags*/) {
  return emulator::allocate(Space::managed, out, bytes);
}

/// Addresses are unified, so all pinned memory is portable and mapped, whatever the flags.
cudaError_t cudaHostAlloc(void** out, size_t bytes, unsigned /*flags*/) {
  return emulator::allocate(Space::pinned, out, bytes);
}

cudaError_t cudaFree(void* start) {
  if (start == nullptr) return cudaSuccess;
  return emulator::release(start, {Space::device, Space::managed}, cudaErrorInvalidValue);
}

cudaError_t cudaFreeHost(void* start) {
  if (start == nullptr) return cudaSuccess;
  return emulator::release(start, {Space::pinned}, cudaErrorInvalidValue);
}

cudaError_t cudaHostRegister(void* start, size_t bytes, unsigned /*flags*/) {
  using namespace emulator;
  return runtime_call([&] {
    if (start == nullptr || bytes == 0 || is_runtime_address(start)) return cudaErrorInvalidValue;
    const std::span<std::byte> range(static_cast<std::byte*>(start), bytes);
    const auto next = allocations.lower_bound(start);
    if (allocation_at(start) != nullptr ||
        (next != allocations.end() && holds(range, next->first))) {
      return cudaErrorHostMemoryAlreadyRegistered;
    }
    if (bytes > room_in(Space::registered)) return cudaErrorMemoryAllocation;
    allocations.emplace(start, Allocation{range, Space::registered});
    ++thread_counts.allocations;
    return cudaSuccess;
  });
}

cudaError_t cudaHostUnregister(void* start) {
  return emulator::release(start, {Space::registered}, cudaErrorHostMemoryNotRegistered);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* address) {
  return emulator::runtime_call([&] {
    *out = {};
    if (const emulator::Allocation* const allocation = emulator::allocation_at(address)) {
      out->type = allocation->space == Space::managed ? cudaMemoryTypeManaged : cudaMemoryTypeHost;
      if (allocation->space == Space::device) out->type = cudaMemoryTypeDevice;
      out->device = static_cast<int>(allocation->device);
      out->devicePointer = const_cast<void*>(address);  // NOLINT(*-const-cast)
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return emulator::runtime_call([&] {
    *free = emulator::room_in(Space::device);
    *total = emulator::machine.device_memory;
    return cudaSuccess;
  });
}

#if CUDART_VERSION >= 13000

cudaError_t cudaMemAdvise(const void* start, size_t bytes, cudaMemoryAdvise /*advice*/,
                          cudaMemLocation location) {
  return emulator::runtime_call([&] { return emulator::check_hint(start, bytes, location); });
}

cudaError_t cudaMemPrefetchAsync(const void* start, size_t bytes, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return emulator::runtime_call([&] {
    return flags != 0 ? cudaErrorInvalidValue : emulator::prefetch(start, bytes, location, stream);
  });
}

#else

cudaError_t cudaMemAdvise(const void* start, size_t bytes, cudaMemoryAdvise /*advice*/,
                          int device) {
  return emulator::runtime_call(
      [&] { return emulator::check_hint(start, bytes, {cudaMemLocationTypeDevice, device}); });
}

cudaError_t cudaMemPrefetchAsync(const void* start, size_t bytes, int device, cudaStream_t stream) {
  return emulator::runtime_call([&] {
    return emulator::prefetch(start, bytes, {cudaMemLocationTypeDevice, device}, stream);
  });
}

#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
