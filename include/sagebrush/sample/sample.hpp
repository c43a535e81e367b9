#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/node_index.hpp"

namespace sagebrush {
namespace detail {

/// A sample's memory is charged only once it is drawn, so these keep a sampler within the budget.
struct SampleLimits {
  /// A sampler may pass `candidates` by this many before it notices.
  static constexpr std::size_t candidate_chunk = 1024;

  std::size_t edges = too_large;  ///< Over all hops. Past them, it throws SampleTooLarge.
  /// The nodes that a layer-wise sampler may list to choose from. With more, it makes the same
  /// choice in a slower way that needs no list.
  std::size_t candidates = too_large;
};

class SampleTooLarge : public BudgetError {
 public:
  using BudgetError::BudgetError;
};

[[noreturn, gnu::noinline]] inline void fail_sample_too_large() {
  fail<SampleTooLarge>("a sample has more edges than the memory budget has room for; raise the ",
                       "budget, or lower the fanouts");
}

}  // namespace detail

/// The edges that a sampler picks for one layer, destination by destination. The last three arrays
/// are optional.
struct Hop {
  /// What a plan allows for an edge: a source, a weight and a correction, with room to grow.
  static constexpr std::size_t bytes_per_edge = 2 * (sizeof(NodeId) + (2 * sizeof(float)));

  std::vector<EdgeId> offsets;  ///< Starts as `{0}`. Add each destination's end.
  std::vector<NodeId> sources;  ///< The graph's ids; Sample makes them local.
  std::vector<EdgeId> edge_ids;
  std::vector<float> weights;  ///< The edges' own.
  /// Factors that make the mean over the picked edges estimate the mean over all. For an edge that
  /// was picked with probability p, as one of s out of d, that is `s / (d p)`.
  std::vector<float> corrections;
  std::size_t most_edges = detail::too_large;  ///< What the memory budget has room for.

  /// Call it before adding `edges` more. If they do not fit it throws, and the loader tries again
  /// with fewer seeds.
  void check_room(std::size_t edges) const {
    if (sources.size() + edges > most_edges) detail::fail_sample_too_large();
  }
};

namespace detail {

template <class... Vectors>
std::size_t capacity_bytes(const Vectors&... vectors) {
  return ((vectors.capacity() * sizeof(typename Vectors::value_type)) + ...);
}

/// What the library's samplers need while they work. It lives in a Sample, to be reused and
/// counted.
struct SamplerScratch {
  /// A layer-wise sampler's candidate has an id and a score, with room to grow.
  static constexpr std::size_t bytes_per_candidate = 2 * (sizeof(NodeId) + sizeof(double));
  /// What a sampler's lists may take for each node of a whole batch, of which it draws a part.
  static constexpr std::size_t bytes_per_batch_node = NodeIndex::bytes_per_node;

  /// The most that listing `candidates` beside a sample's `rows` takes, in a graph of `nodes`.
  static std::size_t candidate_bytes(std::size_t candidates, std::size_t rows, std::size_t nodes) {
    if (candidates == 0) return 0;
    const std::size_t count = std::min(candidates, nodes + rows) + SampleLimits::candidate_chunk;
    return (count * bytes_per_candidate) +
           std::min(count * NodeIndex::table_bytes_per_node, nodes * sizeof(NodeId));
  }

  /// The candidates that `bytes` hold, in a graph of `nodes`. It is at least 1.
  static std::size_t candidates_within(std::size_t bytes, std::size_t nodes) {
    const std::size_t direct_table = std::min(bytes, nodes * sizeof(NodeId));
    return std::max({(bytes - direct_table) / bytes_per_candidate,
                     bytes / (bytes_per_candidate + NodeIndex::table_bytes_per_node),
                     std::size_t{1}});
  }

  NodeIndex index;
  std::vector<NodeId> nodes;
  std::vector<NodeId> neighbors;
  std::vector<EdgeId> words;
  std::vector<double> scores;
  std::vector<Time> times;  ///< The seeds', for whoever passes a request on with them.
  SampleLimits limits;
  std::size_t candidates = 0;  ///< The most that a layer-wise sampler has listed here.

  std::size_t bytes() const {
    return index.bytes() + capacity_bytes(nodes, neighbors, words, scores, times);
  }

  /// The part of bytes() that candidate_bytes() does not cover.
  std::size_t list_bytes() const {
    return bytes() - (candidates != 0 ? index.bytes() + capacity_bytes(scores) : 0);
  }
};

}  // namespace detail

/// The nodes and blocks of one batch, built outward from its seeds. Reused, it stops allocating.
class Sample {
 public:
  /// What a plan allows for a node: its place in the index, and an offset with room to grow.
  static constexpr std::size_t bytes_per_node =
      detail::NodeIndex::bytes_per_node + (2 * sizeof(EdgeId));

  Sample() = default;
  Sample(Sample&&) = default;
  [[gnu::noinline]] Sample& operator=(Sample&&) = default;
  ~Sample() = default;

  /// For a sampler: starts again from the nodes that the model must give outputs for. It is quicker
  /// if it knows that every source to come is below `num_nodes`.
  void start(std::span<const NodeId> seeds, std::size_t num_nodes = detail::no_node) {
    index_.reset(seeds, num_nodes);
    listed_.clear();
    num_seeds_ = seeds.size();
    hops_used_ = 0;
    rows_.assign(1, seeds.size());
    blocks_.clear();
    loss_weights_.clear();
    graphs_.clear();
  }

  /// start() clears a table as large as the largest sample so far has needed. Where sizes vary
  /// widely, call this just before sampling, so that a small sample does not pay for a large one.
  void forget_size() { index_.forget_size(); }

  /// For a sampler: adds `layers` layers before those so far. `pick(destinations, hop)` appends the
  /// edges into those nodes, and is asked once about each. So the layers share their edges, as
  /// those of a subgraph do, and each keeps only the rows that the seeds depend on.
  template <std::invocable<std::span<const NodeId>, Hop&> Pick>
  void add_hop(Pick pick, std::size_t layers = 1) {
    if (!listed_.empty()) index_listed_nodes();
    Hop& hop = next_hop();
    for (std::size_t layer = 0; layer < layers; ++layer) {
      const std::size_t done = hop.sources.size();
      pick(nodes().subspan(hop.offsets.size() - 1), hop);
      relabel(hop, done);
    }
    add_blocks(hop, layers);
  }

  /// The same for one layer, from a sampler that gives local ids itself. `pick(nodes, hop)` finds
  /// the destinations in `nodes`, appends each new source's id in the graph, and fills in the hop
  /// with places in that list.
  template <std::invocable<std::vector<NodeId>&, Hop&> Pick>
  void add_relabelled_hop(Pick pick) {
    if (listed_.empty()) listed_.assign(index_.nodes().begin(), index_.nodes().end());
    Hop& hop = next_hop();
    pick(listed_, hop);
    check_offsets(hop);
    rows_.push_back(listed_.size());
    add_blocks(hop, 1);
  }

  /// For the library: adds a last block, from the seeds to their graphs, which become the seeds.
  /// The first `nodes_in(graphs[0])` seeds are the first graph's nodes, and so on.
  void add_readout(std::span<const NodeId> graphs,
                   detail::FunctionRef<std::size_t(NodeId)> nodes_in) {
    Hop& hop = next_hop();
    hop.check_room(num_seeds_);
    for (const NodeId graph : graphs) hop.offsets.push_back(hop.offsets.back() + nodes_in(graph));
    hop.sources.resize(num_seeds_);
    std::iota(hop.sources.begin(), hop.sources.end(), NodeId{0});
    graphs_.assign(graphs.begin(), graphs.end());
    blocks_.emplace_back(num_seeds_, Adjacency{hop.offsets, hop.sources},
                         BlockDetails{.nodes = nodes().first(num_seeds_), .graphs = graphs_});
  }

  /// For a SubgraphSampler that favours some seeds: append, for each seed, one over the probability
  /// that a batch has it. The loss then estimates the mean over all of the loader's seeds.
  std::vector<float>& loss_weights() { return loss_weights_; }
  std::span<const float> loss_weights() const { return loss_weights_; }

  /// The graph's id of each local id. Every block's rows are a prefix of these.
  std::span<const NodeId> nodes() const { return listed_.empty() ? index_.nodes() : listed_; }
  std::span<const NodeId> seeds() const {
    return graphs_.empty() ? nodes().first(num_seeds_) : graphs_;
  }

  /// In the order the layers run: the last ends at the seeds.
  std::span<const Block> blocks() const { return blocks_; }

  /// The memory that it holds.
  [[gnu::noinline]] std::size_t bytes() const {
    std::size_t total =
        index_.bytes() + scratch_.bytes() + detail::capacity_bytes(listed_, loss_weights_, graphs_);
    for (const Hop& hop : hops_) {
      total += detail::capacity_bytes(hop.offsets, hop.sources, hop.edge_ids, hop.weights,
                                      hop.corrections);
    }
    return total;
  }

  detail::SamplerScratch& scratch() { return scratch_; }

 private:
  [[gnu::noinline]] Hop& next_hop() {
    if (hops_.size() == hops_used_) hops_.emplace_back();
    std::size_t room = scratch_.limits.edges;
    for (std::size_t i = 0; i < hops_used_; ++i) room -= std::min(room, hops_[i].sources.size());
    Hop& hop = hops_[hops_used_++];
    hop.most_edges = room;
    hop.offsets.assign(1, 0);
    hop.sources.clear();
    hop.edge_ids.clear();
    hop.weights.clear();
    hop.corrections.clear();
    return hop;
  }

  void index_listed_nodes() {
    index_.reset(listed_);
    listed_.clear();
  }

  void check_offsets(const Hop& hop) const {
    if (hop.offsets.size() != rows_.back() + 1) {
      detail::fail("Sample::add_hop: ", hop.offsets.size(), " offsets for ", rows_.back(),
                   " destinations; add one for each, after the leading 0");
    }
  }

  [[gnu::noinline]] void relabel(Hop& hop, std::size_t first_edge) {
    check_offsets(hop);
    hop.check_room(0);
    index_.relabel(std::span(hop.sources).subspan(first_edge));
    rows_.push_back(nodes().size());
  }

  [[gnu::noinline]] void add_blocks(Hop& hop, std::size_t layers) {
    for (const std::size_t size :
         {hop.edge_ids.size(), hop.weights.size(), hop.corrections.size(), hop.offsets.back()}) {
      if (size == 0 || size == hop.sources.size()) continue;
      detail::fail("Sample::add_hop: an array has ", size, " edges, but there are ",
                   hop.sources.size(), " sources; fill it for every edge, or leave it empty");
    }
    for (std::size_t e = 0; !hop.weights.empty() && e < hop.corrections.size(); ++e)
      hop.corrections[e] *= hop.weights[e];

    for (std::size_t layer = rows_.size() - layers; layer < rows_.size(); ++layer) {
      const auto offsets = std::span(hop.offsets).first(rows_[layer - 1] + 1);
      const auto of_layer = [&](const auto& all) {
        return std::span(all).first(std::min<std::size_t>(all.size(), offsets.back()));
      };
      blocks_.insert(blocks_.begin(),
                     Block(rows_[layer], {offsets, of_layer(hop.sources), of_layer(hop.weights)},
                           {.edge_ids = of_layer(hop.edge_ids),
                            .corrected_weights = of_layer(hop.corrections)}));
    }
    for (Block& block : blocks_) {  // The list of nodes may have moved as it grew.
      BlockDetails details = block.details();
      details.nodes = nodes().first(block.num_sources());
      block = block.with(details);
    }
  }

  detail::NodeIndex index_;
  std::vector<NodeId> listed_;  // The nodes, in place of the index's, after a relabelled hop.
  std::size_t num_seeds_ = 0;
  std::vector<Hop> hops_;
  std::size_t hops_used_ = 0;
  std::vector<std::size_t> rows_;  // The nodes so far: at the start, and after each layer.
  std::vector<Block> blocks_;
  std::vector<float> loss_weights_;
  std::vector<NodeId> graphs_;
  detail::SamplerScratch scratch_;
};

}  // namespace sagebrush
