#pragma once

#include <cstddef>
#include <functional>
#include <sagebrush/dist/communicator.hpp>

namespace cli {

/// This process's part in a job that a launcher such as mpirun may have started.
struct Launch {
  sagebrush::Ranks ranks{};
  std::size_t place = 0;   ///< Among its machine's ranks.
  std::size_t cores = 0;   ///< Its share of the machine's. 0: all of them.
  std::size_t memory = 0;  ///< Its share of the default budget. 0: all of it.

  bool speaks() const { return ranks.rank() == 0; }
};

/// Whether a launcher has started several of this process, and this is not the first.
bool is_launched_follower();

/// Runs `command`, under MPI if a launcher has started several of this process. What it throws, it
/// must throw on rank 0 too: only that rank prints, and only that rank's exception is passed on.
void run_launched(const std::function<void(const Launch&)>& command);

}  // namespace cli
