#pragma once

#include <cstddef>
#include <functional>
#include <sagebrush/dist/communicator.hpp>

namespace cli {

/// This process's part in a job that a launcher such as mpirun may have started.
struct Launch {
  sagebrush::Ranks ranks{};
  std::size_t place = 0;   ///< Its index among the ranks on its machine.
  std::size_t cores = 0;   ///< Its share of the machine's cores, or 0 for all.
  std::size_t memory = 0;  ///< Its share of the default budget, or 0 for all.

  /// Whether this is the one rank that prints.
  bool speaks() const { return ranks.rank() == 0; }
};

/// Whether a launcher has started several of this process, and this is not the first.
bool is_launched_follower();

/// Runs `command`, under MPI if a launcher has started several of this process. What it throws, it
/// must throw on rank 0 too: only that rank prints, and only that rank's exception is passed on.
void run_launched(const std::function<void(const Launch&)>& command);

}  // namespace cli
