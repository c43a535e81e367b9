#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/detail/radix_sort.hpp"

namespace sagebrush::detail {

/// Hands on keys in order, as RadixSort would leave them, but with no second array: fresh pages
/// cost as much as the sort. Each stretch of the keys is dealt into buckets where it lies. Then
/// waves of buckets are collected and finished, while one thread hands on the wave before.
class BucketSort {
 public:
  using Keys = RadixSort::Keys;
  using Visit = FunctionRef<void(Keys)>;

  /// Overwrites `keys`. Few keys, or very uneven buckets, still take a second array.
  static void drain(Keys keys, Visit visit) {
    if (keys.size() >= least_keys) {
      BucketSort sort(keys);
      sort.deal();
      if (sort.is_even()) {
        sort.drain(visit);
        return;
      }
    }
    const PageArray<std::uint64_t> sorted(keys.size());
    sorted.prefer_huge_pages();
    RadixSort::sort(keys, sorted.span());
    hand_on(sorted.span(), visit);
  }

 private:
  static constexpr std::size_t least_keys = 1U << 20U;

  explicit BucketSort(Keys keys)
      : keys_(keys),
        pool_(RadixSort::threads_for(keys.size())),
        bucket_of_(keys, pool_),
        length_(std::min<std::size_t>(keys.size() / 16, 1U << 19U)),
        stretches_(ceil_div(keys.size(), length_)),
        starts_(stretches_ * (bucket_of_.count + 1)),
        sizes_(bucket_of_.count),
        rooms_((pool_.size() + 2) * length_) {
    rooms_.prefer_huge_pages();
  }

  /// In pieces that stay in the cache.
  static void hand_on(Keys keys, Visit visit) {
    constexpr std::size_t piece = 1U << 11U;
    for (std::size_t first = 0; first < keys.size(); first += piece)
      visit(keys.subspan(first, std::min(piece, keys.size() - first)));
  }

  Keys stretch(std::size_t i) const {
    return keys_.subspan(i * length_, std::min(length_, keys_.size() - (i * length_)));
  }
  std::uint32_t* starts(std::size_t i) { return &starts_[i * (bucket_of_.count + 1)]; }

  /// One for each thread, and then two for the waves.
  Keys room(std::size_t i) const { return rooms_.span().subspan(i * length_, length_); }

  void deal() {
    pool_.run(stretches_, [this](std::size_t i, std::size_t thread) {
      const RadixSort::Buckets bucket_of = bucket_of_;
      const Keys keys = stretch(i);
      const Keys copy = room(thread).first(keys.size());
      // Filling a bucket moves its start to its end, which is where the next one starts.
      std::uint32_t* const next = starts(i) + 1;
      for (std::size_t k = 0; k < keys.size(); ++k) ++next[bucket_of(copy[k] = keys[k])];
      std::uint32_t total = 0;
      for (std::size_t b = 0; b < bucket_of.count; ++b) total += std::exchange(next[b], total);
      for (const std::uint64_t key : copy) keys[next[bucket_of(key)]++] = key;
    });
    for (std::size_t i = 0; i < stretches_; ++i) {
      for (std::size_t b = 0; b < sizes_.size(); ++b) sizes_[b] += starts(i)[b + 1] - starts(i)[b];
    }
  }

  bool is_even() const { return *std::max_element(sizes_.begin(), sizes_.end()) <= length_; }

  void finish(std::size_t bucket, Keys out, Keys spare) {
    auto to = out.begin();
    for (std::size_t i = 0; i < stretches_; ++i) {
      const std::uint32_t* const bounds = starts(i) + bucket;
      to = std::copy(stretch(i).begin() + bounds[0], stretch(i).begin() + bounds[1], to);
    }
    RadixSort::finish(out, spare);
  }

  void drain(Visit visit) {
    Keys ready;
    std::vector<Keys> outs;
    for (std::size_t first = 0, wave = 0; first < sizes_.size(); first += outs.size(), ++wave) {
      const Keys space = room(pool_.size() + (wave % 2));
      std::size_t used = 0;
      outs.clear();
      for (std::size_t b = first; b < sizes_.size() && used + sizes_[b] <= length_; ++b)
        outs.push_back(space.subspan(std::exchange(used, used + sizes_[b]), sizes_[b]));

      pool_.run_fallible(outs.size() + 1, [&](std::size_t task, std::size_t thread) {
        task == 0 ? hand_on(ready, visit) : finish(first + task - 1, outs[task - 1], room(thread));
      });
      ready = space.first(used);
    }
    hand_on(ready, visit);
  }

  Keys keys_;
  ThreadPool pool_;
  RadixSort::Buckets bucket_of_;
  std::size_t length_;  ///< Of a stretch, a wave and a room.
  std::size_t stretches_;
  std::vector<std::uint32_t> starts_;  ///< Of each bucket within each stretch.
  std::vector<std::size_t> sizes_;
  PageArray<std::uint64_t> rooms_;
};

}  // namespace sagebrush::detail
