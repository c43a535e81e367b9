#include <cstddef>
#include <cstdio>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/store/staging.hpp>
#include <string>

#include "commands.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "run.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

/// The value of an enumeration that has this name. The command line admits no other names.
template <class Enum>
Enum named(const std::string& name) {
  std::uint8_t code = 0;
  while (name_of(Enum{code}) != name) ++code;
  return Enum{code};
}

void print_plan(const sb::MemoryPlan& plan, std::size_t batch_size, bool json) {
  if (json) return;
  print_line("memory ", sb::format_bytes(plan.budget), ": ", sb::format_bytes(plan.features),
             plan.in_place ? " for the features, in place"
                           : " for a cache of " + std::to_string(plan.cache_rows) + " rows",
             plan.part_size < batch_size
                 ? "; batches go " + std::to_string(plan.part_size) + " seeds at a time"
                 : "");
}

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

std::string accuracy_text(const char* split, const std::optional<double>& accuracy) {
  return accuracy ? std::string("  ") + split + " accuracy " + fixed(*accuracy, 4) : "";
}

void print_epoch(const sb::EpochReport& report, bool json) {
  if (json) {
    print_line(Json{{"epoch", report.epoch + 1},
                    {"mean_loss", report.loss},
                    {"seconds", report.seconds},
                    {"val_accuracy", or_null(report.val_accuracy)}});
    return;
  }
  print_line("epoch ", report.epoch + 1, "  loss ", fixed(report.loss, 4),
             accuracy_text("val", report.val_accuracy), "  ", fixed(report.seconds, 2), " s");
}

void print_outcome(const Outcome& outcome, bool json) {
  const sb::FitResult& fit = outcome.fit;
  const bool evaluated = fit.val_accuracy || fit.test_accuracy;
  if (json) {
    print_line(Json{{"steps", fit.steps},
                    {"step_ms", fit.step_ms},
                    {"rows", fit.rows},
                    {"loss", fit.loss},
                    {"val_accuracy", or_null(fit.val_accuracy)},
                    {"test_accuracy", or_null(fit.test_accuracy)},
                    {"best_epoch", evaluated ? Json(fit.best_epoch + 1) : Json()},
                    {"peak_rss_bytes", peak_rss_bytes()},
                    {"kernels", outcome.kernels},
                    {"memory_bytes", fit.plan.budget},
                    {"split_steps", fit.split_steps},
                    {"reader", name_of(fit.storage.reader)},
                    {"cache_rows", fit.plan.cache_rows},
                    {"cache_hits", fit.storage.cache_hits},
                    {"cache_misses", fit.storage.cache_misses},
                    {"reads", fit.storage.reads},
                    {"bytes_read", fit.storage.bytes_read},
                    {"stalled_seconds", fit.storage.stalled_seconds}});
    return;
  }
  print_line(fit.steps, " steps at ", fixed(fit.step_ms, 2), " ms each on the ", outcome.kernels,
             " kernels; peak memory ", sb::format_bytes(peak_rss_bytes()));
  if (const sb::StorageCounters& io = fit.storage; !fit.plan.in_place) {
    const auto hits = static_cast<double>(io.cache_hits);
    print_line(fixed(100 * hits / (hits + static_cast<double>(io.cache_misses)), 1),
               "% cache hits; ", sb::format_bytes(io.bytes_read), " read with ", name_of(io.reader),
               "; ", fixed(io.stalled_seconds, 1), " s stalled");
  }
  if (evaluated) {
    print_line("best epoch ", fit.best_epoch + 1, accuracy_text("val", fit.val_accuracy),
               accuracy_text("test", fit.test_accuracy));
  }
}

sb::GraphSageOptions model_for(const sb::Dataset& dataset, const TrainArguments& a) {
  const auto shape = dataset.features().row_shape();
  sb::Reduce reduce = sb::Reduce::mean;
  if (a.aggregator == "sum") reduce = sb::Reduce::sum;
  if (a.aggregator == "max") reduce = sb::Reduce::max;
  return {.in = sb::Layout::of(0, shape).channels,
          .hidden = a.hidden,
          // With no labels at all, fit() gives the message.
          .classes = std::max<std::size_t>(dataset.classes(), 1),
          .layers = a.fanouts.size(),
          .reduce = reduce,
          .dropout = a.dropout,
          .head = shape.size() > 1};
}

sb::Dataset open_dataset(const TrainArguments& a, std::size_t memory) {
  auto dataset = sb::Dataset::open(a.dataset, {.memory = memory, .scratch = a.scratch});
  if (!a.stage.empty()) {
    ProgressBar bar;
    dataset.set_features(sb::stage(
        dataset.features(), a.stage,
        [&](std::size_t done, std::size_t total) { bar.update("staging", done, total); }));
  }
  if (const auto kind = sb::network_file_system(dataset.features().path())) {
    std::fprintf(stderr,
                 "sagebrush: warning: %s is on %s, where random reads are slow; copy it to a local "
                 "disk with --stage FOLDER\n",
                 dataset.features().path().c_str(), kind->c_str());
  }
  return dataset;
}

}  // namespace

void train(const TrainArguments& a) {
  // The pages touched so far, the rest of the code, and the threads' stacks.
  const std::size_t program_bytes = peak_rss_bytes() + sb::MiB(3) + (a.threads * sb::KiB(64));
  const std::size_t memory = a.memory != 0 ? a.memory : sb::default_memory();
  const sb::Dataset dataset = open_dataset(a, memory);
  ProgressBar bar;
  const auto on_step = [&](const sb::StepReport& step) {
    bar.update("step", step.step, step.total_steps, [&] {
      return " " + std::to_string(step.step) + "/" + std::to_string(step.total_steps) + "  loss " +
             fixed(step.loss, 3);
    });
  };
  const auto on_epoch = [&](const sb::EpochReport& epoch) {
    bar.clear();
    print_epoch(epoch, a.json);
  };
  const Run run{
      dataset,
      program_bytes,
      {.seed = a.seed, .memory = memory, .threads = a.threads},
      model_for(dataset, a),
      {.fanouts = a.fanouts,
       .batch_size = a.batch_size,
       .epochs = a.epochs,
       .steps = a.steps,
       .warmup = a.warmup,
       .optimizer = sb::AdamOptions{.lr = a.lr, .weight_decay = a.weight_decay},
       .evaluate = !a.no_eval,
       .workers = a.workers,
       .storage = {named<sb::ReadMethod>(a.reader), named<sb::Caching>(a.cache), a.scratch},
       .on_plan = [&](const sb::MemoryPlan& plan) { print_plan(plan, a.batch_size, a.json); },
       .on_step = on_step,
       .on_epoch = on_epoch}};
  print_outcome(a.backend == "cpu" ? run_on_cpu(run, a.kernels) : run_on_reference(run), a.json);
}

}  // namespace cli
