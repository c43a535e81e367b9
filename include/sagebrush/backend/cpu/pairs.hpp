#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/core/detail/prefetch.hpp"

namespace sagebrush::detail::cpu {

/// In sums of a fixed number, which every instruction set can keep in vectors.
inline float dot(const float* a, const float* b, std::size_t length) {
  std::array<float, 8> sums{};
  std::size_t i = 0;
  for (; i + sums.size() <= length; i += sums.size()) {
    SAGEBRUSH_UNROLL
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += a[i + j] * b[i + j];
  }
  float total = std::accumulate(sums.begin(), sums.end(), 0.0F);
  for (; i < length; ++i) total += a[i] * b[i];
  return total;
}

template <class T>
void pair_scores(Executor& executor, Rows<const T> x, const kernel::Pairs& pairs, float* scores) {
  constexpr std::size_t lookahead = 4;
  executor.for_ranges(pairs.left.size(), 2 * x.width, [&](std::size_t first, std::size_t end) {
    Room<T> left;
    Room<T> right;
    for (std::size_t p = first; p < end; ++p) {
      for (const auto side : {pairs.left, pairs.right}) {
        const T* const row = x[side[std::min(p + lookahead, end - 1)]].data();
        prefetch_row(reinterpret_cast<const std::byte*>(row), x.width * sizeof(T));
      }
      scores[p] = 0;
      for (std::size_t at = 0; at < x.width; at += stretch_size) {
        const std::size_t length = std::min(stretch_size, x.width - at);
        scores[p] +=
            dot(widen(executor.micro, &x[pairs.left[p]][at], length, left.data()),
                widen(executor.micro, &x[pairs.right[p]][at], length, right.data()), length);
      }
    }
  });
}

/// A stable counting sort of the pairs by each of their two rows.
inline void list_partners(const kernel::Pairs& pairs, const float* weights,
                          const kernel::Reversed& out) {
  std::fill(out.offsets.begin(), out.offsets.end(), 0);
  for (const NodeId row : pairs.left) ++out.offsets[row];
  for (const NodeId row : pairs.right) ++out.offsets[row];
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  const auto add = [&](NodeId row, NodeId partner, float weight) {
    const EdgeId place = --out.offsets[row];
    out.sources[place] = partner;
    out.weights[place] = weight;
  };
  for (std::size_t p = pairs.left.size(); p-- > 0;) {
    add(pairs.right[p], pairs.left[p], weights[p]);
    add(pairs.left[p], pairs.right[p], weights[p]);
  }
}

}  // namespace sagebrush::detail::cpu
