#pragma once

// Reading a map past the end of its file, or from a disk that fails, raises SIGBUS. This handler
// turns that into an error for the library's own maps, and passes every other SIGBUS on.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <utility>

namespace sagebrush::detail {

/// Catches the faults in one read-only map, for as long as it lives.
///
/// A fault replaces the map with zeros, so that the kernel that was reading it can finish. Whoever
/// owns the map must ask has_faulted() before a result is used.
class FaultGuard {
 public:
  /// `message` goes to standard error if a fault cannot be reported in any other way.
  FaultGuard(std::span<std::byte> map, std::string message)
      : message_(std::move(message)), slot_(take_slot()) {
    [[maybe_unused]] static const bool installed = install();
    slot_.faulted = false;
    slot_.fatal = false;
    slot_.message = &message_;
    slot_.size = map.size();
    slot_.start = map.data();
  }
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;
  ~FaultGuard() {
    if (slot_.faulted && !reported_) print(message_);
    slot_.start = nullptr;
    slot_.taken = false;
  }

  bool has_faulted() const { return slot_.faulted; }

  /// Says that the owner has thrown an error for the fault.
  void mark_reported() const { reported_ = true; }

  /// For a map that is read by code which will not ask. Zeros would pass for data there, so a fault
  /// prints the message and remains a SIGBUS.
  void make_faults_fatal() const {
    if (!slot_.fatal) slot_.fatal = true;
  }

 private:
  /// The handler can take no lock, so slots form a list that only grows, and are reused.
  struct Slot {
    std::atomic<bool> taken = true;
    std::atomic<std::byte*> start = nullptr;
    std::atomic<std::size_t> size = 0;
    std::atomic<const std::string*> message = nullptr;
    std::atomic<bool> faulted = false;
    std::atomic<bool> fatal = false;
    Slot* next = nullptr;
  };

  static Slot& take_slot() {
    for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
      if (!slot->taken && !slot->taken.exchange(true)) return *slot;
    }
    auto* const slot = new Slot;
    slot->next = slots;
    while (!slots.compare_exchange_weak(slot->next, slot)) {
    }
    return *slot;
  }

  static Slot* slot_with(const void* address) {
    for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
      const std::byte* const start = slot->start;
      const std::size_t offset =
          reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
      // The second look at `start` shows that the size was not that of the slot's next map.
      if (start != nullptr && offset < slot->size && slot->start == start) return slot;
    }
    return nullptr;
  }

  static bool install() {
    struct sigaction action{};
    action.sa_sigaction = &on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    return ::sigaction(SIGBUS, nullptr, &previous) == 0 &&
           ::sigaction(SIGBUS, &action, nullptr) == 0;
  }

  static void on_signal(int signal, siginfo_t* info, void* context) {
    const int saved_errno = errno;
    Slot* const slot = info->si_code == BUS_ADRERR ? slot_with(info->si_addr) : nullptr;
    if (slot == nullptr || !recover(*slot)) pass_on(signal, info, context);
    errno = saved_errno;
  }

  static bool recover(Slot& slot) {
    slot.faulted = true;
    if (!slot.fatal && ::mmap(slot.start, slot.size, PROT_READ,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return true;
    }
    print(*slot.message);
    return false;
  }

  /// Does what would have happened without this handler.
  static void pass_on(int signal, siginfo_t* info, void* context) {
    const bool was_sent = info->si_code <= 0;
    if (previous.sa_handler == SIG_IGN && was_sent) return;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
      std::signal(signal, SIG_DFL);
      std::raise(signal);
      return;
    }
    if ((static_cast<unsigned>(previous.sa_flags) & SA_RESETHAND) != 0)
      std::signal(signal, SIG_DFL);
    if ((previous.sa_flags & SA_SIGINFO) != 0) {
      previous.sa_sigaction(signal, info, context);
    } else {
      previous.sa_handler(signal);
    }
  }

  static void print(const std::string& line) {
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
  }

  static inline std::atomic<Slot*> slots = nullptr;
  static inline struct sigaction previous{};

  std::string message_;
  Slot& slot_;
  mutable std::atomic<bool> reported_ = false;
};

}  // namespace sagebrush::detail
