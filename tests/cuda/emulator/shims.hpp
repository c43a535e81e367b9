#pragma once

// Included before each .cu file, so that g++ compiles its kernels as host functions. An intrinsic
// that is missing here fails to compile, and a runtime call that is not modelled fails to link.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)

#define __shared__ static  // Blocks run one at a time.
#define __launch_bounds__(...)
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP

#include <cuda_runtime.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/thrust.hpp"

static constexpr const uint3& threadIdx = emulator::position.thread;
static constexpr const uint3& blockIdx = emulator::position.block;
static constexpr const dim3& blockDim = emulator::position.threads;
static constexpr const dim3& gridDim = emulator::position.blocks;
inline constexpr int warpSize = 32;

namespace emulator {

template <class T>
std::uint64_t bits_of(T value) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

/// `source` counts from the start of the caller's group of `width` lanes. A lane that has no source
/// keeps its own value.
template <class T>
T shuffle(unsigned mask, T value, int width, long source, bool exists) {
  if (width > warpSize || !std::has_single_bit(static_cast<unsigned>(width))) {
    trap("a shuffle's width is not a power of two up to 32");
  }
  const long group = position.lane & static_cast<unsigned>(-width);
  const unsigned lane = exists ? static_cast<unsigned>(group + source) : position.lane;
  const std::uint64_t bits = sync_lanes(Collective::shuffle, mask, bits_of(value), lane);
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

inline long lane_in(int width) { return position.lane & static_cast<unsigned>(width - 1); }

template <class T, class Update>
T update(T* address, const Update& updated) {
  set_atomic(true);
  const T before = *address;
  *address = updated(before);
  set_atomic(false);
  return before;
}

}  // namespace emulator

// Barriers and votes.

inline void __syncthreads(int line = __builtin_LINE()) { emulator::sync_block(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::sync_block(line, vote != 0).yes;
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return static_cast<int>(emulator::sync_block(line, vote != 0).yes != 0);
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return static_cast<int>(emulator::sync_block(line, vote != 0).no == 0);
}
inline void __syncwarp(unsigned mask = ~0U) { sync_lanes(emulator::Collective::sync, mask); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return static_cast<unsigned>(sync_lanes(emulator::Collective::ballot, mask, vote != 0 ? 1 : 0));
}
inline int __any_sync(unsigned mask, int vote) {
  return static_cast<int>(__ballot_sync(mask, vote) != 0);
}
inline int __all_sync(unsigned mask, int vote) {
  return static_cast<int>(__ballot_sync(mask, static_cast<int>(vote == 0)) == 0);
}
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return static_cast<unsigned>(
      sync_lanes(emulator::Collective::match, mask, emulator::bits_of(value)));
}
[[noreturn]] inline void __trap() { emulator::trap("it trapped"); }

// Shuffles.

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, value, width, source & (width - 1), true);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const long source = emulator::lane_in(width) - delta;
  return emulator::shuffle(mask, value, width, source, source >= 0);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const long source = emulator::lane_in(width) + delta;
  return emulator::shuffle(mask, value, width, source, source < width);
}
/// It may read from an earlier group, but not from a later one.
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const long lane = emulator::position.lane;
  const long source = (lane ^ (flip & (warpSize - 1))) - lane + emulator::lane_in(width);
  return emulator::shuffle(mask, value, width, source, source < width);
}

// Atomics.

#define EMULATOR_ATOMIC(name, result)                                                            \
  template <class T>                                                                             \
  T name(T* address, std::type_identity_t<T> value) {                                            \
    return emulator::update(address, [value]([[maybe_unused]] T old) -> T { return (result); }); \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
EMULATOR_ATOMIC(atomicAnd, (old & value))
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicExch, value)
#undef EMULATOR_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return emulator::update(address, [=](T old) { return old == expected ? value : old; });
}

// Loads and stores with cache hints.

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, std::type_identity_t<T> value) {
  *address = value;
}

// Arithmetic. The fast functions are exact here.

using std::isfinite;
using std::isinf;
using std::isnan;

template <class T>
  requires std::is_arithmetic_v<T>
T min(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmin(a, b);
  return b < a ? b : a;
}
template <class T>
  requires std::is_arithmetic_v<T>
T max(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmax(a, b);
  return b > a ? b : a;
}

#define __expf expf  // glibc declares these two names for itself.
#define __logf logf
#define rsqrtf(x) (1 / sqrtf(x))  // And newer ones this.
inline float __fdividef(float a, float b) { return a / b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>((std::uint64_t{a} * b) >> 32U);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>((__uint128_t{a} * b) >> 64U);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
