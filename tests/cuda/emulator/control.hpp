#pragma once

// What a test may ask of the emulator. It links on a real card too, where mode() is `card`.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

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
  /// Kernels, memsets and copies from device to device, with those that cuBLAS and Thrust issue for
  /// one call.
  std::size_t launches = 0;
  /// Products with a matrix whose rows do not all start at a multiple of 16 bytes. cuBLAS has no
  /// fast kernels for those.
  std::size_t misaligned_products = 0;
  /// The bytes of device memory that each operation reads, plus those that it writes. A byte counts
  /// once however many threads read it. Only the race checker sees them.
  std::size_t device_traffic = 0;
  std::size_t bytes_to_device = 0;
  std::size_t bytes_to_host = 0;
  std::size_t bytes_prefetched = 0;

  static constexpr std::array members = {&Counts::host_waits,     &Counts::allocations,
                                         &Counts::launches,       &Counts::misaligned_products,
                                         &Counts::device_traffic, &Counts::bytes_to_device,
                                         &Counts::bytes_to_host,  &Counts::bytes_prefetched};
};

/// What the calling thread has done so far; a loader's workers count apart. All zero on a card.
Counts counts();
/// The same, plus what all threads that have ended did.
Counts all_counts();

/// What happened from `earlier` to `later`.
inline Counts operator-(Counts later, const Counts& earlier) {
  for (const auto member : Counts::members) later.*member -= earlier.*member;
  return later;
}

/// A kernel, a cuBLAS product, a memset or a copy from device to device, as a CUDA graph would have
/// to replay it.
struct Launch {
  std::string name;
  std::array<std::size_t, 7> grid{};   ///< Blocks, threads and shared bytes.
  std::vector<std::byte> arguments{};  ///< With the kernel's address. Their padding is zeros.
  Counts before{};                     ///< What its thread had done until then.

  bool operator==(const Launch& other) const {
    return name == other.name && grid == other.grid && arguments == other.arguments;
  }
};

/// Returns what the calling thread launches within `body`. On a card that is nothing.
std::vector<Launch> record_launches(const std::function<void()>& body);

struct Machine {
  bool driver = true;
  bool card = true;
  std::size_t device_memory = std::size_t{16} << 30U;  ///< Of each device.
  std::size_t pinnable_memory = std::size_t{16} << 30U;
  int devices = 2;  ///< Or 1.
  bool fused_products =
      true;  ///< Whether cuBLASLt finds a kernel with the epilogue that is asked for.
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
