#pragma once

// Each source's best targets, from a model of links. docs/links.md is the manual.

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "sagebrush/infer/detail/top_k_pass.hpp"
#include "sagebrush/train/inference.hpp"

namespace sagebrush {

/// Gives `on_source` the best targets of each of `sources`, in that order. With no `sources`, they
/// are all nodes of the relation's first type. Targets come best first, and of two with equal
/// scores the lower node comes first. There are fewer than `k` only if no more are left.
///
/// It scores every pair, a block at a time, within the context's budget. Among several ranks, each
/// scores some of the sources and all get every result.
template <LayerwiseModel M>
void top_k(const M& model, const Dataset& dataset, std::span<const NodeId> sources,
           const std::function<void(NodeId source, std::span<const ScoredTarget>)>& on_source,
           const TopKOptions& options = {}) {
  auto& ctx = model.context();
  detail::TopKPass(ctx.budget(), ctx.data_record().schema, detail::pair_weights_of(model), dataset,
                   sources, options)
      .run(
          ctx.threads(),
          [&](std::span<const NodeId> nodes, detail::OutputSink sink) {
            detail::infer_rows(model, dataset, nodes, options.infer, sink);
          },
          on_source);
}

}  // namespace sagebrush
