#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/nn/lr_schedule.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/store/embedding_optimizers.hpp"
#include "sagebrush/train/storage.hpp"
#include "sagebrush/train/training_state.hpp"

namespace sagebrush {

struct StepReport {
  std::size_t step = 0;  ///< Steps done, this one included.
  std::size_t total_steps = 0;
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;
  // From fit() alone. Steps that a device queues, or that ranks take between averages, share these
  // evenly.
  double seconds = 0;
  double nodes = 0;  ///< The input rows of its batches.
  double edges = 0;  ///< The sampled edges of all layers.
};

struct EpochReport {
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;        ///< The mean over its steps.
  double seconds = 0;     ///< Without evaluation.
  std::optional<double> val_accuracy{};
  std::optional<Evaluation> val{};
  double nodes = 0;  ///< The sums over the steps in those `seconds`.
  double edges = 0;
  Metric metric = Metric::accuracy;  ///< The figure of `val` that picks the best epoch.
};

class FitObserver;

/// Any ShardedTable or DeviceShardedTable. Both convert to it.
struct AnyShards {
  template <class Table>
    requires requires(const Table& table) { table.ownership(); }
  AnyShards(const Table& table)
      : source(table),
        ranks(static_cast<std::size_t>(table.ownership().ranks())),
        owner([ownership = table.ownership()](NodeId node) {
          return static_cast<std::size_t>(ownership.owner(node));
        }) {}

  AnySource source;
  std::size_t ranks;
  std::function<std::size_t(NodeId)> owner;
};

/// How ranks divide the work. By default each takes an equal run of every batch's seeds.
struct ParallelOptions {
  /// The ranks in a pipeline, each of which runs some of the layers. The pipelines share the seeds.
  std::size_t stages = 1;
  /// The least number of parts that a rank or a pipeline cuts its seeds into. 0: one, or in a
  /// pipeline two for each stage.
  std::size_t micro_batches = 0;
  /// If not 0, each rank steps by its own gradient, and they average their parameters after so many
  /// steps and after each epoch. Only then do they report, save or stop.
  std::size_t average_every = 0;
  /// A ShardedTable of the dataset's features, over all of the ranks. Training reads its rows, and
  /// each rank or pipeline takes those seeds of a batch that it owns. Evaluation reads the dataset.
  std::optional<AnyShards> shards{};
};

/// How fit() trains a Network's embedding.
struct FitEmbeddingOptions {
  /// By default, the sparse form of FitOptions::optimizer, at its rate. The schedule applies.
  std::optional<SparseOptimizer> optimizer{};
  /// The most memory for a rank's rows, with their moments and gradients. A larger table is spread
  /// over the ranks, and what still does not fit goes to a file behind a cache of this size.
  /// 0: half of the free budget, or a quarter for a cache.
  std::size_t memory = 0;
};

struct FitOptions {
  /// For the default sampler, NeighborSampler. A set of graphs takes every neighbour unless this is
  /// changed.
  std::vector<int> fanouts{10, 10};
  std::size_t batch_size = 64;  ///< Items, over all ranks. A SubgraphSampler ignores it.
  std::size_t accumulate = 1;   ///< The batches whose mean gradient makes a step.
  std::size_t epochs = 10;
  /// If not 0, the steps to take after the warm-up, in place of `epochs`. Evaluation then runs
  /// once, at the end.
  std::size_t steps = 0;
  std::size_t warmup = 0;  ///< First steps that train, but that `step_ms` and `rows` leave out.
  /// Adam at the rate that is usual for GNNs. AdamOptions on their own have PyTorch's, 0.001.
  std::variant<AdamOptions, SgdOptions> optimizer = AdamOptions{.lr = 0.01F};
  LrSchedule schedule{};
  std::vector<float> class_weights{};  ///< For a multi-class loss: one for each class, or none.
  bool evaluate = true;
  std::size_t patience = 0;  ///< Stops after this many epochs with no better validation. 0: never.
  bool keep_best = true;     ///< Whether the model ends with its best epoch's weights, or its last.
  std::size_t workers = automatic_workers;  ///< The loader's threads.
  /// Keeps sampling on the host, where a GPU would otherwise draw the same neighbours.
  bool sample_on_host = false;
  Transform transform{};
  StorageOptions storage{};
  /// They all make the same call, with the same seed, and end with the same model. Each calls the
  /// functions below that it was given, with the figures of all. A stop on one stops all.
  Ranks ranks{};
  ParallelOptions parallel{};
  std::function<void(const MemoryPlan&)> on_plan{};  ///< Once, before the first step.
  std::function<void(const StepReport&)> on_step{};
  std::function<void(const EpochReport&)> on_epoch{};
  /// A Recorder, from train/recorder.hpp: metrics, a trace and a report. On all ranks, or on none.
  FitObserver* recorder = nullptr;

  /// After each epoch's last step and again after its evaluation, after every `checkpoint_steps`
  /// steps if that is not 0, and at the end.
  std::function<void(const TrainingState&)> on_checkpoint{};
  std::size_t checkpoint_steps = 0;
  double checkpoint_seconds = 0;  ///< If not 0, a step that ends this long after one makes another.
  /// About the most of the time that checkpoints may take. An epoch that is too short for that ends
  /// without one, unless it is the last.
  double checkpoint_share = 1;
  /// Asked after each step, and about ten times a second during an evaluation.
  std::function<bool()> should_stop{};
  /// A checkpoint to go on from. With the same seed and options, the result is the same as if the
  /// run had never stopped. `epochs` and `steps` count from the first start.
  std::shared_ptr<const TrainingState> resume{};

  Metric select = Metric::automatic;  ///< Picks the best epoch, and decides `patience`.
  /// Standardises a new model's inputs and regression targets, if they are badly scaled.
  bool auto_scale = true;
  /// If a class is rare and there are no `class_weights`, shifts the loss so that it is found.
  bool auto_balance = true;
  bool allow_overlap = false;  ///< Accepts splits that share nodes, which inflates the scores.
  FitEmbeddingOptions embedding{};
  /// Gets an estimate of the share of an evaluation that is done, up to ten times a second.
  std::function<void(double)> on_evaluation_progress{};
};

enum class Ending : std::uint8_t {
  finished,
  early,        ///< Out of patience.
  interrupted,  ///< By `should_stop`.
};

constexpr std::string_view name_of(Ending ending) {
  constexpr std::array<std::string_view, 3> names = {"finished", "early", "interrupted"};
  return names.at(static_cast<std::size_t>(ending));
}

struct FitResult {
  std::size_t steps = 0;        ///< Those that this call took, after the warm-up.
  double step_ms = 0;           ///< Mean wall time, with loading and without evaluation.
  std::vector<double> rows{};   ///< Mean input rows, then mean output rows of each layer.
  double nodes_per_second = 0;  ///< Input rows, in the time that `step_ms` counts.
  double edges_per_second = 0;
  double loss = 0;  ///< The last step's.
  /// At the first epoch with the best validation `metric`; with no validation nodes, at the last.
  /// Empty for a split that was not evaluated.
  std::optional<double> val_accuracy{};
  std::optional<double> test_accuracy{};
  std::optional<Evaluation> val{};
  std::optional<Evaluation> test{};
  std::size_t best_epoch = 0;
  Ending ending = Ending::finished;
  MemoryPlan plan{};
  std::size_t split_steps = 0;  ///< Steps whose batch went through the model in parts.
  StorageCounters storage{};    ///< Of training, with the warm-up.
  /// With a device: the most of its budget that the context has had in use, and the mean fraction
  /// of the timed steps in which it ran a kernel, if its driver tells.
  std::size_t peak_device_bytes = 0;
  std::optional<double> device_use{};
  /// What each rank sent to each rank of the job during the call. The fields from `plan` to here,
  /// and `step_ms`, are this rank's own.
  std::vector<std::vector<std::uint64_t>> bytes_sent{};

  Metric metric = Metric::accuracy;  ///< What picked the best epoch.
  /// The figures of always guessing the training nodes' commonest class, or their mean target.
  std::optional<Evaluation> val_baseline{};
  std::optional<Evaluation> test_baseline{};
  /// Sentences for the user: if the data has gross outliers, if the model does no better than that
  /// guess, or if it never predicts some class.
  std::vector<std::string> warnings{};
  Schema schema{};  ///< The model's. It names the classes of the figures above.
  /// On a graph with times: the test nodes that training never met, as a seed or at an edge.
  std::optional<std::size_t> unseen_test_nodes{};
};

}  // namespace sagebrush
