#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <sagebrush/cuda/detail/copy_stream.hpp>
#include <sagebrush/cuda/nccl.hpp>
#include <span>
#include <string>
#include <vector>

#include "cuda/many.hpp"

#ifdef SAGEBRUSH_HAS_NCCL

using test::expect;

namespace {

/// A rank with a communicator, and a buffer that has left 1 MiB behind as it grew.
struct NcclOutgrown {
  NcclOutgrown() {
    buffer.reserve(sb::MiB(1) / 9 * 8);
    buffer.reserve(sb::MiB(2));
    free = gpu::free_device_memory();
  }

  bool has_freed() const { return gpu::free_device_memory() > free + sb::KiB(1000); }

  test::GpuRank self{0};
  std::span<float> value = self.upload(std::vector{1.0F});
  std::optional<sb::Nccl> nccl{std::in_place, self.ctx, sb::Ranks()};
  gpu::Growing<gpu::DeviceMemory> buffer{self.ctx.device_budget(), "rows"};
  std::size_t free = 0;
};

}  // namespace

TEST_CASE("NCCL passes messages round a ring, in order, and counts their bytes") {
  SKIP_WITHOUT_GPU();
  test::on_gpus(test::gpu_ranks(), [](test::GpuRank& self, const sb::Ranks& ranks) {
    const sb::Ranks nccl = sb::Nccl(self.ctx, ranks);
    const int other = (ranks.rank() + 1) % ranks.size();
    const auto out = std::as_bytes(self.upload(std::vector{ranks.rank(), 7, 8}));
    const auto values = self.upload(std::vector{-1, -1, -1});
    const auto in = std::as_writable_bytes(values);
    const std::array<sb::Send, 3> sends{{{other, out.first(4)}, {other, {}}, {other, out.last(8)}}};
    const std::array<sb::Receive, 3> receives{
        {{other, in.last(4)}, {other, {}}, {other, in.first(8)}}};
    nccl.start(sends, receives).wait();
    expect(self.download(values) == std::vector{7, 8, other});
    expect(nccl.bytes_sent()[static_cast<std::size_t>(other)] == (ranks.size() > 1 ? 12U : 0U));
  });
}

TEST_CASE("NCCL sums between the context's work, and the host does not wait") {
  SKIP_WITHOUT_GPU();
  test::on_gpus(test::gpu_ranks(), [](test::GpuRank& self, const sb::Ranks& ranks) {
    const sb::Nccl nccl(self.ctx, ranks);
    const auto values = self.upload(std::vector{static_cast<float>(ranks.rank() + 1), 0.5F});
    const std::size_t waits = emulator::counts().host_waits;
    nccl.all_reduce({}).join();
    nccl.all_reduce(values).join();
    expect(emulator::counts().host_waits == waits);
    expect(self.download(values) ==
           (ranks.size() == 1 ? std::vector{1.0F, 0.5F} : std::vector{3.0F, 1.0F}));
  });
}

TEST_CASE("A split of NCCL has its own order of ranks, and adds to the same counts") {
  SKIP_WITHOUT_TWO_GPUS();
  test::on_gpus(2, [](test::GpuRank& self, const sb::Ranks& ranks) {
    const sb::Nccl all(self.ctx, ranks);
    const sb::Nccl turned = all.split(0, -ranks.rank());
    expect(turned.rank() == 1 - ranks.rank() && all.split(ranks.rank(), 0).size() == 1);
    const auto value = self.upload(std::vector{ranks.rank()});
    const sb::Send send{1, std::as_bytes(value)};
    const sb::Receive receive{0, std::as_writable_bytes(value)};
    (turned.rank() == 0 ? turned.start({&send, 1}, {}) : turned.start({}, {&receive, 1})).wait();
    expect(self.download(value)[0] == 1);
    expect(all.bytes_sent() == std::vector<std::uint64_t>{ranks.rank() == 1 ? 4U : 0U, 0});
  });
}

TEST_CASE("NCCL refuses two ranks on one GPU") {
  SKIP_WITHOUT_GPU();
  const std::string message = test::on_ranks(2, [](const sb::Ranks& ranks) {
    test::GpuRank self(0);
    const sb::Nccl nccl(self.ctx, ranks);
  });
  CHECK(test::lacking(message, {"the same GPU", "CudaOptions::device"}) == test::nothing);
}

TEST_CASE("A rank that leaves NCCL makes the other's wait throw, and every later call") {
  SKIP_WITHOUT_EMULATOR();
  test::on_gpus(2, [](test::GpuRank& self, const sb::Ranks& ranks) {
    const sb::Nccl nccl(self.ctx, ranks);
    if (ranks.rank() == 1) return;
    const auto values = self.upload(std::vector{1.0F});
    const std::string first = test::error_of([&] { nccl.all_reduce(values).wait(); });
    expect(test::lacking(first, {"NCCL", "why another rank ended"}).empty());
    expect(test::error_of([&] { nccl.all_reduce(values).join(); }) == first);
  });
}

TEST_CASE("NCCL gives up on a rank that never connects") {
  SKIP_WITHOUT_TWO_GPUS();
  const std::string message = test::on_ranks(2, [](const sb::Ranks& ranks) {
    test::GpuRank self(ranks.rank());
    if (ranks.rank() == 0) {
      const sb::Nccl nccl(self.ctx, ranks, std::chrono::seconds(1));
      return;
    }
    // What the constructor does before it connects.
    ncclUniqueId id{};
    sb::all_gather(ranks, std::size_t{1});
    gpu::have_own_gpus(ranks, 1);
    sb::broadcast(ranks, std::span(&id, 1));
  });
  CHECK(test::lacking(message, {"NCCL", "not answered in 1 s", "why another rank ended"}) ==
        test::nothing);
}

TEST_CASE("NCCL gives up on a rank that never makes its first call, also after a split") {
  SKIP_WITHOUT_EMULATOR();
  test::on_gpus(2, [](test::GpuRank& self, const sb::Ranks& ranks) {
    const sb::Nccl nccl = sb::Nccl(self.ctx, ranks, std::chrono::seconds(2)).split(0, 0);
    if (ranks.rank() == 0) {
      const auto values = self.upload(std::vector{1.0F});
      const std::string first = test::error_of([&] { nccl.all_reduce(values).join(); });
      expect(test::lacking(first, {"not answered in 2 s"}).empty());
      expect(test::error_of([&] { nccl.all_reduce(values).join(); }) == first);
    }
    sb::barrier(ranks);
  });
}

TEST_CASE("A buffer that grows waits for its GPU only if that has no NCCL communicator") {
  SKIP_WITHOUT_EMULATOR();
  const auto waits_to_grow = [](int device) {
    test::Rig rig{gpu::open_device(device)};
    gpu::Growing<gpu::DeviceMemory> rows(rig.budget, "rows");
    gpu::Growing<gpu::PinnedMemory> lists(rig.budget, "lists");
    const gpu::PinnedMemory seen(rig.budget, "results", sizeof(int));
    const std::size_t before = emulator::counts().host_waits;
    // Work that is still queued on the old buffers must find them.
    std::byte* const old_list = lists.reserve(sizeof(int));
    std::byte* const old_rows = rows.reserve(sizeof(int));
    std::byte* const old_chunk = rig.arena.allocate(sizeof(int));
    *reinterpret_cast<int*>(old_list) = 7;
    rig.stream.copy(old_rows, old_list, sizeof(int));
    rig.stream.copy(old_chunk, old_rows, sizeof(int));
    rig.stream.copy(seen.data(), old_chunk, sizeof(int));
    rig.arena.allocate(sb::MiB(1));
    rig.arena.reset();
    rows.reserve(800);
    lists.reserve(800);
    const std::size_t waits = emulator::counts().host_waits - before;
    CHECK(rig.budget.used() == 900 + 900 + seen.size());
    rig.stream.synchronize();
    CHECK(seen.as<int>()[0] == 7);
    return waits;
  };
  test::GpuRank self(0);
  {
    const sb::Nccl nccl(self.ctx, sb::Ranks());
    CHECK(waits_to_grow(1) > 0);
    CHECK(waits_to_grow(0) == 0);
  }
  CHECK(waits_to_grow(0) > 0);
}

TEST_CASE(
    "Deferred frees happen at a copy to the host, at a trim, and with the last communicator") {
  SKIP_WITHOUT_EMULATOR();
  {
    NcclOutgrown rank;
    rank.self.upload(std::vector{2.0F});
    CHECK(!rank.has_freed());
    rank.self.download(rank.value);
    CHECK(rank.has_freed());
  }
  {
    NcclOutgrown rank;
    rank.self.ctx.trim();
    CHECK(rank.has_freed());
  }
  NcclOutgrown rank;
  std::optional<sb::Nccl> second(std::in_place, rank.self.ctx, sb::Ranks());
  rank.nccl.reset();
  CHECK(!rank.has_freed());
  second.reset();
  CHECK(rank.has_freed());
}

TEST_CASE("Deferred frees happen before memory is said to have run out") {
  SKIP_WITHOUT_EMULATOR();
  const emulator::Pretend machine({.device_memory = sb::MiB(64), .pinnable_memory = sb::MiB(16)});
  test::GpuRank self(0);
  const sb::Nccl nccl(self.ctx, sb::Ranks());
  sb::Budget budget(sb::GiB(1));

  gpu::DeviceMemory(budget, "old rows", sb::MiB(40)).retire();
  CHECK(gpu::free_device_memory() < sb::MiB(40));
  CHECK_NOTHROW(gpu::DeviceMemory(budget, "rows", sb::MiB(40)));
  gpu::DeviceMemory(budget, "old rows", sb::MiB(40)).retire();
  CHECK_NOTHROW(gpu::ManagedMemory(budget, "rows", sb::MiB(40)));
  gpu::DeviceMemory(budget, "old rows", sb::MiB(40)).retire();
  CHECK_NOTHROW(gpu::DeviceStack(budget, "activations").allocate(sb::MiB(40)));
  gpu::PinnedMemory(budget, "old rows", sb::MiB(10)).retire();
  CHECK_NOTHROW(gpu::PinnedMemory(budget, "lists", sb::MiB(10)));
  CHECK(cudaGetLastError() == cudaSuccess);
  gpu::DeviceMemory(budget, "old rows", sb::MiB(40)).retire();
  CHECK_FAILS(gpu::DeviceMemory(budget, "rows", sb::MiB(64)), "out of memory");
}

#else

TEST_CASE("NCCL") { SKIP_IF(true, "built without NCCL"); }

#endif
