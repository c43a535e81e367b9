#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/collectives.hpp"

namespace sagebrush::detail {

/// Collective, and a barrier. Runs `step`, which is not. If it throws on any rank then this throws
/// on all, so that they stay in step: their own error, or else that of the first rank to have one.
inline void together(const Ranks& ranks, FunctionRef<void()> step) {
  struct Outcome {
    std::size_t length = 0;
    enum : std::uint8_t { done, failed, over_budget } kind = done;
  };
  Outcome own;
  std::exception_ptr thrown;
  std::string message;
  try {
    step();
  } catch (const std::exception& error) {
    thrown = std::current_exception();
    message = error.what();
    const bool over = dynamic_cast<const BudgetError*>(&error) != nullptr;
    own = {message.size(), over ? Outcome::over_budget : Outcome::failed};
  }
  const std::vector<Outcome> all = all_gather(ranks, own);
  const auto first = std::find_if(
      all.begin(), all.end(), [](const Outcome& outcome) { return outcome.kind != Outcome::done; });
  if (first == all.end()) return;
  const auto culprit = static_cast<int>(first - all.begin());
  message.resize(first->length);
  broadcast(ranks, std::span(message), culprit);
  if (thrown) std::rethrow_exception(thrown);
  if (first->kind == Outcome::over_budget) fail<BudgetError>("rank ", culprit, ": ", message);
  fail("rank ", culprit, ": ", message);
}

/// Collective. Whether every rank gave the same value.
inline bool agree(const Ranks& ranks, std::uint64_t value) {
  const std::vector<std::uint64_t> all = all_gather(ranks, value);
  return std::all_of(all.begin(), all.end(), [&](std::uint64_t other) { return other == value; });
}

}  // namespace sagebrush::detail
