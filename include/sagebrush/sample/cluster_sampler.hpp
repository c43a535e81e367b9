#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/graph/partitioners.hpp"
#include "sagebrush/sample/detail/induce.hpp"

namespace sagebrush {

struct ClusterSamplerOptions {
  std::size_t layers = 2;
  /// About how many nodes a batch has. 0: a 32nd of the graph, and at most 20,000.
  std::size_t nodes = 0;
  std::size_t parts_per_batch = 0;  ///< In place of `nodes`.
  /// If there is none, the graph is partitioned into 10 parts for each batch, or `parts_per_batch`.
  std::optional<Partition> partition{};
  PartitionOptions
      partitioning{};  ///< How that is done. Its `parts`, if not 0, overrides the number.
};

/// Cluster-GCN (Chiang et al., 2019): a batch is a few parts of the graph with all the edges among
/// them, and each part comes once an epoch. Means are over the edges in the batch, so they are
/// biased, by as much as the partition cuts.
class ClusterSampler {
 public:
  explicit ClusterSampler(Graph graph, const ClusterSamplerOptions& options = {})
      : graph_(std::move(graph)),
        layers_(detail::checked_layers(name, options.layers)),
        partition_(options.partition ? *options.partition : default_partition(graph_, options)),
        batches_(options.parts_per_batch != 0
                     ? detail::ceil_div(partition_.num_parts(), options.parts_per_batch)
                     : std::min(batches_by_size(graph_, options), partition_.num_parts())) {
    if (partition_.num_nodes() != graph_.num_nodes()) {
      detail::fail(name, ": the partition has ", partition_.num_nodes(),
                   " nodes, but the graph has ", graph_.num_nodes(), "; partition this graph");
    }
  }

  std::size_t layers() const { return layers_; }
  std::size_t batches() const { return batches_; }
  std::size_t resident_bytes() const { return partition_.resident_bytes(); }
  const Partition& partition() const { return partition_; }

  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    std::vector<std::size_t> nodes(partition_.num_parts());
    std::vector<std::size_t> edges(partition_.num_parts());
    for (NodeId node = 0; node < graph_.num_nodes(); ++node) {
      ++nodes[partition_.assignment()[node]];
      edges[partition_.assignment()[node]] += graph_.degree(node);
    }
    return detail::subgraph_expansion(graph_, layers_,
                                      {most_in_a_batch(nodes), most_in_a_batch(edges)});
  }

  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    std::vector<std::uint32_t> order;
    out.clear();
    for (const std::uint32_t part : parts_of(request, order)) {
      out.insert(out.end(), partition_.nodes(part).begin(), partition_.nodes(part).end());
    }
  }

  void sample(const SampleRequest& request, Sample& out) const {
    std::vector<EdgeId>& chosen = out.scratch().words;
    chosen.assign(partition_.num_parts(), 0);
    for (const std::uint32_t part : parts_of(request, out.scratch().nodes)) chosen[part] = 1;
    const std::span<const std::uint32_t> part_of = partition_.assignment();
    detail::induce(graph_, request, layers_, out,
                   [&](NodeId node) { return chosen[part_of[node]] != 0; });
  }

 private:
  static constexpr const char* name = "ClusterSampler";

  static std::size_t batches_by_size(const Graph& graph, const ClusterSamplerOptions& options) {
    detail::check_has_nodes(name, graph);
    return detail::ceil_div(graph.num_nodes(), detail::subgraph_nodes(graph, options.nodes, 32));
  }

  static Partition default_partition(const Graph& graph, const ClusterSamplerOptions& options) {
    const std::size_t each = options.parts_per_batch != 0 ? options.parts_per_batch : 10;
    const std::size_t parts = detail::saturating_mul(batches_by_size(graph, options), each);
    PartitionOptions how = options.partitioning;
    if (how.parts == 0) how.parts = std::min(parts, graph.num_nodes());
    return sagebrush::partition(graph, how);
  }

  /// The sum of the largest of `sizes`, which has one for each part, and is reordered.
  std::size_t most_in_a_batch(std::vector<std::size_t>& sizes) const {
    const auto end =
        sizes.begin() + static_cast<std::ptrdiff_t>(detail::ceil_div(sizes.size(), batches_));
    std::partial_sort(sizes.begin(), end, sizes.end(), std::greater());
    return std::accumulate(sizes.begin(), end, std::size_t{0});
  }

  /// The batch's share of the epoch's order of parts, which is made in `order`.
  std::span<const std::uint32_t> parts_of(const SampleRequest& request,
                                          std::vector<std::uint32_t>& order) const {
    order.resize(partition_.num_parts());
    std::iota(order.begin(), order.end(), 0U);
    detail::shuffle(std::span(order), request.epoch_key);
    const std::size_t batch = request.index % batches_;
    const std::size_t first = order.size() * batch / batches_;
    return std::span(order).subspan(first, (order.size() * (batch + 1) / batches_) - first);
  }

  Graph graph_;
  std::size_t layers_;
  Partition partition_;
  std::size_t batches_;
};

}  // namespace sagebrush
