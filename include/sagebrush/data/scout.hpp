#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include "sagebrush/data/batch_builder.hpp"
#include "sagebrush/data/schedule.hpp"

namespace sagebrush::detail {

/// Runs ahead of a loader, and tells its source which rows it will be asked for.
///
/// It samples each part a second time rather than keep its blocks: sampling is cheap beside a
/// read from the disk, and memory is what the cache is short of.
class Scout {
 public:
  /// Holds up the other workers until the part's rows are lent, since a forecast is in order.
  class Turn {
   public:
    Turn(Scout& scout, std::size_t part) : scout_(scout), lock_(scout.mutex_) {
      while (scout.turn_ != part) scout.turn_passed_.wait(lock_);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      ++scout_.turn_;
      scout_.turn_passed_.notify_all();
    }

   private:
    Scout& scout_;
    std::unique_lock<std::mutex> lock_;
  };

  Scout(Budget& budget, const BatchBuilder& builder, Schedule schedule)
      : builder_(builder),
        schedule_(std::move(schedule)),
        held_(budget, "the batches sampled in advance") {}

  /// While no worker runs.
  void start_at(std::size_t part) { turn_ = part; }

  /// In the part's turn, before its `nodes` are lent.
  void advance(std::uint64_t epoch, std::size_t part, std::span<const NodeId> nodes) {
    const InPhase phase(builder_.observer, Phase::forecast);
    Forecast& forecast = *builder_.source.forecast();
    if (!forecast.is_next(nodes)) {  // The first batch, a jump, or another loader's forecast.
      forecast.clear();
      schedule_.set_epoch(epoch);
      next_ = part;
    }
    // A cold cache evicts nothing, so the window has some batches' time to fill.
    constexpr int most_per_turn = 24;
    for (int i = 0; i < most_per_turn && forecast.has_room(); ++i, ++next_) {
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

 private:
  const BatchBuilder& builder_;
  Schedule schedule_;
  std::size_t next_ = 0;
  std::vector<NodeId> seeds_;
  Sample sample_;
  Reservation held_;

  std::mutex mutex_;
  std::condition_variable turn_passed_;
  std::size_t turn_ = 0;
};

}  // namespace sagebrush::detail
