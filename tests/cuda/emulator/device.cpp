// The cards' descriptions, in the CUDA runtime and in NVML, and their access to each other.

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "cuda/emulator/limits.hpp"
#include "cuda/emulator/runtime.hpp"

namespace emulator {
namespace {

constexpr std::array<std::string_view, most_devices> bus_ids = {"0000:07:00.0", "0000:0F:00.0"};
constexpr int multiprocessors = 4;  // Few, so that grids sized by it loop even on small inputs.
constexpr int nvml_invalid_argument = 2;

cudaError_t on_device(int ordinal, FunctionRef<void()> body) {
  return runtime_call([&] {
    if (!is_device(ordinal)) return cudaErrorInvalidDevice;
    body();
    return cudaSuccess;
  });
}

int device_at(const char* bus_id) {
  return static_cast<int>(std::find(bus_ids.begin(), bus_ids.end(), bus_id) - bus_ids.begin());
}

cudaError_t set_peer_access(int peer, bool wanted) {
  return runtime_call([&] {
    if (!is_device(peer) || std::cmp_equal(peer, thread_device)) return cudaErrorInvalidDevice;
    if (wanted && !machine.peer_access) return cudaErrorPeerAccessUnsupported;
    if (std::exchange(peer_enabled[thread_device], wanted) != wanted) return cudaSuccess;
    return wanted ? cudaErrorPeerAccessAlreadyEnabled : cudaErrorPeerAccessNotEnabled;
  });
}

int attribute_value(cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return machine.architecture / 10;
    case cudaDevAttrComputeCapabilityMinor: return machine.architecture % 10;
    case cudaDevAttrMultiProcessorCount: return multiprocessors;
    case cudaDevAttrMaxThreadsPerBlock: return limits::threads_per_block;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrMaxSharedMemoryPerBlock: return limits::shared_bytes;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return limits::shared_bytes_on_request;
    case cudaDevAttrWarpSize: return limits::lanes;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrUnifiedAddressing: return 1;
    default: fault("device attribute ", static_cast<int>(attribute), " is not modelled");
  }
}

}  // namespace
}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDeviceCount(int* count) {
  return emulator::on_device(0, [&] { *count = emulator::machine.devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return emulator::on_device(0, [&] { *device = static_cast<int>(emulator::thread_device); });
}

cudaError_t cudaSetDevice(int device) {
  return emulator::on_device(device,
                             [&] { emulator::thread_device = static_cast<std::size_t>(device); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  using namespace emulator;
  return on_device(is_device(peer) ? device : peer,
                   [&] { *can = machine.peer_access && device != peer ? 1 : 0; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return emulator::set_peer_access(peer, true);
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) { return emulator::set_peer_access(peer, false); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return emulator::on_device(device, [&] { *value = emulator::attribute_value(attribute); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  using emulator::attribute_value;
  return emulator::on_device(device, [&] {
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "Emulated GPU");
    properties->uuid.bytes[0] = static_cast<char>(device + 1);
    properties->major = attribute_value(cudaDevAttrComputeCapabilityMajor);
    properties->minor = attribute_value(cudaDevAttrComputeCapabilityMinor);
    properties->multiProcessorCount = attribute_value(cudaDevAttrMultiProcessorCount);
    properties->totalGlobalMem = emulator::machine.device_memory;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return emulator::on_device(device, [&] {
    const std::string_view found = emulator::bus_ids[static_cast<std::size_t>(device)];
    std::snprintf(id, static_cast<std::size_t>(length), "%.*s", static_cast<int>(found.size()),
                  found.data());
  });
}

// The test program exports these, so that dlopen(nullptr) finds an NVML.
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** device) {
  if (!emulator::is_device(emulator::device_at(id))) return emulator::nvml_invalid_argument;
  *device = &emulator::machine;
  return 0;
}

/// The emulated card is always 75% busy, and its memory 25%.
int nvmlDeviceGetUtilizationRates(void* device, unsigned* percentages) {
  if (device != &emulator::machine) return emulator::nvml_invalid_argument;
  percentages[0] = 75;
  percentages[1] = 25;
  return 0;
}
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
