#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/evaluate.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {

struct StepReport {
  std::size_t step = 0;  ///< Steps done, this one included.
  std::size_t total_steps = 0;
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;
};

struct EpochReport {
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;        ///< The mean over its steps.
  double seconds = 0;     ///< Without evaluation.
  std::optional<double> val_accuracy{};
};

struct FitOptions {
  std::vector<int> fanouts{10, 10};  ///< For the default sampler, NeighborSampler.
  std::size_t batch_size = 64;
  std::size_t epochs = 10;
  /// If not 0, the steps to take after the warm-up, in place of `epochs`. Evaluation then runs
  /// once, at the end.
  std::size_t steps = 0;
  std::size_t warmup = 0;  ///< First steps that train, but that `step_ms` and `rows` leave out.
  std::variant<AdamOptions, SgdOptions> optimizer{};
  bool evaluate = true;
  std::size_t workers = 1;  ///< The loader's.
  std::function<void(const StepReport&)> on_step{};
  std::function<void(const EpochReport&)> on_epoch{};
};

struct FitResult {
  std::size_t steps = 0;       ///< After the warm-up.
  double step_ms = 0;          ///< Mean wall time, with loading and without evaluation.
  std::vector<double> rows{};  ///< Mean input rows, then mean output rows of each layer.
  double loss = 0;             ///< The last step's.
  /// At the first epoch with the best validation accuracy; with no validation nodes, at the last.
  /// Empty for a split that was not evaluated.
  std::optional<double> val_accuracy{};
  std::optional<double> test_accuracy{};
  std::size_t best_epoch = 0;
};

namespace detail {

/// The loop of fit(), which needs no more of the model than these two calls.
class Trainer {
 public:
  struct Calls {
    FunctionRef<double(const Batch&)> train_on;
    FunctionRef<Evaluation(std::span<const NodeId>)> evaluate_on;
  };

  Trainer(const Dataset& dataset, Loader& loader, const FitOptions& options, Calls calls)
      : dataset_(dataset),
        loader_(loader),
        options_(options),
        calls_(calls),
        total_(options.steps != 0 ? saturating_add(options.steps, options.warmup)
                                  : saturating_mul(options.epochs, loader.size())) {
    const auto labelled = [&](NodeId node) { return dataset.labels()[node] >= 0; };
    if (std::none_of(dataset.train().begin(), dataset.train().end(), labelled)) {
      fail(dataset.folder() / "train_idx.npy", ": it lists no node with a label; add some");
    }
    if (total_ <= options.warmup) {
      fail("fit: ", total_, " steps in all, and a warm-up of ", options.warmup,
           "; ask for more epochs or steps");
    }
  }

  FitResult run() {
    for (std::size_t epoch = 0; done_ < total_; ++epoch) {
      EpochReport report = train_epoch(epoch);
      if (options_.evaluate && (options_.steps == 0 || done_ == total_)) evaluate_epoch(report);
      if (options_.on_epoch) options_.on_epoch(report);
    }
    result_.steps = total_ - options_.warmup;
    result_.step_ms /= static_cast<double>(result_.steps);
    for (double& rows : result_.rows) rows /= static_cast<double>(result_.steps);
    return result_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  EpochReport train_epoch(std::size_t epoch) {
    EpochReport report{.epoch = epoch};
    const std::size_t before = done_;
    auto last = Clock::now();
    for (const Batch& batch : loader_.epoch(epoch)) {
      result_.loss = calls_.train_on(batch);
      if (!std::isfinite(result_.loss)) {
        fail(dataset_.folder(), ": the loss is ", result_.loss, " at step ", done_ + 1,
             "; look for NaN or infinite features, or lower the learning rate");
      }
      const auto now = Clock::now();
      const double seconds = std::chrono::duration<double>(now - std::exchange(last, now)).count();
      report.loss += result_.loss;
      report.seconds += seconds;
      if (++done_ > options_.warmup) measure(batch, seconds);
      if (options_.on_step) options_.on_step({done_, total_, epoch, result_.loss});
      if (done_ == total_) break;
    }
    report.loss /= static_cast<double>(done_ - before);
    return report;
  }

  void measure(const Batch& batch, double seconds) {
    result_.step_ms += 1e3 * seconds;
    result_.rows.resize(batch.blocks.size() + 1);
    result_.rows[0] += static_cast<double>(batch.nodes.size());
    for (std::size_t i = 0; i < batch.blocks.size(); ++i) {
      result_.rows[i + 1] += static_cast<double>(batch.blocks[i].num_destinations());
    }
  }

  std::optional<double> accuracy(std::span<const NodeId> nodes) const {
    const Evaluation evaluation = calls_.evaluate_on(nodes);
    return evaluation.nodes == 0 ? std::nullopt : std::optional(evaluation.accuracy);
  }

  void evaluate_epoch(EpochReport& report) {
    report.val_accuracy = accuracy(dataset_.val());
    if (report.val_accuracy ? report.val_accuracy > result_.val_accuracy : done_ == total_) {
      result_.val_accuracy = report.val_accuracy;
      result_.test_accuracy = accuracy(dataset_.test());
      result_.best_epoch = report.epoch;
    }
  }

  const Dataset& dataset_;
  Loader& loader_;
  const FitOptions& options_;
  Calls calls_;
  std::size_t total_;
  std::size_t done_ = 0;
  FitResult result_;
};

template <class Ctx>
Adam<Ctx> make_optimizer(Ctx& ctx, const AdamOptions& options) {
  return Adam(ctx, options);
}

template <class Ctx>
Sgd<Ctx> make_optimizer(Ctx& ctx, const SgdOptions& options) {
  return Sgd(ctx, options);
}

}  // namespace detail

/// Trains the model on the dataset's training nodes with cross-entropy, and after each epoch
/// evaluates it with every neighbour. The model is left as the last step made it.
template <Model M, Sampler S>
FitResult fit(const M& model, const Dataset& dataset, const S& sampler, const FitOptions& options) {
  auto& ctx = model.context();
  Loader loader(ctx, sampler, dataset.features(), dataset.labels(), dataset.train(),
                {.batch_size = options.batch_size, .workers = options.workers});
  const EvaluateOptions exact{
      .fanouts = std::vector<int>(sampler.layers(), all_neighbors),
      .batch_size = std::max(options.batch_size, EvaluateOptions().batch_size)};
  const auto evaluate_on = [&](std::span<const NodeId> nodes) {
    return evaluate(model, dataset, nodes, exact);
  };
  return std::visit(
      [&](const auto& settings) {
        auto optimizer = detail::make_optimizer(ctx, settings);
        const auto train_on = [&](const Batch& batch) {
          Tape tape(ctx);
          const auto loss = cross_entropy(model(tape.input(batch), batch.blocks), batch.labels);
          tape.backward(loss);
          optimizer.step();
          return static_cast<double>(loss.item());
        };
        return detail::Trainer(dataset, loader, options, {train_on, evaluate_on}).run();
      },
      options.optimizer);
}

/// The same, with a NeighborSampler of `options.fanouts`.
template <Model M>
FitResult fit(const M& model, const Dataset& dataset, const FitOptions& options = {}) {
  return fit(model, dataset, NeighborSampler(dataset.graph(), {.fanouts = options.fanouts}),
             options);
}

}  // namespace sagebrush
