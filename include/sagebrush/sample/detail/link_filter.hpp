#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail {

/// Takes a batch's own links out of what any sampler drew, and with them the rows that only they
/// reached. It copies the other edges into the sample's scratch space, and builds it again.
class LinkFilter {
 public:
  /// States what the copy takes: a second index and offsets, and for each edge a source, an id and
  /// a factor, with room to grow.
  static void add_cost(Expansion& sampler) {
    sampler.bytes_per_row += Sample::bytes_per_node;
    sampler.bytes_per_edge += 2 * (sizeof(NodeId) + sizeof(EdgeId) + sizeof(double));
  }

  /// The links are the first two of each `group` seeds of the request's whole batch.
  static void apply(const Graph& graph, const SampleRequest& request, std::size_t group,
                    Sample& sample) {
    LinkFilter filter(graph, sample);
    list_links(request.batch.empty() ? request.seeds : request.batch, group, filter.words_);
    filter.hidden_ = filter.words_.size();
    filter.copy_kept();
    filter.rebuild(request.seeds);
  }

  /// For a device's sampler: the edges that apply() would hide, as `to << 32 | from` in rising
  /// order. Numbers that match no edge follow, so that the length depends on the batch's size
  /// alone.
  static void list_padded(std::span<const NodeId> batch, std::size_t group,
                          std::vector<std::uint64_t>& out) {
    list_links(batch, group, out);
    out.resize(2 * (batch.size() / group), edge_key(no_node, no_node));
  }

 private:
  LinkFilter(const Graph& graph, Sample& sample)
      : graph_(graph),
        sample_(sample),
        old_ids_(sample.scratch().index),
        first_rows_(sample.scratch().nodes),
        sources_(sample.scratch().neighbors),
        factors_(sample.scratch().scores),
        words_(sample.scratch().words) {
    for (const Block& block : sample.blocks()) {
      rows_ += block.num_destinations();
      has_ids_ = has_ids_ || !block.edge_ids().empty();
      has_weights_ = has_weights_ || !block.uncorrected_edges().weights.empty();
      has_corrections_ = has_corrections_ || !block.details().corrected_weights.empty();
    }
  }

  static std::uint64_t edge_key(NodeId from, NodeId to) {
    return (std::uint64_t{to} << 32U) | from;
  }

  static void list_links(std::span<const NodeId> batch, std::size_t group,
                         std::vector<std::uint64_t>& out) {
    out.clear();
    for (std::size_t i = 0; i + 1 < batch.size(); i += group) {
      if (batch[i] == batch[i + 1]) continue;
      out.push_back(edge_key(batch[i], batch[i + 1]));
      out.push_back(edge_key(batch[i + 1], batch[i]));
    }
    std::sort(out.begin(), out.end());
    out.erase(std::unique(out.begin(), out.end()), out.end());
  }

  std::span<const std::uint64_t> hidden_into(NodeId node) const {
    const std::span<const std::uint64_t> all = std::span(words_).first(hidden_);
    const auto first = std::lower_bound(all.begin(), all.end(), edge_key(0, node));
    return {first, std::find_if(first, all.end(), [&](auto key) { return key >> 32U != node; })};
  }

  EdgeId& offset(std::size_t row) { return words_[hidden_ + row]; }
  EdgeId& edge_id(std::size_t edge) { return words_[hidden_ + rows_ + 1 + edge]; }

  void copy_kept() {
    std::size_t edges = 0;
    for (const Block& block : sample_.blocks()) edges += block.num_edges();
    words_.resize(hidden_ + rows_ + 1 + (has_ids_ ? edges : 0));
    old_ids_.reset(sample_.nodes(), graph_.num_nodes());
    first_rows_.clear();
    sources_.clear();
    factors_.clear();
    NodeId row = 0;
    offset(row) = 0;
    for (const Block& block : sample_.blocks()) {
      first_rows_.push_back(row);
      for (std::size_t v = 0; v < block.num_destinations(); ++v) {
        copy_edges_into(block, v);
        offset(++row) = sources_.size();
      }
    }
  }

  void copy_edges_into(const Block& block, std::size_t v) {
    const NodeId node = sample_.nodes()[v];
    const std::span<const std::uint64_t> hidden = hidden_into(node);
    const Adjacency& edges = block.uncorrected_edges();
    const std::span<const float> corrected = block.details().corrected_weights;
    const std::size_t first = sources_.size();
    for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
      const NodeId source = sample_.nodes()[edges.sources[e]];
      if (std::binary_search(hidden.begin(), hidden.end(), edge_key(source, node))) continue;
      if (!block.edge_ids().empty()) edge_id(sources_.size()) = block.edge_ids()[e];
      sources_.push_back(source);
      if (!has_weights_ && !has_corrections_) continue;
      const double weight = edges.weights.empty() ? 1 : edges.weights[e];
      factors_.push_back(weight);
      factors_.push_back(corrected.empty() || weight == 0 ? 1 : corrected[e] / weight);
    }
    if (corrected.empty() || hidden.empty() || first == sources_.size()) return;

    // A correction is s / (d p). Both the edges picked, s, and the degree, d, have changed.
    std::size_t degree = graph_.degree(node);
    for (const std::uint64_t key : hidden)
      degree -= graph_.edges_between(static_cast<NodeId>(key), node).count;
    const double factor = static_cast<double>((sources_.size() - first) * graph_.degree(node)) /
                          static_cast<double>(block.neighbors(v).size() * degree);
    for (std::size_t e = first; e < sources_.size(); ++e) factors_[(2 * e) + 1] *= factor;
  }

  void rebuild(std::span<const NodeId> seeds) {
    sample_.start(seeds, graph_.num_nodes());
    for (std::size_t layer = first_rows_.size(); layer-- > 0;) {
      sample_.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        for (const NodeId node : destinations)
          append_row(std::size_t{first_rows_[layer]} + old_ids_.find(node), hop);
      });
    }
  }

  void append_row(std::size_t row, Hop& hop) {
    for (EdgeId e = offset(row); e < offset(row + 1); ++e) {
      hop.sources.push_back(sources_[e]);
      if (has_ids_) hop.edge_ids.push_back(edge_id(e));
      if (has_weights_) hop.weights.push_back(static_cast<float>(factors_[2 * e]));
      if (has_corrections_) hop.corrections.push_back(static_cast<float>(factors_[(2 * e) + 1]));
    }
    hop.offsets.push_back(hop.sources.size());
  }

  const Graph& graph_;
  Sample& sample_;
  NodeIndex& old_ids_;
  std::vector<NodeId>& first_rows_;  // Of each block, among all of their destinations.
  std::vector<NodeId>& sources_;     // The source of each edge that stays.
  std::vector<double>& factors_;     // The weight and the correction of each such edge.
  std::vector<EdgeId>& words_;       // The hidden edges, then the rows' offsets, then edge ids.
  std::size_t hidden_ = 0;
  std::size_t rows_ = 0;
  bool has_ids_ = false;
  bool has_weights_ = false;
  bool has_corrections_ = false;
};

}  // namespace sagebrush::detail
