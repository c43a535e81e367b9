#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/task/node_task.hpp"
#include "sagebrush/train/detail/fit_setup.hpp"
#include "sagebrush/train/detail/train_step.hpp"
#include "sagebrush/train/detail/trainer.hpp"
#include "sagebrush/train/evaluate.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {
namespace detail {

/// A run's state has only its last step's rate, so this cannot tell if the rate decays.
inline void warn_of_other_rate(const TrainingState& resumed, const FitOptions& options,
                               std::vector<std::string>& warnings) {
  const auto before = resumed.optimizer.numbers.find("lr");
  if (before == resumed.optimizer.numbers.end() || options.schedule.decay != Decay::constant ||
      resumed.steps <= options.schedule.warmup)
    return;
  const float now = std::visit([](const auto& settings) { return settings.lr; }, options.optimizer);
  if (static_cast<float>(before->second) == now) return;
  warnings.push_back(text("the run had a learning rate of ", before->second, ", and went on at ",
                          now, "; to resume it exactly, give it the same rate"));
}

/// Throws unless the task can train through control variates.
inline void check_history_suits(const AnyTask& task) {
  if (task.kind() == Task::links || task.hides_links()) {
    fail("fit: control variates average over every neighbour, so neither held-out links nor a ",
         "batch's own links could be hidden; train links without them");
  }
  check_untimed(task.dataset());
}

/// The body of fit(), which compiles once for each type of model.
template <Model M>
FitResult run_fit(const M& model, AnyTaskOn<ContextOf<M>>& task, const AnySampler& sampler,
                  const FitOptions& asked) {
  auto& ctx = model.context();
  DataRecord& record = ctx.data_record();
  RecordRollback rollback(record);
  std::optional<FitSetup> setup;
  together(asked.ranks,
           [&] { setup.emplace(ctx.budget(), record, parameter_count(model), task, asked); });
  // NOLINTBEGIN(bugprone-unchecked-optional-access): together() has thrown if they are not made
  const Dataset& dataset = task.dataset();
  const FitOptions& options = setup->options();
  record.is_built_in = is_built_in_model<M>;
  task.use_pair_head_of(model);

  RankLayout layout(task, setup->fingerprint(), options, ctx.key());
  std::optional<TaskBatches> batches;
  std::optional<Trainer> trainer;
  std::optional<TrainStep<M>> step;
  together(layout.ranks(), [&] {
    if (keeps_history(model)) check_history_suits(task);
    check_built_in_readout(model, dataset);
    batches.emplace(task, sampler, options.batch_size, record.schema);
    record.schema->temporal = batches->temporal();
    trainer.emplace(*setup, task, record, layout, batches->batches());
    attach(model, dataset);
  });
  const ExternalStates externals = external_states_of(model);
  layout.check_same([&](SharedSettings& settings) {
    add_sampler(settings, batches->sampler(), batches->seeds(), options.batch_size);
    add_model(settings, model, options.resume != nullptr);
    if (const auto& how = record.schema->temporal)
      settings.add("temporal sampling", text(name_of(how->strategy)));
    settings.add("number of tables beside the parameters", externals.size());
  });
  if (options.resume && !externals.empty())
    together(layout.ranks(), [&] { set_parameters(ctx, options.resume->parameters); });
  const std::size_t dataset_bytes = task.resident_bytes();
  for (ExternalState* external : externals) external->start(options, layout.ranks(), dataset_bytes);
  together(layout.ranks(), [&] { step.emplace(model, task, *batches, options, layout); });
  rollback.start_training();
  setup->drop_resumed_state();
  const Observation observation(
      options.recorder, {options, layout.ranks(), task.kind(), ctx.budget(), ctx.device_budget()});
  FitResult result;
  layout.guard([&] {
    step->join();
    if (options.on_plan) options.on_plan(step->plan());
    result = trainer->run(*step);
    result.plan = step->plan();
    const bool restores_best = options.keep_best && !trainer->best_parameters().empty();
    if (restores_best) set_parameters(ctx, trainer->best_parameters());
    for (ExternalState* external : externals) external->finish(restores_best);
    if (restores_best) trainer->add_test(result);
    layout.report(result, step->device_bytes_sent());
  });
  result.schema = *record.schema;
  result.warnings = setup->warnings();
  if (asked.resume) warn_of_other_rate(*asked.resume, options, result.warnings);
  if (result.val && !result.test && !options.keep_best && asked.resume &&
      task.items(Split::test) != 0) {
    result.warnings.emplace_back(
        "the best epoch came before this run was resumed, and its test nodes have not been scored; "
        "resume with keep_best");
  }
  // NOLINTEND(bugprone-unchecked-optional-access)
  result.unseen_test_nodes = count_unseen_test_nodes(task);
  task.finish(result);
  ctx.trim();
  observation.finish(result);
  return result;
}

}  // namespace detail

/// Trains the model on a task's training items, and after each epoch evaluates it with every
/// neighbour. `sampler` must be over the graph of `task.dataset()`.
///
/// If the graph has times, a NeighborSampler becomes a TemporalSampler with the same fanouts, and
/// evaluation samples in the same way. Other samplers are then refused.
///
/// A new model gets the dataset's schema, and a scaling of its inputs and targets if they need one.
/// A trained or loaded model keeps its own, and the dataset is matched to it by name. The model
/// ends with the weights of its best epoch.
///
/// It first plans the context's budget, and throws BudgetError then if no plan fits. Unless it
/// resumes, each call starts at epoch 0, with a new optimizer.
///
/// Among several ranks, what is refused before the first step is thrown on all of them. A later
/// failure ends the whole job with its message, since the others would wait for ever.
template <Model M, TrainingTask<detail::ContextOf<M>> T>
FitResult fit(const M& model, const T& task, const AnySampler& sampler, const FitOptions& options) {
  detail::TaskAdapter<detail::ContextOf<M>, T> adapter(task);
  return detail::run_fit(model, adapter, sampler, options);
}

/// The same, with a NeighborSampler of `options.fanouts`.
template <Model M, TrainingTask<detail::ContextOf<M>> T>
FitResult fit(const M& model, const T& task, const FitOptions& options = {}) {
  const std::vector<int> fanouts =
      detail::default_fanouts(task.dataset(), options, detail::default_depth(model));
  return fit(model, task, NeighborSampler(task.dataset().graph(), {.fanouts = fanouts}), options);
}

/// Both again, for the dataset's NodeTask: its training nodes, with the loss that their labels call
/// for.
template <Model M>
FitResult fit(const M& model, const Dataset& dataset, const AnySampler& sampler,
              const FitOptions& options) {
  return fit(model, NodeTask(dataset), sampler, options);
}
template <Model M>
FitResult fit(const M& model, const Dataset& dataset, const FitOptions& options = {}) {
  return fit(model, NodeTask(dataset), options);
}

/// These two say why a model is not a Model.
template <class M>
  requires(!Model<M>)
FitResult fit(const M&, const auto& /*task*/, const AnySampler&, const FitOptions&) {
  detail::refuse_model<M>();
}
template <class M>
  requires(!Model<M>)
FitResult fit(const M&, const auto& /*task*/, const FitOptions& = {}) {
  detail::refuse_model<M>();
}

}  // namespace sagebrush
