#pragma once

#include <chrono>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/train/device_use.hpp"
#include "sagebrush/train/evaluate_links.hpp"
#include "sagebrush/train/learner.hpp"
#include "sagebrush/train/link_options.hpp"
#include "sagebrush/train/pair_feed.hpp"
#include "sagebrush/train/pair_loss.hpp"

namespace sagebrush::detail {

/// The loop of fit_links().
template <LayerwiseModel M>
class LinkTrainer {
  using Ctx = ContextOf<M>;
  using R = Real<typename Ctx::Scalar>;

 public:
  LinkTrainer(const M& model, const AnyFeatureStore& features, const LinkSplit& split,
              const FitLinksOptions& options)
      : model_(model),
        ctx_(model.context()),
        features_(features),
        split_(split),
        options_(options),
        held_(ctx_.budget(), "the graph and the held-out links",
              resident_bytes(split, features, options.edge_features)),
        copies_(ctx_.budget(), "the copies of the weights",
                options.keep_best ? ctx_.parameters().size_bytes() : 0,
                Nominal{ctx_.parameters().size_bytes()}),
        reading_{options.transform, options.storage,
                 training_edge_features(split, options.edge_features)},
        sampler_(split.train(), options.pairs),
        loss_(sampler_),
        lists_(ctx_.budget(), "the lists of pairs", loss_.bytes()),
        losses_(ctx_),
        adam_(ctx_, options.optimizer),
        feeds_(ctx_.budget(), sampler_, make_job()) {
    result_.plan = feeds_.plan();
  }

  FitLinksResult run() {
    if (options_.on_plan) options_.on_plan(result_.plan);
    for (std::size_t epoch = 0; epoch < options_.epochs; ++epoch) {
      LinkEpochReport report = train_epoch(epoch);
      if (result_.ending == Ending::interrupted) break;
      report.val_auc = evaluate(epoch);
      if (options_.on_epoch) options_.on_epoch(report);
      if (options_.patience != 0 && epoch >= result_.best_epoch + options_.patience &&
          epoch + 1 < options_.epochs) {
        result_.ending = Ending::early;
        break;
      }
    }
    close_feed();
    features_.check_unchanged();
    if (!best_.empty())
      ctx_.backend().copy(ctx_.parameters().data(), best_.data(), ctx_.parameters().size_bytes());
    ctx_.trim();
    result_.step_ms /= static_cast<double>(result_.steps);
    if (accelerator_ != nullptr) result_.peak_device_bytes = accelerator_->budget().peak();
    result_.device_use = use_.mean();
    return result_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Job make_job() {
    // The tiny batches have no groups. A pair for each row takes a little more than those do.
    const Footprint footprint(
        sampler_.layers(), Job::row_layout(features_, options_.transform),
        Job::edge_layout(reading_.edge_features), [&](const Batch& batch) {
          const std::vector<float> zeros(batch.seeds.size());
          Tape tape(ctx_);
          const auto scores =
              pair_scores(model_(tape.input(batch), batch.blocks), batch.seeds, batch.seeds);
          tape.backward(binary_cross_entropy(scores, Targets(zeros, 1, zeros)));
          return Footprint::Peaks(tape.peaks(), tape.host_bytes());
        });
    ctx_.clear_gradients();
    ctx_.trim();
    Job job{features_,
            sampler_,
            {},
            {.workers = options_.workers,
             .transform = options_.transform,
             .edge_features = reading_.edge_features},
            options_.storage,
            footprint,
            optimizer_bytes(ctx_, options_.optimizer) + ctx_.scratch_bytes(),
            0,
            accelerator_};
    job.thread_bytes = thread_scratch_bytes(ctx_);
    return job;
  }

  std::size_t total_steps() const { return saturating_mul(options_.epochs, sampler_.batches()); }

  LinkEpochReport train_epoch(std::size_t epoch) {
    const Clock::time_point start = mark_ = Clock::now();
    if (!feed_) feed_ = feeds_.open(ctx_.key(), split_.train());
    LinkEpochReport report{epoch};
    bool split = false;
    for (const Batch& batch : feed_->loader().epoch(epoch)) {
      if (!batch.seeds.empty()) learn(batch);
      split = split || !batch.ends_step;
      if (!batch.ends_step) continue;

      if (std::exchange(split, false)) ++result_.split_steps;
      step();
      if (losses_.end_step()) report_steps(report);
      if (options_.should_stop && result_.steps < total_steps() && options_.should_stop()) {
        result_.ending = Ending::interrupted;
        break;
      }
    }
    report_steps(report);
    report.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    result_.step_ms += 1e3 * report.seconds;
    return report;
  }

  void learn(const Batch& batch) {
    Tape tape(ctx_);
    const Loss<Ctx> loss = [&] {
      const Range range(accelerator_, "forward");
      return loss_(model_(tape.input(batch), batch.blocks), batch);
    }();
    const Range range(accelerator_, "backward");
    tape.backward(loss);
    losses_.add(loss);
  }

  void step() {
    const Range range(accelerator_, "step");
    adam_.set_lr(options_.optimizer.lr * options_.schedule.factor(result_.steps++, total_steps()));
    adam_.step();
  }

  /// Those since the last call.
  void report_steps(LinkEpochReport& report) {
    const std::vector<double> losses = losses_.take();
    if (!all_finite(losses)) features_.check_unchanged();
    const Clock::time_point now = Clock::now();
    use_.add(std::chrono::duration<double>(now - std::exchange(mark_, now)).count());
    std::size_t done = result_.steps - losses.size();
    for (const double loss : losses) {
      ++done;
      if (!std::isfinite(loss)) {
        fail(features_.path(), ": the loss is ", loss, " at step ", done,
             "; look for NaN or infinite features, or lower the learning rate");
      }
      result_.loss = loss;
      report.loss += loss / static_cast<double>(sampler_.batches());
      if (options_.on_step) options_.on_step({done, total_steps(), report.epoch, loss});
    }
  }

  /// Returns the validation AUC, and records the epoch if it is the best.
  std::optional<double> evaluate(std::size_t epoch) {
    LinkEvaluation scores;
    const bool is_last = epoch + 1 == options_.epochs;
    if (!split_.val().positives.empty() || is_last) {
      close_feed();  // Evaluation plans the whole budget for itself.
      ctx_.trim();
      scores = evaluate_resident_links(model_, features_, split_, reading_);
    }
    if (result_.val_auc && scores.val_auc <= result_.val_auc) return scores.val_auc;
    result_.val_auc = scores.val_auc;
    result_.test_auc = scores.test_auc;
    result_.best_epoch = epoch;
    if (options_.keep_best && scores.val_auc) {
      best_.resize(ctx_.parameters().size());
      ctx_.backend().copy(best_.data(), ctx_.parameters().data(), ctx_.parameters().size_bytes());
    }
    return scores.val_auc;
  }

  void close_feed() {
    if (feed_) feed_->add_counters_to(result_.storage);
    feed_.reset();
  }

  const M& model_;
  Ctx& ctx_;
  Accelerator* accelerator_ = accelerator_of(ctx_);
  const AnyFeatureStore& features_;
  const LinkSplit& split_;
  const FitLinksOptions& options_;
  Reservation held_;
  Reservation copies_;
  EvaluateLinksOptions reading_;
  PairSampler sampler_;
  PairLoss loss_;
  Reservation lists_;
  LossQueue<Ctx> losses_;
  Adam<Ctx> adam_;
  PairFeeds feeds_;
  std::unique_ptr<Feed> feed_;
  std::vector<R> best_;
  DeviceUse use_{accelerator_};
  Clock::time_point mark_;
  FitLinksResult result_;
};

}  // namespace sagebrush::detail
