#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#define CATCH_CONFIG_DISABLE_MATCHERS
#include <catch2/catch.hpp>
#endif

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <sagebrush/core/detail/function_ref.hpp>
#include <sagebrush/core/error.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sb = sagebrush;

namespace test {

/// The message of the sb::Error that `action` throws.
inline std::string error_of(sb::detail::FunctionRef<void()> action) {
  try {
    action();
  } catch (const sb::Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline const std::string nothing;

/// `message` itself if it lacks one of `parts`, so that a failure shows it. Otherwise nothing.
inline std::string lacking(const std::string& message,
                           std::initializer_list<std::string_view> parts) {
  const bool complete = std::all_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return message.find(part) != std::string::npos;
  });
  return complete ? "" : "got: " + message;
}

/// The largest difference, over the largest expected magnitude. Infinite if sizes or NaNs differ.
template <class A, class B>
double relative_error(const A& actual, const B& expected) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  if (std::size(actual) != std::size(expected)) return infinite;
  double error = 0;
  double scale = std::numeric_limits<double>::min();
  for (std::size_t i = 0; i < std::size(actual); ++i) {
    const auto a = static_cast<double>(actual[i]);
    const auto e = static_cast<double>(expected[i]);
    if (std::isnan(a) != std::isnan(e)) return infinite;
    if (std::isnan(e)) continue;
    error = std::max(error, std::abs(a - e));
    scale = std::max(scale, std::abs(e));
  }
  return error / scale;
}

template <class Range>
auto vector_of(const Range& range) {
  return std::vector(std::begin(range), std::end(range));
}

/// Whether counts fit equal odds, by a chi-square test that a fair source fails once in a million.
inline bool looks_uniform(const std::vector<double>& counts) {
  double mean = 0;
  for (const double count : counts) mean += count / static_cast<double>(counts.size());
  double statistic = 0;
  for (const double count : counts) statistic += (count - mean) * (count - mean) / mean;
  // The Wilson-Hilferty approximation of the quantile.
  const auto freedom = static_cast<double>(counts.size() - 1);
  const double spread = 2 / (9 * freedom);
  return statistic < freedom * std::pow(1 - spread + (4.75 * std::sqrt(spread)), 3);
}

}  // namespace test

/// Checks that `expression` throws an sb::Error whose message has each of the given parts.
#define CHECK_FAILS(expression, ...) \
  CHECK(test::lacking(test::error_of([&] { (void)(expression); }), {__VA_ARGS__}) == test::nothing)

/// Ends a test that cannot run here. CTest reports it as skipped.
#define SKIP_IF(condition, reason) \
  if (condition) {                 \
    std::puts("SKIPPED: " reason); \
    return;                        \
  }                                \
  static_assert(true)

/// Ends a test that cannot run under a sanitizer.
#ifdef SAGEBRUSH_SANITIZED
#define SKIP_IF_SANITIZED(reason) SKIP_IF(true, reason)
#else
#define SKIP_IF_SANITIZED(reason) static_assert(true)
#endif
