#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/infer/detail/edge_pass.hpp"
#include "sagebrush/train/inference.hpp"

namespace sagebrush {

/// The outputs of an EdgeTask's model for each of `pairs`, one row after another: the logits of the
/// classes, or the one number. The pairs need not be edges. One that is does not see its own edge,
/// and on a graph with times nothing later either.
template <LayerwiseModel M>
std::vector<float> predict_edges(const M& model, const Dataset& dataset,
                                 std::span<const Link> pairs, const InferOptions& options = {}) {
  std::vector<float> rows;
  const detail::PairWeights head = detail::pair_weights_of(model);
  detail::EdgePass(model.context().budget(), model.context().data_record().schema, head, dataset,
                   pairs, options)
      .run([&](const Dataset& rest, std::span<const NodeId> nodes, const InferOptions& how,
               detail::OutputSink sink) { detail::infer_rows(model, rest, nodes, how, sink); },
           [&](Link, std::span<const float> row) {
             rows.insert(rows.end(), row.begin(), row.end());
           });
  return rows;
}

}  // namespace sagebrush
