#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/nn/optimizer_state.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/detail/external_state.hpp"
#include "sagebrush/train/plan/feed.hpp"

namespace sagebrush::detail {

inline constexpr std::array val_and_test = {Split::val, Split::test};
inline constexpr auto val_alone = std::span(val_and_test).first<1>();
inline constexpr auto test_alone = std::span(val_and_test).last<1>();

/// What fit()'s loop needs of a model and its optimizer.
class Trainee {
 public:
  Trainee() = default;
  Trainee(const Trainee&) = delete;
  Trainee& operator=(const Trainee&) = delete;
  virtual ~Trainee() = default;

  virtual Accelerator* accelerator() = 0;
  virtual std::unique_ptr<Feed> open_feed() = 0;
  virtual BatchSums& sums() = 0;
  /// Scores one or two splits in one pass. Empty if `should_stop` ended it.
  virtual std::vector<Evaluation> evaluate(std::span<const Split> splits) = 0;
  /// Whether a pass over the validation nodes is long, and has room for the test nodes too.
  virtual bool may_score_both() const = 0;
  /// Whether the open feed has a cache, and leaves evaluation all the memory that it could use.
  virtual bool may_keep_feed() const = 0;

  /// Adds the gradient of `share` times the batch's loss. A step follows if it `is_last`.
  /// If it throws SumIsPending, it has added nothing.
  virtual void learn(const Batch& batch, float share, bool is_last) = 0;

  /// Returns whether the losses should be taken now. Taking them waits for the backend.
  virtual bool step(float lr_factor) = 0;
  virtual std::vector<double> take_losses() = 0;
  /// The sum of Batch::device_counts since the last call. Empty if no batch has had any.
  virtual std::vector<float> take_counts() = 0;
  virtual void average_parameters() = 0;

  virtual std::vector<float> parameters() = 0;
  virtual OptimizerState optimizer_state() = 0;
  virtual const ExternalStates& external_states() const = 0;
};

}  // namespace sagebrush::detail
