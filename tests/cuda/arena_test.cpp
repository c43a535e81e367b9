#include <cstdint>
#include <sagebrush/cuda/detail/arena.hpp>
#include <vector>

#include "cuda/check.hpp"

namespace {

/// Fills each of `sizes` with its own value, and returns whether all still hold theirs.
bool arena_round_keeps_apart(test::Rig& rig, std::initializer_list<std::size_t> sizes) {
  std::vector<std::span<char>> arrays;
  for (const std::size_t size : sizes) {
    arrays.push_back(rig.upload(std::vector(size, static_cast<char>(arrays.size()))));
  }
  bool apart = true;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    apart = apart && reinterpret_cast<std::uintptr_t>(arrays[i].data()) % 256 == 0 &&
            rig.download(arrays[i]) == std::vector(arrays[i].size(), static_cast<char>(i));
  }
  rig.arena.reset();
  return apart;
}

}  // namespace

TEST_CASE("A device arena's allocations are aligned and apart, as it grows and after") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  for (int round = 0; round < 2; ++round) {
    CHECK(arena_round_keeps_apart(rig, {1, 60'000, 0, 70'000, 257, 200'000, 3}));
  }
  rig.arena.release();
  CHECK(rig.budget.used() == 0);
}

TEST_CASE("A device arena neither allocates nor waits below its high-water mark") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  const auto round = [&](std::initializer_list<std::size_t> kibibytes) {
    for (const std::size_t size : kibibytes) {
      rig.stream.zero(rig.arena.allocate(size * 1024), size * 1024);
    }
    rig.arena.reset();
  };
  round({100, 200, 300});
  round({1});
  const std::size_t held = rig.budget.used();
  const emulator::Counts before = emulator::counts();
  round({300, 200, 100});
  round({600});
  round({330, 330});  // A little more than ever before.
  CHECK(held <= sb::KiB(750));
  CHECK(rig.budget.used() == held);
  CHECK(emulator::counts().allocations == before.allocations);
  CHECK(emulator::counts().host_waits == before.host_waits);

  round({500, 500});
  CHECK(emulator::counts().allocations - before.allocations == (test::emulated() ? 1 : 0));
  CHECK((emulator::counts().host_waits > before.host_waits) == test::emulated());
}

TEST_CASE("A device arena fills its budget exactly, and recovers from a refusal") {
  SKIP_WITHOUT_GPU();
  sb::Budget budget(sb::KiB(256));
  gpu::DeviceArena arena(budget, "activations");
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 4; ++i) arena.allocate(sb::KiB(64));
    CHECK_FAILS(arena.allocate(1), "budget of 256.0 KiB", "activations");
    CHECK_THROWS_AS(arena.allocate(sb::detail::too_large), sb::BudgetError);
    arena.reset();
    const sb::Reservation other(budget, "rows", round == 0 ? sb::KiB(128) : 0);
    CHECK(arena.allocate(100) != nullptr);
    arena.reset();
  }
}
