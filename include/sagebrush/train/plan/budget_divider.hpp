#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/data/sweep/sizes.hpp"
#include "sagebrush/train/plan/part_need.hpp"
#include "sagebrush/train/plan/plan_request.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush::detail {

/// How rows reach the model.
struct Placement {
  std::size_t workers = 0;
  FeaturePlace place = FeaturePlace::host;
  bool in_place = true;
};

/// The sum of the shares of a MemoryPlan or a DevicePlan.
std::size_t planned_bytes(const auto& plan) {
  return plan.fixed + plan.activations + plan.batches + plan.features;
}
std::size_t bytes_over(const auto& plan) {
  return planned_bytes(plan) - std::min(planned_bytes(plan), plan.budget);
}

inline std::size_t excess(const MemoryPlan& plan) {
  return bytes_over(plan) + bytes_over(plan.device);
}

/// Works out the shares of a budget, and of a device's if the request has one, for parts of a given
/// size.
class BudgetDivider {
 public:
  /// `used` bytes of the host's `limit` are taken already.
  BudgetDivider(PlanRequest request, std::size_t limit, std::size_t used)
      : request_(std::move(request)),
        limit_(limit),
        places_(request_.places()),
        fixed_(used + (request_.accelerator == nullptr ? request_.later_bytes : 0) +
               request_.later_host_bytes +
               schedule_bytes(request_.sampler, request_.seeds, request_.features.size(),
                              request_.loader.shuffle) +
               margin) {
    fixed_ += EdgeSource(request_.loader.edge_features, limit_).bytes();
  }

  const PlanRequest& request() const { return request_; }
  std::size_t fixed() const { return fixed_; }

  /// The placements that the request's storage options allow, the best first.
  std::vector<Placement> placements(std::size_t workers) const {
    const StorageOptions& storage = request_.storage;
    const bool may_map =
        storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap;
    std::vector<Placement> all;
    for (const FeaturePlace place : places_) {
      const bool must_cache = place == FeaturePlace::host && storage.cache != Caching::automatic;
      const bool is_whole = is_table(place) || request_.is_lent_as_it_is();
      if (is_whole || (may_map && !must_cache)) all.push_back({workers, place, true});
      if (!is_whole) all.push_back({workers, place, false});
    }
    return all;
  }

  /// The best placement that fits the budget, if any does.
  std::optional<Placement> place(const PartNeed& need, std::size_t workers) const {
    for (const Placement& placement : placements(workers)) {
      if (excess(divide(need, placement)) == 0) return placement;
    }
    return std::nullopt;
  }

  /// A plan in which each share is as small as these parts and this placement allow.
  MemoryPlan divide(const PartNeed& need, const Placement& choice) const {
    const AnySource& store = request_.features;
    const std::size_t slots = choice.workers + 1;
    const std::size_t sample = need.sample_bytes(request_, limit_);
    // A batch's rows may all be of one type, and overflow that type's share of the cache.
    const bool spills = !choice.in_place && store.typed() != nullptr && !request_.asks_to_sweep();
    const std::size_t spilled = spills ? store.row_bytes() : 0;
    const std::size_t lent =
        choice.in_place && !is_table(choice.place) ? request_.lender().memory().staging_per_row : 0;
    const std::size_t staging = RowLease::staging_bytes(
        need.rows,
        PlanRequest::transformed_bytes(store, request_.loader.transform) + lent + spilled);
    const std::size_t converted =
        request_.loader.transform.apply ? BatchSlot::bytes_to_convert(store.row_size()) : 0;
    MemoryPlan plan{
        .budget = limit_,
        .fixed = fixed_ + request_.footprint.host_bytes(need.rows, need.edges),
        .activations = Arena::footprint(need.activations),
        .batches = sample + (slots * (sample + staging + converted)),
        .features = is_table(choice.place) || request_.source ? 0 : store.memory().mapped,
        .in_place = choice.in_place,
        .batch_size = request_.share_size(),
        .part_rows = need.rows,
        .part_edges = need.edges,
        .part_candidates = need.candidates,
        .workers = choice.workers,
        .place = choice.place};
    if (!choice.in_place) {
      // A cache on a device is done with the host's rows once it has copied them.
      if (choice.place == FeaturePlace::host)
        plan.cache_rows =
            std::min((store.typed() != nullptr ? 1 : slots) * need.rows, store.size());
      plan.features = request_.reader_bytes(request_.reader(limit_), need.rows) +
                      request_.cache_sizes(plan.cache_rows).bytes(store.row_bytes());
    }
    if (request_.accelerator != nullptr) add_device(need, plan);
    return plan;
  }

  void give_the_rest_to_caches(MemoryPlan& plan) const {
    if (plan.place == FeaturePlace::cached) grow_device_cache(plan);
    if (!plan.in_place) grow_cache(plan);
  }

 private:
  /// What a plan leaves unassigned, for allocations that are too small for anyone to state.
  static constexpr std::size_t margin = KiB(128);

  void add_device(const PartNeed& need, MemoryPlan& plan) const {
    const AnySource& store = request_.features;
    Accelerator& accelerator = *request_.accelerator;
    const std::size_t transfer = accelerator.transfer_bytes(store.row_bytes());
    const std::size_t slots = plan.workers + 1;
    const std::size_t uploaders = slots + (request_.least_rows != 0 ? 1 : 0);  // One for the hubs.

    const std::optional<AnyFeatureStore>& edges = request_.loader.edge_features;
    BatchSize size{.layers = request_.sampler.layers(),
                   .rows = need.rows,
                   .edges = need.edges,
                   .edge_row_bytes = edges ? edges->row_bytes() : 0};
    if (request_.loader.transform.apply) {
      size.row_bytes = PlanRequest::transformed_bytes(store, request_.loader.transform);
    } else if (plan.place == FeaturePlace::host) {
      const std::size_t sums = request_.asks_to_sweep() ? SweepSizes::planned_row(store) : 0;
      size.row_bytes = std::max(store.row_bytes(), sums);
    }
    if (const TypedRows* typed = store.typed()) {
      // Each relation has its own offsets, and each array is padded.
      size.edges +=
          128 * ((size.layers * typed->types().relations().size()) + typed->sources().size());
      size.layers *= typed->most_relations_in();
    }
    const std::size_t copy = accelerator.batch_bytes(size);
    const std::size_t sampling =
        request_.bytes_to_draw(request_.sampler, need.seeds, need.rows, need.edges);
    const std::size_t reversing = request_.loader.training ? accelerator.backward_bytes(size) : 0;

    plan.device = {.budget = accelerator.budget().limit(),
                   .fixed = accelerator.budget().used() + request_.later_bytes + margin,
                   .activations = plan.activations,
                   .batches = (uploaders * copy) + (slots * sampling) + reversing};
    plan.activations = need.seeds * request_.output_bytes;
    plan.batches += uploaders * accelerator.uploader_bytes();

    if (plan.place == FeaturePlace::cached) {
      plan.device.cache_rows = std::min(slots * need.rows, store.size());
      plan.device.features = (plan.device.cache_rows * store.row_bytes()) + transfer;
      plan.features += request_.cache_sizes(plan.device.cache_rows).bookkeeping + transfer;
    } else if (is_table(plan.place) && accelerator.place_of(store) != plan.place) {
      const std::size_t table = store.size() * store.row_bytes();
      plan.device.features = plan.place == FeaturePlace::pinned ? 0 : table;
      plan.features = (plan.place == FeaturePlace::device ? 0 : table) + transfer +
                      request_.reader_bytes({.queue_depth = queue_depth_within(limit_)}, 0);
    }
  }

  /// Gives the cache nine tenths of the device's spare memory. The rest is a margin, since a part's
  /// limits bound only its activations and its rows.
  void grow_device_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = request_.features.row_bytes();
    const std::size_t rows = plan.device.cache_rows;
    const std::size_t bookkeeping = request_.cache_sizes(rows).bookkeeping;
    const auto cache = CacheSizes::apart(
        (rows * row_bytes) + ((plan.device.budget - planned_bytes(plan.device)) / 10 * 9),
        bookkeeping + ((limit_ - planned_bytes(plan)) / (plan.in_place ? 1 : 2)), request_.policy(),
        row_bytes, request_.features.size());
    if (cache.slots <= rows) return;
    plan.device.cache_rows = cache.slots;
    plan.device.features += (cache.slots - rows) * row_bytes;
    plan.features = plan.features - bookkeeping + cache.bookkeeping;
  }

  void grow_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = request_.features.row_bytes();
    const std::size_t before = request_.cache_sizes(plan.cache_rows).bytes(row_bytes);
    const auto cache =
        CacheSizes::within(before + (limit_ - planned_bytes(plan)),
                           request_.host_policy(plan.place), row_bytes, request_.features.size());
    plan.cache_rows = cache.slots;
    plan.features = plan.features - before + cache.bytes(row_bytes);
  }

  PlanRequest request_;
  std::size_t limit_;
  std::vector<FeaturePlace> places_;
  std::size_t fixed_;
};

}  // namespace sagebrush::detail
