#pragma once

// Ways to draw some of a list's items. Those that are constexpr also run in a GPU's kernels.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

struct Draw {
  RandomKey key;
  std::uint64_t count = 0;  ///< Without replacement, at most the list's length.
  bool replace = false;

  /// Of at most `most` out of `items`, where all ones stands for every item, once.
  static constexpr Draw of(RandomKey key, std::uint64_t most, std::uint64_t items, bool replace) {
    const bool repeats = replace && most != ~std::uint64_t{0} && items != 0;
    return {key, repeats ? most : std::min(most, items), repeats};
  }
};

/// Puts `value` in its place in a rising list, and returns the largest number, which is left over.
/// It has no branch to mispredict.
constexpr std::uint64_t sift(std::span<std::uint64_t> list, std::uint64_t value) {
  for (std::uint64_t& held : list) {
    const std::uint64_t old = held;
    held = old < value ? old : value;
    value = old < value ? value : old;
  }
  return value;
}

/// Fills `out` with distinct numbers of `[first, first + count)` in rising order, every subset
/// equally likely. `out` is shorter than `count`.
constexpr void choose_subset(RandomKey key, std::uint64_t first, std::uint64_t count,
                             std::span<std::uint64_t> out) {
  const std::uint64_t wanted = out.size();
  if (wanted / 8 <= count / wanted) {
    // Floyd's algorithm: one draw for each number, however large `count` is.
    for (std::uint64_t i = 0; i < wanted; ++i) {
      const std::uint64_t newest = count - wanted + i;
      const std::uint64_t draw = first + key.below(i, newest + 1);
      bool taken = false;
      for (std::uint64_t j = 0; j < i; ++j) taken |= out[j] == draw;
      out[i] = sift(out.first(i), taken ? first + newest : draw);
    }
    return;
  }
  // Floyd's search is quadratic, so a large share takes one pass instead (Knuth's Algorithm S).
  for (std::uint64_t i = 0, chosen = 0; chosen < wanted; ++i) {
    out[chosen] = first + i;
    chosen += static_cast<std::uint64_t>(key.below(i, count - i) < wanted - chosen);
  }
}

/// Fills `out` with numbers of `[first, first + count)`, each as likely as any other.
constexpr void draw_uniformly(const Draw& draw, std::uint64_t first, std::uint64_t count,
                              std::span<std::uint64_t> out) {
  if (draw.replace) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = first + draw.key.below(i, count);
  } else if (out.size() == count) {
    std::iota(out.begin(), out.end(), first);
  } else if (!out.empty()) {
    choose_subset(draw.key, first, count, out);
  }
}

/// Uniform in `[0, 1)`, finely enough to compare with the probability of one item in billions.
inline double fine_uniform(RandomKey key, std::uint64_t index) {
  return static_cast<double>(key.bits(index) >> 11U) * 0x1p-53;
}

/// The item that a fraction of the way through running totals falls in. The last total is positive.
inline std::size_t item_at(std::span<const double> totals, double fraction) {
  return static_cast<std::size_t>(
      std::upper_bound(totals.begin(), totals.end(), fraction * totals.back()) - totals.begin());
}

/// A value that a sum of independent terms, each from 0 to `largest`, passes less than once in
/// 10^13 times (Bernstein's inequality).
inline std::size_t sum_never_exceeded(double mean, std::size_t largest) {
  const auto term = static_cast<double>(largest);
  return static_cast<std::size_t>(std::ceil(mean + (8 * std::sqrt(mean * term)) + (22 * term)));
}

/// The c for which the probabilities `min(1, c * score)` add up to `count`. If no more than that
/// many scores are positive, it takes those to 1. `for_each_score(visit)` lists them, none
/// negative.
template <class ForEachScore>
double inclusion_factor(ForEachScore for_each_score, double count) {
  // Capping some at 1 raises the factor for the rest, which may cap more.
  double factor = 0;
  for (std::size_t capped_before = ~std::size_t{0};;) {
    std::size_t capped = 0;
    double rest = 0;
    for_each_score([&](double score) {
      if (score * factor >= 1) {
        ++capped;
      } else {
        rest += score;
      }
    });
    if (capped == capped_before || rest == 0) return factor;
    factor = std::max(factor, (count - static_cast<double>(capped)) / rest);
    capped_before = capped;
  }
}

/// Turns scores into those probabilities.
[[gnu::noinline]] inline void to_inclusion_probabilities(std::span<double> scores, double count) {
  const double factor = inclusion_factor(
      [&](auto visit) {
        for (const double score : scores) visit(score);
      },
      count);
  for (double& score : scores) score = std::min(1.0, score * factor);
}

// These two call `take(item, its expected count)` for each item drawn, and overwrite the scores.

template <class Take>
void draw_with_replacement(const Draw& draw, std::span<double> scores, Take take) {
  std::partial_sum(scores.begin(), scores.end(), scores.begin());
  for (std::uint64_t i = 0; i < draw.count && scores.back() > 0; ++i) {
    const std::size_t item = item_at(scores, fine_uniform(draw.key, i));
    const double score = scores[item] - (item == 0 ? 0 : scores[item - 1]);
    take(item, static_cast<double>(draw.count) * score / scores.back());
  }
}

/// Lays the probabilities end to end, and takes the items under a comb of unit spacing (Madow,
/// 1949). Unlike one draw after another, this gives inclusion probabilities that are known exactly.
template <class Take>
void draw_systematically(const Draw& draw, std::span<double> scores, Take take) {
  to_inclusion_probabilities(scores, static_cast<double>(draw.count));
  double to_next_tooth = fine_uniform(draw.key, 0);
  for (std::size_t item = 0; item < scores.size(); ++item) {
    to_next_tooth -= scores[item];
    if (to_next_tooth >= 0) continue;
    take(item, scores[item]);
    to_next_tooth += 1;
  }
}

}  // namespace sagebrush::detail
