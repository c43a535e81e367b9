#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/train/job.hpp"
#include "sagebrush/train/part_need.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush::detail {

/// How rows reach the model.
struct Placement {
  std::size_t workers = 0;
  FeaturePlace place = FeaturePlace::host;
  bool in_place = true;
};

/// Of a MemoryPlan or a DevicePlan.
std::size_t planned_bytes(const auto& plan) {
  return plan.fixed + plan.activations + plan.batches + plan.features;
}
std::size_t bytes_over(const auto& plan) {
  return planned_bytes(plan) - std::min(planned_bytes(plan), plan.budget);
}

inline std::size_t excess(const MemoryPlan& plan) {
  return bytes_over(plan) + bytes_over(plan.device);
}

/// Works out the shares of a budget, and of a device's if the job has one, for parts of a given
/// size.
class BudgetDivider {
 public:
  /// `used` bytes of the host's `limit` are taken already.
  BudgetDivider(Job job, std::size_t limit, std::size_t used)
      : job_(std::move(job)),
        limit_(limit),
        places_(job_.places()),
        fixed_(used + (job_.accelerator == nullptr ? job_.later_bytes : 0) + job_.later_host_bytes +
               schedule_bytes(job_.sampler, job_.seeds, job_.store.size(), job_.loader.shuffle) +
               KiB(128)) {
    if (const std::optional<AnyFeatureStore>& edges = job_.loader.edge_features) {
      fixed_ += edges_fit(limit_, *edges) ? ResidentStore::bytes_for(*edges)
                                          : FileReader::bytes_for(edge_reader(limit_));
    }
  }

  const Job& job() const { return job_; }
  std::size_t fixed() const { return fixed_; }

  /// Those that the job's storage options allow, the best first.
  std::vector<Placement> placements(std::size_t workers) const {
    const StorageOptions& storage = job_.storage;
    const bool may_map =
        storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap;
    std::vector<Placement> all;
    for (const FeaturePlace place : places_) {
      const bool must_cache = place == FeaturePlace::host && storage.cache != Caching::automatic;
      const bool is_whole = is_table(place) || job_.source;
      if (is_whole || (may_map && !must_cache)) all.push_back({workers, place, true});
      if (!is_whole) all.push_back({workers, place, false});
    }
    return all;
  }

  /// The best of those that fit.
  std::optional<Placement> place(const PartNeed& need, std::size_t workers) const {
    for (const Placement& placement : placements(workers)) {
      if (excess(divide(need, placement)) == 0) return placement;
    }
    return std::nullopt;
  }

  /// The least of each share.
  MemoryPlan divide(const PartNeed& need, const Placement& choice) const {
    const AnyFeatureStore& store = job_.store;
    const std::size_t slots = choice.workers + 1;
    const std::size_t sample = need.sample_bytes(job_, limit_);
    const std::size_t staging = (need.rows + ceil_div(need.rows, 16)) *
                                (Job::transformed_bytes(store, job_.loader.transform) +
                                 (job_.source ? job_.source->row_bytes() : 0));
    const std::size_t converted =
        job_.loader.transform.apply ? store.row_size() * sizeof(float) : 0;
    MemoryPlan plan{
        .budget = limit_,
        .fixed = fixed_ + job_.footprint.host_bytes(need.rows, need.edges),
        .activations = Arena::footprint(need.activations),
        .batches = sample + (slots * (sample + staging + converted)),
        .features = is_table(choice.place) || job_.source ? 0 : ResidentStore::bytes_for(store),
        .in_place = choice.in_place,
        .batch_size = job_.share_size(),
        .part_rows = need.rows,
        .part_edges = need.edges,
        .part_candidates = need.candidates,
        .workers = choice.workers,
        .place = choice.place};
    if (!choice.in_place) {
      // A cache on a device is done with the host's rows once it has copied them.
      if (choice.place == FeaturePlace::host)
        plan.cache_rows = std::min(slots * need.rows, store.size());
      plan.features = FileReader::bytes_for(job_.reader(limit_)) +
                      job_.cache_sizes(plan.cache_rows).bytes(store.row_bytes());
    }
    if (job_.accelerator != nullptr) add_device(need, plan);
    return plan;
  }

  void give_the_rest_to_caches(MemoryPlan& plan) const {
    if (plan.place == FeaturePlace::cached) grow_device_cache(plan);
    if (!plan.in_place) grow_cache(plan);
  }

 private:
  void add_device(const PartNeed& need, MemoryPlan& plan) const {
    const AnyFeatureStore& store = job_.store;
    Accelerator& accelerator = *job_.accelerator;
    const std::size_t transfer = accelerator.transfer_bytes(store.row_bytes());
    const std::size_t slots = plan.workers + 1;
    const std::size_t couriers = slots + (job_.least_rows != 0 ? 1 : 0);  // One for the hubs.

    // Each row has an address, an id, a label and offsets; each edge a source and two weights.
    std::size_t per_row = 20 + (8 * job_.sampler.layers());
    if (job_.loader.transform.apply) {
      per_row += Job::transformed_bytes(store, job_.loader.transform);
    } else if (plan.place == FeaturePlace::host) {
      per_row += store.row_bytes();
    }
    const std::optional<AnyFeatureStore>& edges = job_.loader.edge_features;
    const std::size_t per_edge = 12 + (edges ? 8 + edges->row_bytes() : 0);
    const std::size_t copy = (((need.rows * per_row) + (need.edges * per_edge)) / 8 * 9) + KiB(16);
    const std::size_t sampling = need.sampling == 0 ? 0 : (2 * need.sampling) + KiB(256);
    const std::size_t reversing = job_.loader.training ? 32 * need.edges : 0;  // Kernels' scratch.

    plan.device = {.budget = accelerator.budget().limit(),
                   .fixed = accelerator.budget().used() + job_.later_bytes + KiB(128),
                   .activations = plan.activations,
                   .batches = (couriers * copy) + (slots * sampling) + reversing};
    plan.activations = need.seeds * job_.output_bytes;
    plan.batches += couriers * accelerator.courier_bytes();

    if (plan.place == FeaturePlace::cached) {
      plan.device.cache_rows = std::min(slots * need.rows, store.size());
      plan.device.features = (plan.device.cache_rows * store.row_bytes()) + transfer;
      plan.features += job_.cache_sizes(plan.device.cache_rows).bookkeeping + transfer;
    } else if (is_table(plan.place) && accelerator.place_of(store) != plan.place) {
      const std::size_t table = store.size() * store.row_bytes();
      plan.device.features = plan.place == FeaturePlace::pinned ? 0 : table;
      plan.features = (plan.place == FeaturePlace::device ? 0 : table) + transfer +
                      FileReader::bytes_for({.queue_depth = queue_depth_within(limit_)});
    }
  }

  /// A tenth of what is spare stays so, since only activations and rows limit a part.
  void grow_device_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = job_.store.row_bytes();
    const std::size_t rows = plan.device.cache_rows;
    const std::size_t bookkeeping = job_.cache_sizes(rows).bookkeeping;
    const auto cache = CacheSizes::apart(
        (rows * row_bytes) + ((plan.device.budget - planned_bytes(plan.device)) / 10 * 9),
        bookkeeping + ((limit_ - planned_bytes(plan)) / (plan.in_place ? 1 : 2)), job_.policy(),
        row_bytes, job_.store.size());
    if (cache.slots <= rows) return;
    plan.device.cache_rows = cache.slots;
    plan.device.features += (cache.slots - rows) * row_bytes;
    plan.features = plan.features - bookkeeping + cache.bookkeeping;
  }

  void grow_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = job_.store.row_bytes();
    const std::size_t before = job_.cache_sizes(plan.cache_rows).bytes(row_bytes);
    const auto cache =
        CacheSizes::within(before + (limit_ - planned_bytes(plan)), job_.host_policy(plan.place),
                           row_bytes, job_.store.size());
    plan.cache_rows = cache.slots;
    plan.features = plan.features - before + cache.bytes(row_bytes);
  }

  Job job_;
  std::size_t limit_;
  std::vector<FeaturePlace> places_;
  std::size_t fixed_;
};

}  // namespace sagebrush::detail
