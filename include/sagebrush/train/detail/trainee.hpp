#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/nn/optimizer_state.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/detail/external_state.hpp"
#include "sagebrush/train/plan/feed.hpp"

namespace sagebrush::detail {

/// What fit()'s loop needs of a model and its optimizer.
class Trainee {
 public:
  Trainee() = default;
  Trainee(const Trainee&) = delete;
  Trainee& operator=(const Trainee&) = delete;
  virtual ~Trainee() = default;

  virtual Accelerator* accelerator() = 0;
  virtual std::unique_ptr<Feed> open_feed() = 0;
  /// Empty if `should_stop` ended it. Test items that are not nodes are scored with the
  /// validation items, so ask for them before the weights change.
  virtual std::optional<Evaluation> evaluate(Split split) = 0;

  /// Adds the gradient of `share` times the batch's loss. A step follows if it `is_last`.
  virtual void learn(const Batch& batch, float share, bool is_last) = 0;

  /// Returns whether the losses should be taken now. Taking them waits for the backend.
  virtual bool step(float lr_factor) = 0;
  virtual std::vector<double> take_losses() = 0;
  virtual void average_parameters() = 0;

  virtual std::vector<float> parameters() = 0;
  virtual OptimizerState optimizer_state() = 0;
  virtual const ExternalStates& external_states() const = 0;
};

}  // namespace sagebrush::detail
