#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"

namespace sagebrush {

/// Which in-edges a NeighborSampler favours. It reweights what it draws, so the mean stays unbiased
/// but for edges of importance 0, which are never drawn. A node's draw reads all of its edges.
class Importance {
 public:
  /// All alike.
  Importance() = default;

  /// In proportion to the graph's own weights.
  static Importance by_edge_weight(const Graph& graph) {
    if (graph.weights().size() != graph.num_edges()) {
      detail::fail("Importance: the graph has no edge weights; give it some, or sample uniformly");
    }
    return by_edge({graph.weights().begin(), graph.weights().end()});
  }

  /// In proportion to a score for each edge id.
  static Importance by_edge(std::vector<float> scores) { return {std::move(scores), true}; }

  /// In proportion to a score for the edge's source, such as its influence().
  static Importance by_source(std::vector<float> scores) { return {std::move(scores), false}; }

 private:
  friend class NeighborSampler;

  Importance(std::vector<float> scores, bool per_edge)
      : scores_(std::make_shared<const std::vector<float>>(std::move(scores))),
        per_edge_(per_edge),
        draw_(&draw_by_scores) {
    for (const float& score : *scores_) {
      if (score >= 0 && std::isfinite(score)) continue;
      detail::fail("Importance: ", per_edge ? "edge " : "node ", &score - scores_->data(), " has ",
                   score, "; give finite numbers of at least 0");
    }
  }

  bool is_uniform() const { return draw_ == nullptr; }
  std::size_t resident_bytes() const { return scores_ ? scores_->size() * sizeof(float) : 0; }

  void check_fits(const Graph& graph) const {
    const std::size_t wanted = per_edge_ ? graph.num_edges() : graph.num_nodes();
    if (is_uniform() || scores_->size() == wanted) return;
    detail::fail("Importance: ", scores_->size(), " scores for ", wanted,
                 per_edge_ ? " edges" : " nodes", "; give one for each");
  }

  /// Through a pointer, so that a program which samples uniformly compiles none of it.
  void draw(const Graph& graph, EdgeRange edges, const detail::Draw& draw,
            const detail::HopWriter& out, detail::SamplerScratch& scratch) const {
    draw_(*this, graph, edges, draw, out, scratch);
  }

  static void draw_by_scores(const Importance& self, const Graph& graph, EdgeRange edges,
                             const detail::Draw& draw, const detail::HopWriter& out,
                             detail::SamplerScratch& scratch) {
    const std::span<const NodeId> sources = graph.sources(edges, scratch.neighbors);
    std::vector<double>& shares = scratch.scores;
    shares.resize(sources.size());
    for (std::size_t i = 0; i < shares.size(); ++i)
      shares[i] = (*self.scores_)[self.per_edge_ ? edges.first + i : sources[i]];

    const auto take = [&](std::size_t i, double expected) {
      out.add(edges.first + i, sources[i], expected);
    };
    if (draw.replace) {
      detail::draw_with_replacement(draw, shares, take);
    } else {
      detail::draw_systematically(draw, shares, take);
    }
    out.end_destination(edges.count);
  }

  std::shared_ptr<const std::vector<float>> scores_;
  bool per_edge_ = false;
  decltype(&draw_by_scores) draw_ = nullptr;
};

}  // namespace sagebrush
