#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/induce.hpp"
#include "sagebrush/sample/detail/saint_draws.hpp"

namespace sagebrush {

/// What GraphSAINT draws.
enum class Saint : std::uint8_t { node, edge, walk };

struct SaintSamplerOptions {
  Saint method = Saint::walk;
  std::size_t layers = 2;
  /// The nodes drawn for a batch, repeats included. 0: a quarter of the graph, or half for single
  /// nodes, which seldom share an edge; and at most 20,000.
  std::size_t nodes = 0;
  /// In an epoch. It changes no estimate. 0: enough to draw as many nodes as the graph has,
  /// and at least 16.
  std::size_t batches = 0;

  // For walks, whose odds are counted beforehand, in two bytes for each node and edge.
  std::size_t walk_length = 0;  ///< 0: a step for each layer.
  std::size_t coverage = 50;    ///< How often the counting draws a node, on average.
  std::uint64_t seed = 0;
  std::size_t memory = 0;  ///< The most that the counts may take; 0 for no limit.
};

/// GraphSAINT (Zeng et al., 2020): a batch is the subgraph that some random nodes induce. Each edge
/// is divided by its probability given its destination, and each seed's loss by its own, so that
/// both a layer's mean and the loss are unbiased. Making it reads every edge.
class SaintSampler {
 public:
  explicit SaintSampler(Graph graph, const SaintSamplerOptions& options = {})
      : graph_(std::move(graph)),
        layers_(detail::checked_layers(name, options.layers)),
        batches_(options.batches != 0
                     ? options.batches
                     : std::max<std::size_t>(16, detail::ceil_div(graph_.num_nodes(),
                                                                  size_of_draw(graph_, options)))),
        draws_(make_draws(detail::without_types(name, graph_), options)) {}

  std::size_t layers() const { return layers_; }
  std::size_t batches() const { return batches_; }
  std::size_t resident_bytes() const { return draws_->bytes(); }

  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    return detail::subgraph_expansion(graph_, layers_, draws_->largest(graph_));
  }

  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    graph_.check_file();
    out.clear();
    draws_->draw(request.key, out);
    std::sort(out.begin(), out.end());
    out.erase(std::unique(out.begin(), out.end()), out.end());
  }

  void sample(const SampleRequest& request, Sample& out) const {
    detail::SamplerScratch& scratch = out.scratch();
    choose(request, scratch.nodes);
    scratch.index.reset(scratch.nodes, graph_.num_nodes());
    const auto is_inside = [&](NodeId node) { return scratch.index.find(node) != detail::no_node; };

    out.start(request.seeds, graph_.num_nodes());
    for (const NodeId seed : request.seeds) {
      if (!is_inside(seed)) {
        detail::fail(name, ": node ", seed,
                     " is not in this batch's subgraph; take the seeds from choose()");
      }
      out.loss_weights().push_back(static_cast<float>(1 / draws_->probability(seed)));
    }
    out.add_hop(
        [&](std::span<const NodeId> destinations, Hop& hop) {
          const detail::HopWriter writer(graph_, request, hop);
          detail::for_each_destination(graph_, destinations, [&](NodeId node, EdgeRange edges) {
            const double given = draws_->probability(node);
            EdgeId edge = edges.first;
            detail::for_each_source(graph_, edges, scratch.neighbors, [&](NodeId source) {
              if (is_inside(source))
                writer.add(edge, source, draws_->probability({edge, source, node}) / given);
              ++edge;
            });
            writer.end_destination(draws_->possible(edges));
          });
        },
        layers_);
  }

 private:
  static constexpr const char* name = "SaintSampler";

  static std::size_t size_of_draw(const Graph& graph, const SaintSamplerOptions& options) {
    return detail::subgraph_nodes(graph, options.nodes, options.method == Saint::node ? 2 : 4);
  }

  static std::shared_ptr<const detail::SaintDraw> make_draws(const Graph& graph,
                                                             const SaintSamplerOptions& options) {
    detail::check_has_nodes(name, graph);
    const std::size_t nodes = size_of_draw(graph, options);
    if (options.method == Saint::node) return std::make_shared<detail::NodeDraws>(graph, nodes);
    if (options.method == Saint::edge) return std::make_shared<detail::EdgeDraws>(graph, nodes);

    if (options.coverage == 0) detail::fail(name, ": a coverage of 0; give at least 1");
    if (const std::size_t bytes = detail::WalkDraws::bytes_for(graph);
        options.memory != 0 && bytes > options.memory) {
      detail::fail<BudgetError>(name, ": the counts for walks need ", format_bytes(bytes),
                                ", and may take ", format_bytes(options.memory),
                                "; raise the budget, or draw edges instead");
    }
    const std::size_t steps = options.walk_length != 0 ? options.walk_length : options.layers;
    return std::make_shared<detail::WalkDraws>(
        graph, detail::WalkDraws::Options{nodes, std::min(steps, nodes), options.coverage,
                                          RandomKey(options.seed)});
  }

  Graph graph_;
  std::size_t layers_;
  std::size_t batches_;
  std::shared_ptr<const detail::SaintDraw> draws_;
};

}  // namespace sagebrush
