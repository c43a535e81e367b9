#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sagebrush {

/// What a thread of a training run is doing.
enum class Phase : std::uint8_t {
  sample,
  forecast,  ///< Sampling further ahead, to tell a cache which rows are to come.
  fetch,     ///< Borrowing a batch's rows from memory, a cache, the disk or other ranks.
  assemble,  ///< Transforms, labels, edge features, and starting the copy to a device.
  wait,      ///< The model has no batch.
  forward,
  backward,
  exchange,  ///< Sending to other ranks, and waiting for them.
  optimize,
  device,  ///< Waiting for a device to finish the steps that the phases above only queued.
  evaluate,
  checkpoint,
  other,  ///< Opening loaders and caches, callbacks, and all else on the model's thread.
};

inline constexpr std::size_t phase_count = static_cast<std::size_t>(Phase::other) + 1;

constexpr std::string_view name_of(Phase phase) {
  constexpr std::array<std::string_view, phase_count> names = {
      "sample",   "forecast", "fetch",  "assemble", "wait",       "forward", "backward",
      "exchange", "optimize", "device", "evaluate", "checkpoint", "other"};
  return names.at(static_cast<std::size_t>(phase));
}

namespace detail {

/// Is told, by any thread, when that thread enters and leaves a phase. Phases may nest.
class PhaseObserver {
 public:
  static constexpr std::size_t no_batch = ~std::size_t{0};

  PhaseObserver() = default;
  PhaseObserver(const PhaseObserver&) = delete;
  PhaseObserver& operator=(const PhaseObserver&) = delete;
  virtual ~PhaseObserver() = default;

  virtual void enter(Phase phase, std::size_t batch) = 0;
  virtual void leave() noexcept = 0;
};

/// A scope that is a phase. With no observer it does not even read the clock.
class InPhase {
 public:
  InPhase(PhaseObserver* observer, Phase phase, std::size_t batch = PhaseObserver::no_batch)
      : observer_(observer) {
    if (observer_ != nullptr) observer_->enter(phase, batch);
  }
  InPhase(const InPhase&) = delete;
  InPhase& operator=(const InPhase&) = delete;
  ~InPhase() {
    if (observer_ != nullptr) observer_->leave();
  }

 private:
  PhaseObserver* observer_;
};

}  // namespace detail
}  // namespace sagebrush
