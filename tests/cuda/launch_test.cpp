#include <cstdint>
#include <numeric>
#include <sagebrush/cuda/detail/kernels.hpp>
#include <set>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/probes.hpp"

TEST_CASE("Shuffles, votes and barriers do what the programming guide says") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  const auto out = rig.allocate<probes::Collectives>(64);
  probes::collectives(rig.stream, out.data());
  const auto seen = rig.download(out);
  for (unsigned id = 0; id < 64; ++id) {
    const probes::Collectives expected{.third_of_eight = (id / 8 * 8) + 2,
                                       .two_before_of_eight = id % 8 < 2 ? id : id - 2,
                                       .three_after_of_eight = id % 8 > 4 ? id : id + 3,
                                       .flipped = id ^ 21U,
                                       .multiples_of_three = id < 32 ? 0x49249249U : 0x92492492U,
                                       .same_quarter = 0xFFU << (id % 32 / 8 * 8),
                                       .odd_lanes_below_nine = id % 2 == 1 ? 0xAAU : 0,
                                       .below_five_in_block = 5,
                                       .mirrored_in_warp = id ^ 31U};
    CAPTURE(id);
    CHECK(seen[id] == expected);
  }
}

TEST_CASE("Blocks of 1024 threads sum through shared memory and an atomic") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  std::vector<int> values(5000);
  std::iota(values.begin(), values.end(), 1);
  const auto total = rig.upload(std::vector{0});
  probes::sum(rig.stream, rig.upload(values), total.data());
  CHECK(rig.download(total)[0] == 5000 * 5001 / 2);
}

TEST_CASE("Kernels call the library's constexpr functions, and get the host's results") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  const sb::RandomKey key(3);
  const auto out = rig.allocate<sb::fp16>(300);
  probes::host_functions(rig.stream, key, out);
  std::vector<sb::fp16> expected(out.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    expected[i] = sb::fp16(static_cast<float>(key.bits(i) % 4096));
  }
  CHECK(test::relative_error(rig.download(out), expected) == 0);
}

TEST_CASE("A launch skips an empty grid, and reports one beyond NVIDIA's limits") {
  SKIP_WITHOUT_GPU();
  const gpu::Stream stream;
  probes::idle(stream, 0, 32);
  probes::idle(stream, {1, 1, 0}, 32);
  probes::idle(stream, {1, 65535}, 1);
  probes::idle(stream, 1, {4, 4, 64}, sb::KiB(48));
  CHECK_FAILS(probes::idle(stream, 1, 0), "idle: ", "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, 1, {33, 32}), "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, 1, {1, 1, 65}), "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, 1U << 31U, 1), "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, {1, 65536}, 1), "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, {1, 1, 65536}, 1), "cudaErrorInvalid");
  CHECK_FAILS(probes::idle(stream, 1, 1, sb::KiB(48) + 1), "cudaErrorInvalid");
  CHECK_FAILS(probes::allow_idle_shared_bytes(1 << 20), "cudaErrorInvalid");
  probes::allow_idle_shared_bytes(64 << 10);
  probes::idle(stream, 1, 1, sb::KiB(64));
  stream.synchronize();
}

TEST_CASE("Thrust runs in a stream's order, on an arena, and waits only for a result") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  std::vector<std::uint32_t> values(3000);
  for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = i * i % 1009;
  const auto keys = rig.upload(values);

  sb::Budget none(0);
  gpu::DeviceArena refused(none, "Thrust's buffers");
  CHECK_FAILS(probes::sort(rig.stream, refused, keys), "budget", "Thrust's buffers");

  const std::size_t waits = emulator::counts().host_waits;
  probes::sort(rig.stream, rig.arena, keys);
  CHECK(emulator::counts().host_waits == waits);
  const std::size_t count = probes::unique(rig.stream, rig.arena, keys);
  CHECK(emulator::counts().host_waits - waits == (test::emulated() ? 1 : 0));
  CHECK(rig.download(keys.first(count)) == test::vector_of(std::set(values.begin(), values.end())));
  CHECK(probes::unique(rig.stream, rig.arena, {}) == 0);
}

TEST_CASE("The emulator counts a sort's launches, memsets, traffic and misaligned products") {
  SKIP_WITHOUT_EMULATOR();
  test::Rig rig;
  const auto counted = [](const auto& work) {
    const emulator::Counts before = emulator::counts();
    work();
    return emulator::counts() - before;
  };
  const sb::Adjacency edges{rig.upload(std::vector<sb::EdgeId>{0, 2}),
                            rig.upload(std::vector<sb::NodeId>{1, 0})};
  const sb::kernel::Reversed lists{rig.allocate<sb::EdgeId>(3), rig.allocate<sb::NodeId>(2), {}};
  // Two kernels of ours, around CUB's six and its six memsets.
  CHECK(counted([&] {
          gpu::reverse(rig.stream, rig.arena, edges, sb::Reduce::sum, lists);
        }).launches == 14);

  const std::span<float> x = rig.upload(std::vector<float>(64));
  const std::span<float> y = rig.allocate<float>(64);
  CHECK(counted([&] { rig.stream.zero(y.data(), y.size_bytes()); }).launches == 1);
  CHECK(counted([&] { rig.stream.copy(y.data(), x.data(), y.size_bytes()); }).launches == 1);
  gpu::Blas blas(rig.budget, rig.stream);
  for (const std::size_t side : {8U, 7U}) {
    const sb::Rows<float> square{x.data(), side, side};
    const emulator::Counts product =
        counted([&] { blas.gemm(square, square, sb::Rows<float>{y.data(), side, side}); });
    CHECK(product.misaligned_products == 8 - side);
    // One matrix is read, and one written, beside a byte that stands for the workspace.
    if (emulator::mode() == emulator::Mode::race)
      CHECK(product.device_traffic == (8 * side * side) + 1);
  }
}
