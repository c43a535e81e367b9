#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/detail/source_merge.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/influence.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

struct LayerSamplerOptions {
  std::size_t layers = 2;
  /// The nodes that each layer adds, on average. 0: the mean degree for each seed, and at least
  /// 512.
  std::size_t nodes = 0;
};

namespace detail {

/// Adds a fixed number of nodes a layer, whatever the depth, with all their edges into the layer
/// above. Each neighbour u of that layer is kept with probability `min(1, c * score(u))`, and its
/// edges are divided by that, so a mean is unbiased. Nodes that the batch has already cost nothing,
/// so their edges are always kept. The work follows the batch's degrees, and not the graph.
class LayerSampler {
 public:
  std::size_t layers() const { return options_.layers; }
  std::size_t resident_bytes() const { return global_ ? global_->size() * sizeof(float) : 0; }

  Expansion expansion(std::size_t batch_seeds) const {
    Expansion most{.graph = graph_,
                   .fanouts = std::vector<int>(layers(), all_neighbors),
                   .lists_candidates = true};
    const std::size_t nodes = graph_.num_nodes();
    const std::size_t added =
        sum_never_exceeded(std::min(budget(batch_seeds), static_cast<double>(nodes)), 1);
    for (std::size_t hop = 1; hop <= layers(); ++hop)
      most.most_rows.push_back(batch_seeds + std::min(hop * added, nodes));
    return most;
  }

  void sample(const SampleRequest& request, Sample& out) const {
    graph_.check_file();
    out.start(request.seeds, graph_.num_nodes());
    // The draw is the whole batch's, also when only a part of it is asked for.
    SamplerScratch& scratch = out.scratch();
    const std::span<const NodeId> seeds = request.batch.empty() ? request.seeds : request.batch;
    scratch.nodes.assign(seeds.begin(), seeds.end());
    for (std::size_t depth = 0; depth < layers(); ++depth) {
      keep_some_neighbors(request.key.derive(depth), budget(seeds.size()), scratch);
      out.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        const HopWriter writer(graph_, request, hop);
        for_each_destination(graph_, destinations, [&](NodeId, EdgeRange edges) {
          EdgeId edge = edges.first;
          for_each_source(graph_, edges, scratch.neighbors, [&](NodeId source) {
            const NodeId local = scratch.index.find(source);
            if (local != no_node && scratch.scores[local] > 0)
              writer.add(edge, source, scratch.scores[local]);
            ++edge;
          });
          writer.end_destination(edges.count);
        });
      });
    }
  }

 protected:
  /// With no `global` scores, they come from the layer above.
  LayerSampler(const char* name, Graph graph, const LayerSamplerOptions& options,
               std::shared_ptr<const std::vector<float>> global)
      : graph_(std::move(graph)), options_(options), global_(std::move(global)) {
    without_types(name, graph_);
    checked_layers(name, options.layers);
  }

 private:
  double budget(std::size_t seeds) const {
    if (options_.nodes != 0) return static_cast<double>(options_.nodes);
    const std::size_t degree =
        ceil_div(graph_.num_edges(), std::max<std::size_t>(graph_.num_nodes(), 1));
    return static_cast<double>(std::max<std::size_t>(512, seeds * degree));
  }

  static double share_of(std::size_t degree) {
    return 1 / (static_cast<double>(degree) * static_cast<double>(degree));
  }

  /// Extends `s.nodes`. Leaves them in `s.index`, perhaps among neighbours that were not kept, and
  /// in `s.scores` the probability of each that was kept, or 0.
  void keep_some_neighbors(RandomKey key, double count, SamplerScratch& s) const {
    const bool is_listed = list_candidates(s);
    s.candidates = std::max(s.candidates, s.index.nodes().size());
    if (is_listed) {
      keep_from_list(key, count, s);
    } else {
      keep_without_list(key, count, s);
    }
  }

  /// Puts `s.nodes` and their neighbours in `s.index`, with their scores. False if they are too
  /// many.
  bool list_candidates(SamplerScratch& s) const {
    s.index.reset(s.nodes, graph_.num_nodes());
    s.scores.assign(s.nodes.size(), 0);
    const auto fits = [&] { return s.scores.size() <= s.limits.candidates; };
    for_each_destination(graph_, s.nodes, [&](NodeId, EdgeRange edges) {
      constexpr EdgeId chunk = SampleLimits::candidate_chunk;
      for (EdgeId done = 0; done < edges.count && fits(); done += chunk) {
        const std::span<const NodeId> sources =
            graph_.sources({edges.first + done, std::min(chunk, edges.count - done)}, s.neighbors);
        if (sources.data() != s.neighbors.data())
          s.neighbors.assign(sources.begin(), sources.end());
        s.index.relabel(s.neighbors);
        s.scores.resize(s.index.nodes().size());
        const double share = share_of(edges.count);
        for (const NodeId local : s.neighbors) s.scores[local] += share;
      }
    });
    return fits();
  }

  /// Computes the candidates' scores again for each pass over them.
  [[gnu::noinline]] void keep_without_list(RandomKey key, double count, SamplerScratch& s) const {
    s.index.reset(s.nodes, graph_.num_nodes());
    const auto for_each_candidate = [&](auto visit) {
      for (SourceMerge edges(graph_, s.index.nodes()); !edges.done();) {
        const NodeId node = edges.source();
        double score = 0;
        for (; !edges.done() && edges.source() == node; edges.next())
          score += share_of(edges.degree());
        if (s.index.find(node) == no_node) visit(node, global_ ? (*global_)[node] : score);
      }
    };
    const double factor = inclusion_factor(
        [&](auto visit) { for_each_candidate([&](NodeId, double score) { visit(score); }); },
        count);
    s.scores.assign(s.nodes.size(), 1);
    for_each_candidate([&](NodeId node, double score) {
      const double probability = std::min(1.0, score * factor);
      if (fine_uniform(key, node) >= probability) return;
      s.nodes.push_back(node);
      s.scores.push_back(probability);
    });
    s.index.reset(s.nodes, graph_.num_nodes());
  }

  void keep_from_list(RandomKey key, double count, SamplerScratch& s) const {
    const std::size_t above = s.nodes.size();
    const std::span<const NodeId> candidates = s.index.nodes().subspan(above);
    const std::span<double> scores = std::span(s.scores).subspan(above);
    for (std::size_t i = 0; global_ && i < scores.size(); ++i)
      scores[i] = (*global_)[candidates[i]];
    to_inclusion_probabilities(scores, count);
    std::fill_n(s.scores.begin(), above, 1);
    for (std::size_t i = 0; i < scores.size(); ++i) {
      if (fine_uniform(key, candidates[i]) < scores[i]) {
        s.nodes.push_back(candidates[i]);
      } else {
        scores[i] = 0;
      }
    }
  }

  Graph graph_;
  LayerSamplerOptions options_;
  std::shared_ptr<const std::vector<float>> global_;
};

}  // namespace detail

/// LADIES (Zou et al., 2019): layer-wise sampling in which a node's score is the sum of
/// `1 / degree^2` over the nodes of the layer above that it sends to. A mean is unbiased.
class LadiesSampler : public detail::LayerSampler {
 public:
  explicit LadiesSampler(Graph graph, const LayerSamplerOptions& options = {})
      : LayerSampler("LadiesSampler", std::move(graph), options, nullptr) {}
};

/// FastGCN (Chen, Ma and Xiao, 2018): the same with one score for all batches, a node's
/// influence(). Only neighbours of the layer above are drawn. Making it reads every edge.
class FastGcnSampler : public detail::LayerSampler {
 public:
  explicit FastGcnSampler(const Graph& graph, const LayerSamplerOptions& options = {})
      : LayerSampler("FastGcnSampler", graph, options,
                     std::make_shared<const std::vector<float>>(influence(graph))) {}
};

}  // namespace sagebrush
