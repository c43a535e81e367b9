#pragma once

#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/graph_set.hpp"
#include "sagebrush/sample/detail/induce.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"

namespace sagebrush {

struct GraphSamplerOptions {
  std::vector<int> fanouts{all_neighbors, all_neighbors};  ///< One for each graph layer.
  bool replace = false;                                    ///< As in NeighborSamplerOptions.
};

/// Makes batches of whole graphs, as PyG's DataLoader does. Its seeds are the numbers of graphs.
///
/// A batch has a block for each graph layer, and then one more for readout(), which leads from each
/// node to its graph.
class GraphSampler {
 public:
  /// `offsets` are as in Dataset::graph_offsets().
  GraphSampler(Graph graph, std::span<const NodeId> offsets,
               const GraphSamplerOptions& options = {})
      : graph_(std::move(graph)),
        offsets_(std::make_shared<const std::vector<NodeId>>(offsets.begin(), offsets.end())),
        neighbors_(graph_, {.fanouts = options.fanouts, .replace = options.replace}),
        takes_all_(options.fanouts == std::vector<int>(options.fanouts.size(), all_neighbors)) {
    if (offsets.size() < 2)
      detail::fail("GraphSampler: there are no graphs; give it the offsets of a set of graphs");
  }

  /// The blocks of a batch, with the readout's.
  std::size_t layers() const { return neighbors_.layers() + 1; }
  std::span<const NodeId> graph_offsets() const { return *offsets_; }
  std::size_t resident_bytes() const { return graph_offsets().size_bytes(); }
  static std::size_t working_bytes(std::size_t rows, std::size_t /*edges*/) {
    return rows * sizeof(NodeId);
  }

  /// That of one node, without the readout.
  detail::Expansion expansion(std::size_t batch_seeds) const {
    detail::Expansion most = neighbors_.expansion(batch_seeds);
    most.group = 1;
    return most;
  }

  void sample(const SampleRequest& request, Sample& out) const {
    const GraphPiece& piece = request.piece;
    const auto nodes_in = [&](NodeId graph) {
      return piece.whole != 0 ? piece.nodes : detail::nodes_in(*offsets_, graph);
    };
    const std::size_t count =
        piece.whole != 0 ? piece.nodes : detail::nodes_in(*offsets_, request.seeds);
    if (count > out.scratch().limits.edges) detail::fail_sample_too_large();
    std::vector<NodeId> nodes(count);
    if (piece.whole == 0) {
      detail::list_nodes(*offsets_, request.seeds, nodes);
    } else {
      const NodeId first = (*offsets_)[request.seeds.front()] + static_cast<NodeId>(piece.first);
      std::iota(nodes.begin(), nodes.end(), first);
    }

    SampleRequest of_nodes = request;
    of_nodes.seeds = of_nodes.batch = nodes;
    if (takes_all_) {  // The layers can then share one list of edges.
      detail::induce(graph_, of_nodes, neighbors_.layers(), out, [](NodeId) { return true; });
    } else {
      neighbors_.sample(of_nodes, out);
    }
    out.add_readout(request.seeds, nodes_in);
  }

 private:
  Graph graph_;
  std::shared_ptr<const std::vector<NodeId>> offsets_;
  NeighborSampler neighbors_;
  bool takes_all_;
};

}  // namespace sagebrush
