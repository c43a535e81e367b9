#include <exception>
#include <memory>
#include <optional>
#include <sagebrush/dist/together.hpp>
#include <string>

#include "commands.hpp"
#include "interrupt.hpp"
#include "launch.hpp"
#include "progress.hpp"
#include "train_flags.hpp"
#include "train_output.hpp"
#include "warning.hpp"

namespace cli {
namespace {

/// Gives the model its first weights. Returns the state to go on from, if there is one.
std::shared_ptr<const sb::TrainingState> load_start(const TrainFlags& a, Engine& engine) {
  if (!a.start) return nullptr;
  engine.load(a.start->weights, a.start->path);
  return a.resume.empty() ? nullptr : a.start->training;
}

void show_progress(const TrainOutput& output, ProgressBar& bar, sb::FitOptions& options) {
  options.on_step = [&](const sb::StepReport& step) {
    bar.update("step", step.step, step.total_steps, [&] {
      return " " + std::to_string(step.step) + "/" + std::to_string(step.total_steps) + "  loss " +
             fixed(step.loss, 3);
    });
  };
  options.on_epoch = [&](const sb::EpochReport& epoch) {
    bar.clear();
    output.print_epoch(epoch);
  };
}

/// All that a rank does before it meets the others.
struct Run {
  Run(TrainFlags& a, const Flags& flags)
      : dataset(a.machine.open_dataset(
            a.folder,
            {.task = flags.has("--task") ? std::optional(a.training.task) : std::nullopt})),
        info(a.meet(dataset, flags)),
        engine(start_engine(a)),
        options(options_for(a)),
        sampler(a.sampling.make_sampler(dataset, a.machine, *engine, a.training.seed)),
        recorder(a.recording.make_recorder(a.folder, flags, engine->kernels())) {
    options.recorder = recorder.get();
  }

  std::unique_ptr<Engine> start_engine(TrainFlags& a) const {
    a.machine.program_bytes += a.sampling.hidden_bytes(dataset);
    return a.machine.make_engine(a.model, a.training.seed);
  }

  sb::FitOptions options_for(TrainFlags& a) const {
    sb::FitOptions fit = a.training.options_for(dataset);
    fit.ranks = a.machine.launch.ranks;
    fit.storage = a.machine.storage;
    fit.resume = load_start(a, *engine);
    a.start.reset();
    if (a.sampling.keeps_history()) {
      a.sampling.fanouts = engine->keep_history(
          dataset, a.sampling.fanouts, {.transform = fit.transform, .storage = fit.storage});
    }
    return fit;
  }

  /// A recording that could not be written does not cost the result, but waits in `unrecorded`.
  sb::FitResult fit() {
    try {
      return engine->fit(dataset, sampler, options);
    } catch (const sb::Error&) {
      const std::optional<sb::FitResult> result =
          recorder ? recorder->metrics().result : std::nullopt;
      if (!result) throw;
      unrecorded = std::current_exception();
      return *result;
    }
  }

  sb::Dataset dataset;
  sb::ModelInfo info;
  std::unique_ptr<Engine> engine;
  std::optional<ShardedFeatures> shards;
  sb::FitOptions options;
  sb::AnySampler sampler;
  std::unique_ptr<sb::Recorder> recorder;
  std::exception_ptr unrecorded;
};

void carry_out(const TrainFlags& a, Run& run) {
  sb::FitOptions& options = run.options;
  const bool speaks = a.machine.launch.speaks();
  if (!a.sharding.how.empty()) {
    options.parallel.shards = run.shards
                                  .emplace(a.sharding, a.machine, *run.engine, run.dataset,
                                           run.sampler, options.batch_size)
                                  .table();
  }
  std::optional<std::size_t> saved_steps;
  if (speaks && !a.save.empty()) {
    options.on_checkpoint = [&](const sb::TrainingState& state) {
      const auto& best = state.best_parameters.empty() ? state.parameters : state.best_parameters;
      sb::save_weights(a.save, run.engine->weights(best), run.info, &state);
      saved_steps = state.steps;
    };
    options.checkpoint_steps = a.save_every;
    options.checkpoint_seconds = a.save_every == 0 ? 60 : 0;
    options.checkpoint_share = 0.1;
  }
  options.should_stop = [] { return interrupt_status() != 0; };
  const TrainOutput output{run.dataset.task(), a.json, run.shards.has_value()};
  ProgressBar bar;
  if (speaks) show_progress(output, bar, options);
  options.on_plan = [&](const sb::MemoryPlan& plan) {
    output.print_plan(plan);
    output.print_scaling(run.engine->record());
    defer_interrupt();
    // A run that is over takes no step, and would leave a new file unwritten.
    if (speaks && options.resume && a.save != a.resume) options.on_checkpoint(*options.resume);
    options.resume.reset();  // fit() has restored it, and the plan has no room for it.
  };

  const sb::FitResult result = run.fit();
  bar.clear();
  std::optional<sb::CacheCounters> remote;
  if (run.shards) {
    const sb::CacheCounters own = run.shards->table().counters();
    remote = {all_reduce(options.ranks, own.hits), all_reduce(options.ranks, own.misses)};
  }
  output.print_result(result, run.engine->kernels(), remote);
  for (const std::string& warning : speaks ? result.warnings : std::vector<std::string>())
    warn(warning);
  if (run.recorder) output.print_bottleneck(run.recorder->metrics().bottleneck);
  if (run.unrecorded) std::rethrow_exception(run.unrecorded);
  if (result.ending == sb::Ending::interrupted) {
    throw Interrupted(saved_steps ? sb::detail::text("interrupted, and saved after step ",
                                                     *saved_steps, "; go on with --resume ", a.save)
                                  : "interrupted, with nothing saved; --save FILE keeps a run");
  }
  if (saved_steps && !a.json) print_line("saved ", a.save);
}

}  // namespace

void train(Flags& flags) {
  run_launched([&](const Launch& launch) {
    exit_on_interrupt(launch.speaks());
    TrainFlags a;
    a.machine.launch = launch;
    a.describe(flags);
    std::optional<Run> run;
    sb::detail::together(launch.ranks, [&] {
      if (!flags.parse()) return;
      a.settle(flags);
      run.emplace(a, flags);
    });
    if (run) carry_out(a, *run);
  });
}

}  // namespace cli
