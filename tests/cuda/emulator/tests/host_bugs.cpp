#include <array>
#include <optional>
#include <sagebrush/cuda/detail/blas.hpp>
#include <sagebrush/cuda/detail/memory.hpp>
#include <thread>
#include <vector>

#include "cuda/emulator/control.hpp"
#include "cuda/emulator/tests/planted.hpp"
#include "cuda/probes.hpp"

namespace planted {
namespace {

using sagebrush::fp16;
using sagebrush::Rows;

/// Queues a kernel that reads `value` and writes what it returns.
std::span<fp16> narrowed(test::Rig& rig, const void* value) {
  const auto out = rig.allocate<fp16>(1);
  probes::narrow(rig.stream, {static_cast<const float*>(value), 1}, out.data());
  return out;
}

float* device_one(test::Rig& rig) { return rig.upload(std::vector{1.0F}).data(); }

bool host_reads_device(test::Rig& rig, bool planted) {
  const std::span one(device_one(rig), 1);
  rig.stream.synchronize();
  return (planted ? one[0] : rig.download(one)[0]) == 1;
}

bool uninitialised(test::Rig& rig, bool planted) {
  const auto value = rig.allocate<float>(1);
  if (!planted) rig.stream.zero(value.data(), value.size_bytes());
  return rig.download(narrowed(rig, value.data()))[0] == 0;
}

bool use_after_free(test::Rig& rig, bool planted) {
  std::optional<gpu::DeviceMemory> value(std::in_place, rig.budget, "values", sizeof(float));
  std::byte* const address = value->data();
  rig.stream.zero(address, sizeof(float));
  if (planted) value.reset();
  return rig.download(narrowed(rig, address))[0] == 0;
}

bool copy_past_end(test::Rig& rig, bool planted) {
  const gpu::DeviceMemory to(rig.budget, "values", 8);
  rig.stream.copy(to.data(), "123456789", planted ? 9 : 8);
  return true;
}

bool default_stream(test::Rig& rig, bool planted) {
  return cudaMemsetAsync(device_one(rig), 0, 4, planted ? nullptr : rig.stream.get()) ==
         cudaSuccess;
}

bool result_read_early(test::Rig& rig, bool planted) {
  const gpu::PinnedMemory result(rig.budget, "results", sizeof(float));
  rig.stream.copy(result.data(), device_one(rig), sizeof(float));
  if (!planted) rig.stream.synchronize();
  return result.as<float>()[0] == 1;
}

bool input_written_late(test::Rig& rig, bool planted) {
  const gpu::PinnedMemory input(rig.budget, "inputs", sizeof(float));
  if (!planted) input.as<float>()[0] = 1;
  const auto out = narrowed(rig, input.data());
  if (planted) input.as<float>()[0] = 1;
  return rig.download(out)[0] == 1;
}

bool no_wait_for_worker(test::Rig& rig, bool planted) {
  const gpu::Stream copies;
  gpu::Event copied;
  const auto value = rig.allocate<float>(1);
  std::thread([&] {
    const float one = 1;
    copies.copy(value.data(), &one, sizeof(float));
    copies.record(copied);
  }).join();
  if (!planted) rig.stream.wait(copied);
  return rig.download(narrowed(rig, value.data()))[0] == 1;
}

bool buffer_reused_early(test::Rig& rig, bool planted) {
  const gpu::Stream copies;
  gpu::Event consumed;
  float* const value = device_one(rig);
  rig.stream.synchronize();
  const auto out = narrowed(rig, value);
  rig.stream.record(consumed);
  // Reads on the writer's own stream must not hide the other's.
  for (int i = 0; i < 3; ++i) copies.copy(rig.allocate<float>(1).data(), value, sizeof(float));
  if (!planted) copies.wait(consumed);
  copies.zero(value, sizeof(float));
  copies.synchronize();
  return rig.download(out)[0] == 1;
}

bool slot_reused_early(test::Rig& rig, bool planted) {
  const gpu::PinnedMemory slot(rig.budget, "slots", sizeof(float));
  const auto value = rig.allocate<float>(1);
  gpu::Event copied;
  slot.as<float>()[0] = 1;
  rig.stream.copy(value.data(), slot.data(), sizeof(float));
  rig.stream.record(copied);
  if (!planted) copied.synchronize();
  slot.as<float>()[0] = 2;
  return rig.download(value)[0] == 1;
}

bool unpinned_early(test::Rig& rig, bool planted) {
  std::vector host{1.0F};
  const auto value = rig.allocate<float>(1);
  gpu::check(cudaHostRegister(host.data(), sizeof(float), 0), "pinning");
  rig.stream.copy(value.data(), host.data(), sizeof(float));
  if (!planted) rig.stream.synchronize();
  gpu::check(cudaHostUnregister(host.data()), "unpinning");
  return rig.download(value)[0] == 1;
}

bool hidden_wait(test::Rig& rig, bool planted) {
  const gpu::PinnedMemory pinned(rig.budget, "slots", sizeof(float));
  const float pageable = 1;
  const auto value = rig.allocate<float>(1);
  const std::size_t waits = emulator::counts().host_waits;
  rig.stream.copy(value.data(), planted ? &pageable : pinned.as<float>().data(), sizeof(float));
  return emulator::counts().host_waits == waits;
}

bool thrust_on_other_stream(test::Rig& rig, bool planted) {
  const gpu::Stream other;
  const auto keys = rig.upload(std::vector<std::uint32_t>{2, 1});
  probes::sort(planted ? other : rig.stream, rig.arena, keys);
  return rig.download(keys)[0] == 1;
}

bool product_past_end(test::Rig& rig, bool planted) {
  gpu::Blas blas(rig.budget, rig.stream);
  const gpu::DeviceMemory a(rig.budget, "inputs", 4 * sizeof(float));
  rig.stream.zero(a.data(), a.size());
  const Rows<float> square{a.as<float>().data(), 2, 2};
  const auto out = rig.allocate<float>(4);
  const Rows<float> shifted{square.data + (planted ? 1 : 0), 2, 2};
  blas.gemm(shifted, square, Rows<float>{out.data(), 2, 2});
  return rig.download(out)[0] == 0;
}

bool product_in_place(test::Rig& rig, bool planted) {
  gpu::Blas blas(rig.budget, rig.stream);
  const Rows<float> two{rig.upload(std::vector{2.0F}).data(), 1, 1};
  const Rows<float> out{planted ? two.data : device_one(rig), 1, 1};
  blas.gemm(two, two, out);
  return rig.download(out.flat())[0] == 4;
}

constexpr std::array<Bug, 15> host_bugs = {{
    {"the host reads device memory", host_reads_device, "touched device", "touched device"},
    {"uninitialised memory", uninitialised, wrong_result, "uninitialised memory"},
    {"use after free", use_after_free, "use-after-poison", "or freed"},
    {"a copy past the end", copy_past_end, "InvalidValue", "InvalidValue"},
    {"the default stream", default_stream, "default stream", "default stream"},
    {"a result read too early", result_read_early, wrong_result, nullptr},
    {"an input written too late", input_written_late, nullptr, wrong_result},
    {"no wait for a worker's copy", no_wait_for_worker, wrong_result, "write by another stream"},
    {"a buffer reused too early", buffer_reused_early, wrong_result, "read by another stream"},
    {"a pinned slot reused too early", slot_reused_early, wrong_result, nullptr},
    {"memory unpinned too early", unpinned_early, "unpinned before", nullptr},
    {"a wait hidden in a pageable copy", hidden_wait, wrong_result, wrong_result},
    {"Thrust on the wrong stream", thrust_on_other_stream, wrong_result, "by another stream"},
    {"a product past the end", product_past_end, "out of bounds", "out of bounds"},
    {"a product in place", product_in_place, "overlaps an input", "overlaps an input"},
}};

}  // namespace

std::span<const Bug> in_host_code() { return host_bugs; }

}  // namespace planted
