#pragma once

// What a launcher such as mpirun has told this process, through its environment. It needs no MPI.

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/core/error.hpp"

namespace sagebrush {
namespace detail {

inline std::optional<long> environment_number(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): it is read before any thread starts
  const char* const value = std::getenv(name);
  return value != nullptr ? std::optional(std::strtol(value, nullptr, 10)) : std::nullopt;
}

}  // namespace detail

/// A launcher that has started several of this program.
struct Launcher {
  const char* name;
  const char* variable;  ///< The environment variable that shows it.
  long processes;        ///< 0 if it does not say.
  long rank;             ///< This process's, if the launcher speaks to an MPI. Otherwise 0.

  /// The message for a process that cannot reach the others, because of `cause`.
  std::string refusal(std::string_view cause, std::string_view cure) const {
    return detail::text(name, " started ", processes != 0 ? std::to_string(processes) : "several",
                        " processes, but ", cause, ", so each would train alone; ", cure,
                        ". For separate runs, unset ", variable);
  }
};

/// Finds the launcher that started this process beside others. It returns nothing for a process
/// that runs on its own, also within a Slurm allocation. Call it before any thread starts.
///
/// An MPI's launcher inside a Slurm job passes Slurm's variables on, so its own come first.
inline std::optional<Launcher> find_launcher() {
  using detail::environment_number;
  const auto several = [](const char* name, const char* size, const char* rank) {
    const Launcher launcher{name, size, environment_number(size).value_or(0),
                            environment_number(rank).value_or(0)};
    return launcher.processes > 1 ? std::optional(launcher) : std::nullopt;
  };
  if (environment_number("OMPI_COMM_WORLD_SIZE"))
    return several("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK");
  if (environment_number("PMI_SIZE"))
    return several("a PMI launcher (MPICH's, Intel MPI's or srun)", "PMI_SIZE", "PMI_RANK");
  if (environment_number("MV2_COMM_WORLD_SIZE"))
    return several("MVAPICH's launcher", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK");

  const std::optional<long> pmix_rank = environment_number("PMIX_RANK");
  // Only srun sets this. A batch script has SLURM_NTASKS, and is still one process.
  if (environment_number("SLURM_STEP_NUM_TASKS")) {
    // `srun --pty bash` leaves one shell, in task 0, however many tasks it asked for.
    const bool is_shell = !pmix_rank && environment_number("SLURM_PTY_PORT") &&
                          environment_number("SLURM_PROCID").value_or(0) == 0;
    return is_shell ? std::nullopt : several("srun", "SLURM_STEP_NUM_TASKS", "PMIX_RANK");
  }
  if (pmix_rank) return Launcher{"a PMIx launcher", "PMIX_RANK", 0, *pmix_rank};
  return std::nullopt;
}

}  // namespace sagebrush
