#include <cstddef>
#include <fstream>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <string>

#include "commands.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "run.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

/// From /proc, because getrusage's figure starts at that of the process that launched this one.
std::size_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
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
                    {"kernels", outcome.kernels}});
    return;
  }
  print_line(fit.steps, " steps at ", fixed(fit.step_ms, 2), " ms each on the ", outcome.kernels,
             " kernels; peak memory ", sb::format_bytes(peak_rss_bytes()));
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

}  // namespace

void train(const TrainArguments& a) {
  const auto dataset = sb::Dataset::open(a.dataset);
  ProgressBar bar;
  const auto on_step = [&](const sb::StepReport& step) {
    bar.update(step.step, step.total_steps, step.loss);
  };
  const auto on_epoch = [&](const sb::EpochReport& epoch) {
    bar.clear();
    print_epoch(epoch, a.json);
  };
  const Run run{dataset,
                {.seed = a.seed, .memory = a.memory, .threads = a.threads},
                model_for(dataset, a),
                {.fanouts = a.fanouts,
                 .batch_size = a.batch_size,
                 .epochs = a.epochs,
                 .steps = a.steps,
                 .warmup = a.warmup,
                 .optimizer = sb::AdamOptions{.lr = a.lr, .weight_decay = a.weight_decay},
                 .evaluate = !a.no_eval,
                 .workers = a.workers,
                 .on_step = on_step,
                 .on_epoch = on_epoch}};
  print_outcome(a.backend == "cpu" ? run_on_cpu(run, a.kernels) : run_on_reference(run), a.json);
}

}  // namespace cli
