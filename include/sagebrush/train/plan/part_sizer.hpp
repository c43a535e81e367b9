#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "sagebrush/sample/detail/seed_bound.hpp"
#include "sagebrush/train/plan/budget_divider.hpp"
#include "sagebrush/train/plan/graph_needs.hpp"
#include "sagebrush/train/plan/part_need.hpp"
#include "sagebrush/train/plan/plan_request.hpp"
#include "sagebrush/train/plan/sweep_choice.hpp"

namespace sagebrush::detail {

/// How a request's batches are split: the seeds in a part, and the sizes past which it is halved.
struct PartLimits {
  PartNeed need;
  /// What they were chosen for. Empty if they are the least that there are, and still may not fit.
  std::optional<Placement> placement{};
  NodeId largest_seed = no_node;  ///< The node whose sample they must hold, if one is known.
};

/// Chooses the largest parts that fit a budget.
///
/// Splitting changes how gradients round. So for training it never looks at the request's threads,
/// workers, reader or cache, or at the real size of a reservation that has a Nominal one. It sizes
/// parts for the default settings, checks that the costliest settings can run them with no
/// workers, and leaves a sixteenth of the budget for whatever else varies.
class PartSizer {
 public:
  /// `request` must outlive it.
  PartSizer(const Budget& budget, const PlanRequest& request)
      : request_(request),
        allowance_(request.loader.training ? std::min(budget.limit() / 16, MiB(256)) : 0),
        usual_(usual_request(request), budget.limit(), used(budget)),
        costliest_(costliest_request(request), budget.limit(),
                   used(budget) + window_bytes(budget.limit())),
        trials_(request, budget.limit(),
                budget.limit() - std::min(budget.limit(), usual_.fixed() - allowance_)),
        most_seeds_(trials_.most_seeds_worth_trying()) {}

  PartLimits choose() {
    if (!request_.sampler.graph_offsets().empty()) {
      if (const std::optional<Expansion> expansion = request_.sampler.expansion(1))
        return choose_for_graphs(*expansion);
    }
    if (!request_.loader.training && !request_.bounds_seeds) return choose_by_trials();
    const std::optional<Expansion> expansion =
        request_.sampler.expansion(std::min(request_.batch_size(), request_.seeds.size()));
    if (!expansion) return choose_by_trials();
    const PartLimits limits = choose_by_bound(*expansion);
    // A bound may be far above the truth, and a single pass loses little by trying.
    return limits.placement || request_.loader.training ? limits : choose_by_trials();
  }

 private:
  static PlanRequest usual_request(PlanRequest request) {
    if (!request.loader.training) return request;
    constexpr std::size_t usual_workers = 2;
    request.loader.workers = usual_workers;
    request.later_bytes -= request.thread_bytes;
    request.storage.reader = ReadMethod::automatic;
    request.storage.cache = Caching::automatic;
    return request;
  }

  static PlanRequest costliest_request(const PlanRequest& original) {
    PlanRequest request = usual_request(original);
    if (!request.loader.training) return request;
    // Beside a device, a sweep is taken only where it fits around the parts, unless it is asked
    // for. With node types, it costs less than the caches do.
    if ((request.accelerator != nullptr && original.storage.cache != Caching::sweep) ||
        request.features.typed() != nullptr)
      request.sums_with = nullptr;
    request.storage.cache =
        Caching::sweep;  // Without a sweep, it is sized as the look-ahead cache.
    request.storage.reader = ReadMethod::pread;
    return request;
  }

  /// What the `mmap` reader's window takes beyond the allowance. Under the smallest budgets, parts
  /// do not shrink for its sake.
  std::size_t window_bytes(std::size_t limit) const {
    if (!request_.loader.training || MappedQueue::window > limit / 8) return 0;
    return MappedQueue::window - std::min(MappedQueue::window, allowance_);
  }

  std::size_t used(const Budget& budget) const {
    return request_.loader.training ? budget.nominal_used() + allowance_ : budget.used();
  }

  /// Limits that hold the largest sample that any one seed can have. The graph is searched only if
  /// the bound that the sampler's settings give would cost memory.
  PartLimits choose_by_bound(const Expansion& expansion) {
    const PartNeed coarse = PartNeed::of_seed(request_, expansion, bound_by_settings(expansion));
    if (expansion.bytes_per_neighbor == 0 && largest_parts({}).need.covers(coarse))
      return largest_parts(coarse);
    const SeedBound bound =
        SeedSearch(expansion, std::max(trials_.room(), MiB(1)) / 16).bound(request_.seeds);
    PartLimits limits = largest_parts(PartNeed::of_seed(request_, expansion, bound));
    limits.largest_seed = bound.node;
    return limits;
  }

  /// Limits that hold the largest graph of a set, or else as much of it as fits. The loader then
  /// cuts graphs into pieces, unless the pass does not train and leaves them to its caller.
  PartLimits choose_for_graphs(const Expansion& expansion) {
    GraphNeeds graphs(request_, expansion);
    PartNeed need = graphs.of_largest();
    const PartLimits whole = largest_parts(need);
    if (whole.placement || (request_.items && request_.items->group > 1)) return whole;
    const bool cuts = request_.loader.training || request_.bounds_seeds;
    const PartNeed least = cuts ? graphs.of_one_node(trials_.room()) : PartNeed{16, KiB(64), 16};
    if (least.covers(need)) return whole;
    while (true) {
      need = need.scaled(75);
      PartNeed part = need.at_least(least);
      part.seeds = std::clamp<std::size_t>(graphs.graphs_within(part), 1, most_seeds_);
      const bool is_least = least.covers(need) || need.rows <= 4;
      const std::optional<Placement> placement = place(part, is_least);
      if (placement || is_least) return {part, placement};
    }
  }

  /// Limits that rest on trial batches. They serve evaluation, and a user's sampler, which at best
  /// bounds a seed's rows.
  PartLimits choose_by_trials() {
    PartLimits limits = largest_parts({});
    const std::vector<std::size_t>& rows = request_.sampler.most_rows_per_seed();
    const bool is_whole =
        limits.need.seeds >= std::min(request_.share_size(), request_.seeds.size());
    if (rows.empty() && (is_whole || request_.least_rows != 0)) return limits;
    // With no bound, a small part must leave room for a seed well beyond those of the trials.
    const PartLimits safer = largest_parts(
        rows.empty() ? trials_.need(1).scaled(150)
                     : PartNeed{rows.front(), request_.footprint.bytes(rows), 2 * rows.front()});
    return safer.placement ? safer : limits;
  }

  /// The largest parts that fit, with limits of at least `one_seed`.
  PartLimits largest_parts(const PartNeed& one_seed) {
    for (std::size_t size = most_seeds_;; size = ceil_div(size, 2)) {
      PartNeed trial;
      try {
        trial = trials_.need(size);
      } catch (const BudgetError&) {  // From a sampler that works on the device.
        if (size == 1) throw;
        continue;
      }
      const PartNeed need = trial.at_least(one_seed);
      const bool is_least = size == 1 || one_seed.covers(trial);  // Fewer seeds would save nothing.
      if (const std::optional<Placement> placement = place(need, is_least))
        return {widen(trial, need, *placement), placement};
      if (is_least) return {need};
    }
  }

  std::optional<Placement> place(const PartNeed& need, bool is_least) const {
    if (!costliest_.place(need, 0)) return std::nullopt;
    // Fewer workers hold fewer batches, and the last of them goes only as a last resort.
    const std::size_t most = usual_.request().loader.workers;
    for (const std::size_t workers :
         {most, std::min<std::size_t>(most, 1), std::min<std::size_t>(most, is_least ? 0 : 1)}) {
      if (const std::optional<Placement> placement = usual_.place(need, workers)) return placement;
    }
    return std::nullopt;
  }

  bool can_sweep(const PartNeed& need) const {
    const std::optional<Placement> placement = costliest_.place(need, 0);
    return placement &&
           leaves_room_to_sweep(costliest_.request(), costliest_.divide(need, *placement));
  }

  /// A wider margin makes it rarer still that a part is halved. It takes up to a tenth of what a
  /// cache would get. With no cache, training keeps half for a request that asks for more workers.
  PartNeed widen(const PartNeed& trial, PartNeed need, const Placement& placement) const {
    const MemoryPlan least = usual_.divide(need, placement);
    const auto working = [](const auto& plan) { return plan.activations + plan.batches; };
    const auto share = [&](std::size_t spare, bool has_cache) {
      if (has_cache) return spare / 10;
      return request_.loader.training ? spare / 2 : spare;
    };
    const bool cached = placement.place == FeaturePlace::cached;
    const std::size_t on_host =
        working(least) +
        share(least.budget - planned_bytes(least) + allowance_, cached || !placement.in_place);
    const std::size_t on_device =
        working(least.device) + share(least.device.budget - planned_bytes(least.device), cached);
    const bool sweeps = can_sweep(need);
    for (const std::size_t percent : {110U, 125U, 150U, 200U, 400U, 1600U, 6400U}) {
      const PartNeed wider = trials_.widened(trial, percent).at_least(need);
      const MemoryPlan plan = usual_.divide(wider, placement);
      if (working(plan) > on_host || working(plan.device) > on_device || excess(plan) != 0 ||
          !costliest_.place(wider, 0) || (sweeps && !can_sweep(wider)))
        break;
      need = wider;
    }
    return need;
  }

  const PlanRequest& request_;
  std::size_t allowance_;
  BudgetDivider usual_;
  BudgetDivider costliest_;
  PartTrials trials_;
  std::size_t most_seeds_;
};

}  // namespace sagebrush::detail
