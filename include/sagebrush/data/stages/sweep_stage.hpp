#pragma once

#include <cstddef>
#include <deque>
#include <span>

#include "sagebrush/data/stages/stage.hpp"
#include "sagebrush/data/sweep/swept_batch.hpp"

namespace sagebrush::detail {

/// Lends a loader's rows from a NeighborSweep in place of the source. It takes as many parts at a
/// time as the sweep has room for.
class SweepStage final : public LoaderStage {
 public:
  /// What the stage takes beside the sweep itself, for parts of at most this size.
  static std::size_t bytes_for(std::size_t slots, std::size_t rows, std::size_t edges) {
    return slots * SweptBatch::bytes_for(rows, edges);
  }

  /// `sweep` must outlive it.
  SweepStage(const StageContext& loader, NeighborSweep& sweep)
      : builder_(loader.builder), schedule_(loader.schedule), sweep_(sweep) {
    for (std::size_t i = 0; i < loader.slots; ++i) slots_.emplace_back(loader.budget);
  }

  std::size_t start(std::size_t first, std::size_t /*end*/) override { return first; }

  std::size_t prepare(std::size_t first, std::size_t end, BatchSlot& spare) override {
    const InPhase phase(builder_.observer, Phase::fetch);
    sweep_.clear();
    first_swept_ = first;
    std::size_t number = first;
    for (; number < end; ++number) {
      // A part that does not fit comes last, since each of its pieces takes a sweep of its own.
      if (!builder_.sample(schedule_.part(number, spare.seeds), spare.sample)) {
        end = number + 1;
      } else if (!sweep_.add(slots_[spare.index].batch.find(sweep_, spare))) {
        break;
      }
    }
    sweep_.run();
    return number;
  }

  void lend(BatchSlot& slot, FunctionRef<void()> /*next*/) override {
    const InPhase phase(builder_.observer, Phase::fetch, slot.part.index);
    Slot& own = slots_[slot.index];
    const std::span<const SweepRuns> runs = own.batch.find(sweep_, slot);
    if (!slot.fits) {
      sweep_.clear();
      sweep_.add(runs);
      sweep_.run();
    }
    own.batch.lend(sweep_, slot.fits ? slot.number - first_swept_ : 0, slot);
    own.held.resize(own.batch.bytes());
  }

  void finish(BatchSlot& slot) override { slots_[slot.index].batch.apply(sweep_, slot); }

 private:
  struct Slot {
    explicit Slot(Budget& budget) : held(budget, "the loader's batches") {}

    SweptBatch batch;
    Reservation held;
  };

  const BatchBuilder& builder_;
  const Schedule& schedule_;
  NeighborSweep& sweep_;
  std::deque<Slot> slots_;
  std::size_t first_swept_ = 0;
};

}  // namespace sagebrush::detail
