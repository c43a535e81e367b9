#pragma once

// Those of compute capability 8.0. On 7.5, a block may request only 64 KiB of shared memory.

namespace emulator::limits {

inline constexpr unsigned lanes = 32;
inline constexpr unsigned threads_per_block = 1024;
inline constexpr unsigned threads_in_z = 64;
inline constexpr unsigned blocks_in_x = 0x7FFFFFFF;
inline constexpr unsigned blocks_in_y_or_z = 65535;
inline constexpr unsigned shared_bytes = 48 * 1024;
inline constexpr unsigned shared_bytes_on_request = 163 * 1024;

}  // namespace emulator::limits
