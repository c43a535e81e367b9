#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/targets.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/task/detail/class_balance.hpp"

namespace sagebrush::detail {

/// The loss that a dataset's task calls for.
class NodeLoss {
 public:
  /// The model learns the targets in the units of `scaling`.
  explicit NodeLoss(const Dataset& dataset, std::span<const float> class_weights = {},
                    bool auto_balance = false, ChannelScaling scaling = {})
      : dataset_(dataset),
        class_weights_(class_weights.begin(), class_weights.end()),
        scaling_(std::move(scaling)),
        present_in_all_(present(dataset.train())) {
    if (auto_balance && class_weights.empty()) {
      if (const ClassBalance balance(dataset); balance.has_rare_class())
        offsets_ = balance.logit_offsets();
    }
    if (!scaling_.empty() && scaling_.size() != dataset.classes()) {
      fail(dataset.name(), ": it has ", dataset.classes(),
           " targets, but the model was trained on ", scaling_.size(),
           "; give it a dataset like its own");
    }
    if (!class_weights.empty() && dataset.task() != Task::multiclass) {
      fail("fit: class weights are for a multiclass task, but this is ", name_of(dataset.task()),
           "; leave them out");
    }
  }

  /// Valid until the next call.
  template <class Ctx>
  Loss<Ctx> operator()(Tensor<Ctx> output, const Batch& batch) {
    if (!offsets_.empty()) output = with_offsets(output);
    if (dataset_.task() == Task::multiclass)
      return cross_entropy(output, batch.labels, class_weights_);
    return dataset_.task() == Task::multilabel ? binary_cross_entropy(output, targets_of(batch))
                                               : mean_squared_error(output, targets_of(batch));
  }

  /// What turns a loss on scaled targets into one on the dataset's: their mean variance.
  double unit() const {
    double sum = 0;
    for (const double deviation : scaling_.deviation()) sum += deviation * deviation;
    return scaling_.empty() ? 1 : sum / static_cast<double>(scaling_.size());
  }

 private:
  template <class Ctx>
  Tensor<Ctx> with_offsets(const Tensor<Ctx>& logits) {
    // The last classes need not occur in the labels.
    offsets_.resize(logits.channels());
    Tape<Ctx>& tape = logits.tape();
    if constexpr (requires { tape.backend().accelerator(); }) {  // One row is enough to upload.
      const std::span<float> row = tape.template allocate<float>(offsets_.size());
      tape.backend().copy(row.data(), offsets_.data(), row.size_bytes());
      const auto y = tape.allocate(logits.layout());
      tape.backend().add_bias(logits.values(), row, y);
      return tape.record(y, logits.needs_gradient(), [&tape, logits](auto dy) {
        tape.backend().add(dy, tape.gradient_of(logits));
      });
    } else {
      std::vector<Real<typename Ctx::Scalar>> all(logits.layout().size());
      for (std::size_t i = 0; i < all.size(); ++i) all[i] = offsets_[i % offsets_.size()];
      return logits + tape.constant(logits.layout(), all);
    }
  }

  Targets targets_of(const Batch& batch) {
    const Rows<const float> all = dataset_.targets();
    values_.clear();
    for (const NodeId seed : batch.seeds)
      values_.insert(values_.end(), all[seed].begin(), all[seed].end());
    for (std::size_t i = 0; !scaling_.empty() && i < values_.size(); ++i)
      values_[i] =
          (values_[i] - scaling_.mean()[i % all.width]) * scaling_.factors()[i % all.width];
    // Weighted seeds stand for all of the training nodes.
    const std::span<const float> weights = batch.labels.weights();
    return Targets(values_, all.width, weights)
        .as_part_of(weights.empty() ? present(batch.step_seeds) : present_in_all_);
  }

  std::size_t present(std::span<const NodeId> nodes) const {
    if (dataset_.task() == Task::multiclass) return 0;
    std::size_t count = 0;
    for (const NodeId node : nodes) {
      for (const float target : dataset_.targets()[node]) count += std::isnan(target) ? 0U : 1U;
    }
    return count;
  }

  const Dataset& dataset_;
  std::vector<float> class_weights_;
  ChannelScaling scaling_;
  std::vector<float> offsets_;
  std::size_t present_in_all_;
  std::vector<float> values_;
};

}  // namespace sagebrush::detail
