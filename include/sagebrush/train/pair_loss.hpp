#pragma once

#include <cstddef>

#include "sagebrush/sample/pair_sampler.hpp"
#include "sagebrush/task/detail/link_loss.hpp"

namespace sagebrush {

/// The loss of a PairSampler's batches: the binary cross-entropy of each pair's dot product. It is
/// half the mean over the positives plus half the mean over the negatives.
class PairLoss {
 public:
  explicit PairLoss(const PairSampler& sampler) : PairLoss(sampler.group(), sampler.batch_size()) {}

  /// For batches of up to `batch_size` positives, each in a group of so many seeds.
  PairLoss(std::size_t group, std::size_t batch_size)
      : group_(group), loss_(LinkLoss::bce, {group - 2}, batch_size) {}

  /// `embeddings` has a row for each seed. The losses of a batch's parts add up to the whole's.
  /// This object must live until Tape::backward has returned.
  template <class Ctx>
  Loss<Ctx> operator()(const Tensor<Ctx>& embeddings, const Batch& batch) const {
    const std::size_t rows = embeddings.rows();
    if (rows != batch.seeds.size() || rows % group_ != 0 || rows / group_ > batch_size()) {
      detail::fail("PairLoss: ", rows, " embeddings for ", batch.seeds.size(),
                   " seeds in groups of ", group_,
                   "; give the model's output for a batch of the same PairSampler");
    }
    return loss_(embeddings, batch);
  }

  std::size_t batch_size() const { return loss_.links(); }

  /// The memory of its lists.
  std::size_t bytes() const { return bytes_for(group_, batch_size()); }
  static std::size_t bytes_for(std::size_t group, std::size_t batch_size) {
    return detail::LinkObjective::bytes_for(LinkLoss::bce, {group - 2}, batch_size);
  }

 private:
  std::size_t group_;
  detail::LinkObjective loss_;
};

}  // namespace sagebrush
