#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"

namespace test {

struct Ran {
  int status;
  std::string out;
  std::string err;

  /// Every line must be JSON.
  nlohmann::json last_json() const {
    nlohmann::json last;
    std::istringstream lines(out);
    for (std::string line; std::getline(lines, line);) last = nlohmann::json::parse(line);
    return last;
  }
};

/// Runs the program in `folder`. `arguments` go through the shell, and may redirect again.
inline Ran run_program(const TempDir& folder, const std::string& arguments,
                       const std::string& first = "true", const std::string& launcher = "") {
  const TempDir logs;
  const std::string command =
      sb::detail::text(first, " && cd '", folder.path(), "' && ", launcher, " '", program_path,
                       "' >'", logs / "out", "' 2>'", logs / "err", "' ", arguments);
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor): as a user would run it
  const int status = std::system(command.c_str());
  return {WEXITSTATUS(status), read_file(logs / "out"), read_file(logs / "err")};
}

/// The variables let Open MPI run in a container, and on fewer cores than ranks.
inline Ran run_on_ranks(const TempDir& folder, int ranks, const std::string& arguments) {
  return run_program(folder, arguments,
                     "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
                     "OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 "
                     "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "
                     "OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_pml=ob1 "
                     "ASAN_OPTIONS=detect_leaks=0",
                     "timeout 120 mpirun -n " + std::to_string(ranks));
}

inline bool can_launch() {
  static const bool can = [] {
    if (*program_path == '\0') return false;
    const Ran ran = run_on_ranks(TempDir(), 2, "train --help");
    return ran.status != 127 && ran.err.find("built without MPI") == std::string::npos;
  }();
  return can;
}

}  // namespace test
