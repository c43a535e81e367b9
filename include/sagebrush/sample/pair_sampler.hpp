#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sagebrush/graph/links.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/sample/link_filter.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/sample/permutation.hpp"

namespace sagebrush {

/// Which nodes are drawn as negatives.
enum class Noise : std::uint8_t {
  uniform,
  degree,  ///< In proportion to a node's number of links to the power 0.75, as in word2vec.
};

/// Positives for unsupervised training: a node, and the end of a random walk along its in-edges.
struct Walks {
  std::size_t length = 3;    ///< A walk takes from 1 to this many steps, each number equally often.
  std::size_t per_node = 5;  ///< In an epoch, from each node that has an edge from another.
};

struct PairSamplerOptions {
  std::size_t batch_size = 512;  ///< Positive pairs.
  std::size_t negatives = 1;     ///< For each of them.
  Noise noise = Noise::uniform;
  std::optional<Walks> walks{};  ///< With none, an epoch's positives are the links, each once.
  /// Whether a batch's positives are left out of its messages. A held-out link is never among
  /// those, so a model must not learn to rely on it.
  bool hide_positives = true;

  std::vector<int> fanouts{10, 10};  ///< For the default sampler, NeighborSampler.
  /// Makes another sampler for the graph that it is given. It must not be a SubgraphSampler.
  std::function<AnySampler(const Graph&)> sampler{};
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For the list of links.
};

/// Batches of node pairs, for a PairLoader. Positives, negatives and messages all come from its one
/// graph, so given LinkSplit::train() it can leak nothing.
///
/// A batch's seeds are groups of `2 + negatives`: an anchor, its positive, then its negatives. A
/// negative is not the anchor and has no link with it, unless 32 draws find no such node.
class PairSampler {
 public:
  /// Reads every edge.
  explicit PairSampler(Graph graph, PairSamplerOptions options = {})
      : graph_(std::move(graph)),
        options_(checked(std::move(options))),
        inner_(options_.sampler ? options_.sampler(graph_)
                                : NeighborSampler(graph_, {.fanouts = options_.fanouts})),
        tables_(std::make_shared<const Tables>(graph_, options_)) {
    if (inner_.forms_batches()) {
      detail::fail("PairSampler: its sampler forms batches of its own; give one that starts from ",
                   "seeds, such as NeighborSampler, LaborSampler or LadiesSampler");
    }
    if (pairs() == 0)
      detail::fail("PairSampler: no edge joins two different nodes; leave some to train on");
  }

  const PairSamplerOptions& options() const { return options_; }

  /// The positives in an epoch.
  std::size_t pairs() const {
    if (tables_->links) return tables_->links->num_edges();
    return detail::saturating_mul(tables_->starts.size(),
                                  options_.walks.value_or(Walks()).per_node);
  }
  std::size_t batch_size() const { return std::min(options_.batch_size, pairs()); }
  std::size_t batches() const { return detail::ceil_div(pairs(), batch_size()); }

  /// The seeds for each positive.
  std::size_t group() const { return 2 + options_.negatives; }

  std::size_t layers() const { return inner_.layers(); }
  std::size_t resident_bytes() const { return inner_.resident_bytes() + tables_->bytes(); }
  std::vector<std::size_t> most_rows_per_seed() const { return inner_.most_rows_per_seed(); }

  std::optional<detail::Expansion> expansion(std::size_t batch_seeds) const {
    std::optional<detail::Expansion> most = inner_.expansion(batch_seeds);
    if (most) {
      most->copies_sample = options_.hide_positives;
      most->group = group();
    }
    return most;
  }

  /// A group depends on the epoch's key and its place in the epoch alone.
  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    graph_.check_file();
    out.clear();
    const RandomKey keys = request.epoch_key.derive(~std::uint64_t{0});  // Samplers derive by hop.
    const RandomKey order = keys.derive(0);
    const std::size_t first = request.index * batch_size();
    for (std::size_t place = first; place < std::min(first + batch_size(), pairs()); ++place) {
      const RandomKey key = keys.derive(1 + place);
      const Link pair = positive(detail::permuted(order, place, pairs()), key.derive(0));
      out.insert(out.end(), {pair.from, pair.to});
      for (std::size_t k = 1; k <= options_.negatives; ++k)
        out.push_back(negative(pair.from, key.derive(k)));
    }
  }

  void sample(const SampleRequest& request, Sample& out) const {
    inner_.sample(request, out);
    if (options_.hide_positives) detail::LinkFilter::apply(graph_, request, group(), out);
  }

 private:
  static constexpr std::uint64_t most_draws = 32;

  struct Tables {
    Tables(const Graph& graph, const PairSamplerOptions& options) {
      if (options.walks) {
        detail::for_each_edge(graph, [&](NodeId from, NodeId to) {
          if (from != to && (starts.empty() || starts.back() != to)) starts.push_back(to);
        });
        starts.shrink_to_fit();
      } else {
        links = detail::links_of(graph, options.scratch);
      }
      if (options.noise == Noise::uniform) return;
      odds.resize(graph.num_nodes());
      detail::for_each_link(graph, [&](NodeId from, NodeId to) {
        ++odds[from];
        ++odds[to];
      });
      double total = 0;
      for (double& degree : odds) degree = total += std::sqrt(degree * std::sqrt(degree));
    }

    std::size_t bytes() const {
      return (links ? links->resident_bytes() : 0) + detail::capacity_bytes(starts, odds);
    }

    std::optional<Graph> links;
    std::vector<NodeId> starts;
    std::vector<double> odds;  // Summed up to each node.
  };

  static PairSamplerOptions checked(PairSamplerOptions options) {
    constexpr std::size_t most = 1U << 16U;
    if (options.batch_size == 0) detail::fail("PairSampler: a batch size of 0; give at least 1");
    if (options.negatives == 0 || options.negatives > most) {
      detail::fail("PairSampler: ", options.negatives,
                   " negatives for each positive; give from 1 to ", most);
    }
    if (const auto& walks = options.walks; walks && (walks->length == 0 || walks->per_node == 0)) {
      detail::fail("PairSampler: ", walks->per_node, " walks for each node, of ", walks->length,
                   " steps; give at least 1 of each");
    }
    return options;
  }

  Link positive(std::uint64_t number, RandomKey key) const {
    if (tables_->links) {
      const Link link = detail::ends_of(*tables_->links, number);
      return key.below(0, 2) == 0 ? link : Link{link.to, link.from};
    }
    const NodeId start = tables_->starts[number % tables_->starts.size()];
    NodeId end = start;
    for (std::uint64_t draw = 0; draw < most_draws && end == start; ++draw)
      end = walk(start, key.derive(draw));
    return {start, end};
  }

  /// It stops early at a node with no in-edges.
  NodeId walk(NodeId node, RandomKey key) const {
    const std::uint64_t steps = 1 + key.below(0, options_.walks.value_or(Walks()).length);
    for (std::uint64_t step = 1; step <= steps; ++step) {
      const EdgeRange edges = graph_.in_edges(node);
      if (edges.count == 0) break;
      node = graph_.source(edges.first + key.below(step, edges.count));
    }
    return node;
  }

  NodeId negative(NodeId anchor, RandomKey key) const {
    for (std::uint64_t draw = 1;; ++draw) {
      const NodeId node = noise(key, draw);
      if (draw == most_draws || (node != anchor && !detail::are_linked(graph_, anchor, node)))
        return node;
    }
  }

  NodeId noise(RandomKey key, std::uint64_t draw) const {
    const std::vector<double>& odds = tables_->odds;
    if (odds.empty()) return static_cast<NodeId>(key.below(draw, graph_.num_nodes()));
    const double point = detail::fine_uniform(key, draw) * odds.back();
    return static_cast<NodeId>(std::upper_bound(odds.begin(), odds.end() - 1, point) -
                               odds.begin());
  }

  Graph graph_;
  PairSamplerOptions options_;
  AnySampler inner_;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace sagebrush
