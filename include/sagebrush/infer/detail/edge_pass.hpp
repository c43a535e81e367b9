#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "sagebrush/graph/links.hpp"
#include "sagebrush/infer/detail/top_k_pass.hpp"

namespace sagebrush::detail {

/// Collective. The body of predict_edges().
inline void run_edge_pass(Budget& budget, const PairWeights& head, const Dataset& dataset,
                          std::span<const Link> pairs, const InferOptions& options,
                          FunctionRef<void(std::span<const NodeId>, TopKPass::Sink)> embed,
                          FunctionRef<void(Link, std::span<const float>)> on_pair) {
  std::unique_ptr<NodeVectors> vectors;
  together(options.ranks, [&] {
    if (head.meaning.outputs == 0)
      fail("predict_edges: the model has no outputs for edges; train it with --edge-labels");
    const Reservation held(budget, "the nodes' ids", pairs.size_bytes());
    std::vector<NodeId> ends;
    ends.reserve(2 * pairs.size());
    for (const Link pair : pairs) {
      ends.insert(ends.end(), {pair.from, pair.to});
      if (std::max(pair.from, pair.to) < dataset.num_nodes()) continue;
      fail(dataset.name(), ": there is no node ", id_text(std::max(pair.from, pair.to)),
           " among its ", dataset.num_nodes(), "; ids count from 0");
    }
    vectors = std::make_unique<NodeVectors>(
        budget, dataset.num_nodes(), std::span<const NodeRange>(), ends, options.storage.scratch);
  });
  if (pairs.empty()) return;
  embed(vectors->nodes(), [&](std::size_t index, const Layout&, std::span<const float> row) {
    vectors->set(index, row);
  });
  together(options.ranks, [&] {
    std::vector<float> from(vectors->width());
    std::vector<float> to(vectors->width());
    std::vector<float> row(head.meaning.outputs);
    for (const Link pair : pairs) {
      vectors->read(pair.from, from);
      vectors->read(pair.to, to);
      std::ranges::transform(head.edge_outputs<float>(from, to), row.begin(),
                             [](double x) { return static_cast<float>(x); });
      on_pair(pair, row);
    }
  });
}

}  // namespace sagebrush::detail
