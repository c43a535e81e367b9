#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/batch_copier.hpp"
#include "sagebrush/data/loader.hpp"

namespace sagebrush::detail {

/// A Loader whose features get the part of a budget that its first batches do not need. They give
/// some of it back when a later batch needs more. No batch depends on how the budget is divided.
class YieldingLoader {
 public:
  /// `budget` and `dataset` must outlive it.
  YieldingLoader(Budget& budget, const Dataset& dataset, const BatchCopier& copier, RandomKey key,
                 AnySampler sampler, std::span<const NodeId> seeds, LoaderOptions options)
      : budget_(budget),
        dataset_(dataset),
        key_(key),
        sampler_(std::move(sampler)),
        held_(budget, "the sampler and its seeds", seeds.size_bytes()),
        seeds_(seeds.begin(), seeds.end()),
        options_(std::move(options)),
        free_(budget.limit() - budget.used()) {
    if (dataset.source().file() != nullptr) measure_batches(copier);
    open();
    size_ = loader_->size();
  }

  std::size_t size() const { return size_; }

  /// Thread-safe.
  CacheCounters counters() const {
    const std::lock_guard lock(mutex_);
    return counters_so_far();
  }

  /// Calls `take` for each of an epoch's batches, until it returns false. If it throws BudgetError,
  /// it may be called again for the same batch.
  template <class Take>
  void run(std::uint64_t epoch, Take take) {
    for (std::size_t next = 0;;) {
      try {
        if (!loader_) open();
        for (const Batch& batch : loader_->epoch(epoch, next)) {
          if (!take(batch)) break;
          ++next;
        }
        return;
      } catch (const BudgetError&) {
        if (!make_room()) throw;
      }
    }
  }

 private:
  class HostLoader : public Loader {
   public:
    HostLoader(Budget& budget, RandomKey key, const AnySampler& sampler, const AnySource& source,
               std::span<const Label> labels, std::span<const NodeId> seeds,
               const LoaderOptions& options)
        : Loader({budget, key, [](const StageContext& loader) { return usual_stages(loader); }},
                 sampler, source, labels, seeds, options) {}
  };

  std::size_t slots() const { return options_.workers + 1; }

  /// Samples a few batches to learn their size, and leaves the features what those do not need.
  void measure_batches(const BatchCopier& copier) {
    Schedule schedule(sampler_, seeds_, stream(key_, Stream::epochs),
                      schedule_options(options_, sampler_, seeds_.size(), {}));
    const EdgeSource edge_source(dataset_.edge_features(), budget_.limit());
    std::size_t batches = 0;
    Sample sample;
    std::vector<NodeId> chosen;
    schedule.set_epoch(0);
    for (std::size_t i = 0; i < std::min<std::size_t>(schedule.parts(), 4); ++i) {
      sampler_.sample(schedule.part(i, chosen).request(), sample);
      rows_ = std::max(rows_, sample.nodes().size());
      std::size_t slot = sample.bytes() + (rows_ * RowLease::bytes_per_row);
      for (const Block& block : sample.blocks())
        slot += block.num_edges() * edge_source.bytes_per_edge();
      batches =
          std::max(batches, copier.bytes_for(sample.blocks(), rows_) + ((slots() + 1) * slot));
    }
    const std::size_t others =
        (batches / 2 * 3) + (free_ / 16) + edge_source.bytes() +
        schedule_bytes(sampler_, seeds_, dataset_.num_nodes(), options_.shuffle);
    room_ = free_ - std::min(free_, others);
  }

  AnySource place_features() const {
    const AnySource& source = dataset_.source();
    if (source.file() == nullptr) return source;
    if (source.memory().mapped <= room_) {
      RowLease lease;
      source.lend({}, lease);  // This maps the file, under a lock that a fork() must not find held.
      return source.charged_to(budget_);
    }
    const FileReaderOptions reading{.queue_depth = queue_depth_within(free_)};
    const FileReader reader(budget_, *source.file(), reading);
    const std::size_t cache = room_ - std::min(room_, FileReader::bytes_for(reading));
    // A cache that cannot hold the batches in flight would need room to stage their rows as well.
    if (cache == 0 || cache < slots() * rows_ * source.row_bytes() / 2 * 3) return reader;
    return RowCache(budget_, reader, {.bytes = cache});
  }

  void open() {
    AnySource source = place_features();
    loader_ = std::make_unique<HostLoader>(budget_, key_, sampler_, source, dataset_.labels(),
                                           seeds_, options_);
    const std::lock_guard lock(mutex_);
    source_ = std::move(source);
  }

  /// Doubles the batches' share. Once that is everything, it stops preparing batches ahead. False
  /// if there is nothing more to give.
  bool make_room() {
    if (room_ != 0) {
      room_ -= std::min(room_, free_ - room_ + 1);
    } else if (std::exchange(options_.workers, 0) == 0) {
      return false;
    }
    loader_.reset();
    const std::lock_guard lock(mutex_);
    earlier_ = counters_so_far();
    source_.reset();
    return true;
  }

  CacheCounters counters_so_far() const {
    CacheCounters sum = source_ ? source_->counters() : CacheCounters();
    sum.hits += earlier_.hits;
    sum.misses += earlier_.misses;
    return sum;
  }

  Budget& budget_;
  const Dataset& dataset_;
  RandomKey key_;
  AnySampler sampler_;
  Reservation held_;
  std::vector<NodeId> seeds_;
  LoaderOptions options_;
  std::size_t free_;      // For the batches and the features together.
  std::size_t room_ = 0;  // For the features.
  std::size_t rows_ = 0;  // The most in one of the first batches.
  std::size_t size_ = 0;

  mutable std::mutex mutex_;  // For the next two.
  std::optional<AnySource> source_;
  CacheCounters earlier_{};
  std::unique_ptr<HostLoader> loader_;
};

}  // namespace sagebrush::detail
