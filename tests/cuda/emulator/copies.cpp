// Copies and fills. They block as "API synchronization behavior" in the runtime's manual allows.

#include <cstring>
#include <utility>
#include <vector>

#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"

namespace emulator {
namespace {

/// One side of a copy.
struct Side {
  Side(const void* start, std::size_t bytes) {
    const Allocation* const allocation = allocation_at(start);
    pageable = allocation == nullptr;
    managed = !pageable && allocation->space == Space::managed;
    on_device = managed || (!pageable && allocation->space == Space::device);
    valid = pageable ? start != nullptr && !is_runtime_address(start) : is_allocated(start, bytes);
  }

  bool pageable;
  bool managed;
  bool on_device;
  bool valid;
};

bool kind_fits(cudaMemcpyKind kind, const Side& to, const Side& from) {
  if (kind == cudaMemcpyDefault) return true;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  return (to.managed || to.on_device == to_device) &&
         (from.managed || from.on_device == from_device);
}

/// A range that was pinned when its copy was queued must still be.
void check_still_allocated(const Side& side, const void* start, std::size_t bytes) {
  if (!side.pageable && !is_allocated(start, bytes)) fault("its memory was unpinned before it ran");
}

/// A copy within the device, or a fill, takes a turn on its stream as a kernel does.
template <class... Arguments>
void count_as_launch(const char* name, Arguments... arguments) {
  record_launch(name, {});
  (record_argument(arguments), ...);
  ++thread_counts.launches;
}

cudaError_t copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  const Side target(to, bytes);
  const Side source(from, bytes);
  if (!target.valid || !source.valid || !kind_fits(kind, target, source)) {
    return cudaErrorInvalidValue;
  }
  const auto* const first = static_cast<const std::byte*>(from);
  const auto* const out = static_cast<const std::byte*>(to);
  if (first < out + bytes && out < first + bytes) fault("a copy's two sides overlap");

  std::vector<std::byte> staged;
  if (source.pageable) staged.assign(first, first + bytes);
  enqueue(stream, "a copy", [=, staged = std::move(staged)] {
    DeviceAccess::also(to);  // A copy needs no peer access.
    DeviceAccess::also(from);
    check_still_allocated(target, to, bytes);
    check_still_allocated(source, from, bytes);
    race::record(from, bytes, race::Use::copy);
    race::record(to, bytes, race::Use::write);
    std::memcpy(to, source.pageable ? staged.data() : from, bytes);
  });

  if (target.on_device && source.on_device) count_as_launch("a copy", to, from, bytes);
  if (target.on_device && !source.on_device) thread_counts.bytes_to_device += bytes;
  if (source.on_device && !target.on_device) thread_counts.bytes_to_host += bytes;
  if (!source.on_device && !target.on_device) {
    wait_for_stream(stream);
  } else if (source.pageable || target.pageable) {
    ++thread_counts.host_waits;  // It may wait, but does not promise to.
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return emulator::runtime_call([&] { return emulator::copy(to, from, bytes, kind, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  using namespace emulator;
  return runtime_call([&] {
    if (!is_device(to_device) || !is_device(from_device)) return cudaErrorInvalidDevice;
    const auto is_on = [](const void* address, int device) {
      const Allocation* const allocation = allocation_at(address);
      return allocation != nullptr && std::cmp_equal(allocation->device, device);
    };
    if (!is_on(to, to_device) || !is_on(from, from_device)) return cudaErrorInvalidValue;
    return copy(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
  });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  using namespace emulator;
  return runtime_call([&] {
    if (width == 0 || height == 0) return cudaSuccess;
    if (width > pitch || !is_allocated(to, ((height - 1) * pitch) + width)) {
      return cudaErrorInvalidValue;
    }
    count_as_launch("a fill", to, pitch, value, width, height);
    enqueue(stream, "a fill", [=] {
      for (std::size_t row = 0; row < height; ++row) {
        std::byte* const start = static_cast<std::byte*>(to) + (row * pitch);
        race::record(start, width, race::Use::write);
        std::memset(start, value, width);
      }
    });
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
