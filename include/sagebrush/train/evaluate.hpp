#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {

struct EvaluateOptions {
  /// One for each layer. With all_neighbors throughout, the result is that of a full-graph pass.
  std::vector<int> fanouts{all_neighbors, all_neighbors};
  /// The most nodes in a batch. Batches that outgrow the memory budget are made smaller.
  std::size_t batch_size = 256;
};

struct Evaluation {
  double accuracy = 0;
  double loss = 0;        ///< The mean cross-entropy.
  std::size_t nodes = 0;  ///< The nodes that counted: those with a label.
};

namespace detail {

/// Sums over the rows scored so far.
struct Tally {
  std::size_t rows = 0;
  std::size_t labelled = 0;
  std::size_t correct = 0;
  double loss = 0;

  template <Model M>
  void add(const M& model, const Batch& batch) {
    Tape tape(model.context(), Mode::evaluate);
    const auto logits = model(tape.input(batch), batch.blocks);
    const auto mean_loss = static_cast<double>(cross_entropy(logits, batch.labels).item());
    if (!std::isfinite(mean_loss)) {
      fail("evaluate: the loss is ", mean_loss,
           "; look for NaN or infinite features, or train with a lower learning rate");
    }
    const auto values = logits.to_vector();
    for (std::size_t i = 0; i < batch.labels.size(); ++i) {
      const auto row = std::span(values).subspan(i * logits.channels(), logits.channels());
      if (std::max_element(row.begin(), row.end()) - row.begin() == batch.labels[i]) ++correct;
    }
    rows += batch.labels.size();
    labelled += batch.labels.labelled();
    loss += mean_loss * static_cast<double>(batch.labels.labelled());
  }
};

}  // namespace detail

/// Scores the model on `nodes`, with dropout off.
template <Model M>
Evaluation evaluate(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                    const EvaluateOptions& options = {}) {
  auto& ctx = model.context();
  const NeighborSampler sampler(dataset.graph(), {.fanouts = options.fanouts});
  detail::Tally tally;
  for (std::size_t size = options.batch_size; tally.rows < nodes.size(); size /= 2) {
    try {
      Loader loader(ctx, sampler, dataset.features(), dataset.labels(), nodes.subspan(tally.rows),
                    {.batch_size = size, .shuffle = false});
      for (const Batch& batch : loader.epoch(0)) tally.add(model, batch);
    } catch (const BudgetError& error) {
      if (size == 1) {
        detail::fail<BudgetError>("evaluate: even one node's neighbourhood does not fit: ",
                                  error.what());
      }
    }
    // Whole neighbourhoods take far more than samples do, and training may need that room.
    ctx.trim();
  }
  const auto count = static_cast<double>(std::max<std::size_t>(tally.labelled, 1));
  return {static_cast<double>(tally.correct) / count, tally.loss / count, tally.labelled};
}

}  // namespace sagebrush
