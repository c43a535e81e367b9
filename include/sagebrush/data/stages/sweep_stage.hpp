#pragma once

#include <cstddef>
#include <deque>

#include "sagebrush/data/stages/stage.hpp"
#include "sagebrush/data/sweep/sweep.hpp"

namespace sagebrush::detail {

/// Lends a loader's rows from a NeighborSweep in place of the source. It takes as many parts at a
/// time as the sweep has room for.
class SweepStage final : public LoaderStage {
 public:
  /// What the stage takes beside the sweep itself, for parts of at most this size.
  static std::size_t bytes_for(std::size_t slots, std::size_t rows, std::size_t edges) {
    return slots * SweptEdges::bytes_for(rows, edges);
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
      } else if (!sweep_.add(spare.sample, slots_[spare.index].edges.runs)) {
        break;
      }
    }
    sweep_.run();
    return number;
  }

  void lend(BatchSlot& slot, FunctionRef<void()> /*next*/) override {
    const InPhase phase(builder_.observer, Phase::fetch, slot.part.index);
    SlotEdges& own = slots_[slot.index];
    if (!slot.fits) {
      sweep_.clear();
      sweep_.add(slot.sample, own.edges.runs);
      sweep_.run();
    }
    sweep_.lend(slot.fits ? slot.number - first_swept_ : 0, slot.sample, slot.stored, own.edges);
    own.held.resize(own.edges.bytes());
  }

  void finish(BatchSlot& slot) override {
    slot.batch.features = sweep_.describe(slot.batch.features);
    Block& first = slot.own_blocks().front();
    first = slots_[slot.index].edges.in(first);
  }

 private:
  struct SlotEdges {
    explicit SlotEdges(Budget& budget) : held(budget, "the loader's batches") {}

    SweptEdges edges;
    Reservation held;
  };

  const BatchBuilder& builder_;
  const Schedule& schedule_;
  NeighborSweep& sweep_;
  std::deque<SlotEdges> slots_;
  std::size_t first_swept_ = 0;
};

}  // namespace sagebrush::detail
