#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/nn/detail/pair_head.hpp"
#include "sagebrush/sample/detail/link_filter.hpp"
#include "sagebrush/sample/sampler.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush::detail {

/// What a built-in task may read and change before training starts.
struct TaskSetup {
  Budget& budget;
  DataRecord& record;
  FitOptions& options;
  std::vector<std::string>& warnings;
  std::vector<std::uint64_t> link_split{};        ///< For the model's Schema.
  std::vector<std::string> labelled_relations{};  ///< The same.
};

/// What a task needs to rank its held-out links against all targets.
struct RankingRequest {
  using Sink = FunctionRef<void(std::size_t index, std::span<const float> row)>;

  Budget& budget;
  std::size_t threads;
  const Ranks& ranks;
  const std::filesystem::path& scratch;
  std::span<const Split> splits;
  const PairWeights& weights;
  /// Computes the outputs of these nodes, from what is before a time if the graph has times.
  FunctionRef<void(std::span<const NodeId>, Time, Sink)> embed;
  FunctionRef<void()> poll;  ///< Throws if the evaluation is to stop, as `embed` may.
  /// Collective. Runs its argument, and returns false if that was stopped on any rank.
  FunctionRef<bool(FunctionRef<void()>)> unless_stopped;
};

/// A TrainingTask behind virtual functions, so that the loop compiles once for all tasks.
class AnyTask {
 public:
  AnyTask() = default;
  AnyTask(const AnyTask&) = delete;
  AnyTask& operator=(const AnyTask&) = delete;
  virtual ~AnyTask() = default;

  virtual const Dataset& dataset() const = 0;
  virtual Task kind() const = 0;
  virtual std::size_t classes() const = 0;
  /// With the dataset's.
  virtual std::size_t resident_bytes() const = 0;
  virtual std::size_t items(Split split) const = 0;
  virtual std::size_t seeds_per_item(Split split) const = 0;
  virtual void seeds(Split split, std::size_t item, RandomKey key, std::span<NodeId> out) const = 0;
  virtual void score(Rows<const double> outputs, Split split, std::size_t item,
                     MetricAccumulator& metrics) const = 0;
  /// Whether the task has time(). If not, every item is after everything.
  virtual bool has_times() const = 0;
  virtual Time time(Split split, std::size_t item) const = 0;
  /// Whether hide_links() is to take each batch's own links out of its sample.
  virtual bool hides_links() const = 0;
  /// A training item may have several links, each of which starts with its two ends.
  virtual std::size_t seeds_per_link() const = 0;
  virtual void hide_links(const SampleRequest& request, Sample& sample) const = 0;

  // Only built-in tasks define the rest.

  /// If so, its loss reads neither a batch's blocks nor its input nodes.
  virtual bool is_built_in() const = 0;
  /// Set if the items are the dataset's labelled nodes. A loader then batches them itself, which
  /// subgraph samplers need, and evaluation scores each output as it is computed.
  virtual std::optional<std::span<const NodeId>> nodes(Split split) const = 0;
  /// Throws if a model that was trained as `record` says cannot be scored fairly on `split`.
  virtual void check_model(Budget& budget, const DataRecord& record, Split split) const = 0;
  /// Collective. Adds to the figures of each of the request's splits. False if it was stopped.
  virtual bool add_rankings(const RankingRequest& request, std::span<Evaluation> figures) const = 0;
  /// Takes the memory that add_rankings() would, or throws. The request's `embed` gives one row.
  virtual void check_ranking(const RankingRequest& request) const = 0;
  /// On a graph with times: the relations that get fanouts of 0, unless the sampler names them.
  virtual std::vector<std::string> unread_relations() const = 0;
  /// The factor from the loss that is minimised to the one that is reported.
  virtual double loss_unit() const = 0;
  /// Before the plan is made. It may replace dataset().
  virtual void start(TaskSetup& setup) = 0;
  /// Adds baselines and warnings.
  virtual void finish(FitResult& result) const = 0;

  /// Each evaluation first gives it the model's.
  void use_pair_weights(PairWeights weights) const { pair_weights_ = std::move(weights); }
  const PairWeights& pair_weights() const { return pair_weights_; }

 private:
  mutable PairWeights pair_weights_;
};

/// Adds the one function that depends on the backend and the precision.
template <class Ctx>
class AnyTaskOn : public AnyTask {
 public:
  /// This part's share of its batch's loss: the shares of all parts and ranks add up to the whole.
  virtual Loss<Ctx> loss(const Tensor<Ctx>& outputs, TaskBatch& batch) const = 0;

  template <class M>
  void use_pair_head_of([[maybe_unused]] const M& model) {
    if constexpr (requires { model.pair_head(); }) pair_head_ = model.pair_head();
  }
  const PairHead<Ctx>& pair_head() const { return pair_head_; }

 private:
  PairHead<Ctx> pair_head_;
};

template <class Ctx, TrainingTask<Ctx> T>
class TaskAdapter final : public AnyTaskOn<Ctx> {
 public:
  explicit TaskAdapter(T task) : task_(std::move(task)) {}

  const Dataset& dataset() const override { return task_.dataset(); }
  Task kind() const override { return task_.kind(); }
  std::size_t items(Split split) const override { return task_.items(split); }

  std::size_t classes() const override {
    if constexpr (requires { task_.classes(); }) return task_.classes();
    return kind() == Task::multiclass ? 2 : 1;  // The accumulator adds classes as it meets them.
  }

  std::size_t resident_bytes() const override {
    const std::size_t bytes = dataset().resident_bytes();
    if constexpr (requires { task_.resident_bytes(); }) return bytes + task_.resident_bytes();
    return bytes;
  }

  std::size_t seeds_per_item(Split split) const override {
    const std::size_t count = task_.seeds_per_item(split);
    if (count == 0) fail("the task has 0 seeds for each item; give each at least one");
    return count;
  }

  void seeds(Split split, std::size_t item, RandomKey key, std::span<NodeId> out) const override {
    task_.seeds(split, item, key, out);
    const LabelledItems all = items_of(dataset());
    for (const NodeId seed : out) {
      if (seed < all.count) continue;
      fail("the task's item ", item, " has ", all.word(), " ", id_text(seed),
           ", but its dataset has ", all.count, " ", all.word(), "s; ids count from 0");
    }
  }

  Loss<Ctx> loss(const Tensor<Ctx>& outputs, TaskBatch& batch) const override {
    if constexpr (requires { T::loss_is_a_share; }) {
      return own_loss(outputs, batch);
    } else {
      // The task sees a part as a whole batch, so that any loss of the library's gives its mean.
      const std::size_t whole_seeds = std::exchange(batch.step_seeds, batch.seeds).size();
      batch.first_seed = 0;
      batch.labels = Labels(batch.labels.values());
      return own_loss(outputs, batch) *
             (static_cast<float>(batch.seeds.size()) / static_cast<float>(whole_seeds));
    }
  }

  void score(Rows<const double> outputs, Split split, std::size_t item,
             MetricAccumulator& metrics) const override {
    if constexpr (requires { T::reads_pair_head; }) {
      task_.score(outputs, split, item, metrics, this->pair_weights());
    } else {
      task_.score(outputs, split, item, metrics);
    }
  }

  std::optional<std::span<const NodeId>> nodes([[maybe_unused]] Split split) const override {
    if constexpr (requires { task_.labelled_nodes(split); }) return task_.labelled_nodes(split);
    return std::nullopt;
  }

  bool has_times() const override { return is_timed; }

  Time time([[maybe_unused]] Split split, [[maybe_unused]] std::size_t item) const override {
    if constexpr (is_timed) return static_cast<Time>(task_.time(split, item));
    return after_everything;
  }

  bool is_built_in() const override {
    if constexpr (requires { task_.has_plain_pairs(); })
      return task_.has_plain_pairs() && !this->pair_head().relations;
    return requires { T::loss_is_a_share; };
  }

  bool hides_links() const override {
    if (dataset().graph().has_times()) return false;
    if constexpr (requires { task_.hides_links(); }) return task_.hides_links();
    return kind() == Task::links;
  }

  std::size_t seeds_per_link() const override {
    if constexpr (requires { task_.seeds_per_link(); }) return task_.seeds_per_link();
    return seeds_per_item(Split::train);
  }

  void hide_links([[maybe_unused]] const SampleRequest& request,
                  [[maybe_unused]] Sample& sample) const override {
    // A program that trains only on nodes need not compile the filter.
    if constexpr (!requires { task_.labelled_nodes(Split::train); })
      LinkFilter::apply(dataset().graph(), request, seeds_per_link(), sample);
  }

  void check_model([[maybe_unused]] Budget& budget, [[maybe_unused]] const DataRecord& record,
                   [[maybe_unused]] Split split) const override {
    if constexpr (requires { task_.check_model(budget, record, split); })
      task_.check_model(budget, record, split);
  }

  bool add_rankings([[maybe_unused]] const RankingRequest& request,
                    [[maybe_unused]] std::span<Evaluation> figures) const override {
    if constexpr (requires { task_.add_rankings(request, figures); })
      return task_.add_rankings(request, figures);
    return true;
  }

  void check_ranking([[maybe_unused]] const RankingRequest& request) const override {
    if constexpr (requires { task_.check_ranking(request); }) task_.check_ranking(request);
  }

  std::vector<std::string> unread_relations() const override {
    if constexpr (requires { task_.unread_relations(); }) return task_.unread_relations();
    return {};
  }

  double loss_unit() const override {
    if constexpr (requires { task_.loss_unit(); }) return task_.loss_unit();
    return 1;
  }

  void start([[maybe_unused]] TaskSetup& setup) override {
    if constexpr (requires { task_.start(setup); }) task_.start(setup);
  }

  void finish([[maybe_unused]] FitResult& result) const override {
    if constexpr (requires { task_.add_verdict(result); }) task_.add_verdict(result);
  }

 private:
  Loss<Ctx> own_loss(const Tensor<Ctx>& outputs, const TaskBatch& batch) const {
    if constexpr (requires { T::reads_pair_head; }) {
      return task_.loss(outputs, batch, this->pair_head());
    } else {
      return task_.loss(outputs, batch);
    }
  }
  static constexpr bool is_timed =
      requires(const T& task) { task.time(Split::train, std::size_t{}); };

  T task_;
};

}  // namespace sagebrush::detail
