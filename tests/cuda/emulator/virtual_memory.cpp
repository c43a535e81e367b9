// The driver's virtual memory management, for ranges that are mapped from their start upwards.
// Memory that can be exported is a file in memory, which holds the race checker's history too.

#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/pages.hpp"
#include "cuda/emulator/runtime.hpp"

namespace emulator {
namespace {

/// A card's is 2 MiB. Memory to share has less, since each test would have to clear that much.
std::size_t granule_of(const CUmemAllocationProp& kind) {
  return kind.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE ? std::size_t{2} << 20U : page_bytes;
}

/// What a handle stands for. A file has this in its first page, then the bytes, then their shadow.
struct Physical {
  std::size_t bytes = 0;
  int device = 0;
  int file = -1;
};

std::shared_ptr<const Physical> owned(const Physical& memory) {
  return {new Physical(memory), [](const Physical* last) {
            if (last->file >= 0) ::close(last->file);
            delete last;
          }};
}

std::map<CUmemGenericAllocationHandle, std::shared_ptr<const Physical>> handles;
CUmemGenericAllocationHandle last_handle = 0;

struct Range {
  std::byte* start = nullptr;
  std::size_t reserved = 0;
  std::size_t device = 0;
  std::size_t mapped = 0;
  std::size_t accessible = 0;
  std::vector<std::shared_ptr<const Physical>> mappings{};
};
std::map<CUdeviceptr, Range> ranges;

bool is_granular(std::size_t bytes, std::size_t granule = page_bytes) {
  return bytes != 0 && bytes % granule == 0;
}

bool is_device_memory(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE && is_device(location.id);
}

/// Runs `body(range, offset)` for the range that holds these bytes.
CUresult in_range(CUdeviceptr at, std::size_t bytes, FunctionRef<void(Range&, std::size_t)> body) {
  const std::scoped_lock lock(device_lock);
  auto after = ranges.upper_bound(at);
  if (after == ranges.begin() || !is_granular(bytes)) return CUDA_ERROR_INVALID_VALUE;
  const std::size_t offset = at - (--after)->first;
  if (offset + bytes > after->second.reserved) return CUDA_ERROR_INVALID_VALUE;
  body(after->second, offset);
  return CUDA_SUCCESS;
}

CUresult granularity_of(size_t* out, const CUmemAllocationProp* kind,
                        CUmemAllocationGranularity_flags /*option*/) {
  *out = granule_of(*kind);
  return CUDA_SUCCESS;
}

CUresult reserve_range(CUdeviceptr* out, size_t bytes, size_t /*alignment*/, CUdeviceptr /*hint*/,
                       unsigned long long flags) {
  const std::scoped_lock lock(device_lock);
  if (!is_granular(bytes) || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  std::byte* const start = reserve_device_addresses(bytes);
  *out = reinterpret_cast<CUdeviceptr>(start);
  ranges.emplace(*out, Range{start, bytes, thread_device});
  return CUDA_SUCCESS;
}

CUresult free_range(CUdeviceptr at, size_t bytes) {
  return in_range(at, bytes, [&](const Range& range, std::size_t /*offset*/) {
    if (bytes != range.reserved || range.mapped != 0) fault("a range was freed in part, or mapped");
    ranges.erase(at);
  });
}

void map_file(std::byte* at, std::size_t bytes, int protection, int file, std::size_t offset) {
  const int kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  if (::mmap(at, bytes, protection, kind | MAP_FIXED, file, static_cast<off_t>(offset)) != at) {
    fault("the system refused to map shared memory");
  }
}

int create_file(const Physical& memory) {
  const int file = ::memfd_create("device memory", MFD_CLOEXEC);
  const std::size_t size = page_bytes + (memory.bytes * (1 + race::shadow_scale));
  if (::ftruncate(file, static_cast<off_t>(size)) != 0) fault("the system refused shared memory");
  const std::span head = map_pages(page_bytes + std::min(memory.bytes, most_poisoned));
  map_file(head.data(), head.size(), PROT_READ | PROT_WRITE, file, 0);
  std::memset(head.data(), std::to_integer<int>(poison), head.size());
  std::memcpy(head.data(), &memory, sizeof(memory));
  ::munmap(head.data(), head.size());
  return file;
}

CUresult create_memory(CUmemGenericAllocationHandle* out, size_t bytes,
                       const CUmemAllocationProp* kind, unsigned long long flags) {
  const std::scoped_lock lock(device_lock);
  if (!is_granular(bytes, granule_of(*kind)) || flags != 0 ||
      kind->type != CU_MEM_ALLOCATION_TYPE_PINNED || !is_device_memory(kind->location)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (std::cmp_not_equal(kind->location.id, thread_device)) {
    fault("only creating memory on the current device is modelled");
  }
  if (bytes > free_device_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  Physical memory{bytes, kind->location.id};
  if (kind->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    memory.file = create_file(memory);
  }
  handles[*out = ++last_handle] = owned(memory);
  return CUDA_SUCCESS;
}

CUresult release_handle(CUmemGenericAllocationHandle memory) {
  const std::scoped_lock lock(device_lock);
  return handles.erase(memory) != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult export_handle(void* out, CUmemGenericAllocationHandle memory,
                       CUmemAllocationHandleType type, unsigned long long flags) {
  const std::scoped_lock lock(device_lock);
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || flags != 0 || !handles.contains(memory) ||
      handles[memory]->file < 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *static_cast<int*>(out) = ::dup(handles[memory]->file);
  return CUDA_SUCCESS;
}

/// `descriptor` is the number itself, and stays the caller's.
CUresult import_handle(CUmemGenericAllocationHandle* out, void* descriptor,
                       CUmemAllocationHandleType type) {
  const std::scoped_lock lock(device_lock);
  const auto file = static_cast<int>(reinterpret_cast<std::intptr_t>(descriptor));
  Physical memory;
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
      std::cmp_not_equal(::pread(file, &memory, sizeof(memory), 0), sizeof(memory))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  memory.file = ::dup(file);
  handles[*out = ++last_handle] = owned(memory);
  return CUDA_SUCCESS;
}

CUresult map_memory(CUdeviceptr at, size_t bytes, size_t skipped,
                    CUmemGenericAllocationHandle memory, unsigned long long flags) {
  const std::scoped_lock lock(device_lock);
  if (skipped != 0 || flags != 0 || !handles.contains(memory) || bytes != handles[memory]->bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return in_range(at, bytes, [&](Range& range, std::size_t offset) {
    if (offset != range.mapped) fault("only a mapping at the end of the others is modelled");
    range.mapped += bytes;
    range.mappings.push_back(handles[memory]);
  });
}

/// Maps the range's files end to end. False if one is on a device that it may not reach.
bool open_shared(const Range& range) {
  Allocation whole{{range.start, range.mapped}, Space::device, range.device};
  for (const auto& memory : range.mappings) {
    if (memory->file < 0 || range.accessible != 0) {
      fault("only opening all of a shared range at once is modelled");
    }
    if (std::cmp_not_equal(memory->device, range.device)) whole.foreign_bytes += memory->bytes;
  }
  if (whole.foreign_bytes != 0 && !machine.peer_access) return false;
  whole.shadow = map_pages(range.mapped * race::shadow_scale);
  std::size_t at = 0;
  for (const auto& memory : range.mappings) {
    map_file(range.start + at, memory->bytes, PROT_NONE, memory->file, page_bytes);
    map_file(&whole.shadow[at * race::shadow_scale], memory->bytes * race::shadow_scale,
             PROT_READ | PROT_WRITE, memory->file, page_bytes + memory->bytes);
    at += memory->bytes;
  }
  adopt_device_allocation(whole);
  return true;
}

CUresult set_access(CUdeviceptr at, size_t bytes, const CUmemAccessDesc* access, size_t count) {
  bool refused = false;
  const CUresult status = in_range(at, bytes, [&](Range& range, std::size_t offset) {
    if (offset != range.accessible || offset + bytes != range.mapped || count != 1 ||
        !is_device_memory(access->location) ||
        std::cmp_not_equal(access->location.id, range.device) ||
        access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
      fault("only full access to the newest mapping, by the device that made it, is modelled");
    }
    if (range.mappings.back()->file < 0) {
      extend_device_allocation(range.start, bytes);
    } else {
      refused = !open_shared(range);
    }
    if (!refused) range.accessible += bytes;
  });
  return refused ? CUDA_ERROR_INVALID_DEVICE : status;
}

/// It does not wait for queued work, which then finds its memory gone.
CUresult unmap_memory(CUdeviceptr at, size_t bytes) {
  return in_range(at, bytes, [&](Range& range, std::size_t offset) {
    if (range.mappings.empty() || offset + bytes != range.mapped ||
        bytes != range.mappings.back()->bytes) {
      fault("only unmapping the newest mapping, just as it was made, is modelled");
    }
    if (offset < range.accessible) {  // The older mappings are taken to be on their way out too.
      drop_device_allocation(range.start);
      range.accessible = 0;
    }
    if (range.mappings.back()->file >= 0) map_file(range.start + offset, bytes, PROT_NONE, -1, 0);
    range.mappings.pop_back();
    range.mapped = offset;
  });
}

/// `Function` holds the model to the real function's type.
template <class Function>
void* entry_point(std::type_identity_t<Function>* model) {
  return reinterpret_cast<void*>(model);
}

}  // namespace
}  // namespace emulator

#if CUDART_VERSION >= 13000
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** out, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** out, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*result*/) {
#endif
  using namespace emulator;
#define EMULATOR_ENTRY(real, model) {#real, entry_point<decltype(real)>(model)}
  static const std::map<std::string_view, void*> entries = {
      EMULATOR_ENTRY(cuMemGetAllocationGranularity, granularity_of),
      EMULATOR_ENTRY(cuMemAddressReserve, reserve_range),
      EMULATOR_ENTRY(cuMemAddressFree, free_range),
      EMULATOR_ENTRY(cuMemCreate, create_memory),
      EMULATOR_ENTRY(cuMemRelease, release_handle),
      EMULATOR_ENTRY(cuMemExportToShareableHandle, export_handle),
      EMULATOR_ENTRY(cuMemImportFromShareableHandle, import_handle),
      EMULATOR_ENTRY(cuMemMap, map_memory),
      EMULATOR_ENTRY(cuMemSetAccess, set_access),
      EMULATOR_ENTRY(cuMemUnmap, unmap_memory)};
#undef EMULATOR_ENTRY
  return runtime_call([&] {
    if (!entries.contains(name)) fault("the driver's ", name, " is not modelled");
    *out = entries.at(name);
    return cudaSuccess;
  });
}
