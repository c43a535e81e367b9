#pragma once

// Lets a program's signal handler remove the temporary files that destructors would have removed.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// Asks a network file system's server, and not its client's cache. A signal handler may call it.
inline bool exists_now(const std::string& path) {
  struct statx status{};
  return ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_INO,
                 &status) == 0;
}

/// A draft's paths, listed for remove_all().
class Leftovers {
 public:
  /// Makes a change to the files and to the list one step for a handler. Holds do not nest.
  class Hold {
   public:
    Hold() {
      while (shared().held.exchange(true)) ::usleep(100);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      shared().held = false;
      if (const int signal = shared().put_off.exchange(0)) std::raise(signal);
    }
  };

  Leftovers() = default;
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;
  ~Leftovers() {
    if (!paths_.empty()) withdraw(Hold());
  }

  /// Call it once. A folder must come after its files. None is removed while `unless` exists.
  void list(const Hold&, std::vector<std::string> paths, std::string unless = {}) {
    paths_ = std::move(paths);
    unless_ = std::move(unless);
    next_ = std::exchange(shared().first, this);
  }

  /// For when the draft is renamed or removed, since its name may then become another writer's.
  void withdraw(const Hold&) {
    if (paths_.empty()) return;
    paths_.clear();
    Leftovers** link = &shared().first;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }

  /// Does the work of remove_unfinished_files(). It returns false if a Hold is in the way.
  static bool remove_all(int signal) {
    shared().put_off = signal;
    if (shared().held.exchange(true)) return false;
    for (const Leftovers* draft = shared().first; draft != nullptr; draft = draft->next_) {
      if (!draft->unless_.empty() && exists_now(draft->unless_)) continue;
      for (const std::string& path : draft->paths_) {
        if (::unlink(path.c_str()) != 0) ::rmdir(path.c_str());
      }
    }
    return true;
  }

 private:
  struct Shared {
    std::atomic<bool> held = false;
    std::atomic<int> put_off = 0;
    Leftovers* first = nullptr;
  };

  static Shared& shared() {
    static constinit Shared state;
    return state;
  }

  std::vector<std::string> paths_;
  std::string unless_;
  Leftovers* next_ = nullptr;
};

}  // namespace sagebrush::detail
