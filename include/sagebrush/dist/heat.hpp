#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/any_sampler.hpp"

namespace sagebrush {

struct HeatOptions {
  std::size_t batch_size = 1024;  ///< This rank's.
  std::size_t batches = 16;       ///< With 0, the heat goes by out-degree alone.
};

/// How much this rank will want each row, for ShardOptions::heat: the number of trial batches of
/// its `seeds` that read the row, plus a fraction that grows with the node's out-degree,
/// since a row is read for the edges that leave its node. Reads every edge.
inline std::vector<float> sampled_heat(const Graph& graph, const AnySampler& sampler,
                                       std::span<const NodeId> seeds,
                                       const HeatOptions& options = {}) {
  if (options.batch_size == 0) detail::fail("sampled_heat: the batch size is 0; give 1 or more");
  std::vector<float> heat(graph.num_nodes());
  const float mean =
      static_cast<float>(graph.num_edges() + 1) / static_cast<float>(heat.size() + 1);
  std::vector<NodeId> room;
  // Counting in floats stops at 2^24, which is far past where the fraction still grows.
  detail::for_each_source(graph, {0, graph.num_edges()}, room,
                          [&](NodeId source) { ++heat[source]; });
  for (float& degree : heat) degree = (degree + 1) / (degree + 1 + mean);
  if (seeds.empty()) return heat;

  detail::Schedule schedule(sampler, seeds, RandomKey(),
                            {.batch_size = options.batch_size, .shuffle = true});
  Sample sample;
  for (std::size_t batch = 0; batch < options.batches && schedule.batches() != 0; ++batch) {
    schedule.set_epoch(batch / schedule.batches());
    sampler.sample(schedule.part(batch % schedule.batches(), room).request(), sample);
    for (const NodeId node : sample.nodes()) {
      if (node >= heat.size()) {
        detail::fail("sampled_heat: the sampler reached node ", node, ", but the graph has ",
                     heat.size(), "; give the sampler's graph");
      }
      ++heat[node];
    }
  }
  return heat;
}

}  // namespace sagebrush
