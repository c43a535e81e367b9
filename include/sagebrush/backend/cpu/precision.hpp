#pragma once

// Activations may be halves, but arithmetic is in float. Drivers convert a run of elements at a
// time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>

#include "sagebrush/backend/cpu/dispatch.hpp"
#include "sagebrush/backend/cpu/microkernels.hpp"

namespace sagebrush::detail::cpu {

/// The types that the CPU backend keeps activations in.
template <class T>
concept Storage = is_one_of<T, float, bf16, fp16>;

template <class T>
inline constexpr bool is_float = std::is_same_v<T, float>;

/// Floats that drivers convert at a time: several such stretches fit in an L1 cache.
inline constexpr std::size_t stretch_size = 1024;

/// An array that, unlike one of halves, is not cleared when it is made.
template <class T, std::size_t Size = stretch_size>
class Uninitialised {
 public:
  Uninitialised() {}  // NOLINT(*-member-init,*-use-equals-default)
  T* data() { return reinterpret_cast<T*>(bytes_.data()); }

 private:
  alignas(64) std::array<std::byte, Size * sizeof(T)> bytes_;
};

/// Room to widen `Size` Ts in. Floats need none.
template <class T, std::size_t Size = stretch_size>
using Room = Uninitialised<float, is_float<T> ? 1 : Size>;

/// `count` values as floats: where they lie if they are floats, and otherwise in `room`.
template <class T>
// NOLINTNEXTLINE(readability-non-const-parameter): halves are written to it
const float* widen(const Microkernels& micro, const T* from, std::size_t count, float* room) {
  if constexpr (is_float<T>) {
    return from;
  } else {
    half_kernels<T>(micro).widen({.from = from, .to = room, .columns = count});
    return room;
  }
}

/// Writes or adds `count` floats to `to`, rounding once.
template <class T>
void narrow(const Microkernels& micro, const float* from, std::size_t count, T* to,
            bool accumulate = false) {
  if constexpr (is_float<T>) {
    micro.scale({from, to, count, accumulate}, 1);
  } else {
    half_kernels<T>(micro).narrow({.from = from, .to = to, .columns = count}, accumulate);
  }
}

/// Runs an elementwise microkernel from `x` to `out`: `body(run, its offset)`.
template <class From, class To, class Body>
void in_floats(const Microkernels& micro, const From* x, To* out, std::size_t length,
               bool accumulate, Body body) {
  if constexpr (is_float<From> && is_float<To>) {
    body(ElementRun{x, out, length, accumulate}, 0);
  } else {
    Uninitialised<float> room;
    for (std::size_t at = 0; at < length; at += stretch_size) {
      const std::size_t count = std::min(stretch_size, length - at);
      const float* const in = widen(micro, x + at, count, room.data());
      if constexpr (is_float<To>) {
        body(ElementRun{in, out + at, count, accumulate}, at);
      } else {
        body(ElementRun{in, room.data(), count, false}, at);
        narrow(micro, room.data(), count, out + at, accumulate);
      }
    }
  }
}

/// Lets `body(floats)` add many terms to a run of `out`, which is then rounded once.
template <class T, class Body>
void sum_into(const Microkernels& micro, T* out, std::size_t length, bool accumulate, Body body) {
  if constexpr (is_float<T>) {
    if (!accumulate) std::fill_n(out, length, 0.0F);
    body(out);
  } else {
    Room<T> room;
    std::fill_n(room.data(), length, 0.0F);
    body(room.data());
    narrow(micro, room.data(), length, out, accumulate);
  }
}

}  // namespace sagebrush::detail::cpu
