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

}  // namespace test
