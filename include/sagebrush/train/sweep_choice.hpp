#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "sagebrush/data/sweep/tally.hpp"
#include "sagebrush/train/job.hpp"

namespace sagebrush::detail {

/// The bytes that a disk could deliver in the time that it spends on one more request. It is about
/// right for 1 GB/s and 60,000 reads a second, and for 4 GB/s and the 250,000 that one thread
/// issues.
inline constexpr std::size_t request_cost = KiB(16);

/// What reading `rows` in order costs, in bytes. A gap is read through, or starts a new request.
inline std::size_t cost_of_pass(const NodeSet& rows, std::size_t row_bytes) {
  std::size_t cost = 0;
  NodeId next = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const NodeId row = rows.first_from(next);
    const std::size_t gap = (row - next) * row_bytes;
    cost += row_bytes + (gap <= ScatterReader::widest_gap ? gap : request_cost);
    next = row + 1;
  }
  return cost;
}

/// As many of an epoch's parts as one sweep holds.
inline SweepTally trial_sweep(const Job& job, const MemoryPlan& plan, const SweepSizes& sizes) {
  Schedule schedule(job.sampler, job.seeds, RandomKey(),
                    {job.batch_size(), plan.part_size, job.loader.shuffle, false});
  schedule.set_epoch(0);
  SweepTally tally(sizes);
  SweepRuns runs;
  Sample sample;
  std::vector<NodeId> seeds;
  for (std::size_t part = 0; part < schedule.parts(); ++part) {
    if (!sample_within(job.sampler, schedule.part(part, seeds).request(), sample_limits(plan),
                       sample))
      break;
    runs.find(sample, sizes.float_row);
    if (!tally.add(runs)) break;
  }
  return tally;
}

/// The reader, and each slot's redirected edges.
inline std::size_t bytes_beside_sweep(const Job& job, const MemoryPlan& plan) {
  return FileReader::bytes_for(job.reader(plan.budget)) +
         (2 * (plan.workers + 1) * (plan.part_rows + (8 * plan.part_edges)));
}

/// What a plan's share for the features leaves to a Sweep.
inline std::size_t sweep_bytes(const Job& job, const MemoryPlan& plan) {
  return plan.features - std::min(plan.features, bytes_beside_sweep(job, plan));
}

inline SweepSizes sweep_sizes(const Job& job, const MemoryPlan& plan) {
  return {sweep_bytes(job, plan), job.store.size(), job.store.row_size(), job.store.dtype()};
}

inline bool must_sweep(const Job& job, const MemoryPlan& plan) {
  return job.storage.cache == Caching::sweep && job.sums_with != nullptr && !plan.in_place;
}

/// A cache stops growing once it holds the whole store, but a sweep's rows are floats, and its sums
/// need room too.
inline MemoryPlan grown_for_sweep(const Job& job, MemoryPlan plan) {
  const std::size_t floats = (job.store.size() + plan.part_rows) * job.store.row_size();
  const std::size_t ample = bytes_beside_sweep(job, plan) + (2 * floats * sizeof(float)) + MiB(4);
  const std::size_t taken = std::min(plan.budget, plan.fixed + plan.activations + plan.batches);
  plan.features = std::min(ample, plan.budget - taken);
  return plan;
}

/// False if the job asks for a sweep, which could not hold the largest part that the plan allows.
inline bool leaves_room_to_sweep(const Job& job, const MemoryPlan& plan) {
  return !must_sweep(job, plan) ||
         sweep_sizes(job, grown_for_sweep(job, plan)).holds(plan.part_rows);
}

/// Turns a plan's cache into a Sweep, if the job asks for one, or leaves the choice open and a
/// trial shows that it reads less.
[[gnu::noinline]] inline void consider_sweeping(const Job& job, MemoryPlan& plan) {
  const AnyFeatureStore& store = job.store;
  const bool asked = must_sweep(job, plan);
  if (plan.in_place || job.sums_with == nullptr) return;
  // Ranks that swept at different steps would each wait for all of the others' sweeps.
  if (!asked &&
      (job.storage.cache != Caching::automatic || job.loader.share.count > 1 ||
       store.row_bytes() >= request_cost || !StoreAccess::encoding(store).positions.empty()))
    return;

  if (asked) plan = grown_for_sweep(job, plan);
  const SweepSizes sizes = sweep_sizes(job, plan);
  if (!sizes.holds(plan.part_rows)) {
    if (!asked) return;
    fail<BudgetError>(store.path(), ": the memory budget of ", format_bytes(plan.budget),
                      " leaves no room to sweep one batch's ", plan.part_rows,
                      " rows as floats; raise the budget, or choose the cache 'auto'");
  }
  const SweepTally trial = trial_sweep(job, plan, sizes);
  if (!asked) {
    // Over the same batches, a cache would start with about half of its rows of use.
    const std::size_t rows = trial.read().size();
    if (rows <= plan.cache_rows) return;
    const std::size_t misses = rows - (plan.cache_rows / 2);
    if (cost_of_pass(trial.read(), store.row_bytes()) >=
        misses * (store.row_bytes() + request_cost))
      return;
  }
  plan.cache_rows = 0;
  plan.sweep_parts = std::max<std::size_t>(trial.samples(), 1);
}

}  // namespace sagebrush::detail
