#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/pairs.hpp"
#include "sagebrush/sample/pair_sampler.hpp"

namespace sagebrush {

/// The loss of a PairSampler's batches: the binary cross-entropy of each pair's dot product. It is
/// half the mean over the positives plus half the mean over the negatives.
class PairLoss {
 public:
  explicit PairLoss(const PairSampler& sampler) : PairLoss(sampler.group(), sampler.batch_size()) {}

  /// For batches of up to `batch_size` positives, each in a group of so many seeds.
  PairLoss(std::size_t group, std::size_t batch_size) : group_(group) {
    for (std::vector<NodeId>* const rows : {&left_, &right_})
      rows->reserve(batch_size * (group - 1));
    for (std::vector<float>* const values : {&targets_, &weights_})
      values->reserve(batch_size * (group - 1));
    const auto pairs = static_cast<float>(group_ - 1);
    for (std::size_t anchor = 0; anchor < batch_size * group_; anchor += group_) {
      for (std::size_t k = 1; k < group_; ++k) {
        left_.push_back(static_cast<NodeId>(anchor));
        right_.push_back(static_cast<NodeId>(anchor + k));
        targets_.push_back(k == 1 ? 1 : 0);
        weights_.push_back(pairs / 2 / (k == 1 ? 1 : pairs - 1));
      }
    }
  }

  /// `embeddings` has a row for each seed. The losses of a batch's parts add up to the whole's.
  /// This object must live until Tape::backward has returned.
  template <class Ctx>
  Loss<Ctx> operator()(const Tensor<Ctx>& embeddings, const Batch& batch) const {
    const std::size_t rows = embeddings.rows();
    if (rows != batch.seeds.size() || rows % group_ != 0 || pairs_in(rows) > left_.size()) {
      detail::fail("PairLoss: ", rows, " embeddings for ", batch.seeds.size(),
                   " seeds in groups of ", group_,
                   "; give the model's output for a batch of the same PairSampler");
    }
    const auto own = [&](const auto& all) { return std::span(all).first(pairs_in(rows)); };
    const Targets targets(own(targets_), 1, own(weights_));
    return binary_cross_entropy(pair_scores(embeddings, own(left_), own(right_)),
                                targets.as_part_of(pairs_in(batch.step_seeds.size())));
  }

  std::size_t batch_size() const { return left_.size() / (group_ - 1); }

  /// The memory of its lists.
  std::size_t bytes() const { return bytes_for(group_, batch_size()); }
  static std::size_t bytes_for(std::size_t group, std::size_t batch_size) {
    return detail::saturating_mul(batch_size, (group - 1) * 2 * (sizeof(NodeId) + sizeof(float)));
  }

 private:
  std::size_t pairs_in(std::size_t seeds) const { return seeds / group_ * (group_ - 1); }

  std::size_t group_;
  std::vector<NodeId> left_;
  std::vector<NodeId> right_;
  std::vector<float> targets_;
  std::vector<float> weights_;
};

}  // namespace sagebrush
