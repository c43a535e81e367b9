#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/stages/sweep_stage.hpp"
#include "sagebrush/data/sweep/tally.hpp"
#include "sagebrush/train/plan/plan_request.hpp"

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

/// Samples an epoch's parts until one sweep would be full, and counts what they read.
inline SweepTally trial_sweep(const PlanRequest& request, const MemoryPlan& plan,
                              const SweepSizes& sizes) {
  const Schedule schedule =
      request.trial_schedule(RandomKey(), plan.part_size, request.loader.shuffle);
  const TypedRows* const typed = request.features.typed();
  const bool needs_edge_ids = typed != nullptr && !typed->graph().edge_relations().empty();
  SweepTally tally(sizes);
  std::vector<SweepRuns> runs;
  TypedSplit split;
  Sample sample;
  std::vector<NodeId> seeds;
  for (std::size_t part = 0; part < schedule.parts(); ++part) {
    const SampleRequest wanted = schedule.part(part, seeds).request(needs_edge_ids);
    if (!sample_within(request.sampler, wanted, sample_limits(plan), sample)) break;
    find_runs(sample, sizes, split, runs);
    if (!tally.add(runs)) break;
  }
  return tally;
}

/// What sweeping takes outside the NeighborSweep: the reader, and each slot's redirected edges.
inline std::size_t bytes_beside_sweep(const PlanRequest& request, const MemoryPlan& plan) {
  return request.reader_bytes(request.reader(plan.budget), plan.part_rows) +
         SweepStage::bytes_for(plan.workers + 1, plan.part_rows, plan.part_edges);
}

/// What a plan's share for the features leaves to a NeighborSweep.
inline std::size_t sweep_bytes(const PlanRequest& request, const MemoryPlan& plan) {
  return plan.features - std::min(plan.features, bytes_beside_sweep(request, plan));
}

inline SweepSizes sweep_sizes(const PlanRequest& request, const MemoryPlan& plan) {
  return {sweep_bytes(request, plan), request.features};
}

inline bool must_sweep(const PlanRequest& request, const MemoryPlan& plan) {
  return request.asks_to_sweep() && !plan.in_place;
}

/// A cache stops growing once it holds the whole store, but a sweep's rows are floats, and its sums
/// need room too.
inline MemoryPlan grown_for_sweep(const PlanRequest& request, MemoryPlan plan) {
  const std::size_t ample =
      bytes_beside_sweep(request, plan) + SweepSizes::ample_bytes(request.features, plan.part_rows);
  const std::size_t taken = std::min(plan.budget, plan.fixed + plan.activations + plan.batches);
  plan.features = std::min(ample, plan.budget - taken);
  return plan;
}

/// False if the request asks for a sweep, which could not hold the largest part that the plan
/// allows.
inline bool leaves_room_to_sweep(const PlanRequest& request, const MemoryPlan& plan) {
  return !must_sweep(request, plan) ||
         sweep_sizes(request, grown_for_sweep(request, plan)).holds(plan.part_rows);
}

/// Whether the rows that are not in memory are small ones, in plain files and in the nodes' order.
inline bool suits_sweeps(const AnySource& source) {
  return std::ranges::all_of(tables_of(source), [&](const AnySource& table) {
    if (table.file() == nullptr) return source.typed() != nullptr && table.memory().mapped == 0;
    return table.row_bytes() < request_cost &&
           StoreAccess::encoding(*table.file()).positions.empty();
  });
}

/// Whether a sweep reads the trial's rows at less cost than a cache of `cache_rows` would.
inline bool reads_less(const SweepTally& trial, const AnySource& source, std::size_t cache_rows) {
  std::size_t rows = 0;
  std::size_t cost = 0;
  const std::span<const AnySource> tables = tables_of(source);
  for (std::size_t t = 0; t < tables.size(); ++t) {
    if (tables[t].file() == nullptr) continue;
    rows += trial[t].read.size();
    cost += cost_of_pass(trial[t].read, tables[t].row_bytes());
  }
  // Over the same batches, a cache would start with about half of its rows of use.
  return rows > cache_rows &&
         cost < (rows - (cache_rows / 2)) * (source.row_bytes() + request_cost);
}

/// Turns a plan's cache into a sweep, if the request asks for one, or leaves the choice open and a
/// trial shows that it reads less.
[[gnu::noinline]] inline void consider_sweeping(const PlanRequest& request, MemoryPlan& plan) {
  const AnySource& store = request.features;
  const bool asked = must_sweep(request, plan);
  if (plan.in_place || request.sums_with == nullptr) return;
  // Ranks that swept at different steps would each wait for all of the others' sweeps.
  if (!asked && (request.storage.cache != Caching::automatic || request.loader.share.count > 1 ||
                 !suits_sweeps(store)))
    return;

  if (asked) plan = grown_for_sweep(request, plan);
  const SweepSizes sizes = sweep_sizes(request, plan);
  if (!sizes.holds(plan.part_rows)) {
    if (!asked) return;
    fail<BudgetError>(store.name(), ": the memory budget of ", format_bytes(plan.budget),
                      " leaves no room to sweep one batch's ", plan.part_rows,
                      " rows as floats; raise the budget, or choose the cache 'auto'");
  }
  const SweepTally trial = trial_sweep(request.for_loader(), plan, sizes);
  if (!asked && !reads_less(trial, store, plan.cache_rows)) return;
  plan.cache_rows = 0;
  plan.sweep_parts = std::max<std::size_t>(trial.samples(), 1);
}

}  // namespace sagebrush::detail
