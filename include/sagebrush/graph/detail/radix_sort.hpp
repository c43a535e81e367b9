#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/thread_pool.hpp"
#include "sagebrush/core/machine.hpp"

namespace sagebrush::detail {

/// Sorts 64-bit keys, by only the bits in which they differ. One pass by the highest of those cuts
/// the keys into buckets that fit the processor's cache, and each is finished from its lowest bits.
class RadixSort {
 public:
  using Keys = std::span<std::uint64_t>;

  static std::size_t threads_for(std::size_t keys) {
    return keys < (1U << 20U) ? 1 : std::min<std::size_t>(usable_cores(), 8);
  }

  /// A key's bucket, by the highest bits in which some keys differ.
  struct Buckets {
    Buckets(Keys keys, ThreadPool& pool) {
      constexpr std::size_t part = 1U << 18U;
      std::atomic<std::uint64_t> varying = 0;
      pool.run(ceil_div(keys.size(), part), [&](std::size_t i, std::size_t) {
        const Keys some = keys.subspan(i * part, std::min(part, keys.size() - (i * part)));
        varying |= varying_bits(some) | (some[0] ^ keys[0]);
      });
      const int bits = std::clamp(static_cast<int>(std::bit_width(keys.size())) - 14, 0, 12);
      shift = std::max(static_cast<int>(std::bit_width(varying.load())) - bits, 0) % 64;
      count = std::size_t{1} << bits;
    }
    std::size_t operator()(std::uint64_t key) const { return (key >> shift) & (count - 1); }

    int shift;
    std::size_t count;
  };

  /// Overwrites `keys`, and leaves the result in `out`, which is as long.
  static void sort(Keys keys, Keys out) {
    ThreadPool pool(threads_for(keys.size()));
    const Buckets bucket_of(keys, pool);
    const std::size_t buckets = bucket_of.count;

    // Each thread deals out a stretch of the keys, from places of its own in each bucket.
    const std::size_t stretches = pool.size();
    const auto stretch = [&](std::size_t i) {
      const std::size_t first = keys.size() * i / stretches;
      return keys.subspan(first, (keys.size() * (i + 1) / stretches) - first);
    };
    std::vector<std::size_t> places(stretches * buckets);
    pool.run(stretches, [&](std::size_t i, std::size_t) {
      std::size_t* const counts = &places[i * buckets];
      for (const std::uint64_t key : stretch(i)) ++counts[bucket_of(key)];
    });
    std::vector<std::size_t> starts(buckets + 1, keys.size());
    for (std::size_t bucket = 0, next = 0; bucket < buckets; ++bucket) {
      starts[bucket] = next;
      for (std::size_t i = 0; i < stretches; ++i)
        next += std::exchange(places[(i * buckets) + bucket], next);
    }
    pool.run(stretches, [&](std::size_t i, std::size_t) {
      std::size_t* const next = &places[i * buckets];
      for (const std::uint64_t key : stretch(i)) out[next[bucket_of(key)]++] = key;
    });

    // A thread reuses one stretch as its spare room, which so stays in its cache.
    const std::size_t share = keys.size() / stretches;
    const auto bucket = [&](std::size_t i) {
      return out.subspan(starts[i], starts[i + 1] - starts[i]);
    };
    pool.run(buckets, [&](std::size_t i, std::size_t thread) {
      if (bucket(i).size() <= share) finish(bucket(i), stretch(thread));
    });
    for (std::size_t i = 0; i < buckets; ++i) {
      if (bucket(i).size() > share) finish(bucket(i), keys);
    }
  }

  /// Sorts one bucket. `spare` is at least as long.
  static void finish(Keys keys, Keys spare) {
    if (keys.size() < 512 || keys.size() > std::numeric_limits<std::uint32_t>::max()) {
      std::sort(keys.begin(), keys.end());
      return;
    }
    std::uint64_t left = varying_bits(keys);
    if (left == 0) return;
    constexpr std::uint64_t mask = (1U << digit_bits) - 1;
    std::array<std::uint32_t, mask + 1> counts{};
    std::array<std::uint32_t, mask + 1> places{};
    int shift = std::countr_zero(left);
    for (const std::uint64_t key : keys) ++counts[(key >> shift) & mask];
    Keys from = keys;
    for (Keys to = spare.first(keys.size()); left != 0; std::swap(from, to)) {
      std::exclusive_scan(counts.begin(), counts.end(), places.begin(), 0U);
      left &= ~(mask << shift);
      if (left == 0) {
        for (const std::uint64_t key : from) to[places[(key >> shift) & mask]++] = key;
        continue;
      }
      // Each pass but the last counts the digits of the next.
      const int next = std::countr_zero(left);
      counts.fill(0);
      for (const std::uint64_t key : from) {
        to[places[(key >> shift) & mask]++] = key;
        ++counts[(key >> next) & mask];
      }
      shift = next;
    }
    if (from.data() != keys.data()) std::copy(from.begin(), from.end(), keys.begin());
  }

 private:
  static constexpr unsigned digit_bits = 12;

  static std::uint64_t varying_bits(Keys keys) {
    std::uint64_t varying = 0;
    for (const std::uint64_t key : keys) varying |= key ^ keys[0];
    return varying;
  }
};

}  // namespace sagebrush::detail
