#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/any_sampler.hpp"

namespace sagebrush {

struct HeatOptions {
  std::size_t batch_size = 1024;  ///< This rank's.
  std::size_t batches = 16;       ///< With 0, the heat goes by degree alone.
};

/// How much this rank will want each row, for ShardOptions::heat: the number of trial batches of
/// its `seeds` that read the row, plus a fraction that grows with the node's degree.
inline std::vector<float> sampled_heat(const Graph& graph, const AnySampler& sampler,
                                       std::span<const NodeId> seeds,
                                       const HeatOptions& options = {}) {
  if (options.batch_size == 0) detail::fail("sampled_heat: the batch size is 0; give 1 or more");
  std::vector<float> heat(graph.num_nodes());
  const float mean =
      static_cast<float>(graph.num_edges() + 1) / static_cast<float>(heat.size() + 1);
  for (NodeId node = 0; node < heat.size(); ++node) {
    const auto degree = static_cast<float>(graph.degree(node) + 1);
    heat[node] = degree / (degree + mean);
  }
  if (seeds.empty()) return heat;

  detail::Schedule schedule(sampler, seeds, RandomKey(),
                            {.batch_size = options.batch_size, .shuffle = true});
  Sample sample;
  std::vector<NodeId> room;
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
