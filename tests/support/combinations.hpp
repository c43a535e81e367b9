#pragma once

// The table of tasks, architectures and inputs that the tests of combined features go through.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/rating_task.hpp"

namespace test {

/// 90 nodes in 3 communities, with 2 edges into each. A node's features show its community.
inline sb::Dataset communities(sb::Task task = sb::Task::multiclass, bool is_weighted = false) {
  constexpr sb::NodeId nodes = 90;
  Random random(4);
  std::vector<float> features = random.reals(std::size_t{nodes} * 6);
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  sb::Supervision truth{.task = task};
  for (sb::NodeId node = 0; node < nodes; ++node) {
    const sb::NodeId community = node % 3;
    features[(6 * node) + community] += 2;
    for (const sb::NodeId other : random.ids(2, nodes / 3)) {
      from.push_back((3 * other) + community);
      to.push_back(node);
    }
    if (task == sb::Task::multiclass) truth.labels.push_back(static_cast<sb::Label>(community));
    for (sb::NodeId k = 0; task != sb::Task::multiclass && k < 3; ++k)
      truth.targets.push_back(k == community ? 1 : 0);
  }
  sb::Graph graph = sb::Graph::from_edges(from, to);
  if (is_weighted) {
    std::vector<float> weights = random.reals(graph.num_edges());
    for (float& weight : weights) weight = 1 + std::abs(weight);
    graph = graph.with_weights(std::move(weights));
  }
  return sb::Dataset::from(std::move(graph), sb::MemoryStore(std::move(features), {6}),
                           std::move(truth));
}

/// Random pairs, rated 1 within a community and 0 between two.
inline RatingTask ratings_of(const sb::Dataset& dataset) {
  RatingTask task{&dataset, {}, {}};
  Random random(6);
  for (std::size_t i = 0; i < 150; ++i) {
    const std::vector<sb::NodeId> ends = random.ids(2, dataset.num_nodes());
    const std::size_t split = i < 100 ? 0 : 1 + (i % 2);
    task.pairs.at(split).push_back({ends[0], ends[1]});
    task.ratings.at(split).push_back(ends[0] % 3 == ends[1] % 3 ? 1 : 0);
  }
  return task;
}

enum class Goal : std::uint8_t { classes, labels, regression, links, walks, ratings };
enum class Inputs : std::uint8_t { features, embedding, both };

struct Combination {
  Goal goal;
  sb::Arch arch;
  Inputs inputs;

  std::string name() const {
    constexpr std::array goals = {"classes", "labels", "regression", "links", "walks", "ratings"};
    constexpr std::array kinds = {"features", "an embedding", "features and an embedding"};
    return sb::detail::text(goals.at(static_cast<std::size_t>(goal)), " by ", name_of(arch),
                            " from ", kinds.at(static_cast<std::size_t>(inputs)));
  }
};

/// Every combination. With `pairs_only`, the third of them in which every two choices still meet.
inline std::vector<Combination> combinations(bool pairs_only) {
  std::vector<Combination> all;
  for (int goal = 0; goal < 6; ++goal) {
    for (int arch = 0; arch < 4; ++arch) {
      for (int inputs = 0; inputs < 3; ++inputs) {
        if (pairs_only && (goal + arch) % 3 != inputs) continue;
        all.push_back(
            {static_cast<Goal>(goal), static_cast<sb::Arch>(arch), static_cast<Inputs>(inputs)});
      }
    }
  }
  return all;
}

/// How a combination is run. None of these may change its result by more than rounding.
struct Circumstances {
  std::size_t memory = sb::MiB(64);
  sb::Ranks ranks{};
  std::size_t stop_after = 0;  ///< If not 0, it stops at this step and resumes from a file.
  sb::ParallelOptions parallel{};
};

struct Trained {
  sb::FitResult result;
  std::vector<double> losses;
  std::vector<float> outputs;  ///< Of every node, from the trained model.
};

class CombinationRunner {
  using Ctx = sb::Context<sb::Cpu>;

 public:
  explicit CombinationRunner(const Combination& combination)
      : combination_(combination),
        dataset_(communities(task_of(combination.goal), reads_a_file())) {
    if (!reads_a_file()) return;
    const std::size_t nodes = dataset_.num_nodes();
    sb::save_npy(folder_ / "rows.npy", dataset_.source().gather<float>(first_nodes(nodes)),
                 {nodes, 6});
    dataset_.set_features(sb::AnyFeatureStore::open(folder_ / "rows.npy"));
  }

  const sb::Dataset& dataset() const { return dataset_; }

  Trained run(const Circumstances& how) const {
    Trained out;
    sb::FitOptions options = options_for(how, out);
    if (how.stop_after != 0) {
      Ctx first({.seed = 5, .memory = how.memory, .threads = 1});
      const sb::Network model(first, spec());
      sb::FitOptions stopping = options;
      stopping.should_stop = [steps = std::size_t{0}, &how]() mutable {
        return ++steps >= how.stop_after;
      };
      stopping.on_checkpoint = [&](const sb::TrainingState& state) {
        sb::save_checkpoint(checkpoint_, model, state);
      };
      CHECK(fit(model, stopping).ending == sb::Ending::interrupted);
    }
    Ctx ctx({.seed = 5, .memory = how.memory, .threads = 1});
    const auto saved =
        how.stop_after != 0 ? std::optional(sb::SavedModel::open(checkpoint_)) : std::nullopt;
    const sb::Network model = saved ? saved->rebuild(ctx) : sb::Network(ctx, spec());
    if (saved) options.resume = saved->training;
    out.result = fit(model, options);
    const std::vector<sb::NodeId> all = first_nodes(dataset_.num_nodes());
    out.outputs = sb::infer(model, dataset_, all, folder_ / "outputs.npy").gather<float>(all);
    return out;
  }

  /// Searches for a budget in which the batches go in parts. Returns that budget and its run.
  std::pair<std::size_t, Trained> run_in_parts(const sb::Ranks& ranks = {}) const {
    std::size_t refused = sb::KiB(512);
    std::size_t ample = sb::KiB(2560);
    while (true) {
      REQUIRE(ample - refused > sb::KiB(4));
      const std::size_t memory = (refused + ample) / 2;
      try {
        Trained trained = run({memory, ranks});
        if (all_reduce(ranks, trained.result.split_steps) != 0) return {memory, std::move(trained)};
        ample = memory;
      } catch (const sb::BudgetError&) {
        refused = memory;
      }
    }
  }

 private:
  /// Half of the combinations have edge weights, and read their features through a cache.
  bool reads_a_file() const {
    return (static_cast<int>(combination_.goal) + static_cast<int>(combination_.arch)) % 2 == 0;
  }

  static sb::Task task_of(Goal goal) {
    if (goal == Goal::labels) return sb::Task::multilabel;
    return goal == Goal::regression ? sb::Task::regression : sb::Task::multiclass;
  }

  sb::ModelSpec spec() const {
    const bool attends = combination_.arch == sb::Arch::gat || combination_.arch == sb::Arch::gatv2;
    const bool embeds = combination_.inputs != Inputs::features;
    return sb::ModelSpec::stack({.shape = {6},
                                 .hidden = 32,
                                 .classes = 3,
                                 .dropout = 0.1F,
                                 .arch = combination_.arch,
                                 .heads = attends ? 2U : 1U,
                                 .features = combination_.inputs != Inputs::embedding,
                                 .embedding = embeds ? 4U : 0U,
                                 .nodes = embeds ? dataset_.num_nodes() : 0});
  }

  sb::FitOptions options_for(const Circumstances& how, Trained& out) const {
    // Adam would hide a gradient of the wrong size.
    return {.fanouts = {2, 2},
            .batch_size = 45,
            .epochs = 2,
            .optimizer = sb::SgdOptions{.lr = 0.1F, .momentum = 0.5F},
            .workers = 1,
            .storage = {.cache = reads_a_file() ? sb::Caching::look_ahead : sb::Caching::automatic},
            .ranks = how.ranks,
            .parallel = how.parallel,
            .on_step = [&out](const sb::StepReport& step) { out.losses.push_back(step.loss); }};
  }

  sb::FitResult fit(const sb::Network<Ctx>& model, const sb::FitOptions& options) const {
    const Goal goal = combination_.goal;
    if (goal == Goal::ratings) return sb::fit(model, ratings_of(dataset_), options);
    if (goal != Goal::links && goal != Goal::walks) return sb::fit(model, dataset_, options);
    sb::LinkTaskOptions links{.split = {.val = 0.15, .test = 0.15}};
    if (goal == Goal::walks) links.walks = sb::Walks{.per_node = 1};
    // Links take each loss in turn, and share their negatives for the softmax.
    if (goal == Goal::links) links.loss = static_cast<sb::LinkLoss>(combination_.arch);
    if (links.loss == sb::LinkLoss::softmax) links.share_negatives = 3;
    return sb::fit(model, sb::LinkTask(dataset_, links), options);
  }

  Combination combination_;
  sb::Dataset dataset_;
  TempDir folder_;
  std::filesystem::path checkpoint_ = folder_ / "run.safetensors";
};

inline std::vector<double> held_out_losses(const Trained& run) {
  return {run.result.val.value_or(sb::Evaluation()).loss,
          run.result.test.value_or(sb::Evaluation()).loss};
}

/// Empty unless it is a run on links.
inline std::vector<double> test_rankings(const Trained& run) {
  const sb::Evaluation test = run.result.test.value_or(sb::Evaluation());
  if (!test.ranking || !test.popularity) return {};
  return {test.ranking->mrr, test.ranking->ndcg, test.popularity->mrr, test.popularity->ndcg};
}

inline void check_same_bits(const Trained& a, const Trained& b) {
  CHECK(a.losses == b.losses);
  CHECK(a.outputs == b.outputs);
  CHECK(held_out_losses(a) == held_out_losses(b));
  CHECK(test_rankings(a) == test_rankings(b));
}

inline void check_within_rounding(const Trained& a, const Trained& b) {
  CHECK(relative_error(a.losses, b.losses) < 1e-5);
  CHECK(relative_error(a.outputs, b.outputs) < 1e-4);
  CHECK(relative_error(held_out_losses(a), held_out_losses(b)) < 1e-4);
  if (!test_rankings(a).empty()) CHECK(relative_error(test_rankings(a), test_rankings(b)) < 1e-2);
}

}  // namespace test
