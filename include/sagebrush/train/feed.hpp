#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/degree.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/train/planner.hpp"

namespace sagebrush::detail {

/// The `count` nodes that trial batches read most often. They read about four times that many.
inline std::vector<NodeId> nodes_by_presampling(const Job& job, const MemoryPlan& plan,
                                                std::size_t count) {
  std::vector<std::uint8_t> reads(job.store.size());
  Schedule schedule(job.sampler, job.seeds, RandomKey(),
                    {job.batch_size(), plan.part_size, true, false});
  schedule.set_epoch(0);
  Sample sample;
  std::vector<NodeId> seeds;
  for (std::size_t part = 0, total = 0; part < schedule.parts() && total < 4 * count; ++part) {
    if (!sample_within(job.sampler, schedule.part(part, seeds).request(), sample_limits(plan),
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

/// A plan carried out: the source of a job's rows, and loaders over it.
class Feed {
 public:
  /// A loader that keeps to the plan.
  class PlannedLoader : public Loader {
   public:
    PlannedLoader(Feed& feed, const AnySampler& sampler, std::span<const Label> labels,
                  std::span<const NodeId> seeds, const LoaderOptions& options)
        : Loader(feed.budget_, feed.key_, sampler, feed.source_, labels, seeds, options,
                 feed.accelerator_, feed.sweep_ ? &*feed.sweep_ : nullptr) {}
  };

  /// `job` must outlive it.
  Feed(Budget& budget, RandomKey key, const Graph& graph, std::span<const Label> labels,
       const Job& job, const MemoryPlan& plan)
      : budget_(budget),
        key_(key),
        accelerator_(job.accelerator),
        source_(open_source(graph, job, plan)),
        loader_(*this, job.sampler, labels, job.seeds, loader_options(job, plan)) {}

  Loader& loader() { return loader_; }

  /// Thread-safe: a Recorder calls it while batches are being made.
  void add_counters_to(StorageCounters& total) const {
    total.stalled_seconds += loader_.stalled_seconds();
    if (source_.on_device()) {
      total.device_cache_hits += source_.counters().hits;
      total.device_cache_misses += source_.counters().misses;
    }
    if (!reader_) return;
    total.reader = reader_->method();
    total.reads += reader_->counters().reads;
    total.bytes_read += reader_->counters().bytes;
    CacheCounters kept;
    if (cache_) kept = cache_->counters();
    if (sweep_) kept = sweep_->counters();
    total.cache_hits += kept.hits;
    total.cache_misses += kept.misses;
  }

 private:
  AnySource open_source(const Graph& graph, const Job& job, const MemoryPlan& plan) {
    if (job.source) return *job.source;
    if (plan.place == FeaturePlace::host) return open_on_host(graph, job, plan);
    if (is_table(plan.place)) return job.accelerator->table(job.store, plan.place);
    const std::size_t slots = plan.device.cache_rows;
    return job.accelerator->cache(open_on_host(graph, job, plan), slots,
                                  caching(graph, job, plan, job.policy(), slots));
  }

  AnySource open_on_host(const Graph& graph, const Job& job, const MemoryPlan& plan) {
    if (plan.in_place) return AnySource(ResidentStore(budget_, job.store));
    if (plan.sweep_parts != 0) {
      AnySource file(reader_.emplace(budget_, job.store, job.reader(plan.budget)));
      sweep_.emplace(budget_, file, sweep_bytes(job, plan), *job.sums_with, job.input_scaling);
      return file;
    }
    const CachePolicy policy = job.host_policy(plan.place);
    RowCacheOptions options = caching(graph, job, plan, policy, plan.cache_rows);
    const std::size_t row_bytes = job.store.row_bytes();
    options.bytes = CacheSizes::with_slots(plan.cache_rows, policy, row_bytes, job.store.size())
                        .bytes(row_bytes);
    return AnySource(cache_.emplace(
        budget_, reader_.emplace(budget_, job.store, job.reader(plan.budget)), std::move(options)));
  }

  static RowCacheOptions caching(const Graph& graph, const Job& job, const MemoryPlan& plan,
                                 CachePolicy policy, std::size_t slots) {
    if (policy != CachePolicy::hot_set) return {.policy = policy};
    // Cold rows of the batches in flight need slots too.
    const std::size_t count = slots - std::min(slots / 2, (plan.workers + 1) * plan.part_rows);
    return {.policy = policy,
            .hot = job.storage.cache == Caching::degree ? nodes_by_degree(graph, count)
                                                        : nodes_by_presampling(job, plan, count)};
  }

  static LoaderOptions loader_options(const Job& job, const MemoryPlan& plan) {
    LoaderOptions options = job.loader;
    options.workers = plan.workers;
    options.part_size = plan.part_size;
    options.limits = sample_limits(plan);
    options.fits = [&job, plan](const Sample& sample) {
      return sample.nodes().size() <= plan.part_rows && count_edges(sample) <= plan.part_edges &&
             job.footprint.bytes(sample.blocks()) <=
                 (job.accelerator != nullptr ? plan.device.activations : plan.activations);
    };
    return options;
  }

  Budget& budget_;
  RandomKey key_;
  Accelerator* accelerator_;
  std::optional<FileReader> reader_;
  std::optional<RowCache> cache_;
  std::optional<Sweep> sweep_;
  AnySource source_;
  PlannedLoader loader_;
};

}  // namespace sagebrush::detail
