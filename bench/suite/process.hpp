#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sagebrush/core/error.hpp>
#include <string>
#include <system_error>
#include <vector>

namespace bench {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Words lines_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) sagebrush::detail::fail(path, ": cannot read it");
  Words lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// Runs a command with no shell, and returns the lines that it printed, which pass through files
/// in `scratch`. If it fails, throws with the command and its errors.
inline Words run(Words command, const std::filesystem::path& scratch) {
  const std::filesystem::path out = scratch / "stdout";
  const std::filesystem::path errors = scratch / "stderr";
  std::vector<char*> arguments;
  std::string shown;
  for (std::string& word : command) {
    arguments.push_back(word.data());
    shown += word + ' ';
  }
  arguments.push_back(nullptr);

  constexpr int replace = O_WRONLY | O_CREAT | O_TRUNC;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out.c_str(), replace, 0644);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), replace, 0644);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);

  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return lines_of(out);
  shown += "failed";
  for (const std::string& line : lines_of(errors)) shown += '\n' + line;
  sagebrush::detail::fail(shown);
}

}  // namespace bench
