#pragma once

// Lets a program's signal handler remove the temporary files that destructors would have removed.

#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// Lists paths for remove_all(), for as long as it lives.
class Leftovers {
 public:
  /// A folder must come after its files.
  explicit Leftovers(std::vector<std::string> paths)
      : paths_(std::make_unique<const Paths>(std::move(paths))) {
    // If every slot is taken, the files wait for their next writer, as they do after SIGKILL.
    for (Slot& slot : slots()) {
      if (const Paths* empty = nullptr; slot.compare_exchange_strong(empty, paths_.get())) {
        slot_ = &slot;
        return;
      }
    }
  }
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;
  ~Leftovers() { withdraw(); }

  /// Call this before a path is renamed or removed, since its name may then become another
  /// writer's. If a handler on another thread has the paths, it waits for the process to end.
  void withdraw() {
    Slot* const slot = std::exchange(slot_, nullptr);
    const Paths* own = paths_.get();
    if (slot == nullptr || slot->compare_exchange_strong(own, nullptr)) return;
    for (;;) ::pause();
  }

  /// Safe in a signal handler, which must then end the process.
  static void remove_all() {
    for (Slot& slot : slots()) {
      const Paths* const paths = slot.exchange(nullptr);
      if (paths == nullptr) continue;
      for (const std::string& path : *paths) {
        if (::unlink(path.c_str()) != 0) ::rmdir(path.c_str());
      }
    }
  }

 private:
  using Paths = std::vector<std::string>;
  using Slot = std::atomic<const Paths*>;

  static std::array<Slot, 64>& slots() {
    static constinit std::array<Slot, 64> all{};
    return all;
  }

  std::unique_ptr<const Paths> paths_;
  Slot* slot_ = nullptr;
};

}  // namespace sagebrush::detail
