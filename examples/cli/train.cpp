#include <algorithm>
#include <cmath>
#include <exception>
#include <memory>
#include <optional>
#include <sagebrush/dist/together.hpp>
#include <sagebrush/task/edge_task.hpp>
#include <string>
#include <utility>

#include "commands.hpp"
#include "interrupt.hpp"
#include "launch.hpp"
#include "message.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "train_flags.hpp"
#include "train_output.hpp"

namespace cli {
namespace {

void show_progress(const TrainOutput& output, ProgressBar& bar, ProgressBar& evaluation,
                   sb::FitOptions& options) {
  options.on_evaluation_progress = evaluation.follow("evaluating");
  options.on_step = [&](const sb::StepReport& step) {
    bar.update("step", step.step, step.total_steps, [&] {
      return " " + std::to_string(step.step) + "/" + std::to_string(step.total_steps) + "  loss " +
             fixed(step.loss, 3);
    });
  };
  options.on_epoch = [&](const sb::EpochReport& epoch) {
    bar.clear();
    evaluation.clear();
    output.print_epoch(epoch);
  };
}

/// The dataset as the task sees it. For links, that has no held-out edge, and the whole graph is
/// gone once this is made.
class TrainingData {
 public:
  TrainingData(const TrainFlags& a, Flags& flags) {
    const bool is_links = a.training.is_links();
    sb::DatasetOptions options{.labelled = !is_links};
    if (flags.has("--task") && !is_links) options.task = a.training.task;
    const sb::Dataset& whole = nodes_.emplace(a.machine.open_dataset(a.folder, options));
    partition_ = a.sharding.saved_partition(whole, a.machine.launch.ranks);
    if (!is_links) return;
    choose_link_split(flags, whole);
    if (a.links.edge_labels) {
      split_ = &edges_.emplace(whole, sb::EdgeTaskOptions{a.links.task.split}).split();
    } else {
      split_ = &links_.emplace(a.links.make_task(whole, a.machine.memory)).split();
      if (a.resume.empty()) choose_link_training(flags, *links_);
      if (!a.start) choose_link_model(flags, *links_);
    }
    if (!a.json) print_line(split_summary(*split_));
    nodes_.reset();
  }

  sb::Session::TaskRef task() const {
    if (edges_) return *edges_;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it holds one of the three
    return links_ ? sb::Session::TaskRef(*links_) : *nodes_;
  }
  const sb::Dataset& dataset() const { return task().dataset(); }
  sb::Task kind() const {
    if (edges_) return edges_->kind();
    return links_ ? sb::Task::links : dataset().task();
  }
  /// Null for a task of nodes.
  const sb::LinkSplit* split() const { return split_; }
  std::size_t links_per_item() const { return links_ ? links_->links_per_item() : 1; }

  /// That of the last training link, if the nodes have times.
  sb::Time last_link_time() const {
    sb::Time last = -HUGE_VAL;
    const auto scan = [&](const auto& links) {
      for (std::size_t i = 0; i < links.items(sb::Split::train); ++i)
        last = std::max(last, links.time(sb::Split::train, i));
    };
    if (dataset().graph().node_times().empty()) return HUGE_VAL;
    if (links_) scan(*links_);
    if (edges_) scan(*edges_);
    return last;
  }

  /// Gives a new model what it needs to score a pair.
  void add_pair_head(Text score, sb::ModelSpec& spec) const {
    if (edges_) spec = edges_->with_head(std::move(spec));
    if (!links_ || score == "dot" || (score == "auto" && !links_->predicts_several_relations()))
      return;
    const sb::GraphTypes* const types = dataset().graph().types();
    if (types == nullptr)
      throw UsageError("--score: distmult needs a graph with types; leave it out");
    spec.head.relations = types->relations().size();
  }

  std::optional<sb::Partition> take_partition() { return std::exchange(partition_, {}); }

 private:
  std::optional<sb::Dataset> nodes_;
  std::optional<sb::LinkTask> links_;
  std::optional<sb::EdgeTask> edges_;
  const sb::LinkSplit* split_ = nullptr;
  std::optional<sb::Partition> partition_;  // For --shard.
};

/// All that a rank does before it meets the others.
struct Run {
  Run(TrainFlags& a, Flags& flags)
      : data(a, flags),
        session(start_session(a, flags)),
        notes(a.notes(data.dataset(), flags)),
        options(options_for(a)),
        sampler(a.sampling.make_sampler(data.dataset(), a.machine, session, a.training.seed)),
        recorder(a.recording.make_recorder(a.folder, flags, session.kernels())) {
    options.recorder = recorder.get();
  }

  sb::Session start_session(TrainFlags& a, Flags& flags) const {
    a.choose_model(data.dataset(), flags);
    if (!a.start) data.add_pair_head(a.links.score, a.spec);
    a.machine.program_bytes += a.sampling.hidden_bytes(data.dataset());
    return sb::Session(a.spec, a.machine.session_options(a.training.seed));
  }

  sb::FitOptions options_for(TrainFlags& a) {
    sb::FitOptions fit = a.training.options_for(data.dataset(), data.last_link_time());
    fit.ranks = a.machine.launch.ranks;
    fit.storage = a.machine.storage;
    if (a.start) {
      session.load(*a.start);
      if (!a.resume.empty()) fit.resume = a.start->training;
      a.start.reset();
    }
    if (a.sampling.keeps_history()) {
      session.use_control_variates(data.dataset(),
                                   {.transform = fit.transform, .storage = fit.storage});
      a.sampling.fanouts = session.fanouts(a.sampling.fanouts);
    }
    return fit;
  }

  /// A recording that could not be written does not cost the result, but waits in `unrecorded`.
  sb::FitResult fit() {
    try {
      return session.fit(data.task(), sampler, options);
    } catch (const sb::Error&) {
      const std::optional<sb::FitResult> result =
          recorder ? recorder->metrics().result : std::nullopt;
      if (!result) throw;
      unrecorded = std::current_exception();
      return *result;
    }
  }

  TrainingData data;
  sb::Session session;
  sb::Session::Notes notes;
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
    options.parallel.shards =
        run.shards
            .emplace(a.sharding, run.data.take_partition(), a.machine, run.session,
                     run.data.dataset(), run.sampler, options.batch_size)
            .table();
  }
  std::optional<std::size_t> saved_steps;
  if (speaks && !a.save.empty()) {
    options.on_checkpoint = [&](const sb::TrainingState& state) {
      run.session.save_checkpoint(a.save, state, run.notes);
      saved_steps = state.steps;
    };
    options.checkpoint_steps = a.save_every;
    options.checkpoint_seconds = a.save_every == 0 ? 60 : 0;
    options.checkpoint_share = 0.1;
  }
  options.should_stop = [] { return interrupt_status() != 0; };
  const TrainOutput output{run.data.kind(),
                           a.json,
                           run.shards.has_value(),
                           a.chosen,
                           run.data.dataset().num_graphs() != 0,
                           run.data.split(),
                           run.data.links_per_item()};
  ProgressBar bar;
  ProgressBar evaluation;
  if (speaks) show_progress(output, bar, evaluation, options);
  options.on_plan = [&](const sb::MemoryPlan& plan) {
    output.print_plan(plan);
    output.print_scaling(run.session.scaled_values());
    defer_interrupt();
    // A run that is over takes no step, and would leave a new file unwritten.
    if (speaks && options.resume && a.save != a.resume) options.on_checkpoint(*options.resume);
    options.resume.reset();  // fit() has restored it, and the plan has no room for it.
  };

  const sb::FitResult result = run.fit();
  bar.clear();
  evaluation.clear();
  std::optional<sb::CacheCounters> remote;
  if (run.shards) {
    const sb::CacheCounters own = run.shards->table().counters();
    remote = {all_reduce(options.ranks, own.hits), all_reduce(options.ranks, own.misses)};
  }
  output.print_result(result, run.session.kernels(), remote);
  for (const std::string& warning : speaks ? result.warnings : std::vector<std::string>())
    warn(warning);
  if (run.recorder) output.print_bottleneck(run.recorder->metrics().bottleneck);
  if (run.unrecorded) std::rethrow_exception(run.unrecorded);
  if (result.ending == sb::Ending::interrupted) {
    throw Interrupted(saved_steps ? text("interrupted, and saved after step ", *saved_steps,
                                         "; go on with --resume ", a.save)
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
    sb::run_together(launch.ranks, [&] {
      if (!flags.parse()) return;
      a.settle(flags);
      run.emplace(a, flags);
    });
    if (run) carry_out(a, *run);
  });
}

}  // namespace cli
