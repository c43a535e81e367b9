#pragma once

// Thrust's algorithms run on the host here. This policy charges them what CUB takes on a card.

#include <thrust/memory.h>
#include <thrust/pair.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/system/cpp/execution_policy.h>

#include <cstddef>

#include "cuda/emulator/kernel.hpp"

namespace emulator {

template <class Allocator>
struct ThrustPolicy : thrust::cpp::execution_policy<ThrustPolicy<Allocator>> {
  explicit ThrustPolicy(Allocator& scratch) : allocator(&scratch) {}

  Allocator* allocator;
};

template <class T, class Allocator>
auto get_temporary_buffer(ThrustPolicy<Allocator>& policy, std::ptrdiff_t count) {
  char* const room = policy.allocator->allocate(static_cast<std::size_t>(count) * sizeof(T));
  return thrust::make_pair(thrust::pointer<T, ThrustPolicy<Allocator>>(reinterpret_cast<T*>(room)),
                           count);
}
template <class Allocator, class Pointer>
void return_temporary_buffer(ThrustPolicy<Allocator>& /*policy*/, Pointer /*room*/,
                             std::ptrdiff_t /*count*/) {}

/// A radix sort has a histogram and its scan, and then a pass for each byte of the key. Each of
/// those kernels follows a memset. CUB sorts a few thousand keys with fewer.
template <class Allocator, class Key, class Value>
void stable_sort_by_key(ThrustPolicy<Allocator>& policy, Key* first, Key* last, Value* values) {
  count_more_launches((2 * (2 + sizeof(Key))) - 1);
  policy.allocator->allocate(static_cast<std::size_t>(last - first) *
                             (sizeof(Key) + sizeof(Value)));
  thrust::stable_sort_by_key(thrust::cpp::par, first, last, values);
}

/// One kernel clears the tiles' states, and one scans.
template <class Allocator, class Count, class Add>
Count* inclusive_scan(ThrustPolicy<Allocator>& policy, Count* first, Count* last, Count* out,
                      Add add) {
  count_more_launches(1);
  policy.allocator->allocate(1024 + (static_cast<std::size_t>(last - first) / 64));
  return thrust::inclusive_scan(thrust::cpp::par, first, last, out, add);
}

}  // namespace emulator
