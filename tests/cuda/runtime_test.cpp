#include <array>
#include <cstdint>
#include <numeric>
#include <sagebrush/cuda/detail/memory.hpp>
#include <sagebrush/cuda/detail/nvml.hpp>
#include <sagebrush/cuda/detail/nvtx.hpp>
#include <thread>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/probes.hpp"

namespace {

/// What a kernel reads at `values`, where the host has written the integers from 0 to 99.
std::vector<float> runtime_seen_by_kernel(test::Rig& rig, std::span<float> host,
                                          const float* values) {
  std::iota(host.begin(), host.end(), 0.0F);
  const auto out = rig.allocate<sb::fp16>(host.size());
  probes::narrow(rig.stream, {values, host.size()}, out.data());
  const auto seen = rig.download(out);
  return {seen.begin(), seen.end()};
}

}  // namespace

TEST_CASE("NVIDIA's runtime opens a GPU, or is explained") {
  SKIP_IF(test::emulated(), "for NVIDIA's runtime only");
  if (test::has_gpu()) {
    CHECK(gpu::open_device().architecture >= 75);
  } else {
    CHECK_FAILS(gpu::open_device(), "opening the GPU", "NVIDIA driver", "use the CPU backend");
  }
}

TEST_CASE("A missing driver or card is named, with what to do") {
  SKIP_WITHOUT_EMULATOR();
  {
    const emulator::Pretend machine({.driver = false});
    CHECK_FAILS(gpu::open_device(), "no NVIDIA driver", "install one", "InsufficientDriver");
    CHECK_FAILS(gpu::Stream(), "creating a stream", "no NVIDIA driver");
  }
  {
    const emulator::Pretend machine({.card = false});
    CHECK_FAILS(gpu::open_device(), "finds no GPU", "CUDA_VISIBLE_DEVICES");
  }
  CHECK_FAILS(gpu::open_device(2), "there is no GPU 2", "from 0 to 1");
  CHECK(gpu::open_device().architecture == 80);
}

TEST_CASE("Each kind of GPU memory is charged to its budget while it lives") {
  SKIP_WITHOUT_GPU();
  sb::Budget budget(1000);
  {
    const gpu::DeviceMemory device(budget, "rows", 100);
    const gpu::PinnedMemory pinned(budget, "slots", 200);
    const gpu::ManagedMemory managed(budget, "tables", 400);
    CHECK(gpu::ManagedMemory(budget, "nothings", 0).data() == nullptr);
    CHECK(budget.used() == 700);
    CHECK(reinterpret_cast<std::uintptr_t>(device.data()) % 256 == 0);
    CHECK_FAILS(gpu::DeviceMemory(budget, "more rows", 301), "budget", "more rows");
  }
  CHECK(budget.used() == 0);
}

TEST_CASE("Running out of device memory says what to do, and leaves the GPU usable") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  sb::Budget budget(sb::detail::too_large);
  const std::size_t bytes = 2 * gpu::total_device_memory();
  CHECK_THROWS_AS(gpu::DeviceMemory(budget, "features", bytes), sb::BudgetError);
  CHECK_FAILS(gpu::ManagedMemory(budget, "features", bytes), "unified memory", "pinned memory");
  CHECK_FAILS(gpu::DeviceMemory(budget, "features", bytes), "out of memory: features need",
              "are free", "lower the batch size");
  CHECK(budget.used() == 0);

  const auto values = rig.upload(std::vector{1.5F});
  const auto out = rig.allocate<sb::bf16>(1);
  probes::narrow(rig.stream, values, out.data());
  CHECK(rig.download(out)[0] == 1.5F);
}

TEST_CASE("The emulated card's memory can be limited, and is all given back") {
  SKIP_WITHOUT_EMULATOR();
  const emulator::Pretend machine({.device_memory = sb::MiB(3), .pinnable_memory = sb::MiB(1)});
  sb::Budget budget(sb::GiB(1));
  {
    const gpu::DeviceMemory rows(budget, "rows", sb::MiB(2));
    CHECK(gpu::free_device_memory() == sb::MiB(1));
    CHECK_FAILS(gpu::DeviceMemory(budget, "rows", sb::MiB(2)),
                "2.0 MiB more, and 1.0 MiB are free");
    CHECK_FAILS(gpu::PinnedMemory(budget, "slots", sb::MiB(2)), "refused to pin 2.0 MiB", "slots");
  }
  CHECK(gpu::free_device_memory() == sb::MiB(3));
}

TEST_CASE("Kernels read pinned and managed memory in place") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  std::vector<float> expected(100);
  std::iota(expected.begin(), expected.end(), 0.0F);

  const gpu::PinnedMemory pinned(rig.budget, "rows", 400);
  CHECK(runtime_seen_by_kernel(rig, pinned.as<float>(), pinned.as<float>().data()) == expected);

  const gpu::ManagedMemory managed(rig.budget, "rows", 400);
  const std::size_t before = emulator::counts().bytes_prefetched;
  managed.advise_read_mostly();
  managed.prefetch(rig.stream, 100, 300);
  CHECK(runtime_seen_by_kernel(rig, managed.as<float>(), managed.as<float>().data()) == expected);
  CHECK(emulator::counts().bytes_prefetched - before == (test::emulated() ? 300 : 0));
}

TEST_CASE("Events can be polled and timed") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  gpu::Event start(gpu::Event::Timing::on);
  gpu::Event end(gpu::Event::Timing::on);
  CHECK(end.reached());
  const gpu::PinnedMemory seen(rig.budget, "results", sizeof(int));
  const auto value = rig.upload(std::vector{7});

  rig.stream.record(start);
  rig.stream.copy(seen.data(), value.data(), sizeof(int));
  rig.stream.record(end);
  std::size_t polls = 1;
  while (!end.reached()) ++polls;
  CHECK(seen.as<int>()[0] == 7);
  CHECK((polls == 2 || !test::emulated()));
  CHECK(end.seconds_since(start) > 0);

  gpu::Event untimed;
  rig.stream.record(untimed);
  CHECK_FAILS(untimed.seconds_since(start), "timing the GPU", "InvalidResourceHandle");
}

TEST_CASE("Workers copy from pinned slots while the main thread computes, and it never waits") {
  SKIP_WITHOUT_GPU();
  constexpr std::size_t width = 64;
  constexpr std::size_t batches = 24;
  test::Rig rig;
  struct Slot {
    explicit Slot(test::Rig& rig)
        : host(rig.budget, "slots", width * sizeof(float)), device(rig.allocate<float>(width)) {}

    /// A worker's part.
    void load(std::size_t batch) {
      copied.synchronize();
      for (float& value : host.as<float>()) value = static_cast<float>(batch);
      copies.wait(consumed);
      copies.copy(device.data(), host.data(), host.size());
      copies.record(copied);
    }

    gpu::PinnedMemory host;
    std::span<float> device;
    gpu::Stream copies;
    gpu::Event copied;
    gpu::Event consumed;
  };
  std::array<Slot, 2> slots = {Slot(rig), Slot(rig)};
  const auto out = rig.allocate<sb::fp16>(batches * width);
  slots[0].load(0);

  const emulator::Counts before = emulator::counts();
  std::vector<float> expected;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    const std::jthread worker([&] { slots[(batch + 1) % 2].load(batch + 1); });
    const gpu::NvtxRange range("step");
    Slot& slot = slots[batch % 2];
    rig.stream.wait(slot.copied);
    probes::narrow(rig.stream, slot.device, out.subspan(batch * width).data());
    rig.stream.record(slot.consumed);
    expected.insert(expected.end(), width, static_cast<float>(batch));
  }
  CHECK(emulator::counts().host_waits == before.host_waits);
  CHECK(emulator::counts().launches - before.launches == (test::emulated() ? batches : 0));
  CHECK(test::relative_error(rig.download(out), expected) == 0);
}

TEST_CASE("GPU use comes from NVML, where there is one") {
  SKIP_WITHOUT_GPU();
  CHECK(!gpu::UseMeter("libnvidia-ml-absent.so").busy());
  CHECK(!gpu::UseMeter("libm.so.6").busy());
  if (test::emulated()) {
    CHECK(gpu::UseMeter(nullptr).busy() == 0.75);  // The emulator's, in the program itself.
  } else {
    CHECK(gpu::UseMeter().busy().value_or(0) <= 1);
  }
}
