#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/train/plan/budget_divider.hpp"
#include "sagebrush/train/plan/part_sizer.hpp"
#include "sagebrush/train/plan/plan_request.hpp"
#include "sagebrush/train/plan/sweep_choice.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush::detail {

/// Divides a budget, and a device's if the request has one. It keeps batches whole if it can, then
/// the features in place if it can, and gives the caches whatever is left.
///
/// A PartSizer first fixes how batches are split. The request's own settings must then fit around
/// those parts, with fewer workers if need be.
class Planner {
 public:
  /// `budget` and `request` must outlive it.
  Planner(const Budget& budget, const PlanRequest& request)
      : budget_(budget), request_(request), divider_(request, budget.limit(), budget.used()) {}

  /// Throws BudgetError, with the budget that would do, if not even one seed at a time fits.
  SAGEBRUSH_OUT_OF_LINE MemoryPlan plan() const {
    const PartLimits limits = PartSizer(budget_, request_).choose();
    MemoryPlan plan = fit_around(limits);
    plan.part_size =
        limits.need.seeds < request_.seeds.size() ? limits.need.seeds : request_.share_size();
    divider_.give_the_rest_to_caches(plan);
    const bool may_differ = request_.accelerator != nullptr || request_.features.typed() != nullptr;
    if (may_differ && request_.storage.cache != Caching::sweep)
      return swept_instead(limits.need, plan).value_or(plan);
    consider_sweeping(request_, plan);
    return plan;
  }

 private:
  /// A plan in which the host sweeps, if that reads less than the caches of `cached` would. It is
  /// divided anew, since a device then gets sums as floats, and node types need no staging.
  std::optional<MemoryPlan> swept_instead(const PartNeed& need, const MemoryPlan& cached) const {
    const FeaturePlace named = request_.storage.place;
    if (cached.in_place || request_.sums_with == nullptr || is_table(cached.place) ||
        (named != FeaturePlace::automatic && named != FeaturePlace::host))
      return std::nullopt;
    PlanRequest sweeping = request_;
    sweeping.storage.cache = Caching::sweep;
    const BudgetDivider divider(sweeping, budget_.limit(), budget_.used());
    MemoryPlan plan =
        divider.divide(need, {std::min<std::size_t>(cached.workers, 2), FeaturePlace::host, false});
    if (excess(plan) != 0) return std::nullopt;
    plan.part_size = cached.part_size;
    divider.give_the_rest_to_caches(plan);
    plan.cache_rows = cached.cache_rows + cached.device.cache_rows;
    consider_sweeping(request_, plan);
    return plan.sweep_parts != 0 ? std::optional(plan) : std::nullopt;
  }

  /// The placements to try, the best first. Reading the features in place is worth more than
  /// workers beyond the usual number.
  std::vector<Placement> placements(const std::optional<Placement>& usual) const {
    std::vector<Placement> all;
    for (std::size_t fewer = 0; fewer <= std::min(request_.loader.workers, most_workers); ++fewer) {
      const std::vector<Placement> more = divider_.placements(request_.loader.workers - fewer);
      all.insert(all.end(), more.begin(), more.end());
    }
    if (!usual) return all;
    std::stable_partition(all.begin(), all.end(), [&](const Placement& placement) {
      return placement.workers >= usual->workers && placement.place == usual->place &&
             placement.in_place;
    });
    return all;
  }

  MemoryPlan fit_around(const PartLimits& limits) const {
    std::optional<MemoryPlan> nearest;
    for (const Placement& placement : placements(limits.placement)) {
      const MemoryPlan plan = divider_.divide(limits.need, placement);
      if (excess(plan) == 0 && leaves_room_to_sweep(request_, plan)) return plan;
      if (!nearest || excess(plan) < excess(*nearest)) nearest = plan;
    }
    const MemoryPlan plan = nearest.value_or(MemoryPlan());
    if (excess(plan) == 0) return plan;  // consider_sweeping() refuses it.
    if (limits.placement) refuse_settings(plan);
    refuse(limits, plan);
  }

  [[noreturn]] void refuse_settings(const MemoryPlan& nearest) const {
    fail<BudgetError>(request_.features.name(), ": the memory budget of ",
                      format_bytes(budget_.limit()), " is ", format_bytes(excess(nearest)),
                      " too small for these threads and this reader; use fewer threads and the "
                      "reader 'auto', or raise the budget");
  }

  [[noreturn]] void refuse(const PartLimits& limits, const MemoryPlan& nearest) const {
    const bool on_device = bytes_over(nearest.device) != 0;
    const std::size_t least = on_device ? planned_bytes(nearest.device) : planned_bytes(nearest);
    // A larger budget also gets a deeper read queue.
    const std::size_t enough = round_up(least + (least / 8), least > MiB(8) ? MiB(1) : KiB(128));
    const std::size_t features = on_device ? nearest.device.features : nearest.features;
    const bool has_table = is_table(nearest.place) && features != 0;
    const NodeId node =
        limits.largest_seed != no_node ? limits.largest_seed : request_.largest_seed;
    fail<BudgetError>(
        request_.features.name(), on_device ? ": the device's" : ": the", " memory budget of ",
        format_bytes(on_device ? nearest.device.budget : budget_.limit()),
        " is too small even for one ", request_.sampler.graph_offsets().empty() ? "seed" : "node",
        " at a time, which ", node != no_node ? text("for node ", node, " ") : "", "takes up to ",
        limits.need.rows, " rows of ", format_bytes(request_.features.row_bytes()), ", ",
        limits.need.edges, " edges and ", format_bytes(limits.need.activations),
        " of activations, beside ",
        format_bytes(on_device ? nearest.device.fixed : divider_.fixed()),
        on_device ? " for the model" : " for the graph and the model",
        has_table ? text(" and ", format_bytes(features), " for the features, whose place is '",
                         name_of(nearest.place), "'")
                  : "",
        "; raise the budget to ", format_bytes(enough), other_cure(has_table));
  }

  const char* other_cure(bool has_table) const {
    if (has_table && request_.places().size() == 1) return ", or choose the place 'auto'";
    return request_.loader.training ? ", or lower the fanouts or the hidden width"
                                    : ", or lower the hidden width";
  }

  const Budget& budget_;
  const PlanRequest& request_;
  BudgetDivider divider_;
};

/// Plans for workers whose number nobody chose. They may take an eighth of a budget that a cache
/// could use, so this may lower the request's.
inline MemoryPlan plan_with_spare_workers(const Budget& budget, PlanRequest& request) {
  const MemoryPlan plan = Planner(budget, request).plan();
  if (plan.workers <= 2 || plan.in_place || plan.batches <= plan.budget / 8) return plan;
  request.loader.workers =
      std::max<std::size_t>(plan.workers * (plan.budget / 8) / plan.batches, 2);
  return Planner(budget, request).plan();
}

}  // namespace sagebrush::detail
