#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/detail/batch_builder.hpp"
#include "sagebrush/data/schedule.hpp"

namespace sagebrush::detail {

/// An optional step in making batches, such as looking ahead for a cache or copying to a device.
///
/// A loader calls its stages in order at each of the points below, and each does nothing by
/// default. Calls for one slot come one at a time, but several slots may be at work at once.
class LoaderStage {
 public:
  LoaderStage() = default;
  LoaderStage(const LoaderStage&) = delete;
  LoaderStage& operator=(const LoaderStage&) = delete;
  virtual ~LoaderStage() = default;

  /// An epoch starts with the parts `[first, end)`. Returns the end of those that workers may make
  /// before prepare() is called.
  virtual std::size_t start(std::size_t /*first*/, std::size_t end) { return end; }

  /// Does the work that the parts from `first` on need, and returns the end of those that are then
  /// ready. No worker runs meanwhile, and `spare` may be sampled into.
  virtual std::size_t prepare(std::size_t /*first*/, std::size_t end, BatchSlot& /*spare*/) {
    return end;
  }

  /// Puts the rows of the slot's sample in its lease. `next` asks the later stages, and at last the
  /// source. If the slot's part did not fit, the sample is that of one piece.
  virtual void lend(BatchSlot& /*slot*/, FunctionRef<void()> next) { next(); }

  /// The worker's call in place of lend(), if the part did not fit or its sampling threw.
  virtual void skip(const BatchSlot& /*slot*/) {}

  /// The slot's batch is complete. A stage may still change its rows and blocks.
  virtual void finish(BatchSlot& /*slot*/) {}

  /// On the model's thread: the model gets the slot's batch, and later moves on from it.
  virtual void hand_over(const BatchSlot& /*slot*/) {}
  virtual void retire(const BatchSlot& /*slot*/) noexcept {}

  /// Blocks until nothing reads the slot's last batch, whose rows are then given back.
  virtual void reclaim(const BatchSlot& /*slot*/) noexcept {}

  /// Whether reclaim() may have to wait. The loader then samples first.
  virtual bool is_slow_to_reclaim() const { return false; }
};

using LoaderStages = std::vector<std::unique_ptr<LoaderStage>>;

/// The parts of a loader that its stages are made from. They outlive the stages.
struct StageContext {
  Budget& budget;
  const BatchBuilder& builder;
  const Schedule& schedule;
  std::size_t slots;
};

}  // namespace sagebrush::detail
