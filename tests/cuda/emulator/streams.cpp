// Streams and events. Vector clocks hold the order that CUDA promises, and nothing else is ordered.
// The host has one clock: what any of its threads has waited for, all have.

#include "cuda/emulator/streams.hpp"

#include <algorithm>
#include <chrono>
#include <list>
#include <memory>
#include <utility>

#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"

// NOLINTBEGIN(readability-identifier-naming): the types that CUDA's handles point to

struct CUstream_st {
  struct Operation {
    const char* name;
    std::function<void()> work;
    emulator::Clock after;
    std::size_t device;
  };

  std::size_t device = 0;
  bool alive = false;
  bool polled = false;
  emulator::Clock clock{};  ///< What its next operation comes after.
  std::uint32_t done = 0;
  std::list<Operation> pending;
};

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  std::size_t device = 0;
  bool timed = false;
  bool polled = false;
  emulator::Clock clock{};
  std::shared_ptr<Time>
      time{};  ///< Shared with the work that sets it, which may outlive the event.
};

// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

std::array<CUstream_st, most_streams> streams;
std::size_t streams_created = 0;
Clock host_clock{};
std::array<Clock, most_devices> device_clocks{};  // The end of all that each has been given.

void merge(Clock& clock, const Clock& other) {
  for (std::size_t i = 0; i < most_streams; ++i) clock[i] = std::max(clock[i], other[i]);
}

CUstream_st& checked(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    fault("work went to a default stream, which is not ordered with ours");
  }
  if (!stream->alive) fault("a stream was used after its destruction");
  return *stream;
}

/// Marks the extent of one operation, which may throw if it is a library's.
struct Running {
  Running(const char* name, std::size_t stream, const Clock& after) {
    running = name;
    race::begin_operation(stream, after);
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    race::end_operation();
    running = nullptr;
  }
};

void run_until(const Clock& clock) {  // NOLINT(misc-no-recursion): as deep as there are streams
  if (running != nullptr) fault("it may call only Thrust, but queued work or waited for some");
  const DeviceAccess access;
  for (std::size_t index = 0; index < most_streams; ++index) {
    CUstream_st& stream = streams[index];
    while (stream.done < clock[index]) {
      const CUstream_st::Operation operation = std::move(stream.pending.front());
      stream.pending.pop_front();
      run_until(operation.after);
      ++stream.done;
      DeviceAccess::as_kernel_of(operation.device);
      const Running scope(operation.name, index, operation.after);
      operation.work();
    }
  }
}

cudaError_t observe(const Clock& clock) {
  run_until(clock);
  merge(host_clock, clock);
  return cudaSuccess;
}

bool host_has_seen(const Clock& clock) {
  return std::equal(clock.begin(), clock.end(), host_clock.begin(), std::less_equal<>());
}

/// Every other poll says "not ready", so that both branches run and a polling loop ends.
cudaError_t poll(const Clock& clock, bool& polled) {
  polled = !polled && !host_has_seen(clock);
  return polled ? cudaErrorNotReady : observe(clock);
}

}  // namespace

void enqueue(cudaStream_t stream, const char* name, std::function<void()> work) {
  CUstream_st& queue = checked(stream);
  merge(queue.clock, host_clock);
  queue.pending.push_back({name, std::move(work), queue.clock, queue.device});
  ++queue.clock[static_cast<std::size_t>(stream - streams.data())];
  merge(device_clocks[queue.device], queue.clock);
  if (current_mode == Mode::race) run_until(queue.clock);
}

std::size_t device_of(cudaStream_t stream) { return checked(stream).device; }
Clock clock_of(cudaStream_t stream) { return checked(stream).clock; }

void hold_until(cudaStream_t stream, const Clock& clock) {
  merge(checked(stream).clock, clock);
  merge(device_clocks[stream->device], clock);
}

void wait_for_stream(cudaStream_t stream) {
  ++thread_counts.host_waits;
  observe(checked(stream).clock);
}

void wait_for_device(std::size_t device) {
  ++thread_counts.host_waits;
  observe(device_clocks[device]);
}

void run_library(const char* name, cudaStream_t stream, bool waits, FunctionRef<void()> body) {
  const std::scoped_lock lock(device_lock);
  if (device_of(stream) != thread_device) fault(name, " was given another device's stream");
  ++thread_counts.launches;
  enqueue(stream, name, [body] {
    const race::Tracing tracing(race::Trace::library);
    body();
  });
  // The body refers to its caller's variables, so it cannot be left for later.
  run_until(stream->clock);
  if (waits) wait_for_stream(stream);
}

}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

using emulator::runtime_call;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned flags) {
  using namespace emulator;
  return runtime_call([&] {
    if (flags != cudaStreamNonBlocking) fault("only non-blocking streams are modelled");
    for (std::size_t tries = 0; tries < most_streams; ++tries) {
      CUstream_st& stream = streams[streams_created++ % most_streams];
      if (std::exchange(stream.alive, true)) continue;
      stream.device = thread_device;
      *out = &stream;
      return cudaSuccess;
    }
    fault("more than ", most_streams, " streams at once are not modelled");
  });
}

/// Its queued work still runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call([&] {
    emulator::checked(stream).alive = false;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(
      [&] { return emulator::poll(emulator::checked(stream).clock, stream->polled); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call([&] {
    emulator::wait_for_stream(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call([] {
    emulator::wait_for_device(emulator::thread_device);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call([&] {
    if (flags != cudaEventWaitDefault) return cudaErrorInvalidValue;
    emulator::hold_until(stream, event->clock);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned flags) {
  return runtime_call([&] {
    *out = new CUevent_st{.device = emulator::thread_device,
                          .timed = (flags & cudaEventDisableTiming) == 0};
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call([&] {
    delete event;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call([&] {
    if (event->device != emulator::device_of(stream)) return cudaErrorInvalidResourceHandle;
    if (event->timed) {
      event->time = std::make_shared<CUevent_st::Time>();
      emulator::enqueue(stream, "a timed event",
                        [time = event->time] { *time = std::chrono::steady_clock::now(); });
    }
    event->clock = emulator::checked(stream).clock;
    event->polled = false;
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call([&] { return emulator::poll(event->clock, event->polled); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call([&] {
    ++emulator::thread_counts.host_waits;
    return emulator::observe(event->clock);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  using emulator::host_has_seen;
  return runtime_call([&] {
    if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
    if (!host_has_seen(start->clock) || !host_has_seen(end->clock)) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
