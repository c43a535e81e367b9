#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "sagebrush/cuda/detail/check.hpp"

namespace sagebrush::detail::gpu {

/// A point in a stream's work. Until it is first recorded, it counts as reached.
class Event {
 public:
  /// Timed events cost more to record and to wait for.
  enum class Timing : std::uint8_t { off, on };

  explicit Event(Timing timing = Timing::off) {
    // A thread that waits should sleep, and leave its core to the loader.
    const unsigned flags =
        cudaEventBlockingSync | (timing == Timing::off ? cudaEventDisableTiming : 0U);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "creating an event");
    event_.reset(event);
  }

  cudaEvent_t get() const { return event_.get(); }

  /// Never blocks.
  bool reached() const {
    const cudaError_t status = cudaEventQuery(get());
    if (status != cudaErrorNotReady) check(status, "polling the GPU");
    return status == cudaSuccess;
  }

  /// Blocks until it is reached.
  void synchronize() const { check(cudaEventSynchronize(get()), "waiting for the GPU"); }

  /// Both must be timed and recorded. Blocks until both are reached.
  double seconds_since(const Event& start) const {
    start.synchronize();
    synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), get()), "timing the GPU");
    return static_cast<double>(milliseconds) / 1000;
  }

 private:
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
};

/// A queue of work for the GPU. Only events order it against others, the default stream included.
/// Thread-safe.
class Stream {
 public:
  Stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream);
  }

  cudaStream_t get() const { return stream_.get(); }

  /// Either side may be any memory. Pageable memory may make it block, but is free for reuse as a
  /// source on return; otherwise both sides are the GPU's until the stream gets there.
  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()), "copying on the GPU");
  }

  void zero(void* to, std::size_t bytes) const {
    if (bytes != 0) check(cudaMemsetAsync(to, 0, bytes, get()), "clearing the GPU's memory");
  }

  /// Moves `event` to the end of the work queued so far.
  void record(Event& event) const {
    check(cudaEventRecord(event.get(), get()), "recording an event");
  }

  /// Holds back later work until the point where `event` now stands. The host does not block.
  void wait(const Event& event) const {
    check(cudaStreamWaitEvent(get(), event.get(), cudaEventWaitDefault), "ordering two streams");
  }

  /// Blocks until the work queued so far is done.
  void synchronize() const { check(cudaStreamSynchronize(get()), "waiting for the GPU"); }

 private:
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
};

}  // namespace sagebrush::detail::gpu
