#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

struct LaborSamplerOptions {
  std::vector<int> fanouts{10, 10};  ///< As for NeighborSampler.
  /// Whether a node keeps its number from layer to layer, so that the layers share more rows.
  bool layer_dependency = true;
  /// The batches for which a node keeps its number, so that they share more rows in a cache. Nodes
  /// take turns to draw again.
  std::size_t batch_dependency = 1;
};

/// LABOR-0 (Balin and Catalyurek, 2023): every source draws one number, and a destination keeps the
/// edges whose sources drew the smallest.
///
/// Each destination sees a uniform sample, as with NeighborSampler. But destinations agree on whom
/// they pick, so a batch has fewer rows. A node's draw reads all of its edges.
class LaborSampler {
 public:
  explicit LaborSampler(Graph graph, LaborSamplerOptions options = {})
      : graph_(std::move(graph)), options_(std::move(options)) {
    detail::without_types(name, graph_);
    detail::check_fanouts(name, options_.fanouts);
    if (options_.batch_dependency == 0) {
      detail::fail(name, ": a batch dependency of 0; give 1 for none, or more");
    }
  }

  std::size_t layers() const { return options_.fanouts.size(); }

  std::vector<std::size_t> most_rows_per_seed() const {
    return detail::most_rows_per_seed(options_.fanouts, graph_.num_nodes());
  }

  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    return {.graph = graph_,
            .fanouts = options_.fanouts,
            .bytes_per_neighbor = detail::buffer_per_neighbor(graph_)};
  }

  void sample(const SampleRequest& request, Sample& out) const {
    graph_.check_file();
    out.start(request.seeds, graph_.num_nodes());
    for (std::size_t depth = 0; depth < layers(); ++depth) {
      const Lottery lottery(request, options_.layer_dependency ? 0 : depth,
                            options_.batch_dependency);
      const EdgeId most = detail::edge_limit(name, options_.fanouts[depth]);
      out.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        const detail::HopWriter writer(graph_, request, hop);
        detail::for_each_destination(graph_, destinations, [&](NodeId, EdgeRange edges) {
          pick(lottery, edges, most, writer, out.scratch());
          writer.end_destination();
        });
      });
    }
  }

 private:
  static constexpr const char* name = "LaborSampler";

  /// The sources' numbers, in one layer of one batch.
  class Lottery {
   public:
    Lottery(const SampleRequest& request, std::size_t layer, std::size_t period)
        : key_((period == 1 ? request.key : request.epoch_key).derive(layer)),
          batch_(request.index),
          period_(period) {}

    /// Parallel edges draw apart, or they would be kept less often than their number deserves.
    std::uint64_t number(NodeId source, std::uint64_t repeat) const {
      const std::uint64_t ticket = source | (repeat << 32U);
      if (period_ == 1) return key_.bits(ticket);
      const std::uint64_t round = (batch_ + key_.below(ticket, period_)) / period_;
      return key_.derive(ticket).bits(round);
    }

   private:
    RandomKey key_;
    std::size_t batch_;
    std::size_t period_;
  };

  void pick(const Lottery& lottery, EdgeRange edges, EdgeId most, const detail::HopWriter& out,
            detail::SamplerScratch& scratch) const {
    if (most == 0) return;
    const std::span<const NodeId> sources = graph_.sources(edges, scratch.neighbors);
    if (sources.size() <= most) {
      for (std::size_t i = 0; i < sources.size(); ++i) out.add(edges.first + i, sources[i]);
      return;
    }
    // The smallest so far, ascending, each with its place in the low bits. Most edges lose at once.
    const std::uint64_t places = std::bit_ceil(sources.size()) - 1;
    std::vector<std::uint64_t>& best = scratch.words;
    best.assign(most, ~std::uint64_t{0});
    for (std::size_t i = 0, repeat = 0; i < sources.size(); ++i) {
      repeat = i != 0 && sources[i] == sources[i - 1] ? repeat + 1 : 0;
      const std::uint64_t entry = (lottery.number(sources[i], repeat) & ~places) | i;
      if (entry < best.back()) detail::sift(best, entry);
    }
    for (std::size_t i = 0; i < best.size(); ++i)  // Into the graph's order.
      best[i] = detail::sift(std::span(best).first(i), best[i] & places);
    for (const std::uint64_t place : best) out.add(edges.first + place, sources[place]);
  }

  Graph graph_;
  LaborSamplerOptions options_;
};

}  // namespace sagebrush
