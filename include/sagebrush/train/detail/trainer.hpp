#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/batch_rounds.hpp"
#include "sagebrush/infer/detail/non_finite.hpp"
#include "sagebrush/model/detail/scaling_tensors.hpp"
#include "sagebrush/train/detail/checkpoint_timer.hpp"
#include "sagebrush/train/detail/device_use.hpp"
#include "sagebrush/train/detail/fit_setup.hpp"
#include "sagebrush/train/detail/rank_layout.hpp"
#include "sagebrush/train/detail/trainee.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/metrics.hpp"
#include "sagebrush/train/plan/feed.hpp"
#include "sagebrush/train/training_state.hpp"

namespace sagebrush::detail {

/// The one training loop: epochs, steps, evaluation, checkpoints and stopping, for any task.
class Trainer {
 public:
  Trainer(const FitSetup& setup, const AnyTask& task, const DataRecord& record,
          const RankLayout& layout, std::size_t batches)
      : task_(task),
        dataset_(task.dataset()),
        options_(setup.options()),
        layout_(layout),
        state_(options_.resume ? *options_.resume : TrainingState{.batches = batches}),
        total_(options_.steps != 0 ? saturating_add(options_.steps, options_.warmup)
                                   : saturating_mul(options_.epochs, steps_in(batches))),
        first_timed_(state_.steps + options_.warmup) {
    if (total_ <= options_.warmup) {
      fail("fit: ", total_, " steps in all, and a warm-up of ", options_.warmup,
           "; ask for more epochs or steps");
    }
    if (state_.batches != batches || state_.batch > batches ||
        (state_.batch % options_.accumulate != 0 && state_.batch != batches)) {
      fail("fit: the run to resume is at batch ", state_.batch, " of ", state_.batches,
           " an epoch, but this one has ", batches, " in steps of ", options_.accumulate,
           "; give it the same data, sampler, batch size and accumulation");
    }
    // An earlier best does not count if only the last step is evaluated, or none is.
    if (!options_.evaluate || (options_.steps != 0 && state_.steps < total_)) {
      state_.val = state_.test = std::nullopt;
      state_.best_parameters = {};
    }
    state_.parameters = {};
    state_.optimizer = {};
    state_.streamed.clear();
    state_.fingerprint = setup.fingerprint();
    state_.preprocessing = {};
    put_record(state_.preprocessing, record);
  }

  SAGEBRUSH_OUT_OF_LINE FitResult run(Trainee& trainee) {
    trainee_ = &trainee;
    use_ = DeviceUse(trainee.accelerator());
    // A run of `steps` may have been saved after its last step, within an epoch, and not evaluated.
    bool is_evaluation_due = options_.evaluate && state_.batch != 0 && !state_.val && !state_.test;
    while (result_.ending == Ending::finished &&
           (std::exchange(is_evaluation_due, false) || state_.steps < total_ ||
            state_.batch == state_.batches)) {
      if (is_out_of_patience()) {
        result_.ending = Ending::early;
        break;
      }
      train_epoch();
      timer_.note_work();
      if (result_.ending == Ending::finished) end_epoch();
      if (timer_.is_due(state_.steps) || timer_.is_affordable(0)) checkpoint();
    }
    if (timer_.has_unsaved_work()) checkpoint();
    if (!options_.on_checkpoint) checked_parameters();
    close_feed();

    const auto timed = static_cast<double>(std::max<std::size_t>(result_.steps, 1));
    if (timed_.seconds > 0) {
      result_.step_ms = 1e3 * timed_.seconds / timed;
      result_.nodes_per_second = timed_.nodes / timed_.seconds;
      result_.edges_per_second = timed_.edges / timed_.seconds;
    }
    layout_.sum(result_.rows);
    for (double& rows : result_.rows) rows /= timed;
    if (Accelerator* const accelerator = trainee.accelerator())
      result_.peak_device_bytes = accelerator->budget().peak();
    result_.device_use = use_.mean();
    result_.loss = state_.loss;
    result_.metric = options_.select;
    result_.best_epoch = state_.best_epoch;
    result_.val = state_.val;
    result_.test = state_.test;
    result_.val_accuracy = accuracy_of(state_.val);
    result_.test_accuracy = accuracy_of(state_.test);
    return result_;
  }

  /// Scores the test items, unless run() did or was interrupted. The model must have its best
  /// weights.
  SAGEBRUSH_OUT_OF_LINE void add_test(FitResult& result) const {
    if (!result.val || result.test || result.ending == Ending::interrupted) return;
    const InPhase phase(recorder_, Phase::evaluate);
    const std::vector<Evaluation> test = trainee_->evaluate(test_alone);
    if (test.empty()) result.ending = Ending::interrupted;
    if (!test.empty() && test.front().nodes != 0) result.test = test.front();
    result.test_accuracy = accuracy_of(result.test);
  }

  const std::vector<float>& best_parameters() const { return state_.best_parameters; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Work {
    double seconds = 0;
    double nodes = 0;
    double edges = 0;

    void add(const Work& more) {
      seconds += more.seconds;
      nodes += more.nodes;
      edges += more.edges;
    }
  };

  /// A phase in which only several ranks spend any time.
  InPhase exchanging() const {
    return {layout_.ranks().size() > 1 ? recorder_ : nullptr, Phase::exchange};
  }

  std::size_t steps_in(std::size_t batches) const {
    if (options_.accumulate == 0) fail("fit: steps of 0 batches; accumulate at least 1");
    return ceil_div(batches, options_.accumulate);
  }

  std::optional<double> accuracy_of(const std::optional<Evaluation>& evaluation) const {
    if (!evaluation || task_.kind() == Task::regression || task_.kind() == Task::links)
      return std::nullopt;
    return evaluation->accuracy;
  }

  bool is_out_of_patience() const {
    return options_.patience != 0 && state_.val &&
           state_.epoch > state_.best_epoch + options_.patience;
  }

  /// Takes steps until the epoch ends, the last step is done, or the run is interrupted.
  void train_epoch() {
    if (recorder_ != nullptr) recorder_->start_epoch();
    epoch_ = {};
    if (state_.batch == state_.batches || state_.steps >= total_) return;
    mark_ = Clock::now();
    if (!feed_) open_feed();
    bool split = false;
    const std::size_t end =
        saturating_add(state_.batch, saturating_mul(total_ - state_.steps, options_.accumulate));
    const auto group = [&] { return std::min(options_.accumulate, state_.batches - state_.batch); };
    const auto ends_group = [&](std::size_t index) { return index + 1 == state_.batch + group(); };
    const auto learn = [&](const Batch& part) {
      trainee_->learn(part, 1 / static_cast<float>(group()),
                      part.ends_step && ends_group(part.index));
      count(part);
      split = split || !part.ends_step;
    };
    const auto step = [&](std::size_t index) {
      if (!ends_group(index)) return true;
      if (std::exchange(split, false)) ++result_.split_steps;
      state_.batch += group();
      return take_step();
    };
    run_in_rounds(feed_->loader(), {state_.epoch, state_.batch, end}, trainee_->sums(), learn,
                  step);
  }

  /// Returns whether the epoch goes on.
  bool take_step() {
    const bool losses_due = trainee_->step(options_.schedule.factor(state_.steps++, total_));
    const bool has_more = state_.steps < total_ && state_.batch < state_.batches;
    if (const std::size_t period = layout_.average_every(); period != 0) {
      if (has_more && state_.steps % period != 0) {
        if (losses_due) take_losses();
        if (state_.steps == first_timed_) report_steps();
        return true;
      }
      const InPhase phase = exchanging();
      trainee_->average_parameters();
    }
    const auto [reports, stops, saves] =
        on_any_rank({losses_due || !losses_.empty(),
                     options_.should_stop && state_.steps < total_ && options_.should_stop(),
                     timer_.is_due(state_.steps)});
    if (stops) result_.ending = Ending::interrupted;
    const bool goes_on = has_more && !stops;
    if (reports || saves || !goes_on || state_.steps == first_timed_) report_steps();
    if (saves && goes_on) {
      checkpoint();
      mark_ = Clock::now();
    }
    return goes_on;
  }

  std::array<bool, 3> on_any_rank(std::array<bool, 3> wishes) const {
    const InPhase phase = exchanging();
    return layout_.any(wishes);
  }

  void take_losses() {
    const InPhase phase(trainee_->accelerator() != nullptr ? recorder_ : nullptr, Phase::device);
    for (const double loss : trainee_->take_losses()) losses_.push_back(loss);
    const std::vector<float> counts = trainee_->take_counts();
    if (counts.empty()) return;
    const std::size_t layers = counts.size() / 2;
    count(
        layers, state_.steps > first_timed_,
        [&](std::size_t i) { return counts[2 * (layers - i)]; },
        [&](std::size_t i) { return counts[(2 * (layers - i)) - 1]; });
  }

  /// Reports the steps taken since the last call. They must not straddle the end of the warm-up.
  void report_steps() {
    take_losses();
    const Work work = sum_over_ranks();
    epoch_.add(work);
    if (state_.steps > first_timed_) {
      timed_.add(work);
      result_.steps += losses_.size();
      use_.add(work.seconds);
    }
    std::size_t step = state_.steps - losses_.size();
    const auto steps = static_cast<double>(losses_.size());
    for (const double loss : losses_) {
      if (!std::isfinite(loss)) refuse_loss(dataset_, loss, step + 1);
      state_.loss = loss;
      state_.epoch_loss += loss;
      ++step;
      const StepReport report{step,
                              total_,
                              state_.epoch,
                              loss,
                              work.seconds / steps,
                              work.nodes / steps,
                              work.edges / steps};
      if (recorder_ != nullptr) recorder_->end_step(report);
      if (options_.on_step) options_.on_step(report);
    }
    losses_.clear();
  }

  /// Sums the losses in place, and returns the work since the last call. They share one message.
  Work sum_over_ranks() {
    const InPhase phase = exchanging();
    const std::size_t steps = losses_.size();
    losses_.push_back(std::exchange(nodes_, 0));
    losses_.push_back(std::exchange(edges_, 0));
    layout_.sum(losses_);
    const auto now = Clock::now();
    const Work work{std::chrono::duration<double>(now - std::exchange(mark_, now)).count(),
                    losses_[steps], losses_[steps + 1]};
    losses_.resize(steps);
    return work;
  }

  void count(const Batch& batch) {
    if (!batch.device_counts.empty()) return;  // They come with the losses.
    const auto rows = [&](std::size_t i) {
      return i == 0 ? batch.nodes.size() : batch.blocks[i - 1].num_destinations();
    };
    count(batch.blocks.size(), state_.steps >= first_timed_, rows,
          [&](std::size_t i) { return batch.blocks[i].num_edges(); });
  }

  /// `rows(0)` are the input's, `rows(i + 1)` layer i's output's, and `edges(i)` its block's.
  void count(std::size_t layers, bool is_timed, const auto& rows, const auto& edges) {
    if (is_timed) result_.rows.resize(layers + 1);
    if (!layout_.is_last_stage()) return;  // The others see each part twice.
    nodes_ += static_cast<double>(rows(0));
    for (std::size_t i = 0; i < layers; ++i) edges_ += static_cast<double>(edges(i));
    for (std::size_t i = 0; is_timed && i <= layers; ++i)
      result_.rows[i] += static_cast<double>(rows(i));
  }

  /// Evaluates and reports an epoch. It also follows a last step that lies within an epoch.
  void end_epoch() {
    EpochReport report{.epoch = state_.epoch,
                       .loss = state_.epoch_loss / static_cast<double>(steps_in(state_.batch)),
                       .seconds = epoch_.seconds,
                       .nodes = epoch_.nodes,
                       .edges = epoch_.edges,
                       .metric = options_.select};
    const bool is_last = state_.steps >= total_;
    if (options_.evaluate && (options_.steps == 0 || is_last)) {
      if (is_last || !trainee_->may_keep_feed()) close_feed();
      // An evaluation may fail, or outlast a scheduler's patience, so the epoch is saved first.
      if (timer_.is_affordable(evaluating_)) checkpoint();
      const Clock::time_point start = Clock::now();
      try {
        if (!evaluate_epoch(report, is_last)) {
          result_.ending = Ending::interrupted;
          return;
        }
      } catch (const Error&) {
        if (timer_.has_unsaved_work()) checkpoint();
        throw;
      }
      evaluating_ = seconds_since(start);
    }
    timer_.note_work();
    if (state_.batch == state_.batches) {
      ++state_.epoch;
      state_.batch = 0;
      state_.epoch_loss = 0;
    }
    if (recorder_ != nullptr) recorder_->end_epoch(report);
    if (options_.on_epoch) options_.on_epoch(report);
  }

  /// Returns false, and changes nothing, if it was stopped.
  bool evaluate_epoch(EpochReport& report, bool is_last) {
    const InPhase phase(recorder_, Phase::evaluate);
    std::vector<Evaluation> figures = trainee_->evaluate(splits_to_score(is_last));
    if (figures.empty()) return false;
    if (figures.front().nodes != 0) report.val = figures.front();
    report.val_accuracy = accuracy_of(report.val);
    if (report.val ? !is_best(*report.val) : !is_last) return true;

    // If the model will end with its best weights, add_test() scores the test items once, then.
    if (figures.size() == 1) {
      figures = report.val && options_.keep_best ? std::vector<Evaluation>(1)
                                                 : trainee_->evaluate(test_alone);
    }
    if (figures.empty()) return false;
    if (report.val) {
      if (options_.keep_best || options_.on_checkpoint)
        state_.best_parameters = checked_parameters();
      for (ExternalState* external : trainee_->external_states()) external->keep_best();
    }
    state_.val = report.val;
    state_.test = figures.back().nodes != 0 ? std::optional(figures.back()) : std::nullopt;
    state_.best_epoch = state_.epoch;
    return true;
  }

  /// Test nodes join only the last epoch's pass, and only if that epoch is likely to be the best.
  std::span<const Split> splits_to_score(bool is_last) const {
    const bool is_improving = !state_.val || state_.best_epoch + 1 == state_.epoch;
    if (is_last && is_improving && trainee_->may_score_both()) return val_and_test;
    return val_alone;
  }

  bool is_best(const Evaluation& val) const {
    if (is_of_ranking(options_.select) && !val.ranking)
      fail(dataset_.name(), ": the task does not rank its validation links; select roc_auc");
    if (!figure(options_.select, val)) {
      fail(dataset_.name(), ": the validation items have no ROC AUC, because they are all of one ",
           "class or their scores do not fit the budget; select macro_f1");
    }
    if (!state_.val || is_better(options_.select, val, *state_.val)) return true;
    // A few dozen graphs often score alike, long before the model is sure of them.
    return dataset_.num_graphs() != 0 && !is_better(options_.select, *state_.val, val) &&
           val.loss < state_.val->loss;
  }

  /// Throws if they are unfit to keep. A step's loss shows only the weights before that step.
  std::vector<float> checked_parameters() const {
    std::vector<float> values = trainee_->parameters();
    dataset_.check_unchanged();
    if (all_finite(values)) return values;
    fail(dataset_.name(), ": a weight is NaN or infinite after step ", state_.steps,
         "; look for NaN or infinite features, or lower the learning rate");
  }

  void checkpoint() {
    if (!options_.on_checkpoint) return;
    const InPhase phase(recorder_, Phase::checkpoint);
    const Clock::time_point start = Clock::now();
    state_.parameters = checked_parameters();
    state_.optimizer = trainee_->optimizer_state();
    for (ExternalState* external : trainee_->external_states()) external->add_to(state_);
    options_.on_checkpoint(state_);
    state_.streamed.clear();  // Otherwise the next step would have to copy them.
    timer_.note_saved(state_.steps, start);
  }

  void open_feed() {
    feed_ = trainee_->open_feed();
    if (recorder_ == nullptr) return;
    recorder_->count_with([earlier = result_.storage, &feed = *feed_] {
      StorageCounters total = earlier;
      feed.add_counters_to(total);
      return total;
    });
  }

  void close_feed() {
    if (!feed_) return;
    feed_->add_counters_to(result_.storage);
    if (recorder_ != nullptr) recorder_->count_with([total = result_.storage] { return total; });
    feed_.reset();
  }

  const AnyTask& task_;
  const Dataset& dataset_;
  const FitOptions& options_;
  const RankLayout& layout_;
  FitObserver* recorder_ = options_.recorder;
  TrainingState state_;
  std::size_t total_;
  std::size_t first_timed_;
  Trainee* trainee_ = nullptr;
  std::unique_ptr<Feed> feed_;
  // This rank's losses that were taken but not yet reported, and the work of those steps.
  std::vector<double> losses_;
  double nodes_ = 0;
  double edges_ = 0;
  Clock::time_point mark_;
  Work epoch_;
  Work timed_;
  CheckpointTimer timer_{options_, state_.steps};
  double evaluating_ = HUGE_VAL;  // The seconds that the last evaluation took, if there was one.
  DeviceUse use_;
  FitResult result_;
};

}  // namespace sagebrush::detail
