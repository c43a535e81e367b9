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

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/train/device_use.hpp"
#include "sagebrush/train/feed.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/fit_setup.hpp"
#include "sagebrush/train/metrics.hpp"
#include "sagebrush/train/non_finite.hpp"
#include "sagebrush/train/team.hpp"
#include "sagebrush/train/training_state.hpp"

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
  /// Empty if `should_stop` ended it.
  virtual std::optional<Evaluation> evaluate(std::span<const NodeId> nodes) = 0;

  /// Adds the gradient of `share` times the batch's loss. A step follows if it `is_last`.
  virtual void learn(const Batch& batch, float share, bool is_last) = 0;

  /// Returns whether the losses should be taken now. Taking them waits for the backend.
  virtual bool step(float lr_factor) = 0;
  virtual std::vector<double> take_losses() = 0;
  virtual void average_parameters() = 0;

  virtual std::vector<float> parameters() = 0;
  virtual OptimizerState optimizer_state() = 0;
  virtual std::optional<Blob> history() = 0;
};

/// The loop of fit().
class Trainer {
 public:
  Trainer(const FitSetup& setup, const DataRecord& record, const Team& team, std::size_t batches)
      : dataset_(setup.dataset()),
        options_(setup.options()),
        team_(team),
        state_(options_.resume ? *options_.resume : TrainingState{.batches = batches}),
        total_(options_.steps != 0 ? saturating_add(options_.steps, options_.warmup)
                                   : saturating_mul(options_.epochs, steps_in(batches))),
        first_timed_(state_.steps + options_.warmup) {
    const auto labelled = [&](NodeId node) { return dataset_.labels()[node] >= 0; };
    if (std::none_of(dataset_.train().begin(), dataset_.train().end(), labelled)) {
      fail(dataset_.folder() / "train_idx.npy", ": it lists no node with a label; add some");
    }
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
    state_.history.reset();
    state_.fingerprint = setup.fingerprint();
    state_.record = record;
  }

  FitResult run(Trainee& trainee) {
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
      unsaved_ = true;
      if (result_.ending == Ending::finished) end_epoch();
      if (is_checkpoint_due() || is_worth_saving(0)) checkpoint();
    }
    if (unsaved_) checkpoint();
    if (!options_.on_checkpoint) checked_parameters();
    close_feed();

    const auto timed = static_cast<double>(std::max<std::size_t>(result_.steps, 1));
    if (timed_.seconds > 0) {
      result_.step_ms = 1e3 * timed_.seconds / timed;
      result_.nodes_per_second = timed_.nodes / timed_.seconds;
      result_.edges_per_second = timed_.edges / timed_.seconds;
    }
    team_.sum(result_.rows);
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
    return {team_.ranks().size() > 1 ? recorder_ : nullptr, Phase::exchange};
  }

  static double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  std::size_t steps_in(std::size_t batches) const {
    if (options_.accumulate == 0) fail("fit: steps of 0 batches; accumulate at least 1");
    return ceil_div(batches, options_.accumulate);
  }

  std::optional<double> accuracy_of(const std::optional<Evaluation>& evaluation) const {
    if (!evaluation || dataset_.task() == Task::regression) return std::nullopt;
    return evaluation->accuracy;
  }

  bool is_out_of_patience() const {
    return options_.patience != 0 && state_.val &&
           state_.epoch > state_.best_epoch + options_.patience;
  }

  /// Up to the epoch's end, the last step or an interruption.
  void train_epoch() {
    if (recorder_ != nullptr) recorder_->start_epoch();
    epoch_ = {};
    if (state_.batch == state_.batches || state_.steps >= total_) return;
    mark_ = Clock::now();
    if (!feed_) open_feed();
    bool split = false;
    const std::size_t end =
        saturating_add(state_.batch, saturating_mul(total_ - state_.steps, options_.accumulate));
    for (const Batch& batch : feed_->loader().epoch(state_.epoch, state_.batch, end)) {
      const std::size_t group = std::min(options_.accumulate, state_.batches - state_.batch);
      const bool is_last = batch.ends_step && batch.index + 1 == state_.batch + group;
      trainee_->learn(batch, 1 / static_cast<float>(group), is_last);
      count(batch);
      split = split || !batch.ends_step;
      if (!is_last) continue;

      if (std::exchange(split, false)) ++result_.split_steps;
      state_.batch += group;
      if (!take_step()) break;
    }
  }

  /// Returns whether the epoch goes on.
  bool take_step() {
    const bool losses_due = trainee_->step(options_.schedule.factor(state_.steps++, total_));
    const bool has_more = state_.steps < total_ && state_.batch < state_.batches;
    if (const std::size_t period = team_.average_every(); period != 0) {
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
                     is_checkpoint_due()});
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
    return team_.any(wishes);
  }

  void take_losses() {
    const InPhase phase(trainee_->accelerator() != nullptr ? recorder_ : nullptr, Phase::device);
    for (const double loss : trainee_->take_losses()) losses_.push_back(loss);
  }

  /// Those since the last call, which are all in the warm-up or all after it.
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
    team_.sum(losses_);
    const auto now = Clock::now();
    const Work work{std::chrono::duration<double>(now - std::exchange(mark_, now)).count(),
                    losses_[steps], losses_[steps + 1]};
    losses_.resize(steps);
    return work;
  }

  void count(const Batch& batch) {
    const bool is_timed = state_.steps >= first_timed_;
    if (is_timed) result_.rows.resize(batch.blocks.size() + 1);
    if (!team_.is_last_stage()) return;  // The others see each part twice.
    nodes_ += static_cast<double>(batch.nodes.size());
    for (const Block& block : batch.blocks) edges_ += static_cast<double>(block.num_edges());
    if (!is_timed) return;
    result_.rows[0] += static_cast<double>(batch.nodes.size());
    for (std::size_t i = 0; i < batch.blocks.size(); ++i) {
      result_.rows[i + 1] += static_cast<double>(batch.blocks[i].num_destinations());
    }
  }

  /// Also after the last step, if that is within an epoch.
  void end_epoch() {
    EpochReport report{.epoch = state_.epoch,
                       .loss = state_.epoch_loss / static_cast<double>(steps_in(state_.batch)),
                       .seconds = epoch_.seconds,
                       .nodes = epoch_.nodes,
                       .edges = epoch_.edges,
                       .metric = options_.select};
    const bool is_last = state_.steps >= total_;
    if (options_.evaluate && (options_.steps == 0 || is_last)) {
      close_feed();  // Evaluation plans the whole budget for itself.
      // An evaluation may fail, or outlast a scheduler's patience, so the epoch is saved first.
      if (is_worth_saving(evaluating_)) checkpoint();
      const Clock::time_point start = Clock::now();
      try {
        if (!evaluate_epoch(report, is_last)) {
          result_.ending = Ending::interrupted;
          return;
        }
      } catch (const Error&) {
        if (unsaved_) checkpoint();
        throw;
      }
      evaluating_ = seconds_since(start);
    }
    unsaved_ = true;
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
    const std::optional<Evaluation> val = trainee_->evaluate(dataset_.val());
    if (!val) return false;
    if (val->nodes != 0) report.val = val;
    report.val_accuracy = accuracy_of(report.val);
    if (report.val ? !is_best(*val) : !is_last) return true;

    const std::optional<Evaluation> test = trainee_->evaluate(dataset_.test());
    if (!test) return false;
    if (report.val && (options_.keep_best || options_.on_checkpoint))
      state_.best_parameters = checked_parameters();
    state_.val = report.val;
    state_.test = test->nodes != 0 ? test : std::nullopt;
    state_.best_epoch = state_.epoch;
    return true;
  }

  bool is_best(const Evaluation& val) const {
    if (!figure(options_.select, val)) {
      fail(dataset_.folder(),
           ": the validation nodes have no ROC AUC, because they are all of one ",
           "class or their scores do not fit the budget; select macro_f1");
    }
    return !state_.val || is_better(options_.select, val, *state_.val);
  }

  /// Throws if they are unfit to keep. A step's loss shows only the weights before that step.
  std::vector<float> checked_parameters() const {
    std::vector<float> values = trainee_->parameters();
    dataset_.check_unchanged();
    if (all_finite(values)) return values;
    fail(dataset_.folder(), ": a weight is NaN or infinite after step ", state_.steps,
         "; look for NaN or infinite features, or lower the learning rate");
  }

  /// Whether a checkpoint keeps to its share of the time, if `seconds` more will pass after it.
  bool is_worth_saving(double seconds) const {
    return unsaved_ &&
           saving_ <= options_.checkpoint_share * (saving_ + seconds_since(saved_) + seconds);
  }

  bool is_checkpoint_due() const {
    const std::size_t steps = options_.checkpoint_steps;
    return options_.on_checkpoint &&
           ((steps != 0 && state_.steps / steps != saved_steps_ / steps) ||
            (options_.checkpoint_seconds != 0 &&
             seconds_since(saved_) >= options_.checkpoint_seconds));
  }

  void checkpoint() {
    if (!options_.on_checkpoint) return;
    const InPhase phase(recorder_, Phase::checkpoint);
    const Clock::time_point start = Clock::now();
    state_.parameters = checked_parameters();
    state_.optimizer = trainee_->optimizer_state();
    state_.history = trainee_->history();
    options_.on_checkpoint(state_);
    state_.history.reset();  // Or the next step would have to copy it.
    saving_ = seconds_since(start);
    saved_ = Clock::now();
    saved_steps_ = state_.steps;
    unsaved_ = false;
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

  const Dataset& dataset_;
  const FitOptions& options_;
  const Team& team_;
  FitObserver* recorder_ = options_.recorder;
  TrainingState state_;
  std::size_t total_;
  std::size_t first_timed_;
  Trainee* trainee_ = nullptr;
  std::unique_ptr<Feed> feed_;
  std::vector<double> losses_;  // This rank's, taken but not yet reported,
  double nodes_ = 0;            // and those steps' nodes
  double edges_ = 0;            // and edges.
  Clock::time_point mark_;
  Work epoch_;
  Work timed_;
  Clock::time_point saved_ = Clock::now();
  std::size_t saved_steps_ = state_.steps;
  double saving_ = 0;             // The seconds that the last checkpoint took.
  double evaluating_ = HUGE_VAL;  // And the last evaluation, once there has been one.
  bool unsaved_ = false;
  DeviceUse use_;
  FitResult result_;
};

}  // namespace sagebrush::detail
