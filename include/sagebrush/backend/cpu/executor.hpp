#pragma once

#include <algorithm>
#include <cstddef>

#include "sagebrush/backend/cpu/microkernels.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/thread_pool.hpp"

namespace sagebrush::detail::cpu {

/// Treats subnormal floats as zero while it lives. Weight decay drives unused weights into that
/// range, where x86 processors take a slow path for every operation.
class FlushSubnormals {
#ifdef __x86_64__
 public:
  FlushSubnormals() { __builtin_ia32_ldmxcsr(saved_ | flush_inputs_and_results); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  static constexpr unsigned flush_inputs_and_results = 0x8040;
  unsigned saved_ = __builtin_ia32_stmxcsr();
#endif
};

/// The threads, microkernels and scratch memory that the CPU kernels run on. Kernels cut work into
/// tasks by its shape alone, so the number of threads cannot change a result.
struct Executor {
  /// Elements that a memory-bound task should touch: enough to dwarf the cost of claiming it.
  static constexpr std::size_t grain = 1U << 15U;

  /// The same for work of `total` elements whose result does not depend on its tasks. Small work
  /// gets smaller tasks, so that the threads end together.
  static std::size_t grain_for(std::size_t total) {
    return std::clamp(total / 16, grain / 4, grain);
  }

  Executor(Budget& budget, std::size_t threads, const Microkernels& table)
      : micro(table), pool(threads), scratch(budget, "the kernels' scratch buffers") {}

  SAGEBRUSH_OUT_OF_LINE void for_tasks(std::size_t tasks, ThreadPool::Body body) {
    pool.run_in_shares(tasks, [body](std::size_t task, std::size_t thread) {
      [[maybe_unused]] const FlushSubnormals flush;
      body(task, thread);
    });
  }

  /// Covers `count` items, each of which touches `cost` elements, with ranges.
  SAGEBRUSH_OUT_OF_LINE void for_ranges(
      std::size_t count, std::size_t cost,
      FunctionRef<void(std::size_t first, std::size_t end)> body) {
    const std::size_t step = ceil_div(grain_for(count * cost), std::max<std::size_t>(cost, 1));
    for_tasks(ceil_div(count, step), [&](std::size_t task, std::size_t /*thread*/) {
      body(task * step, std::min(count, (task + 1) * step));
    });
  }

  const Microkernels& micro;
  ThreadPool pool;
  Arena scratch;
};

/// The base of the CPU backend's families of kernels, each of which derives from the one before.
class ExecutorOwner {
 public:
  ExecutorOwner(Budget& budget, std::size_t threads, const Microkernels& table)
      : executor_(budget, threads, table) {}

  friend Executor& executor_of(ExecutorOwner& owner) { return owner.executor_; }

 protected:
  Executor executor_;  // NOLINT(*-non-private-member-variables-in-classes)
};

}  // namespace sagebrush::detail::cpu
