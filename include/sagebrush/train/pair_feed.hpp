#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/pair_loader.hpp"
#include "sagebrush/train/feed.hpp"

namespace sagebrush::detail {

/// A PairSampler as a Planner must see it: one "seed" is the number of a positive in the epoch, and
/// brings its whole group. So the plan's sizes count pairs.
struct NumberedPairs {
  PairSampler pairs;

  std::size_t layers() const { return pairs.layers(); }
  std::size_t resident_bytes() const { return pairs.resident_bytes(); }

  std::vector<std::size_t> most_rows_per_seed() const {
    std::vector<std::size_t> rows = pairs.most_rows_per_seed();
    for (std::size_t& count : rows) count *= pairs.group();
    return rows;
  }

  std::optional<Expansion> expansion(std::size_t batch_pairs) const {
    return pairs.expansion(batch_pairs * pairs.group());
  }

  void sample(SampleRequest request, Sample& out) const {
    std::vector<NodeId> batch;
    pairs.choose(request, batch);
    const std::size_t first = request.seeds.front() - request.batch.front();
    request.seeds =
        std::span(batch).subspan(first * pairs.group(), request.seeds.size() * pairs.group());
    request.batch = batch;
    pairs.sample(request, out);
  }
};

/// The memory plan of training on pairs, and feeds that keep to it.
class PairFeeds {
 public:
  /// `job` has all but the sampler's own settings and the seeds.
  PairFeeds(Budget& budget, const PairSampler& sampler, Job job)
      : budget_(budget), held_(budget, "the lists of nodes", 0, Nominal{}), job_(std::move(job)) {
    job_.loader = for_pairs(sampler, job_.loader);
    if (job_.storage.cache == Caching::presample) {  // It counts reads for the job's seeds alone.
      held_.resize(job_.store.size() * sizeof(NodeId));
      nodes_ = numbers(job_.store.size());
      job_.seeds = nodes_;
    }

    constexpr std::size_t trial_batches = 4;
    const std::vector<NodeId> first_pairs =
        numbers(std::min(sampler.pairs(), trial_batches * sampler.batch_size()));
    Job trial = job_;
    trial.sampler = NumberedPairs{sampler};
    trial.seeds = first_pairs;
    trial.loader.shuffle = false;
    // Each slot's seeds and labels, with room to grow. A trial makes them too, so try for them
    // first.
    trial.slot_bytes = saturating_mul(sampler.batch_size(), sampler.group() * 12);
    Reservation lists(budget, "the lists of pairs", trial.slot_bytes, Nominal{});
    // The real schedule's lists. Only the cache decides whether it has seeds.
    lists.resize(2 * job_.seeds.size_bytes());
    trial.later_host_bytes +=
        schedule_bytes(job_.sampler, {}, job_.store.size(), false) - sampler.resident_bytes();
    plan_ = Planner(budget, trial).plan();
  }

  const MemoryPlan& plan() const { return plan_; }

  /// It must not outlive this.
  std::unique_ptr<Feed> open(RandomKey key, const Graph& graph) const {
    return std::make_unique<Feed>(budget_, key, graph, std::span<const Label>(), job_, plan_);
  }

 private:
  static std::vector<NodeId> numbers(std::size_t count) {
    std::vector<NodeId> all(count);
    std::iota(all.begin(), all.end(), NodeId{0});
    return all;
  }

  Budget& budget_;
  Reservation held_;
  std::vector<NodeId> nodes_;
  Job job_;
  MemoryPlan plan_;
};

}  // namespace sagebrush::detail
