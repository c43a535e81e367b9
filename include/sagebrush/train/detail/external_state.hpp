#pragma once

#include <cstddef>
#include <vector>

namespace sagebrush {

class Ranks;
struct FitOptions;
struct TrainingState;

namespace detail {

/// What a model trains or updates outside its context's parameters, such as an embedding or the
/// history of control variates. A model lists its own with `external_states()`, and fit() drives
/// them in that order. Every rank makes each call that is marked collective.
class ExternalState {
 public:
  ExternalState() = default;
  ExternalState(const ExternalState&) = delete;
  ExternalState& operator=(const ExternalState&) = delete;
  virtual ~ExternalState() = default;

  /// Collective, and throws on every rank or on none. Takes its memory and restores its part of
  /// `options.resume`. The context has the first step's parameters and scaling by now. The budget
  /// has yet to pay `dataset_bytes` for the graph and the labels, and then fit() plans the rest.
  virtual void start(const FitOptions& options, const Ranks& ranks, std::size_t dataset_bytes) = 0;

  /// Comes before each micro-batch that trains. The planner's trials have no such call.
  virtual void start_part(bool ends_step) = 0;

  /// Collective. Follows the optimizer's step, which `is_skipped` if its gradients overflowed.
  virtual void step(float lr_factor, bool is_skipped) = 0;

  /// Collective. The epoch that was just evaluated is the best so far.
  virtual void keep_best() {}

  /// Adds its part to a checkpoint whose other fields are filled in. One rank may call it alone.
  virtual void add_to(TrainingState& state) = 0;

  /// Collective. Training has ended.
  virtual void finish(bool /*restores_best*/) {}
};

using ExternalStates = std::vector<ExternalState*>;

template <class M>
ExternalStates external_states_of([[maybe_unused]] const M& model) {
  if constexpr (requires { model.external_states(); }) return model.external_states();
  return {};
}

}  // namespace detail
}  // namespace sagebrush
