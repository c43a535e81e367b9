#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/detail/relation_fanouts.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/importance.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

/// A node whose in-edges are about to be sampled.
struct FanoutQuery {
  NodeId node = 0;
  std::size_t degree = 0;
  std::size_t hop = 0;  ///< 0 is next to the seeds.
  int fanout = 0;       ///< The hop's.
};

/// Gives each node a fanout of its own. Several threads call it at once.
using FanoutRule = std::function<int(const FanoutQuery&)>;

struct NeighborSamplerOptions {
  /// The most in-edges that a node keeps, for each layer; the first is next to the seeds.
  std::vector<int> fanouts{10, 10};
  /// Whether each draw is from all of a node's in-edges. It then gets its whole fanout.
  bool replace = false;
  Importance importance{};  ///< Uniform by default.
  FanoutRule fanout_rule{};
  /// In a graph with types, `fanouts` apply to each relation, but for those that are named here:
  /// `{{"user:rates:movie", {25, 5}}}`.
  std::map<std::string, std::vector<int>> relation_fanouts{};
};

/// Neighbour sampling (Hamilton, Ying and Leskovec, 2017). A mean over the sample is unbiased.
///
/// Each layer draws afresh. A node's draw depends on the key, the hop and its own id alone, not on
/// which nodes share its batch.
class NeighborSampler {
 public:
  explicit NeighborSampler(Graph graph, NeighborSamplerOptions options = {})
      : graph_(std::move(graph)), options_(std::move(options)) {
    detail::check_fanouts(name, options_.fanouts);
    options_.importance.check_fits(graph_);
    if (graph_.types() != nullptr || !options_.relation_fanouts.empty()) take_types();
  }

  std::size_t layers() const { return options_.fanouts.size(); }
  std::size_t resident_bytes() const { return options_.importance.resident_bytes(); }

  /// For the library: whether a GPU can draw the same.
  bool is_uniform() const {
    return !options_.fanout_rule && options_.importance.is_uniform() && graph_.types() == nullptr;
  }

  /// For the library: whether its fanouts alone say how it draws.
  bool is_plain() const {
    return !options_.replace && !options_.fanout_rule && options_.importance.is_uniform();
  }
  const std::vector<int>& fanouts() const { return options_.fanouts; }
  const auto& relation_fanouts() const { return options_.relation_fanouts; }

  /// At each layer, from the input on. Empty if there is no such bound.
  SAGEBRUSH_OUT_OF_LINE std::vector<std::size_t> most_rows_per_seed() const {
    if (options_.fanout_rule) return {};
    return detail::most_rows_per_seed(most_edges(), graph_.num_nodes());
  }

  SAGEBRUSH_OUT_OF_LINE detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    detail::Expansion most{graph_, most_edges(), options_.replace};
    if (options_.fanout_rule) {
      most.fanout_of = [rule = options_.fanout_rule, fanouts = options_.fanouts](
                           NodeId node, std::size_t degree, std::size_t hop) {
        return rule({node, degree, hop, fanouts[hop]});
      };
    }
    if (!options_.importance.is_uniform())
      most.bytes_per_neighbor = (2 * sizeof(double)) + detail::buffer_per_neighbor(graph_);
    return most;
  }

  /// Thread-safe. A seed that is listed twice gets two output rows.
  SAGEBRUSH_OUT_OF_LINE void sample(const SampleRequest& request, Sample& out) const {
    graph_.check_file();
    if (request.ignores_types && !options_.relation_fanouts.empty()) {
      detail::fail(name, ": fanouts for relations would skew the mean of a model without node ",
                   "types; leave them out, or give the dataset its features by type");
    }
    out.start(request.seeds, graph_.num_nodes());
    for (std::size_t depth = 0; depth < layers(); ++depth) {
      out.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        if (graph_.types() != nullptr && !request.ignores_types) {
          pick_by_relation(request, depth, destinations, hop, out.scratch().words);
        } else if (options_.importance.is_uniform()) {
          pick_uniformly(request, depth, destinations, hop, out.scratch().words);
        } else {
          pick_by_importance(request, depth, destinations, hop, out.scratch());
        }
      });
    }
  }

 private:
  static constexpr const char* name = "NeighborSampler";

  [[gnu::cold]] void take_types() {
    if (graph_.types() == nullptr)
      detail::fail(name, ": fanouts for relations, but the graph has no types; leave them out");
    if (options_.fanout_rule || !options_.importance.is_uniform()) {
      detail::fail(name, ": ", options_.fanout_rule ? "a fanout rule" : "importance",
                   " cannot take node types; give each relation its own fanouts instead");
    }
    relations_ = {name, *graph_.types(), options_.fanouts, options_.relation_fanouts};
  }

  /// The most in-edges that a node keeps in each hop.
  std::vector<int> most_edges() const {
    return graph_.types() != nullptr ? relations_.totals(layers()) : options_.fanouts;
  }

  detail::Draw draw_for(NodeId node, EdgeRange edges, std::size_t depth, RandomKey key) const {
    int fanout = options_.fanouts[depth];
    if (options_.fanout_rule) fanout = options_.fanout_rule({node, edges.count, depth, fanout});
    return detail::Draw::of(key.derive(node), detail::edge_limit(name, fanout), edges.count,
                            options_.replace);
  }

  /// Nodes and edges lie at random in the graph. So the work goes in passes, each of which knows
  /// its reads in advance and overlaps their cache misses.
  void pick_uniformly(const SampleRequest& request, std::size_t depth,
                      std::span<const NodeId> destinations, Hop& hop,
                      std::vector<EdgeId>& picked) const {
    constexpr std::size_t lookahead = 16;
    constexpr std::size_t chunk = 512;
    const RandomKey key = request.key.derive(depth);
    hop.offsets.resize(destinations.size() + 1);
    std::size_t used = 0;
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      if (i + lookahead < destinations.size()) graph_.prefetch_node(destinations[i + lookahead]);
      const EdgeRange edges = graph_.in_edges(destinations[i]);
      const detail::Draw draw = draw_for(destinations[i], edges, depth, key);
      hop.check_room(used + draw.count);
      if (picked.size() < used + draw.count) picked.resize(chunk + draw.count);
      const std::span<EdgeId> mine(picked.data() + used, draw.count);
      detail::draw_uniformly(draw, edges.first, edges.count, mine);
      for (const EdgeId edge : mine) graph_.prefetch_edge(edge);
      hop.offsets[i + 1] = hop.offsets[i] + draw.count;
      used += draw.count;
      if (used >= chunk || i + 1 == destinations.size()) {
        append(request, {picked.data(), std::exchange(used, 0)}, hop);
      }
    }
  }

  /// `picked` holds the edges that have been drawn, until their sources are read together.
  [[gnu::noinline]] void pick_by_relation(const SampleRequest& request, std::size_t depth,
                                          std::span<const NodeId> destinations, Hop& hop,
                                          std::vector<EdgeId>& picked) const {
    constexpr std::size_t chunk = 512;
    const RandomKey key = request.key.derive(depth);
    picked.clear();
    detail::ParallelRelations parallel(graph_);
    detail::for_each_destination(graph_, destinations, [&](NodeId node, EdgeRange edges) {
      const auto incoming = relations_.into(detail::quick_type_of(*graph_.types(), node));
      parallel.count(edges, incoming);
      for (const auto& own : incoming) {
        EdgeRange run = edges;
        if (own.is_parallel) {
          run = parallel.places(own.relation);
        } else if (incoming.size() != 1) {
          run = detail::edges_from_type(graph_, edges, own.from);
        }
        const auto draw = detail::Draw::of(key.derive(node).derive(own.relation),
                                           detail::edge_limit(name, own.fanouts[depth]), run.count,
                                           options_.replace);
        hop.check_room(picked.size() + draw.count);
        picked.resize(picked.size() + draw.count);
        detail::draw_uniformly(draw, run.first, run.count, std::span(picked).last(draw.count));
        if (own.is_parallel) parallel.note_draw(own.relation, picked, draw.count);
      }
      parallel.find_edges(picked);
      for (std::size_t i = hop.offsets.back() - hop.sources.size(); i < picked.size(); ++i)
        graph_.prefetch_edge(picked[i]);
      hop.offsets.push_back(hop.sources.size() + picked.size());
      if (picked.size() < chunk) return;
      append(request, picked, hop);
      picked.clear();
    });
    append(request, picked, hop);
  }

  void append(const SampleRequest& request, std::span<const EdgeId> edges, Hop& hop) const {
    graph_.append_sources(edges, hop.sources);
    if (request.edge_ids) hop.edge_ids.insert(hop.edge_ids.end(), edges.begin(), edges.end());
    if (graph_.weights().empty()) return;
    for (const EdgeId edge : edges) hop.weights.push_back(graph_.weights()[edge]);
  }

  void pick_by_importance(const SampleRequest& request, std::size_t depth,
                          std::span<const NodeId> destinations, Hop& hop,
                          detail::SamplerScratch& scratch) const {
    const RandomKey key = request.key.derive(depth);
    const detail::HopWriter writer(graph_, request, hop);
    for (const NodeId node : destinations) {
      const EdgeRange edges = graph_.in_edges(node);
      options_.importance.draw(graph_, edges, draw_for(node, edges, depth, key), writer, scratch);
    }
  }

  Graph graph_;
  NeighborSamplerOptions options_;
  detail::RelationFanouts relations_;
};

}  // namespace sagebrush
