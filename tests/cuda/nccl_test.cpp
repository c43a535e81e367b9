#include <array>
#include <chrono>
#include <cstdint>
#include <sagebrush/cuda/nccl.hpp>
#include <span>
#include <string>
#include <vector>

#include "cuda/many.hpp"

#ifdef SAGEBRUSH_HAS_NCCL

using test::expect;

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

#else

TEST_CASE("NCCL") { SKIP_IF(true, "built without NCCL"); }

#endif
