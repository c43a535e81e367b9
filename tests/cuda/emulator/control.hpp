#pragma once

// What a test may ask of the emulator. It links on a real card too, where mode() is `card`.

#include <cstddef>
#include <cstdint>

namespace emulator {

/// The two modes take opposite legal schedules, so a result that depends on one shows up.
enum class Mode : std::uint8_t {
  card,     ///< No emulator.
  address,  ///< ASan and UBSan. Work runs as late as is legal, and threads first to last.
  race,     ///< The race checker. Work runs at once, and blocks and threads last to first.
};

Mode mode();

struct Counts {
  /// Calls that NVIDIA allows to block until the device catches up: synchronising, freeing, copying
  /// to or from pageable memory, and Thrust's returning a result.
  std::size_t host_waits = 0;
  std::size_t allocations = 0;
  std::size_t launches = 0;  ///< Kernels, products and calls of Thrust.
  std::size_t bytes_to_device = 0;
  std::size_t bytes_to_host = 0;
  std::size_t bytes_prefetched = 0;
};

/// What the calling thread has done so far; a loader's workers count apart. All zero on a card.
Counts counts();

struct Machine {
  bool driver = true;
  bool card = true;
  std::size_t device_memory = std::size_t{16} << 30U;  ///< Of each device.
  std::size_t pinnable_memory = std::size_t{16} << 30U;
  int devices = 2;          ///< Or 1.
  bool peer_access = true;  ///< Whether a device may be let into the other's memory.
  int architecture = 80;    ///< The compute capability that they report: 75 for 7.5.
};

/// Emulates `wanted` for as long as this lives. On a card it does nothing.
class Pretend {
 public:
  explicit Pretend(const Machine& wanted) : before_(exchange(wanted)) {}
  Pretend(const Pretend&) = delete;
  Pretend& operator=(const Pretend&) = delete;
  ~Pretend() { exchange(before_); }

 private:
  static Machine exchange(const Machine& wanted);

  Machine before_;
};

}  // namespace emulator
