#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/graph_pass.hpp"
#include "sagebrush/infer/detail/non_finite.hpp"
#include "sagebrush/model/network.hpp"
#include "sagebrush/train/detail/data_match.hpp"

namespace sagebrush {

/// The weight that a model's attention readout gives each of `dataset.nodes_of(graphs)`. A graph's
/// weights add up to 1. It streams within the budget, against which the result counts meanwhile.
/// It involves no other rank.
template <class Ctx>
std::vector<float> attention_weights(const Network<Ctx>& model, const Dataset& dataset,
                                     std::span<const NodeId> graphs, InferOptions options = {}) {
  if (!model.attention()) {
    detail::fail("attention_weights: the model's readout is '", name_of(model.spec().head.readout),
                 "'; train one whose readout is 'attention'");
  }
  detail::check_built_in_readout(model, dataset);
  Ctx& ctx = model.context();
  const std::span<const NodeId> offsets = dataset.graph_offsets();
  const std::size_t nodes = detail::nodes_in(offsets, graphs);
  const Reservation held(ctx.budget(), "the graph and the attention weights",
                         dataset.resident_bytes() + (nodes * sizeof(float)));
  model.attach(dataset);
  options.layers = 0;
  options.ranks = {};
  options.transform =
      detail::match_features(ctx.data_record(), dataset, std::move(options.transform));
  detail::ProgressPoll poll(options.on_progress);
  const detail::GraphStream<Network<Ctx>> stream(model, dataset, options);

  std::vector<float> weights(nodes);
  std::span<float> rest = weights;
  stream.for_each_run(graphs, [&](std::size_t first, std::span<const NodeId> some) {
    const auto keep = [&](std::size_t, std::size_t node, std::span<const double> partial) {
      rest[node] = static_cast<float>(partial.back());
    };
    stream.stream(some, keep, [&](double done) {
      poll((static_cast<double>(first) + (done * static_cast<double>(some.size()))) /
           static_cast<double>(graphs.size()));
    });
    for (const NodeId graph : some) {
      const std::span<float> own = rest.first(detail::nodes_in(offsets, graph));
      if (!detail::all_finite(own)) detail::refuse_non_finite(dataset, graph, model.depth());
      double log_total = own.front();
      for (const float score : own.subspan(1)) log_total = detail::log_add(log_total, score);
      for (float& score : own) score = static_cast<float>(std::exp(score - log_total));
      rest = rest.subspan(own.size());
    }
  });
  dataset.check_unchanged();
  return weights;
}

}  // namespace sagebrush
