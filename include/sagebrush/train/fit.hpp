#pragma once

#include <optional>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/together.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/fit_setup.hpp"
#include "sagebrush/train/learner.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/trainer.hpp"
#include "sagebrush/train/verdict.hpp"

namespace sagebrush {

/// Trains the model on the dataset's training nodes, with the loss of its task, and after each
/// epoch evaluates it with every neighbour.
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
template <Model M>
FitResult fit(const M& model, const Dataset& given, const AnySampler& sampler,
              const FitOptions& asked) {
  auto& ctx = model.context();
  detail::DataRecord& record = ctx.data_record();
  detail::RecordRollback rollback(record);
  std::optional<detail::FitSetup> setup;
  detail::together(asked.ranks, [&] {
    setup.emplace(ctx.budget(), record, detail::parameter_count(model), given, asked);
  });
  // NOLINTBEGIN(bugprone-unchecked-optional-access): together() has thrown if they are not made
  const Dataset& dataset = setup->dataset();
  const FitOptions& options = setup->options();
  record.is_built_in = detail::is_built_in_model<M>;

  detail::Team team(dataset, options, ctx.key());
  std::optional<detail::Trainer> trainer;
  std::optional<detail::Learner<M>> learner;
  detail::together(team.ranks(), [&] {
    trainer.emplace(*setup, record, team,
                    sampler.batches(dataset.train().size(), options.batch_size));
    if constexpr (requires { model.kept_history(); })
      model.start_history(options.resume.get(), options.transform);
    learner.emplace(model, dataset, sampler, options, team);
  });
  team.check_same([&](detail::SharedSettings& settings) {
    add_sampler(settings, sampler, dataset.train(), options.batch_size);
    add_model(settings, model, options.resume != nullptr);
  });
  rollback.start_training();
  setup->drop_resumed_state();
  const detail::Observation observation(
      options.recorder, {options, team.ranks(), dataset.task(), ctx.budget(), ctx.device_budget()});
  FitResult result;
  team.guard([&] {
    learner->join();
    if (options.on_plan) options.on_plan(learner->plan());
    result = trainer->run(*learner);
    result.plan = learner->plan();
    if (options.keep_best && !trainer->best_parameters().empty())
      learner->set_parameters(trainer->best_parameters());
    team.report(result, learner->device_bytes_sent());
  });
  result.schema = *record.schema;
  result.warnings = setup->warnings();
  // NOLINTEND(bugprone-unchecked-optional-access)
  detail::add_verdict(result, dataset);
  ctx.trim();
  observation.finish(result);
  return result;
}

/// The same, with a NeighborSampler of `options.fanouts`.
template <Model M>
FitResult fit(const M& model, const Dataset& dataset, const FitOptions& options = {}) {
  return fit(model, dataset, NeighborSampler(dataset.graph(), {.fanouts = options.fanouts}),
             options);
}

}  // namespace sagebrush
