#include <array>
#include <sagebrush/core/detail/function_ref.hpp>
#include <sagebrush/cuda/detail/memory.hpp>
#include <sagebrush/cuda/detail/virtual_memory.hpp>
#include <thread>
#include <vector>

#include "cuda/emulator/control.hpp"
#include "cuda/emulator/tests/planted.hpp"
#include "cuda/probes.hpp"

#ifdef SAGEBRUSH_HAS_NCCL
#include <nccl.h>
#endif

namespace planted {
namespace {

void choose(int device) { gpu::check(cudaSetDevice(device), "choosing"); }
void enable(int peer) { gpu::check(cudaDeviceEnablePeerAccess(peer, 0), "enabling"); }

/// A 1 on its way to the second device. The first stays current.
struct FarValue {
  FarValue() {
    const float one = 1;
    rig.stream.copy(memory.data(), &one, sizeof(one));
    rig.stream.record(written);
    choose(0);
  }

  test::Rig rig{gpu::open_device(1)};
  gpu::DeviceMemory memory{rig.budget, "values", sizeof(float)};
  gpu::Event written;
};

bool kernel_reads_one(test::Rig& rig, const void* value) {
  const auto out = rig.allocate<sagebrush::fp16>(1);
  probes::narrow(rig.stream, {static_cast<const float*>(value), 1}, out.data());
  return rig.download(out)[0] == 1;
}

bool no_peer_access(test::Rig& rig, bool planted) {
  const FarValue far;
  choose(planted ? 1 : 0);  // Access goes one way.
  enable(planted ? 0 : 1);
  choose(0);
  rig.stream.wait(far.written);
  return kernel_reads_one(rig, far.memory.data());
}

bool peer_access_refused(test::Rig& /*rig*/, bool planted) {
  const emulator::Pretend machine({.peer_access = !planted});
  enable(1);
  return true;
}

bool peer_of_mapped_memory(test::Rig& rig, bool planted) {
  const FarValue far;
  enable(1);
  choose(1);
  gpu::VirtualMemory mapped(sizeof(float));
  if (!mapped.back(sizeof(float))) return false;
  far.rig.stream.synchronize();
  choose(0);
  return kernel_reads_one(rig, planted ? mapped.data() : far.memory.data());
}

bool wrong_device_awaited(test::Rig& rig, bool planted) {
  const FarValue far;
  const gpu::DeviceMemory near(rig.budget, "values", sizeof(float));
  choose(planted ? 0 : 1);
  gpu::check(cudaDeviceSynchronize(), "waiting");
  choose(0);
  gpu::check(cudaMemcpyPeerAsync(near.data(), 0, far.memory.data(), 1, 4, rig.stream.get()),
             "copying");
  return kernel_reads_one(rig, near.data());
}

bool launch_on_far_stream(test::Rig& /*rig*/, bool planted) {
  FarValue far;
  if (!planted) choose(1);
  const gpu::DeviceMemory out(far.rig.budget, "values", 2);
  probes::narrow(far.rig.stream, far.memory.as<float>(), out.as<sagebrush::fp16>().data());
  return true;
}

bool far_event_recorded(test::Rig& rig, bool planted) {
  FarValue far;
  (planted ? rig : far.rig).stream.record(far.written);
  return true;
}

bool thread_forgets_device(test::Rig& /*rig*/, bool planted) {
  int seen = -1;
  choose(1);
  std::thread([&] {
    if (!planted) choose(1);
    seen = gpu::current_device();
  }).join();
  return seen == 1;
}

#ifdef SAGEBRUSH_HAS_NCCL

/// One of two ranks, whose `mine` is its rank plus one.
struct NcclRank {
  void send(std::size_t bytes = sizeof(float)) const {
    ncclSend(mine.data(), bytes, ncclUint8, 1 - rank, comm, rig.stream.get());
  }
  void receive() const {
    ncclRecv(theirs.data(), sizeof(float), ncclUint8, 1 - rank, comm, rig.stream.get());
  }
  void sum(const gpu::Stream& stream) const {
    ncclAllReduce(mine.data(), theirs.data(), 1, ncclFloat32, ncclSum, comm, stream.get());
  }
  bool complete() const {
    ncclResult_t state = ncclInProgress;
    for (; state == ncclInProgress; std::this_thread::yield()) ncclCommGetAsyncError(comm, &state);
    return state == ncclSuccess;
  }
  bool has_received() const { return rig.download(theirs)[0] == static_cast<float>(2 - rank); }

  int rank;
  test::Rig rig;
  ncclComm_t comm = nullptr;
  std::span<float> mine = rig.upload(std::vector{static_cast<float>(rank + 1)});
  std::span<float> theirs = rig.allocate<float>(1);
};

bool on_two_ranks(sagebrush::detail::FunctionRef<bool(NcclRank&)> body, int second_device = 1,
                  bool blocking = true) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  const auto run = [&](int rank) {
    NcclRank self{rank, {gpu::open_device(rank * second_device)}};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking ? 1 : 0;
    ncclCommInitRankConfig(&self.comm, 2, id, rank, &config);
    const bool right = self.complete() && body(self);
    (right ? ncclCommDestroy : ncclCommAbort)(self.comm);
    return right;
  };
  bool second = false;
  std::thread other([&] { second = run(1); });
  const bool first = run(0);
  other.join();
  return first && second;
}

bool ranks_share_device(test::Rig& /*rig*/, bool planted) {
  return on_two_ranks([](NcclRank&) { return true; }, planted ? 0 : 1);
}

bool swap_without_group(test::Rig& /*rig*/, bool planted) {
  return on_two_ranks([&](NcclRank& self) {
    if (!planted) ncclGroupStart();
    self.send();
    self.receive();
    if (!planted) ncclGroupEnd();
    return self.has_received();
  });
}

bool counts_differ(test::Rig& /*rig*/, bool planted) {
  return on_two_ranks([&](NcclRank& self) {
    if (self.rank == 0) self.send(planted ? 2 : 4);
    if (self.rank == 1) self.receive();
    return self.rank == 0 || self.has_received();
  });
}

bool sum_on_other_stream(test::Rig& /*rig*/, bool planted) {
  return on_two_ranks([&](NcclRank& self) {
    const gpu::Stream other;
    self.rig.stream.synchronize();
    self.sum(planted ? other : self.rig.stream);
    return self.rig.download(self.theirs)[0] == 3;
  });
}

bool event_before_completion(test::Rig& /*rig*/, bool planted) {
  const auto body = [&](NcclRank& self) {
    const gpu::Stream other;
    gpu::Event summed;
    self.rig.stream.synchronize();
    self.sum(other);
    if (!planted) self.complete();
    other.record(summed);
    self.complete();
    self.rig.stream.wait(summed);
    return self.rig.download(self.theirs)[0] == 3;
  };
  return on_two_ranks(body, 1, false);
}

bool call_before_completion(test::Rig& /*rig*/, bool planted) {
  const auto body = [&](NcclRank& self) {
    self.sum(self.rig.stream);
    if (!planted) self.complete();
    self.sum(self.rig.stream);
    return self.complete();
  };
  return on_two_ranks(body, 1, false);
}

#endif

constexpr auto device_bugs = std::to_array<Bug>({
    {"no peer access", no_peer_access, "no peer access", "no peer access"},
    {"peer access is refused", peer_access_refused, "Unsupported", "Unsupported"},
    {"a peer's mapped memory", peer_of_mapped_memory, "no peer access", "no peer access"},
    {"a wait for the wrong device", wrong_device_awaited, wrong_result, "by another stream"},
    {"another device's stream", launch_on_far_stream, "ResourceHandle", "ResourceHandle"},
    {"another device's event", far_event_recorded, "ResourceHandle", "ResourceHandle"},
    {"a thread that chooses no device", thread_forgets_device, wrong_result, wrong_result},
#ifdef SAGEBRUSH_HAS_NCCL
    {"two ranks on one device", ranks_share_device, wrong_result, wrong_result},
    {"a swap outside a group", swap_without_group, "would hang", "would hang"},
    {"a send shorter than its receive", counts_differ, "do not match", "do not match"},
    {"a sum on another stream", sum_on_other_stream, wrong_result, "by another stream"},
    {"an event before a call completes", event_before_completion, wrong_result,
     "by another stream"},
    {"a call before the last completes", call_before_completion, "in progress", "in progress"},
#endif
});

}  // namespace

std::span<const Bug> between_devices() { return device_bugs; }

}  // namespace planted
