#pragma once

#include <concepts>

#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/dist/detail/together.hpp"

namespace sagebrush {

/// Runs `step` on every rank, and throws on all of them if it throws on any, so that no rank is
/// left waiting for one that has failed.
///
///     run_together(ranks, [&] { dataset = Dataset::open(folder); });
///
/// Every rank must call this, and it is a barrier. `step` itself must make no collective call. A
/// rank throws its own error, or else that of the first rank that had one.
void run_together(const Ranks& ranks, std::invocable auto&& step) {
  detail::together(ranks, [&] { step(); });
}

}  // namespace sagebrush
