#pragma once

// Loops over four floats at a time, for runs too short to repay a microkernel's call. At -O2, GCC
// vectorises no loop whose length it does not know.

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sagebrush::detail::cpu {

using Quad [[gnu::vector_size(16)]] = float;
using QuadWords [[gnu::vector_size(16)]] = std::uint32_t;

/// The same place in several arrays: four elements of each, or one.
template <class Floats, class Words>
struct ArrayPlace {
  std::size_t index;

  Floats get(const float* array) const { return load<Floats>(array); }
  Words get(const std::uint32_t* array) const { return load<Words>(array); }
  void put(float* array, Floats value) const { std::memcpy(array + index, &value, sizeof(value)); }
  void put(std::uint32_t* array, Words value) const {
    std::memcpy(array + index, &value, sizeof(value));
  }

 private:
  template <class V, class T>
  V load(const T* array) const {
    V value;
    std::memcpy(&value, array + index, sizeof(value));
    return value;
  }
};

/// Calls `body(place)` for each four of `count` elements, and then for each that is left.
template <class Body>
[[gnu::always_inline]] inline void for_each_quad(std::size_t count, Body body) {
  std::size_t i = 0;
  for (; i + 4 <= count; i += 4) body(ArrayPlace<Quad, QuadWords>{i});
  for (; i < count; ++i) body(ArrayPlace<float, std::uint32_t>{i});
}

/// The sum of `term(place)` over `count` elements.
template <class Term>
[[gnu::always_inline]] inline float sum_quads(std::size_t count, Term term) {
  Quad sums{};
  std::size_t i = 0;
  for (; i + 4 <= count; i += 4) sums += term(ArrayPlace<Quad, QuadWords>{i});
  float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (; i < count; ++i) sum += term(ArrayPlace<float, std::uint32_t>{i});
  return sum;
}

}  // namespace sagebrush::detail::cpu
