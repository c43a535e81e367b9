#include "launch.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <initializer_list>
#include <optional>
#include <sagebrush/core/machine.hpp>
#include <sagebrush/dist/collectives.hpp>
#include <utility>
#include <vector>

#include "flags.hpp"

#ifdef SAGEBRUSH_HAS_MPI
#include <sagebrush/dist/mpi.hpp>
#endif

namespace sb = sagebrush;

namespace cli {
namespace {

/// The first of these variables that is set: Open MPI's, then those of MPICH's launcher and Slurm.
std::optional<long> launcher_number(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets one
    if (const char* const value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return std::nullopt;
}

bool is_launched() {
  if (const auto size = launcher_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})) return *size > 1;
  // PMIx does not say how many there are.
  return launcher_number({"PMIX_RANK"}) && launcher_number({"SLURM_STEP_NUM_TASKS"}) != 1;
}

/// Collective. A rank that is bound to some cores shares them only with those that are too.
[[maybe_unused]] Launch share_machines(const sb::Ranks& ranks) {
  struct Seat {
    std::array<char, 256> host{};
    cpu_set_t cores{};
  };
  Seat own;
  ::gethostname(own.host.data(), own.host.size() - 1);
  ::sched_getaffinity(0, sizeof(own.cores), &own.cores);
  const std::size_t memory = sb::default_memory();  // Before any rank has taken some.
  const std::vector<Seat> seats = all_gather(ranks, own);

  Launch launch{ranks};
  std::size_t here = 0;
  std::size_t rivals = 0;
  for (std::size_t rank = 0; rank < seats.size(); ++rank) {
    if (seats[rank].host != own.host) continue;
    if (std::cmp_equal(rank, ranks.rank())) launch.place = here;
    ++here;
    cpu_set_t common;
    CPU_AND(&common, &own.cores, &seats[rank].cores);
    rivals += CPU_COUNT(&common) != 0 ? 1U : 0U;
  }
  const std::size_t cores = sb::detail::usable_cores();
  const bool has_quota = std::cmp_not_equal(cores, CPU_COUNT(&own.cores));
  launch.cores = std::max<std::size_t>(cores / (has_quota ? here : rivals), 1);
  launch.memory = memory / here;
  return launch;
}

}  // namespace

bool is_launched_follower() {
  return launcher_number({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"}).value_or(0) != 0;
}

void run_launched(const std::function<void(const Launch&)>& command) {
  if (!is_launched()) {
    command(Launch());
    return;
  }
#ifdef SAGEBRUSH_HAS_MPI
  // It ends only once main() has reported, since a launcher that is stopping lets no end finish.
  static const sb::Mpi mpi;
  const Launch launch = share_machines(mpi.world());
  if (!launch.speaks() && std::freopen("/dev/null", "w", stdout) == nullptr)
    launch.ranks.abort("cannot open /dev/null");
  try {
    command(launch);
  } catch (const std::exception&) {
    if (launch.speaks()) throw;
  }
#else
  if (is_launched_follower()) return;
  throw UsageError(
      "an MPI launcher started this program, but it was built without MPI, so every rank would "
      "train alone; install libopenmpi-dev and build it again, or start it directly");
#endif
}

}  // namespace cli
