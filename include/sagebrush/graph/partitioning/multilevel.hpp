#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/partitioning/cluster.hpp"
#include "sagebrush/graph/partitioning/place.hpp"
#include "sagebrush/graph/partitioning/refine.hpp"

namespace sagebrush::detail::partitioning {

/// A rule that sees one node at a time scatters a community before it can tell that there is one.
/// So nodes are clustered, and the clusters again; the rule places the last clusters; and each
/// level is refined on the way back.
class Multilevel {
 public:
  /// Each level has at most half the nodes of the one before, which bounds the sum of their arrays.
  static constexpr std::size_t bytes_per_node = 24;

  Multilevel(Level& finest, const SizeLimits& limits, PlacementRule rule,
             std::filesystem::path scratch, Progress progress)
      : finest_(finest),
        limits_(limits),
        rule_(rule),
        scratch_(std::move(scratch)),
        progress_(progress),
        degree_(static_cast<double>(cost_of_pass(finest)) / static_cast<double>(finest.size())) {}

  /// `memory` is for the coarse levels' edges. It decides where they lie, and never the result.
  void run(std::span<std::uint32_t> part_of, RandomKey key, std::size_t memory) {
    attempt(finest_, part_of, {key, least_passes * cost_of_pass(finest_), memory});
  }

 private:
  static constexpr std::size_t least_passes = 5;
  static constexpr std::size_t most_passes = 32;
  static constexpr std::size_t most_attempts = 4;

  /// How many times heavier than a level's mean node its clusters may be.
  static constexpr double cluster_growth = 8;

  /// Over a level's passes, fines rise between these shares of the mean degree, and heat falls.
  static constexpr double first_fine = 0.01;
  static constexpr double last_fine = 0.3;
  static constexpr double first_heat = 0.4;

  struct Effort {
    RandomKey key;
    /// The edges that a level may read in all, so that small levels get more passes.
    std::size_t work = 0;
    std::size_t memory = 0;
  };

  static std::size_t cost_of_pass(const Level& level) { return level.links() + level.size(); }

  // NOLINTBEGIN(misc-no-recursion): there are at most 32 levels
  /// Keeps the best of as many attempts as the level's size allows.
  void solve(Level& level, std::span<std::uint32_t> part_of, const Effort& effort) {
    const std::size_t attempts =
        std::clamp<std::size_t>(effort.work / cost_of_pass(level) / 8, 1, most_attempts);
    if (attempts == 1) {
      attempt(level, part_of, effort);
      return;
    }
    const PageArray<std::uint32_t> trial(level.size());
    double best = 0;
    for (std::size_t i = 0; i < attempts; ++i) {
      attempt(level, trial.span(), {effort.key.derive(i), effort.work / attempts, effort.memory});
      const double cost = Refiner(level, trial.span(), limits_).cost(last_fine * degree_);
      if (i != 0 && cost >= best) continue;
      best = cost;
      std::copy_n(trial.span().begin(), level.size(), part_of.begin());
    }
  }

  void attempt(Level& level, std::span<std::uint32_t> part_of, const Effort& effort) {
    // Until they have parts, the nodes keep their clusters there.
    const std::size_t clusters = cluster(level, part_of, effort.key.derive(0));
    report(level, least_passes);
    if (clusters >= limits_.parts && clusters <= level.size() / 2) {
      Level coarse(level, part_of, clusters, effort.memory, scratch_);
      const PageArray<std::uint32_t> part_of_cluster(clusters);
      solve(coarse, part_of_cluster.span(),
            {effort.key.derive(1), effort.work,
             effort.memory - std::min(effort.memory, coarse.edge_bytes())});
      for (std::uint32_t& entry : part_of) entry = part_of_cluster[entry];
    } else {
      std::fill(part_of.begin(), part_of.end(), no_node);
      Placer(level, part_of, limits_, rule_).place_rest();
    }
    refine(level, part_of, effort.key.derive(2), effort.work);
  }
  // NOLINTEND(misc-no-recursion)

  /// Returns the number of clusters; 0 if the level is coarse enough.
  std::size_t cluster(Level& level, std::span<NodeId> cluster_of, RandomKey key) const {
    if (level.size() < 2 * limits_.parts) return 0;
    const double mean = static_cast<double>(finest_.size()) / static_cast<double>(level.size());
    const auto heaviest = static_cast<std::size_t>(std::min(limits_.even, cluster_growth * mean));
    return Clusterer(level, cluster_of, heaviest).run(key);
  }

  void refine(Level& level, std::span<std::uint32_t> part_of, RandomKey key, std::size_t work) {
    Refiner refiner(level, part_of, limits_);
    const std::size_t passes = std::clamp(work / cost_of_pass(level), least_passes, most_passes);
    for (std::size_t pass = 0; pass < passes; ++pass) {
      report(level, (2 * least_passes) + pass);
      const double time = static_cast<double>(pass) / static_cast<double>(passes - 1);
      refiner.pass(degree_ * first_fine * std::pow(last_fine / first_fine, time),
                   static_cast<float>(first_heat * std::max(0.0, 1 - (1.2 * time))),
                   key.derive(pass));
    }
    if (&level == &finest_) refiner.balance(2 * last_fine * degree_, key.derive(passes));
  }

  /// Clustering, the coarse levels and refinement count a third each.
  void report(const Level& level, std::size_t done) const {
    if (&level == &finest_) progress_(done, 3 * least_passes);
  }

  Level& finest_;
  SizeLimits limits_;
  PlacementRule rule_;
  std::filesystem::path scratch_;
  Progress progress_;
  double degree_;  ///< The mean, plus one, so that it is never 0.
};

}  // namespace sagebrush::detail::partitioning
