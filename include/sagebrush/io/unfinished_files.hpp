#pragma once

#include "sagebrush/io/detail/leftovers.hpp"

namespace sagebrush {

/// Removes the `.partial` files and folders that this process is writing, which destructors would
/// otherwise remove. It is for a signal handler that ends the process, and is safe to call there.
///
///     void on_signal(int signal) {
///       if (remove_unfinished_files(signal)) _exit(128 + signal);
///     }
///
/// If it returns true, the handler must end the process. It returns false while a file is being
/// created or renamed. The handler must then return, and `signal` is raised again afterwards.
[[nodiscard]] inline bool remove_unfinished_files(int signal) {
  return detail::Leftovers::remove_all(signal);
}

}  // namespace sagebrush
