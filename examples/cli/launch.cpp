#include "launch.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <optional>
#include <sagebrush/core/machine.hpp>
#include <sagebrush/dist/collectives.hpp>
#include <sagebrush/dist/launcher.hpp>
#include <utility>
#include <vector>

#include "flags.hpp"

#ifdef SAGEBRUSH_HAS_MPI
#include <sagebrush/dist/mpi.hpp>
#endif

namespace sb = sagebrush;

namespace cli {
namespace {

/// Divides each machine's cores and memory among its ranks, all of which must call this. A rank
/// that is bound to some cores shares them only with the ranks that are bound to the same ones.
[[maybe_unused]] Launch share_machines(const sb::Ranks& ranks) {
  struct Placement {
    std::array<char, 256> host{};
    cpu_set_t cores{};
  };
  Placement own;
  ::gethostname(own.host.data(), own.host.size() - 1);
  ::sched_getaffinity(0, sizeof(own.cores), &own.cores);
  const std::size_t memory = sb::default_memory();  // Before any rank has taken some.
  const std::vector<Placement> placements = all_gather(ranks, own);

  Launch launch{ranks};
  std::size_t on_machine = 0;
  std::size_t sharing_cores = 0;
  for (std::size_t rank = 0; rank < placements.size(); ++rank) {
    if (placements[rank].host != own.host) continue;
    if (std::cmp_equal(rank, ranks.rank())) launch.place = on_machine;
    ++on_machine;
    cpu_set_t common;
    CPU_AND(&common, &own.cores, &placements[rank].cores);
    sharing_cores += CPU_COUNT(&common) != 0 ? 1U : 0U;
  }
  const std::size_t cores = sb::usable_cores();
  const bool has_quota = std::cmp_not_equal(cores, CPU_COUNT(&own.cores));
  launch.cores = std::max<std::size_t>(cores / (has_quota ? on_machine : sharing_cores), 1);
  launch.memory = memory / on_machine;
  return launch;
}

}  // namespace

bool is_launched_follower() {
  const std::optional<sb::Launcher> launcher = sb::find_launcher();
  return launcher && launcher->rank != 0;
}

void run_launched(const std::function<void(const Launch&)>& command) {
  const std::optional<sb::Launcher> launcher = sb::find_launcher();
  if (!launcher) {
    command(Launch());
    return;
  }
#ifdef SAGEBRUSH_HAS_MPI
  // MPI is finalised only after main() has printed any error, because finalising never returns
  // once the launcher has begun to stop the job.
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
  throw UsageError(launcher->refusal(
      "this program was built without MPI",
      "install an MPI, such as libopenmpi-dev, and build it again, or start one process"));
#endif
}

}  // namespace cli
