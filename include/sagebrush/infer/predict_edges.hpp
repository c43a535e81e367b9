#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/infer/detail/edge_pass.hpp"
#include "sagebrush/train/inference.hpp"

namespace sagebrush {

/// The outputs of an EdgeTask's model for each of `pairs`, one row after another: the logits of the
/// classes, or the one number. The pairs need not be edges.
template <LayerwiseModel M>
std::vector<float> predict_edges(const M& model, const Dataset& dataset,
                                 std::span<const Link> pairs, const InferOptions& options = {}) {
  std::vector<float> rows;
  detail::run_edge_pass(
      model.context().budget(), detail::pair_weights_of(model), dataset, pairs, options,
      [&](std::span<const NodeId> nodes, detail::OutputSink sink) {
        detail::infer_rows(model, dataset, nodes, options, sink);
      },
      [&](Link, std::span<const float> row) { rows.insert(rows.end(), row.begin(), row.end()); });
  return rows;
}

}  // namespace sagebrush
