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
#include "sagebrush/model/spec.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/train/detail/loss_queue.hpp"
#include "sagebrush/train/detail/rank_layout.hpp"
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
    std::optional<AnySampler> moved =
        plan_device_sampling(request_, batches.neighbors(), !options.sample_on_host, plan_);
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
    if (layout_.stages() == 1) return;
    stage_.emplace(ctx_.budget(), layout_.pipeline(), options_.recorder);
    ctx_.parameter_groups().join_all();
  }

  const MemoryPlan& plan() const { return plan_; }

  Accelerator* accelerator() override { return accelerator_of(ctx_); }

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
    keep_attached(model_, dataset_);
    for (ExternalState* external : externals_) external->start_part(is_last);
    const ScopedFlag scales(ctx_.data_record().reads_features, layout_.stage() == 0);
    if (!batch.device_counts.empty()) losses_.add_counts(batch.device_counts);
    Tape tape(ctx_);
    // A later stage has yet to pass its gradient back, and a device may hold that up behind a sum.
    if (replicas_ && is_last && !averages() && layout_.stage() == 0) replicas_->watch(tape);
    const auto layers = [&](const Tensor<Ctx>& x) {
      const InPhase phase(options_.recorder, Phase::forward, batch.index);
      return forward(x, batch.blocks, layout_.stage());
    };
    const auto learn_from = [&](const Tensor<Ctx>& output) {
      const InPhase phase(options_.recorder, Phase::backward, batch.index);
      if (batch.seeds.empty() && !batches_.are_nodes()) {  // A mean over no items has no value.
        tape.backward(output, std::span<const R>());
      } else {
        losses_.add(take_gradients(output, {batch, batches_.items_in(batch)}, share));
      }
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

  /// Workers that nobody asked for may take an eighth of a budget that a cache could use.
  MemoryPlan make_plan() {
    const MemoryPlan plan = Planner(ctx_.budget(), request_).plan();
    if (options_.workers != automatic_workers || plan.workers <= 2 || plan.in_place ||
        plan.batches <= plan.budget / 8)
      return plan;
    request_.loader.workers =
        std::max<std::size_t>(plan.workers * (plan.budget / 8) / plan.batches, 2);
    return Planner(ctx_.budget(), request_).plan();
  }

  bool averages() const { return layout_.average_every() != 0; }

  EvaluateOptions evaluate_options() const {
    return {.fanouts = std::vector<int>(request_.sampler.layers(), all_neighbors),
            .transform = options_.transform,
            .storage = options_.storage,
            .ranks = layout_.ranks(),
            .on_progress = options_.on_evaluation_progress};
  }

  /// The whole model, or one stage's layers. The first stages, whose layers have the most rows, get
  /// the fewest.
  Tensor<Ctx> forward(Tensor<Ctx> x, std::span<const Block> blocks,
                      [[maybe_unused]] std::size_t stage) {
    const Range range(accelerator(), "forward");
    const ScopedFlag restores(ctx_.data_record().restores_targets, false);
    if constexpr (LayerwiseModel<M>) {
      if (const std::size_t stages = layout_.stages(); stages > 1) {
        if (stage == 0) x = encode(model_, x);
        const std::size_t end = blocks.size() * (stage + 1) / stages;
        for (std::size_t i = blocks.size() * stage / stages; i < end; ++i)
          x = model_.apply_layer(i, x, blocks[i]);
        return x;
      }
    }
    return model_(x, blocks);
  }

  Loss<Ctx> take_gradients(const Tensor<Ctx>& output, TaskBatch batch, float share) {
    Loss<Ctx> loss = task_.loss(output, batch);
    if (share != 1) loss = loss * share;
    const Range range(accelerator(), "backward");
    // A rank that steps alone lets its seeds stand for the whole batch.
    const R factor = averages() ? static_cast<R>(layout_.ranks().size()) : 1;
    output.tape().backward(loss, std::span(&factor, 1));
    return loss;
  }

  PlanRequest make_request(const AnySampler& sampler) {
    if (layout_.stages() > 1) check_stages(model_, sampler.layers(), layout_.stages());
    const Footprint footprint(sampler.layers(),
                              PlanRequest::row_layout(dataset_.source(), options_.transform),
                              PlanRequest::edge_layout(dataset_.edge_features()),
                              [&](const Batch& batch) { return measure(batch); });
    ctx_.clear_gradients();
    ctx_.trim();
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
    layout_.assign(request, batches_.are_nodes());
    request.input_scaling = ctx_.data_record().inputs;
    const bool reads_rows_in_place =
        !footprint.copies_input() && !options_.transform.apply && layout_.stages() == 1;
    if (reads_rows_in_place && sums_its_input()) request.sums_with = executor_for_sweeps();
    if (reads_rows_in_place) request.device_reductions = device_reductions();
    if (options_.storage.cache == Caching::sweep && request.sums_with == nullptr) {
      fail("fit: a sweep needs the Cpu backend or a GPU, no embedding, encoder, transform, ",
           "pipeline or control variates, and a first layer that ",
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

  /// See PlanRequest. GCN, attention, embeddings, control variates and links read blocks on the
  /// host, and a model of the user's own may.
  std::vector<Reduce> device_reductions() const {
    std::vector<Reduce> all;
    if constexpr (is_built_in_model<M> && requires { model_.spec(); }) {
      if (!batches_.are_nodes() || keeps_history(model_) || has_encoder(model_) ||
          dataset_.edge_features())
        return {};
      for (std::size_t i = 0; i < model_.depth(); ++i) {
        const std::optional<Reduce> reduce = model_.neighbor_reduce(i);
        if (model_.spec().layers[i].arch != Arch::sage || !reduce) return {};
        all.push_back(*reduce);
      }
    }
    return all;
  }

  bool sums_its_input() const {
    if (keeps_history(model_)) return false;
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
    Layout output;
    for (std::size_t stage = 0; stage < layout_.stages(); ++stage) {
      const std::size_t later = layout_.stages() - 1 - stage;
      Tape tape(ctx_);
      const std::vector<typename Ctx::Scalar> zeros(input.size());
      const Tensor<Ctx> y = forward(stage == 0 ? tape.input(batch) : tape.variable(input, zeros),
                                    batch.blocks, stage);
      output = y.layout();
      if (later == 0 && batches_.are_nodes()) {
        take_gradients(y, {batch, {}}, 1);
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
    if (batches_.are_nodes()) return all;
    // A trial batch's rows need not make whole items, so the loss is measured apart.
    if (!loss_bytes_) loss_bytes_ = loss_bytes_per_row(output);
    for (std::size_t& peak : all.bytes) peak += output.rows * loss_bytes_->first;
    all.host += output.rows * loss_bytes_->second;
    return all;
  }

  /// What the task's loss takes for each output row, in the backend's memory and beside it.
  std::pair<std::size_t, std::size_t> loss_bytes_per_row(const Layout& row) {
    // Tensors are padded, so a single small item would overstate the cost.
    const std::size_t group = task_.seeds_per_item(Split::train);
    const std::vector<std::size_t> items(
        std::clamp<std::size_t>(256 / group, 1, batches_.batch_size()));
    const std::vector<NodeId> seeds(items.size() * group);
    const Layout layout = row.with_rows(seeds.size());
    Tape tape(ctx_);
    const Tensor<Ctx> outputs =
        tape.variable(layout, std::vector<typename Ctx::Scalar>(layout.size()));
    const std::size_t own = 2 * tape.bytes();  // The outputs and their gradient are the model's.
    const std::vector<Label> labels(seeds.size());
    take_gradients(outputs.of_nodes(seeds),
                   {{.seeds = seeds, .nodes = seeds, .labels = labels, .step_seeds = seeds}, items},
                   1);
    return {ceil_div(tape.bytes() - std::min(own, tape.bytes()), seeds.size()),
            ceil_div(tape.host_bytes(), seeds.size())};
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
  std::optional<std::pair<std::size_t, std::size_t>> loss_bytes_;
  bool may_score_both_ = false;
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
