#include "cuda/emulator/runtime.hpp"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "cuda/emulator/race_checker.hpp"

namespace emulator {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

cudaError_t runtime_call(FunctionRef<cudaError_t()> body) {
  const race::Tracing paused(race::Trace::off);  // Thrust's allocator calls from traced code.
  const std::scoped_lock lock(device_lock);
  if (!machine.driver) return last_error = cudaErrorInsufficientDriver;
  if (!machine.card) return last_error = cudaErrorNoDevice;
  const cudaError_t status = body();
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

void stop(const std::string& reason) {
  std::fflush(stdout);
  std::fprintf(stderr, "CUDA emulator: %s: %s\n", running != nullptr ? running : "the host",
               reason.c_str());
  ::_exit(1);
}

Mode mode() { return current_mode; }

namespace {
Counts ended_threads;

Counts plus_ended(Counts counts) {
  for (const auto member : Counts::members) counts.*member += ended_threads.*member;
  return counts;
}
}  // namespace

ThreadCounts::~ThreadCounts() {
  const std::scoped_lock lock(device_lock);
  ended_threads = plus_ended(*this);
}

Counts counts() { return static_cast<const Counts&>(thread_counts); }
Counts all_counts() {
  const std::scoped_lock lock(device_lock);
  return plus_ended(counts());
}

Machine Pretend::exchange(const Machine& wanted) {
  const std::scoped_lock lock(device_lock);
  return std::exchange(machine, wanted);
}

}  // namespace emulator

cudaError_t cudaGetLastError() { return std::exchange(emulator::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return emulator::last_error; }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorHostMemoryAlreadyRegistered: return "cudaErrorHostMemoryAlreadyRegistered";
    case cudaErrorHostMemoryNotRegistered: return "cudaErrorHostMemoryNotRegistered";
    case cudaErrorInsufficientDriver: return "cudaErrorInsufficientDriver";
    case cudaErrorInvalidConfiguration: return "cudaErrorInvalidConfiguration";
    case cudaErrorInvalidDevice: return "cudaErrorInvalidDevice";
    case cudaErrorInvalidPitchValue: return "cudaErrorInvalidPitchValue";
    case cudaErrorInvalidResourceHandle: return "cudaErrorInvalidResourceHandle";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorNoDevice: return "cudaErrorNoDevice";
    case cudaErrorNotReady: return "cudaErrorNotReady";
    case cudaErrorPeerAccessAlreadyEnabled: return "cudaErrorPeerAccessAlreadyEnabled";
    case cudaErrorPeerAccessNotEnabled: return "cudaErrorPeerAccessNotEnabled";
    case cudaErrorPeerAccessUnsupported: return "cudaErrorPeerAccessUnsupported";
    default: return "unrecognized error code";
  }
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "the emulator refuses the call"; }
