#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/graph/degree.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/train/plan/planner.hpp"

namespace sagebrush::detail {

/// The `count` nodes that trial batches read most often. They read about four times that many.
inline std::vector<NodeId> nodes_by_presampling(const PlanRequest& request, const MemoryPlan& plan,
                                                std::size_t count) {
  std::vector<std::uint8_t> reads(request.features.size());
  const Schedule schedule = request.trial_schedule(RandomKey(), plan.part_size, true);
  Sample sample;
  std::vector<NodeId> seeds;
  for (std::size_t part = 0, total = 0; part < schedule.parts() && total < 4 * count; ++part) {
    if (!sample_within(request.sampler, schedule.part(part, seeds).request(), sample_limits(plan),
                       sample))
      continue;
    for (const NodeId node : sample.nodes()) {
      if (node < reads.size() && reads[node] != UINT8_MAX) ++reads[node];
    }
    total += sample.nodes().size();
  }
  std::vector<NodeId> hot;
  hot.reserve(count);
  for (std::uint8_t level = UINT8_MAX; level != 0 && hot.size() < count; --level) {
    for (auto at = reads.begin();
         hot.size() < count && (at = std::find(at, reads.end(), level)) != reads.end(); ++at) {
      hot.push_back(static_cast<NodeId>(at - reads.begin()));
    }
  }
  return hot;
}

/// The sizes past which a plan's part is cut.
inline PartNeed limits_of(const PlanRequest& request, const MemoryPlan& plan) {
  return {plan.part_rows,
          request.accelerator != nullptr ? plan.device.activations : plan.activations,
          plan.part_edges};
}

/// A plan carried out: the source of a request's rows, and loaders over it.
class Feed {
 public:
  /// A loader that keeps to the plan.
  class PlannedLoader : public Loader {
   public:
    PlannedLoader(Feed& feed, const AnySampler& sampler, std::span<const Label> labels,
                  std::span<const NodeId> seeds, const LoaderOptions& options,
                  PhaseObserver* observer = nullptr, const SampleLimits& limits = {})
        : Loader(
              LoaderSetup{feed.budget_, feed.key_,
                          [&feed](const StageContext& loader) { return feed.make_stages(loader); },
                          feed.accelerator_, observer, limits},
              sampler, feed.source_, labels, seeds, options) {}
  };

  /// `request` must outlive it.
  Feed(Budget& budget, RandomKey key, const Graph& graph, std::span<const Label> labels,
       const PlanRequest& request, const MemoryPlan& plan)
      : budget_(budget),
        key_(key),
        accelerator_(request.accelerator),
        request_(request),
        resident_(needs_of(request, plan)),
        source_(open_source(graph, request, plan)),
        loader_(*this, resident_ ? seeds_alone(request.sampler) : request.sampler, labels,
                request.seeds, loader_options(request, plan), request.observer,
                sample_limits(plan)) {}

  Loader& loader() { return loader_; }

  /// Thread-safe: a Recorder calls it while batches are being made.
  void add_counters_to(StorageCounters& total) const {
    total.stalled_seconds += loader_.stalled_seconds();
    if (source_.on_device()) {
      total.device_cache_hits += source_.counters().hits;
      total.device_cache_misses += source_.counters().misses;
    }
    for (const FileReader& reader : readers_) {
      total.reader = reader.method();
      total.reads += reader.counters().reads;
      total.bytes_read += reader.counters().bytes;
    }
    const auto add = [&](const CacheCounters& kept) {
      total.cache_hits += kept.hits;
      total.cache_misses += kept.misses;
    };
    for (const RowCache& cache : caches_) add(cache.counters());
    if (sweep_) add(sweep_->counters());
  }

 private:
  SAGEBRUSH_OUT_OF_LINE LoaderStages make_stages(const StageContext& loader) {
    LoaderStages stages;
    if (resident_) {
      stages.push_back(request_.sampler.device_sampler()->resident_stage(loader, *resident_));
      return stages;
    }
    if (!sweep_) return usual_stages(loader);
    stages.push_back(std::make_unique<SweepStage>(loader, *sweep_));
    if (accelerator_ != nullptr)
      stages.push_back(std::make_unique<DeviceCopy>(loader, *accelerator_));
    return stages;
  }

  SAGEBRUSH_OUT_OF_LINE AnySource open_source(const Graph& graph, const PlanRequest& request,
                                              const MemoryPlan& plan) {
    if (request.source) return *request.source;
    if (plan.place == FeaturePlace::host) return open_on_host(graph, request, plan);
    if (is_table(plan.place)) return request.accelerator->table(request.features, plan.place);
    const std::size_t slots = plan.device.cache_rows;
    return request.accelerator->cache(open_on_host(graph, request, plan), slots,
                                      caching(graph, request, plan, request.policy(), slots));
  }

  AnySource open_on_host(const Graph& graph, const PlanRequest& request, const MemoryPlan& plan) {
    if (plan.in_place) return request.features.charged_to(budget_);
    AnySource rows = request.features;
    if (rows.typed() != nullptr && plan.sweep_parts != 0) {
      rows =
          TypedCaches::with_readers(budget_, *rows.typed(), request.reader(plan.budget), readers_);
    } else if (rows.typed() != nullptr) {
      const TypedCaches typed(budget_, *rows.typed(), request.reader(plan.budget), request.policy(),
                              request.cache_sizes(plan.cache_rows).bytes(rows.row_bytes()),
                              plan.part_rows);
      readers_ = typed.readers;
      caches_ = typed.caches;
      return typed.rows();
    } else if (rows.file() != nullptr) {
      rows = readers_.emplace_back(budget_, *rows.file(), request.reader(plan.budget));
    }
    if (plan.sweep_parts != 0) {
      sweep_.emplace(budget_, rows, sweep_bytes(request, plan), *request.sums_with,
                     request.input_scaling);
      return rows;
    }
    const CachePolicy policy = request.host_policy(plan.place);
    RowCacheOptions options = caching(graph, request, plan, policy, plan.cache_rows);
    const std::size_t row_bytes = request.features.row_bytes();
    options.bytes =
        CacheSizes::with_slots(plan.cache_rows, policy, row_bytes, request.features.size())
            .bytes(row_bytes);
    return caches_.emplace_back(budget_, std::move(rows), std::move(options));
  }

  static std::optional<ResidentNeeds> needs_of(const PlanRequest& request, const MemoryPlan& plan) {
    std::optional<ResidentNeeds> needs = plan.device.keeps_blocks ? request.resident : std::nullopt;
    if (needs) needs->seeds = request.seeds_in_part(plan.part_size);
    return needs;
  }

  static RowCacheOptions caching(const Graph& graph, const PlanRequest& request,
                                 const MemoryPlan& plan, CachePolicy policy, std::size_t slots) {
    if (policy != CachePolicy::hot_set) return {.policy = policy};
    // Cold rows of the batches in flight need slots too.
    const std::size_t count = slots - std::min(slots / 2, (plan.workers + 1) * plan.part_rows);
    return {.policy = policy,
            .hot = request.storage.cache == Caching::degree
                       ? nodes_by_degree(graph, count)
                       : nodes_by_presampling(request, plan, count)};
  }

  static LoaderOptions loader_options(const PlanRequest& request, const MemoryPlan& plan) {
    LoaderOptions options = request.loader;
    options.workers = plan.workers;
    options.part_size = plan.part_size;
    if (plan.device.keeps_blocks) return options;
    options.fits = [&request, plan](const Sample& sample) {
      return limits_of(request, plan)
          .covers({planned_rows(request.features, sample.nodes()),
                   request.footprint.bytes(sample.blocks()), count_edges(sample)});
    };
    return options;
  }

  Budget& budget_;
  RandomKey key_;
  Accelerator* accelerator_;
  const PlanRequest& request_;
  std::optional<ResidentNeeds> resident_;  // Set if the batches stay on the device.
  std::vector<FileReader> readers_;
  std::vector<RowCache> caches_;
  std::optional<NeighborSweep> sweep_;
  AnySource source_;
  PlannedLoader loader_;
};

}  // namespace sagebrush::detail
