#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "sagebrush/data/stages/stage.hpp"

namespace sagebrush::detail {

/// Samples ahead of a loader, and tells its source which rows it will be asked for.
///
/// It samples each part a second time rather than keep its blocks: sampling is cheap beside a
/// read from the disk, and memory is what the cache is short of.
class LookAhead final : public LoaderStage {
 public:
  /// The loader's source must have a forecast.
  explicit LookAhead(const StageContext& loader)
      : builder_(loader.builder),
        loader_schedule_(loader.schedule),
        schedule_(loader.schedule),
        held_(loader.budget, "the batches sampled in advance") {}

  std::size_t start(std::size_t first, std::size_t end) override {
    next_to_lend_ = first;
    return end;
  }

  void lend(BatchSlot& slot, FunctionRef<void()> next) override {
    if (!slot.fits) {  // Pieces are not announced, and their part has been skipped.
      next();
      return;
    }
    const InOrderLock lock(*this, slot.number);
    announce_from(slot.number, slot.sample.nodes());
    next();
  }

  void skip(const BatchSlot& slot) override { const InOrderLock lock(*this, slot.number); }

 private:
  /// Lets workers in one at a time, in the order of their parts, which is that of the forecast.
  class InOrderLock {
   public:
    InOrderLock(LookAhead& stage, std::size_t part) : stage_(stage), lock_(stage.mutex_) {
      while (stage.next_to_lend_ != part) stage.part_lent_.wait(lock_);
    }
    InOrderLock(const InOrderLock&) = delete;
    InOrderLock& operator=(const InOrderLock&) = delete;
    ~InOrderLock() {
      ++stage_.next_to_lend_;
      stage_.part_lent_.notify_all();
    }

   private:
    LookAhead& stage_;
    std::unique_lock<std::mutex> lock_;
  };

  /// Extends the forecast, just before the `nodes` of `part` are lent.
  void announce_from(std::size_t part, std::span<const NodeId> nodes) {
    const InPhase phase(builder_.observer, Phase::forecast);
    Forecast& forecast = *builder_.source.forecast();
    if (!forecast.is_next(nodes)) {  // The first batch, a jump, or another loader's forecast.
      forecast.clear();
      schedule_.set_epoch(loader_schedule_.epoch());
      next_ = part;
    }
    // A cold cache evicts nothing, so the window has some batches' time to fill.
    constexpr int most_at_once = 24;
    for (int i = 0; i < most_at_once && forecast.has_room(); ++i, ++next_) {
      if (next_ == schedule_.parts()) {
        if (!builder_.training) return;
        schedule_.set_epoch(schedule_.epoch() + 1);
        next_ = 0;
      }
      const bool fits = builder_.sample(schedule_.part(next_, seeds_), sample_);
      held_.resize(sample_.bytes() + capacity_bytes(seeds_));
      if (fits && !forecast.announce(sample_.nodes())) return;
    }
  }

  const BatchBuilder& builder_;
  const Schedule& loader_schedule_;
  Schedule schedule_;     // Its own, which may be an epoch ahead.
  std::size_t next_ = 0;  // The part to announce next.
  std::vector<NodeId> seeds_;
  Sample sample_;
  Reservation held_;

  std::mutex mutex_;
  std::condition_variable part_lent_;
  std::size_t next_to_lend_ = 0;
};

}  // namespace sagebrush::detail
