#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/backend/buffer.hpp"
#include "sagebrush/dist/pipeline.hpp"
#include "sagebrush/dist/replicas.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/train/check_evaluation.hpp"
#include "sagebrush/train/evaluate.hpp"
#include "sagebrush/train/history.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/objective.hpp"
#include "sagebrush/train/trainer.hpp"

namespace sagebrush::detail {

/// The losses of the steps that a backend has queued. Reading one would wait for all of them, so
/// they add up in its memory, and are read together.
template <class Ctx>
class LossQueue {
  using B = typename Ctx::BackendType;
  using R = Real<typename Ctx::Scalar>;

 public:
  explicit LossQueue(Ctx& ctx)
      : backend_(ctx.backend()), losses_(backend_, ctx.budget(), "the losses") {
    if constexpr (requires { B::queued_steps; }) losses_.grow(B::queued_steps);
    losses_.grow(1);
  }

  void add(const Loss<Ctx>& loss) {
    backend_.add(loss.values(), Sink<R>{{&losses_.span()[steps_], {1, 1}}, true});
  }

  /// Returns whether it is full.
  bool end_step() { return ++steps_ == losses_.span().size(); }

  std::vector<double> take() {
    std::vector<R> taken(std::exchange(steps_, 0));
    backend_.copy(taken.data(), losses_.span().data(), taken.size() * sizeof(R));
    backend_.zero(losses_.span().data(), losses_.span().size_bytes());
    return {taken.begin(), taken.end()};
  }

 private:
  B& backend_;
  Buffer<B, R> losses_;
  std::size_t steps_ = 0;
};

/// A model, its optimizer and its memory plan, for a Trainer.
template <Model M>
class Learner final : public Trainee {
  using Ctx = ContextOf<M>;
  using R = Real<typename Ctx::Scalar>;

 public:
  Learner(const M& model, const Dataset& dataset, const AnySampler& sampler,
          const FitOptions& options, const Team& team)
      : model_(model),
        ctx_(model.context()),
        dataset_(dataset),
        options_(options),
        team_(team),
        held_(ctx_.budget(), "the graph and the labels", dataset.resident_bytes()),
        // The best weights, and the last with the optimizer's two arrays.
        copies_(ctx_.budget(), "the copies of the weights",
                ctx_.parameters().size() * sizeof(float) * (options.on_checkpoint ? 4U : 2U),
                Nominal{ctx_.parameters().size() * sizeof(float) * 4}),
        objective_(dataset, options.class_weights, options.auto_balance,
                   ctx_.data_record().targets),
        losses_(ctx_),
        optimizer_(std::visit([&](const auto& settings) { return make_optimizer(settings); },
                              options.optimizer)),
        job_(make_job(sampler)),
        plan_(Planner(ctx_.budget(), job_).plan()) {
    // A table stays through evaluation, so that it is loaded once.
    if (is_table(plan_.place)) table_ = job_.accelerator->table(job_.store, plan_.place);
    if (options.evaluate) {
      // Evaluation has a plan of its own. If that cannot fit, say so now and not after an epoch.
      const Reservation later(ctx_.device_budget(), "the optimizer's moments", optimizer_bytes());
      for (const std::span<const NodeId> nodes : {dataset.val(), dataset.test()})
        check_evaluation(model_, dataset, nodes, evaluate_options());
    }
    if (options.resume) {
      std::visit([&](auto& optimizer) { optimizer.restore(options.resume->optimizer); },
                 optimizer_);
      set_parameters(options.resume->parameters);
    }
  }

  /// Collective, unlike the constructor.
  void join() {
    team_.settle(job_, plan_);
    job_.loader.observer = options_.recorder;
    if (team_.ranks().size() > 1) replicas_.emplace(ctx_, team_.ranks());
    if (team_.stages() == 1) return;
    stage_.emplace(ctx_.budget(), team_.pipeline(), options_.recorder);
    ctx_.parameter_groups().join_all();
  }

  const MemoryPlan& plan() const { return plan_; }

  Accelerator* accelerator() override { return accelerator_of(ctx_); }

  std::unique_ptr<Feed> open_feed() override {
    return std::make_unique<Feed>(ctx_.budget(), ctx_.key(), dataset_.graph(), dataset_.labels(),
                                  job_, plan_);
  }

  std::optional<Evaluation> evaluate(std::span<const NodeId> nodes) override {
    ctx_.trim();
    return evaluate_resident(model_, dataset_, nodes, evaluate_options(),
                             StopPoll(options_.should_stop));
  }

  void learn(const Batch& batch, float share, bool is_last) override {
    if (history_ != nullptr) history_->hold_updates(!is_last || team_.ranks().size() > 1);
    const ScopedFlag scales(ctx_.data_record().reads_features, team_.stage() == 0);
    Tape tape(ctx_);
    // A later stage has yet to pass its gradient back, and a device may hold that up behind a sum.
    if (replicas_ && is_last && !averages() && team_.stage() == 0) replicas_->watch(tape);
    const auto layers = [&](const Tensor<Ctx>& x) {
      const InPhase phase(options_.recorder, Phase::forward, batch.index);
      return forward(x, batch.blocks, team_.stage());
    };
    const auto learn_from = [&](const Tensor<Ctx>& output) {
      const InPhase phase(options_.recorder, Phase::backward, batch.index);
      losses_.add(take_gradients(output, batch, share));
    };
    if (stage_) {
      stage_->run(tape, batch, layers, learn_from);
    } else {
      learn_from(layers(tape.input(batch)));
    }
  }

  bool step(float lr_factor) override {
    const Range range(accelerator(), "step");
    if (replicas_ && !averages()) {
      const InPhase phase(options_.recorder, Phase::exchange);
      replicas_->sum_gradients();
    }
    const InPhase phase(options_.recorder, Phase::optimize);
    if (history_ != nullptr) history_->commit(team_.ranks());
    const float lr =
        std::visit([](const auto& settings) { return settings.lr; }, options_.optimizer);
    std::visit(
        [&](auto& optimizer) {
          optimizer.set_lr(lr * lr_factor);
          optimizer.step();
        },
        optimizer_);
    return losses_.end_step();
  }

  std::vector<double> take_losses() override {
    std::vector<double> losses = losses_.take();
    for (double& loss : losses) loss *= objective_.loss_unit();
    return losses;
  }

  std::vector<std::uint64_t> device_bytes_sent() const {
    return replicas_ ? replicas_->device_bytes_sent() : std::vector<std::uint64_t>();
  }

  void average_parameters() override {
    if (replicas_) replicas_->average_parameters();
  }

  std::vector<float> parameters() override {
    std::vector<R> values(ctx_.parameters().size());
    ctx_.backend().copy(values.data(), ctx_.parameters().data(), ctx_.parameters().size_bytes());
    return {values.begin(), values.end()};
  }

  void set_parameters(std::span<const float> from) {
    if (from.size() != ctx_.parameters().size()) {
      fail("fit: the run to resume has ", from.size(), " parameters, but the model has ",
           ctx_.parameters().size(), "; make the model that was saved");
    }
    const std::vector<R> values(from.begin(), from.end());
    ctx_.backend().copy(ctx_.parameters().data(), values.data(), ctx_.parameters().size_bytes());
  }

  OptimizerState optimizer_state() override {
    return std::visit([](const auto& optimizer) { return optimizer.state(); }, optimizer_);
  }

  std::optional<Blob> history() override {
    return history_ != nullptr ? std::optional(history_->snapshot()) : std::nullopt;
  }

 private:
  using Optimizer = std::variant<Adam<Ctx>, Sgd<Ctx>>;

  Optimizer make_optimizer(const AdamOptions& settings) {
    return Optimizer(std::in_place_index<0>, ctx_, settings);
  }
  Optimizer make_optimizer(const SgdOptions& settings) {
    return Optimizer(std::in_place_index<1>, ctx_, settings);
  }

  std::size_t optimizer_bytes() const {
    return std::visit(
        [&](const auto& settings) { return sagebrush::optimizer_bytes(ctx_, settings); },
        options_.optimizer);
  }

  bool averages() const { return team_.average_every() != 0; }

  EvaluateOptions evaluate_options() const {
    return {.fanouts = std::vector<int>(job_.sampler.layers(), all_neighbors),
            .transform = options_.transform,
            .storage = options_.storage,
            .ranks = team_.ranks()};
  }

  /// The whole model, or one stage's layers. The first stages, whose layers have the most rows, get
  /// the fewest.
  Tensor<Ctx> forward(Tensor<Ctx> x, std::span<const Block> blocks,
                      [[maybe_unused]] std::size_t stage) {
    const Range range(accelerator(), "forward");
    const ScopedFlag restores(ctx_.data_record().restores_targets, false);
    if constexpr (LayerwiseModel<M>) {
      if (const std::size_t stages = team_.stages(); stages > 1) {
        if (stage == 0) x = encode(model_, x);
        const std::size_t end = blocks.size() * (stage + 1) / stages;
        for (std::size_t i = blocks.size() * stage / stages; i < end; ++i)
          x = model_.apply_layer(i, x, blocks[i]);
        return x;
      }
    }
    return model_(x, blocks);
  }

  Loss<Ctx> take_gradients(const Tensor<Ctx>& output, const Batch& batch, float share) {
    const Loss<Ctx> loss = objective_(output, batch) * share;
    const Range range(accelerator(), "backward");
    // A rank that steps alone lets its seeds stand for the whole batch.
    const R factor = averages() ? static_cast<R>(team_.ranks().size()) : 1;
    output.tape().backward(loss, std::span(&factor, 1));
    return loss;
  }

  Job make_job(const AnySampler& sampler) {
    if (team_.stages() > 1) check_stages(model_, sampler.layers(), team_.stages());
    const Footprint footprint(sampler.layers(),
                              Job::row_layout(dataset_.features(), options_.transform),
                              Job::edge_layout(dataset_.edge_features()),
                              [&](const Batch& batch) { return measure(batch); });
    ctx_.clear_gradients();
    ctx_.trim();
    Job job{dataset_.features(),
            sampler,
            dataset_.train(),
            {.batch_size = options_.batch_size,
             .workers = options_.workers,
             .transform = options_.transform,
             .edge_features = dataset_.edge_features()},
            options_.storage,
            footprint,
            optimizer_bytes() + ctx_.scratch_bytes(),
            0,
            accelerator_of(ctx_),
            team_.ranks().size() > 1 ? Replicas<Ctx>::host_bytes(ctx_) : 0};
    job.thread_bytes = thread_scratch_bytes(ctx_);
    team_.assign(job);
    job.input_scaling = ctx_.data_record().inputs;
    if constexpr (std::derived_from<typename Ctx::BackendType, cpu::EngineOwner>) {
      if (sums_its_input() && !footprint.copies_input() && !options_.transform.apply &&
          team_.stages() == 1)
        job.sums_with = &microkernels_of(ctx_.backend());
    }
    if (options_.storage.cache == Caching::sweep && job.sums_with == nullptr) {
      fail(
          "fit: a sweep needs the Cpu backend, no transform, pipeline or control variates, and a "
          "first layer that ",
          "sees its neighbours only through their mean or sum; choose the cache 'auto'");
    }
    return job;
  }

  bool sums_its_input() const {
    if constexpr (requires { model_.keeps_history(); }) {
      if (model_.keeps_history()) return false;
    }
    if constexpr (LayerwiseModel<M>) {
      const std::optional<Reduce> reduce = model_.neighbor_reduce(0);
      return reduce && reduce != Reduce::max && !has_encoder(model_);
    }
    return false;
  }

  /// Every stage in turn, so that all of a pipeline's ranks agree on which parts fit.
  Footprint::Peaks measure(const Batch& batch) {
    Footprint::Peaks all(std::vector<std::size_t>{});
    Layout input;
    for (std::size_t stage = 0; stage < team_.stages(); ++stage) {
      const std::size_t later = team_.stages() - 1 - stage;
      Tape tape(ctx_);
      const std::vector<typename Ctx::Scalar> zeros(input.size());
      const Tensor<Ctx> y = forward(stage == 0 ? tape.input(batch) : tape.variable(input, zeros),
                                    batch.blocks, stage);
      if (later == 0) {
        take_gradients(y, batch, 1);
      } else {
        tape.backward(y, std::vector<R>(y.layout().size()));
      }
      input = later == 0 ? Layout() : y.layout();
      const std::size_t messages =
          PipelineStage<Ctx>::host_bytes(zeros.size() + input.size(), later);
      const bool has_device = accelerator() != nullptr;
      for (const std::size_t peak : tape.peaks())
        all.bytes.push_back(peak + (has_device ? 0 : messages));
      all.host += tape.host_bytes() + (has_device ? messages : 0);
    }
    return all;
  }

  const M& model_;
  Ctx& ctx_;
  History* history_ = history_of(model_);
  const Dataset& dataset_;
  const FitOptions& options_;
  const Team& team_;
  Reservation held_;
  Reservation copies_;
  Objective objective_;
  LossQueue<Ctx> losses_;
  Optimizer optimizer_;
  Job job_;
  MemoryPlan plan_;
  std::optional<AnySource> table_;
  std::optional<Replicas<Ctx>> replicas_;
  std::optional<PipelineStage<Ctx>> stage_;
};

}  // namespace sagebrush::detail
