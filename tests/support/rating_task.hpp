#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <sagebrush/graph/links.hpp>
#include <sagebrush/sagebrush.hpp>
#include <span>
#include <vector>

namespace test {

namespace sb = sagebrush;

/// A task that the library does not have: regress a rating for each pair of nodes.
struct RatingTask {
  const sb::Dataset* data = nullptr;
  std::array<std::vector<sb::Link>, 3> pairs;  // For training, validation and test.
  std::array<std::vector<float>, 3> ratings;

  static std::size_t index(sb::Split split) { return static_cast<std::size_t>(split); }

  const sb::Dataset& dataset() const { return *data; }
  static sb::Task kind() { return sb::Task::regression; }
  std::size_t items(sb::Split split) const { return pairs.at(index(split)).size(); }
  static std::size_t seeds_per_item(sb::Split /*split*/) { return 2; }

  void seeds(sb::Split split, std::size_t item, sb::RandomKey /*key*/,
             std::span<sb::NodeId> out) const {
    out[0] = pairs.at(index(split))[item].from;
    out[1] = pairs.at(index(split))[item].to;
  }

  template <class Ctx>
  sb::Loss<Ctx> loss(const sb::Tensor<Ctx>& outputs, const sb::TaskBatch& batch) const {
    std::vector<sb::NodeId> left;
    std::vector<sb::NodeId> right;
    for (sb::NodeId row = 0; row < outputs.rows(); row += 2) {
      left.push_back(row);
      right.push_back(row + 1);
    }
    return mean_squared_error(pair_scores(outputs, left, right), batch.targets(ratings[0]));
  }

  void score(sb::Rows<const double> rows, sb::Split split, std::size_t item,
             sb::MetricAccumulator& metrics) const {
    const double guess = std::inner_product(rows[0].begin(), rows[0].end(), rows[1].begin(), 0.0);
    metrics.add(guess, ratings.at(index(split))[item]);
  }
};

}  // namespace test
