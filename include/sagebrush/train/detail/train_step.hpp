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

#include "sagebrush/backend/cpu/dispatch.hpp"
#include "sagebrush/dist/detail/pipeline.hpp"
#include "sagebrush/dist/replicas.hpp"
#include "sagebrush/infer/detail/check_evaluation.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/train/detail/loss_queue.hpp"
#include "sagebrush/train/detail/rank_layout.hpp"
#include "sagebrush/train/detail/step_passes.hpp"
#include "sagebrush/train/detail/task_batches.hpp"
#include "sagebrush/train/detail/trainee.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/plan/sampling_choice.hpp"

namespace sagebrush::detail {

template <class Ctx>
void set_parameters(Ctx& ctx, std::span<const float> from) {
  if (from.size() != ctx.parameters().size()) {
    fail("fit: the run to resume has ", from.size(), " parameters, but the model has ",
         ctx.parameters().size(), "; make the model that was saved");
  }
  const std::vector<Real<typename Ctx::Scalar>> values(from.begin(), from.end());
  ctx.backend().copy(ctx.parameters().data(), values.data(), ctx.parameters().size_bytes());
}

/// Runs a model, a task's loss and an optimizer for the Trainer, within a memory plan that it
/// makes.
template <Model M>
class TrainStep final : public Trainee {
  using Ctx = ContextOf<M>;
  using R = Real<typename Ctx::Scalar>;

 public:
  TrainStep(const M& model, const AnyTaskOn<Ctx>& task, TaskBatches& batches,
            const FitOptions& options, const RankLayout& layout)
      : model_(model),
        ctx_(model.context()),
        task_(task),
        dataset_(task.dataset()),
        batches_(batches),
        options_(options),
        layout_(layout),
        held_(ctx_.budget(), "the graph, the labels and any features in memory",
              task.resident_bytes()),
        // The best weights, and the last with the optimizer's two arrays.
        copies_(ctx_.budget(), "the copies of the weights",
                ctx_.parameters().size() * sizeof(float) * (options.on_checkpoint ? 4U : 2U),
                Nominal{ctx_.parameters().size() * sizeof(float) * 4}),
        losses_(ctx_),
        optimizer_(std::visit([&](const auto& settings) { return make_optimizer(settings); },
                              options.optimizer)),
        request_(make_request(batches.sampler())),
        plan_(make_plan()) {
    const MemoryPlan unmoved = plan_;
    std::optional<AnySampler> moved = plan_device_sampling(
        ctx_.budget(), request_, batches.neighbors(), !options.sample_on_host, plan_);
    // A table stays through evaluation, so that it is loaded once.
    if (is_table(plan_.place)) table_ = request_.accelerator->table(request_.features, plan_.place);
    try {
      check_evaluations();
    } catch (const BudgetError&) {
      if (!moved) throw;
      moved.reset();  // Evaluation may fit without the graph on the device.
      plan_ = unmoved;
      ctx_.trim();
      check_evaluations();
    }
    if (moved) batches.draw_with(*moved, request_);
    if (options.resume) {
      std::visit([&](auto& optimizer) { optimizer.restore(options.resume->optimizer); },
                 optimizer_);
      set_parameters(ctx_, options.resume->parameters);
    }
  }

  /// Collective, unlike the constructor.
  void join() {
    layout_.settle(request_, plan_);
    may_score_both_ = !layout_.any({!may_score_both_}).front();
    request_ = request_.for_loader();
    request_.observer = options_.recorder;
    if (layout_.ranks().size() > 1) replicas_.emplace(ctx_, layout_.ranks());
    if (replicas_ && passes_.needs().batch)
      sums_ = BatchSums([this](std::span<double> sums) { all_reduce(layout_.ranks(), sums); });
    if (layout_.stages() == 1) return;
    stage_.emplace(ctx_.budget(), layout_.pipeline(), options_.recorder);
    ctx_.parameter_groups().join_all();
  }

  const MemoryPlan& plan() const { return plan_; }

  Accelerator* accelerator() override { return accelerator_of(ctx_); }

  BatchSums& sums() override { return sums_; }

  std::unique_ptr<Feed> open_feed() override {
    return std::make_unique<Feed>(ctx_.budget(), ctx_.key(), dataset_.graph(), dataset_.labels(),
                                  request_, plan_);
  }

  std::vector<Evaluation> evaluate(std::span<const Split> splits) override {
    keep_attached(model_, dataset_);
    ctx_.trim();
    trim_sampler();
    return score(model_, task_, splits, evaluate_options(), &options_.should_stop);
  }

  bool may_score_both() const override { return may_score_both_; }

  bool may_keep_feed() const override {
    if (!LayerwiseModel<M> || (plan_.cache_rows == 0 && plan_.device.cache_rows == 0)) return false;
    // With this much, evaluation holds the features and every layer's rows, as it would with more.
    const std::vector<std::size_t> rows(request_.sampler.layers() + 1, dataset_.num_nodes());
    const std::size_t held = dataset_.source().memory().mapped + request_.footprint.bytes(rows) +
                             (8 * dataset_.graph().num_edges());
    const auto has_room = [&](const Budget& budget) {
      return budget.limit() - budget.used() >= held + (held / 4) + MiB(640);
    };
    return has_room(ctx_.budget()) && has_room(ctx_.device_budget());
  }

  void learn(const Batch& batch, float share, bool is_last) override {
    if (!may_repeat() || BatchPart(batch).is_whole) {
      run_part(batch, share, is_last);
      return;
    }
    const std::span<R> gradients = ctx_.gradients();
    ctx_.backend().copy(gradients_before_.span().data(), gradients.data(), gradients.size_bytes());
    try {
      // Each piece of a graph has the whole graph's output, so only the first counts its loss.
      run_part(batch, batch.piece.first == 0 ? share : 0, is_last);
    } catch (const SumIsPending&) {
      ctx_.backend().copy(gradients.data(), gradients_before_.span().data(),
                          gradients.size_bytes());
      throw;
    }
  }

  bool step(float lr_factor) override {
    const Range range(accelerator(), "step");
    if (replicas_ && !averages()) {
      const InPhase phase(options_.recorder, Phase::exchange);
      replicas_->sum_gradients();
    }
    const InPhase phase(options_.recorder, Phase::optimize);
    const std::uint64_t skipped = skipped_steps();
    const float lr =
        std::visit([](const auto& settings) { return settings.lr; }, options_.optimizer);
    std::visit(
        [&](auto& optimizer) {
          optimizer.set_lr(lr * lr_factor);
          optimizer.step();
        },
        optimizer_);
    const bool is_skipped = skipped_steps() != skipped;
    for (ExternalState* external : externals_) external->step(lr_factor, is_skipped);
    return losses_.end_step();
  }

  std::vector<double> take_losses() override {
    std::vector<double> losses = losses_.take();
    for (double& loss : losses) loss *= task_.loss_unit();
    return losses;
  }

  std::vector<float> take_counts() override { return losses_.take_counts(); }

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

  OptimizerState optimizer_state() override {
    return std::visit([](const auto& optimizer) { return optimizer.state(); }, optimizer_);
  }

  const ExternalStates& external_states() const override { return externals_; }

 private:
  using Optimizer = std::variant<Adam<Ctx>, Sgd<Ctx>>;

  /// Whether a part's pass may be given up, and run again. See BatchSums.
  bool may_repeat() { return passes_.needs().batch || passes_.needs().readout; }

  void run_part(const Batch& batch, float share, bool is_last) {
    keep_attached(model_, dataset_);
    for (ExternalState* external : externals_) external->start_part(is_last);
    const ScopedFlag scales(ctx_.data_record().reads_features, layout_.stage() == 0);
    if (!batch.device_counts.empty()) losses_.add_counts(batch.device_counts);
    Tape tape(ctx_);
    // A later stage has yet to pass its gradient back, and a device may hold that up behind a sum.
    const bool may_watch = is_last && !averages() && layout_.stage() == 0 && !may_repeat();
    if (replicas_ && may_watch) replicas_->watch(tape);
    const auto layers = [&](const Tensor<Ctx>& x) {
      const InPhase phase(options_.recorder, Phase::forward, batch.index);
      return passes_.forward(x, batch.blocks, layout_.stage());
    };
    const auto learn_from = [&](const Tensor<Ctx>& output) {
      const InPhase phase(options_.recorder, Phase::backward, batch.index);
      if (batch.seeds.empty() && !batches_.are_nodes()) {  // A mean over no items has no value.
        tape.backward(output, std::span<const R>());
      } else {
        losses_.add(passes_.take_gradients(output, {batch, batches_.items_in(batch)}, share));
      }
    };
    if (stage_) {
      stage_->run(tape, batch, layers, learn_from);
    } else {
      learn_from(layers(tape.input(batch)));
    }
  }

  /// After the trials.
  void prepare_for_sums() {
    check_reads_out(dataset_, passes_.needs().readout);
    if (!may_repeat()) return;
    if (layout_.stages() > 1 || keeps_history(model_)) {
      fail("fit: BatchNorm and readouts may have to run a part of a batch twice, which ",
           keeps_history(model_) ? "control variates cannot; use another sampler"
                                 : "a pipeline cannot; use one stage");
    }
    gradients_before_.grow(ctx_.parameters().size());
  }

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

  /// The steps that loss scaling has skipped. Reading that waits for a device, so it is 0 for a
  /// model that has no external state to tell.
  std::uint64_t skipped_steps() const {
    kernel::LossScaler scaler;
    if (ctx_.loss_scaler() != nullptr && !externals_.empty())
      ctx_.backend().copy(&scaler, ctx_.loss_scaler(), sizeof(scaler));
    return scaler.skipped_steps;
  }

  /// Evaluation has a plan of its own. If that cannot fit, this says so now and not after an epoch.
  void check_evaluations() {
    if (!options_.evaluate) return;
    const Reservation later(ctx_.device_budget(), "the optimizer's moments", optimizer_bytes());
    trim_sampler();
    const EvaluateOptions options = evaluate_options();
    const auto check = [&](std::span<const Split> splits) {
      check_evaluation(model_, task_, splits, options);
    };
    if (!batches_.are_nodes()) {
      check(val_and_test);
      return;
    }
    constexpr std::size_t long_pass = 1'000'000;  // Edges.
    // Each split keeps its scores for a ROC AUC only if they fit, and must not lose them here.
    const std::size_t scores = (task_.items(Split::val) + task_.items(Split::test)) *
                               (task_.kind() == Task::multilabel ? task_.classes() : 1);
    const bool has_room = 512 * scores <= ctx_.budget().limit() - ctx_.budget().used();
    if (has_room && dataset_.graph().num_edges() >= long_pass && task_.items(Split::test) != 0 &&
        task_.items(Split::val) > scored_model(model_, options).most_in_batches) {
      try {
        check(val_and_test);
        may_score_both_ = true;
        return;
      } catch (const Error&) {
        ctx_.trim();  // Each split alone may still fit.
      }
    }
    check(val_alone);
    check(test_alone);
  }

  void trim_sampler() const {
    if (const DeviceSampler* const sampler = request_.sampler.device_sampler()) sampler->trim();
  }

  MemoryPlan make_plan() {
    const MemoryPlan plan = options_.workers == automatic_workers
                                ? plan_with_spare_workers(ctx_.budget(), request_)
                                : Planner(ctx_.budget(), request_).plan();
    if (!passes_.needs().batch || plan.part_size >= plan.batch_size ||
        plan.cache_rows + plan.device.cache_rows == 0 ||
        request_.storage.cache != Caching::automatic)
      return plan;
    // Rounds read a batch's rows again and again, which a forecast of later batches does not see.
    request_.storage.cache = Caching::lru;
    return Planner(ctx_.budget(), request_).plan();
  }

  /// Without a readout's block.
  static std::size_t layers(const AnySampler& sampler) {
    return sampler.layers() - (sampler.graph_offsets().empty() ? 0 : 1);
  }

  bool averages() const { return layout_.average_every() != 0; }

  EvaluateOptions evaluate_options() const {
    const TemporalSamplerOptions* const timed = batches_.neighbors().temporal();
    return {.fanouts = timed != nullptr ? timed->fanouts
                                        : std::vector<int>(layers(request_.sampler), all_neighbors),
            .transform = options_.transform,
            .storage = options_.storage,
            .ranks = layout_.ranks(),
            .on_progress = options_.on_evaluation_progress};
  }

  PlanRequest make_request(const AnySampler& sampler) {
    if (layout_.stages() > 1 && dataset_.num_graphs() != 0)
      fail(
          "fit: a pipeline cannot train on a set of graphs; use one stage, so that ranks share the "
          "graphs");
    if (layout_.stages() > 1) check_stages(model_, sampler.layers(), layout_.stages());
    const Footprint footprint(dataset_.source(), sampler.layers(),
                              PlanRequest::row_layout(dataset_.source(), options_.transform),
                              PlanRequest::edge_layout(dataset_.edge_features()),
                              [&](const Batch& batch) { return passes_.measure(batch); });
    ctx_.clear_gradients();
    ctx_.trim();
    prepare_for_sums();
    PlanRequest request{dataset_.source(),
                        sampler,
                        batches_.seeds(),
                        {.workers = workers(),
                         .transform = options_.transform,
                         .edge_features = dataset_.edge_features()},
                        options_.storage,
                        footprint,
                        optimizer_bytes() + ctx_.scratch_bytes(),
                        0,
                        accelerator_of(ctx_),
                        layout_.ranks().size() > 1 ? Replicas<Ctx>::host_bytes(ctx_) : 0};
    request.thread_bytes = thread_scratch_bytes(ctx_);
    batches_.describe(request);
    layout_.assign(request, batches_.are_nodes() && dataset_.num_graphs() == 0);
    request.input_scaling = ctx_.data_record().inputs;
    const bool is_plain = !options_.transform.apply && layout_.stages() == 1 && !may_repeat();
    if (is_plain && !footprint.copies_input() && sums_its_input())
      request.sums_with = executor_for_sweeps();
    if (is_plain && task_.is_built_in())
      request.resident = resident_needs(model_, request, batches_.hidden_links());
    if (options_.storage.cache == Caching::sweep && request.sums_with == nullptr) {
      fail("fit: a sweep needs the Cpu backend or a GPU, no embedding, encoder, transform, ",
           dataset_.has_types() ? "node types, " : "",
           "pipeline, control variates, BatchNorm or readout, and a first layer that ",
           "sees its neighbours only through their mean or sum; choose the cache 'auto'");
    }
    return request;
  }

  std::size_t workers() {
    if (options_.workers != automatic_workers) return options_.workers;
    return accelerator() != nullptr ? std::clamp<std::size_t>(ctx_.threads() - 1, 2, 16) : 2;
  }

  /// Beside a device, the threads are started only for features that may not fit there.
  cpu::Executor* executor_for_sweeps() {
    if constexpr (std::derived_from<typename Ctx::BackendType, cpu::ExecutorOwner>) {
      return &executor_of(ctx_.backend());
    } else if constexpr (requires { ctx_.backend().accelerator(); }) {
      const AnySource& rows = dataset_.source();
      if (options_.storage.cache != Caching::sweep &&
          rows.size() * rows.row_bytes() < ctx_.device_budget().limit() / 2)
        return nullptr;
      beside_device_ = std::make_unique<cpu::Executor>(ctx_.budget(), ctx_.threads(),
                                                       cpu::microkernels_for(Isa::best));
    }
    return beside_device_.get();
  }

  bool sums_its_input() const {
    if (keeps_history(model_)) return false;
    if constexpr (LayerwiseModel<M>) {
      const std::optional<Reduce> reduce = model_.neighbor_reduce(0);
      return reduce && reduce != Reduce::max && !has_encoder(model_);
    }
    return false;
  }

  const M& model_;
  Ctx& ctx_;
  ExternalStates externals_ = external_states_of(model_);
  const AnyTaskOn<Ctx>& task_;
  const Dataset& dataset_;
  TaskBatches& batches_;
  const FitOptions& options_;
  const RankLayout& layout_;
  Reservation held_;
  Reservation copies_;
  IdleMemory tables_{ctx_.budget()};  // Each evaluation reuses the pages of the last.
  bool may_score_both_ = false;
  StepPasses<M> passes_{model_, task_, batches_, layout_};
  BatchSums sums_;
  Buffer<typename Ctx::BackendType, R> gradients_before_{ctx_.backend(), ctx_.budget(),
                                                         "the parameters' gradients"};
  LossQueue<Ctx> losses_;
  Optimizer optimizer_;
  std::unique_ptr<cpu::Executor> beside_device_;
  PlanRequest request_;
  MemoryPlan plan_;
  std::optional<AnySource> table_;
  std::optional<Replicas<Ctx>> replicas_;
  std::optional<PipelineStage<Ctx>> stage_;
};

}  // namespace sagebrush::detail
