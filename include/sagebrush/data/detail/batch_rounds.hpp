#pragma once

#include <cstddef>
#include <cstdint>

#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/loader.hpp"

namespace sagebrush::detail {

/// A run of one epoch's batches.
struct BatchRange {
  std::uint64_t epoch = 0;
  std::size_t first = 0;
  std::size_t end = SIZE_MAX;
};

/// Calls `run` on each part of each batch, again and again until it has returned for all of them;
/// see BatchSums. Then it calls `after` with the batch's index, and stops if that returns false.
inline void run_in_rounds(Loader& loader, BatchRange range, BatchSums& sums,
                          FunctionRef<void(const Batch&)> run,
                          FunctionRef<bool(std::size_t)> after) {
  const auto try_part = [&](Batch part) {
    part.sums = &sums;
    try {
      run(part);
      sums.finish_part();
    } catch (const SumIsPending&) {  // NOLINT(bugprone-empty-catch): the next round has it again
    }
  };
  // The loader starts again for each further round, and then once more for the batches that follow.
  for (bool repeats = false, goes_on = true; goes_on;) {
    const bool is_one_batch = repeats;
    goes_on = false;
    for (const Batch& part :
         loader.epoch(range.epoch, range.first, repeats ? range.first + 1 : range.end)) {
      if (sums.start_part(part)) try_part(part);
      if (!part.ends_step) continue;
      repeats = !sums.end_round();
      if (!repeats && !after(part.index)) return;
      range.first = part.index + (repeats ? 0 : 1);
      goes_on = repeats || is_one_batch;
      if (goes_on) break;
    }
  }
}

}  // namespace sagebrush::detail
