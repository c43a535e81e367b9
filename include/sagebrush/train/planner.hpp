#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/loader.hpp"
#include "sagebrush/train/job.hpp"
#include "sagebrush/train/storage.hpp"
#include "sagebrush/train/sweep_choice.hpp"

namespace sagebrush::detail {

/// Divides a budget, and a device's if the job has one. It keeps batches whole if it can, then the
/// features in place if it can, and gives the caches whatever is left.
class Planner {
 public:
  /// Addresses, hash tables and the lists that lending a row passes through.
  static constexpr std::size_t bytes_per_row = 96;

  Planner(const Budget& budget, const Job& job)
      : job_(job),
        limit_(budget.limit()),
        places_(job.places()),
        fixed_(budget.used() + (job.accelerator == nullptr ? job.later_bytes : 0) +
               job.later_host_bytes +
               schedule_bytes(job.sampler, job.seeds, job.store.size(), job.loader.shuffle) +
               KiB(128)) {
    if (const std::optional<AnyFeatureStore>& edges = job.loader.edge_features) {
      const bool in_place = edges_fit(limit_, *edges);
      fixed_ +=
          in_place ? ResidentStore::bytes_for(*edges) : FileReader::bytes_for(edge_reader(limit_));
      bytes_per_edge_ += 64 + (in_place ? 0 : edges->row_bytes() * 9 / 8);
    }
  }

  /// Throws BudgetError, with the budget that would do, if not even one seed at a time fits.
  MemoryPlan plan() const {
    MemoryPlan plan = plan_with_cache();
    consider_sweeping(job_, plan);
    return plan;
  }

 private:
  MemoryPlan plan_with_cache() const {
    const std::vector<std::size_t>& worst = job_.sampler.most_rows_per_seed();
    const std::size_t most = most_seeds_worth_trying();
    try {
      if (!worst.empty())
        return plan_for(most, {worst.front(), job_.footprint.bytes(worst), 2 * worst.front()});
      // With no bound, a small part must leave room for a seed well beyond those of the trials.
      const MemoryPlan plan = plan_for(most, {});
      if (plan.part_size >= plan.batch_size || job_.least_rows != 0) return plan;
      return plan_for(most, largest_of_trials(1).scaled(150));
    } catch (const BudgetError&) {
      return plan_for(most, {});  // In a sparse graph, no seed comes near that.
    }
  }

  /// What one part takes.
  struct Need {
    std::size_t rows = 0;
    std::size_t activations = 0;
    std::size_t edges = 0;
    std::size_t lists = 0;     ///< A sampler's own, which may follow the batch and not the part.
    std::size_t sampling = 0;  ///< On a device.
    std::size_t seeds = 0;

    Need at_least(const Need& other) const {
      return {std::max(rows, other.rows),         std::max(activations, other.activations),
              std::max(edges, other.edges),       std::max(lists, other.lists),
              std::max(sampling, other.sampling), seeds};
    }

    Need scaled(std::size_t percent) const {
      return {ceil_div(rows * percent, 100),     ceil_div(activations * percent, 100),
              ceil_div(edges * percent, 100),    lists,
              ceil_div(sampling * percent, 100), seeds};
    }
  };

  struct Choice {
    std::size_t workers;
    FeaturePlace place;
    bool in_place;
  };

  /// The batch size, halved until its sample may fit. A trial's memory is not charged, so the sizes
  /// rise from below, and none is drawn that is far beyond the budget.
  std::size_t most_seeds_worth_trying() const {
    const std::size_t room = limit_ - std::min(limit_, fixed_);
    std::size_t most = std::clamp<std::size_t>(job_.seeds.size(), 1,
                                               ceil_div(job_.share_size(), job_.least_parts));
    for (std::size_t size = 1; size < most;) {
      std::size_t samples_that_fit = 0;
      try {
        samples_that_fit = room / sample_bytes(largest_of_trials(size, 1));
      } catch (const BudgetError&) {  // NOLINT(bugprone-empty-catch): a device has no room for one
      }
      while (samples_that_fit == 0 && most > size) most = ceil_div(most, 2);
      size *= std::clamp<std::size_t>(samples_that_fit, 2, 16);
    }
    return most;
  }

  std::size_t sample_bytes(const Need& need) const {
    return (need.rows * bytes_per_row) + (need.edges * bytes_per_edge_) + need.lists + KiB(32);
  }

  MemoryPlan plan_for(std::size_t most_seeds, const Need& worst_seed) const {
    for (std::size_t size = most_seeds;; size = ceil_div(size, 2)) {
      Need need;
      try {
        need = largest_of_trials(size).at_least(worst_seed);
      } catch (const BudgetError&) {  // From a sampler that works on the device.
        if (size == 1) throw;
        continue;
      }
      std::optional<MemoryPlan> nearest;
      for (const Choice& choice : choices(size)) {
        const MemoryPlan plan = divide(need, choice);
        if (excess(plan) == 0) return spend_the_rest(need, choice);
        if (!nearest || excess(plan) < excess(*nearest)) nearest = plan;
      }
      if (size == 1) refuse(need, nearest.value_or(MemoryPlan()));
    }
  }

  /// The best first.
  std::vector<Choice> choices(std::size_t size) const {
    const StorageOptions& storage = job_.storage;
    const bool may_map =
        storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap;
    std::vector<Choice> all;
    // Fewer workers hold fewer batches, and the last of them goes only as a last resort.
    for (const std::size_t workers :
         {job_.loader.workers, std::min<std::size_t>(job_.loader.workers, 1),
          std::min<std::size_t>(job_.loader.workers, size > 1 ? 1 : 0)}) {
      for (const FeaturePlace place : places_) {
        const bool must_cache = place == FeaturePlace::host && storage.cache != Caching::automatic;
        const bool is_whole = is_table(place) || job_.source;
        if (is_whole || (may_map && !must_cache)) all.push_back({workers, place, true});
        if (!is_whole) all.push_back({workers, place, false});
      }
    }
    return all;
  }

  /// Of a MemoryPlan or a DevicePlan.
  static std::size_t sum(const auto& p) { return p.fixed + p.activations + p.batches + p.features; }
  static std::size_t working(const auto& p) { return p.activations + p.batches; }
  static std::size_t over(const auto& p) { return sum(p) - std::min(sum(p), p.budget); }

  static std::size_t excess(const MemoryPlan& plan) { return over(plan) + over(plan.device); }

  /// With a margin. A part that still turns out larger is halved by the loader.
  Need largest_of_trials(std::size_t size, std::size_t most_trials = 512) const {
    Schedule schedule(job_.sampler, job_.seeds, RandomKey(size),
                      {job_.batch_size(), size, job_.loader.shuffle, false});
    schedule.set_epoch(0);
    const std::size_t trials =
        std::min({schedule.parts(), most_trials, std::max<std::size_t>(512 / size, 2)});
    Sample sample;
    std::vector<NodeId> seeds;
    Need need{.seeds = size};
    const auto draw = [&](std::size_t number) {
      const Part part = schedule.part(number, seeds);
      job_.sampler.sample(part.request(), sample);
      const std::size_t sampling = sample.scratch().device_bytes;  // Some returns to the host.
      need = need.at_least(
          {sample.nodes().size(), job_.footprint.bytes(sample.blocks()), count_edges(sample),
           ((sample.scratch().bytes() + capacity_bytes(seeds) + part.batch.size_bytes()) * 2) +
               sampling,
           sampling});
    };
    // Where even a small part is costly to draw, a few trials must do.
    for (std::size_t trial = 0;
         trial < trials && (trial < 2 || trial * sample_bytes(need) < MiB(256)); ++trial)
      draw(trial * (schedule.parts() - 1) / trials);
    // Few of a subgraph sampler's batches may have a seed, and the others have no rows.
    for (std::size_t i = 0; need.rows == 0 && i / 16 < schedule.parts(); ++i) {
      schedule.set_epoch(i / schedule.parts());
      draw(i % schedule.parts());
    }
    need = need.scaled(115);
    need.activations +=
        (job_.least_rows - std::min(job_.least_rows, need.rows)) * job_.footprint.per_input_row();
    need.rows = std::max(need.rows, job_.least_rows);
    need.edges = std::max(need.edges, job_.least_rows);
    return need;
  }

  /// The least of each share.
  MemoryPlan divide(const Need& need, const Choice& choice) const {
    const AnyFeatureStore& store = job_.store;
    const std::size_t slots = choice.workers + 1;
    const std::size_t sample = sample_bytes(need);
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

  void add_device(const Need& need, MemoryPlan& plan) const {
    const AnyFeatureStore& store = job_.store;
    Accelerator& accelerator = *job_.accelerator;
    const std::size_t transfer = accelerator.transfer_bytes(store.row_bytes());
    const std::size_t slots = plan.workers + 1;
    const std::size_t couriers = slots + (job_.least_rows != 0 ? 1 : 0);  // One for the hubs.

    // Each row has an address, a label and offsets; each edge a source and two weights.
    std::size_t per_row = 16 + (8 * job_.sampler.layers());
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

  MemoryPlan spend_the_rest(const Need& need, const Choice& choice) const {
    // A wider margin makes it rarer still that a batch is split. A cache gives up a tenth for it.
    const MemoryPlan least = divide(need, choice);
    const bool cached = choice.place == FeaturePlace::cached;
    const auto allowed = [](const auto& p, bool has_cache) {
      return working(p) + ((p.budget - sum(p)) / (has_cache ? 10 : 1));
    };
    MemoryPlan plan = least;
    for (const std::size_t percent : {110U, 125U, 150U, 200U, 400U, 1600U, 6400U}) {
      const MemoryPlan wider = divide(need.scaled(percent), choice);
      if (working(wider) > allowed(least, cached || !choice.in_place) ||
          working(wider.device) > allowed(least.device, cached) || excess(wider) != 0 ||
          !leaves_room_to_sweep(job_, wider))
        break;
      plan = wider;
    }
    plan.part_size = need.seeds < job_.seeds.size() ? need.seeds : job_.share_size();
    if (cached) grow_device_cache(plan);
    if (!choice.in_place) grow_cache(plan);
    return plan;
  }

  /// A tenth of what is spare stays so, since only activations and rows limit a part.
  void grow_device_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = job_.store.row_bytes();
    const std::size_t rows = plan.device.cache_rows;
    const std::size_t bookkeeping = job_.cache_sizes(rows).bookkeeping;
    const auto cache =
        CacheSizes::apart((rows * row_bytes) + ((plan.device.budget - sum(plan.device)) / 10 * 9),
                          bookkeeping + ((limit_ - sum(plan)) / (plan.in_place ? 1 : 2)),
                          job_.policy(), row_bytes, job_.store.size());
    if (cache.slots <= rows) return;
    plan.device.cache_rows = cache.slots;
    plan.device.features += (cache.slots - rows) * row_bytes;
    plan.features = plan.features - bookkeeping + cache.bookkeeping;
  }

  void grow_cache(MemoryPlan& plan) const {
    const std::size_t row_bytes = job_.store.row_bytes();
    const std::size_t before = job_.cache_sizes(plan.cache_rows).bytes(row_bytes);
    const auto cache = CacheSizes::within(
        before + (limit_ - sum(plan)), job_.host_policy(plan.place), row_bytes, job_.store.size());
    plan.cache_rows = cache.slots;
    plan.features = plan.features - before + cache.bytes(row_bytes);
  }

  [[noreturn]] void refuse(const Need& need, const MemoryPlan& nearest) const {
    const bool on_device = over(nearest.device) != 0;
    const std::size_t least = on_device ? sum(nearest.device) : sum(nearest);
    // A larger budget also gets a deeper read queue.
    const std::size_t enough = round_up(least + (least / 8), least > MiB(8) ? MiB(1) : KiB(128));
    const std::size_t features = on_device ? nearest.device.features : nearest.features;
    const bool has_table = is_table(nearest.place) && features != 0;
    fail<BudgetError>(
        job_.store.path(), on_device ? ": the device's" : ": the", " memory budget of ",
        format_bytes(on_device ? nearest.device.budget : limit_),
        " is too small even for one seed at a time, which takes up to ", need.rows, " rows of ",
        format_bytes(job_.store.row_bytes()), " and ", format_bytes(need.activations),
        " of activations, beside ", format_bytes(on_device ? nearest.device.fixed : fixed_),
        on_device ? " for the model" : " for the graph and the model",
        has_table ? text(" and ", format_bytes(features), " for the features, whose place is '",
                         name_of(nearest.place), "'")
                  : "",
        "; raise the budget to ", format_bytes(enough),
        has_table && places_.size() == 1 ? ", or choose the place 'auto'"
                                         : ", or lower the fanouts or the hidden width");
  }

  const Job& job_;
  std::size_t limit_;
  std::vector<FeaturePlace> places_;
  std::size_t fixed_;
  std::size_t bytes_per_edge_ = 24;  // A source, a weight and a correction, with room to grow.
};

}  // namespace sagebrush::detail
