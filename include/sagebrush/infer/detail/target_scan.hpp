#pragma once

// Scores sources against every target, a tile at a time.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/store/detail/row_table.hpp"

namespace sagebrush::detail {

/// A vector for each of some nodes. They go to a scratch file if they would take over an eighth of
/// the free budget.
class NodeVectors {
 public:
  /// The nodes are those of `runs` and of `more`. Room is set aside now, because the pass that
  /// computes the vectors plans all the rest of the budget.
  NodeVectors(Budget& budget, std::size_t num_nodes, std::span<const NodeRange> runs,
              std::span<const NodeId> more, std::filesystem::path scratch)
      : budget_(budget),
        scratch_(std::move(scratch)),
        listed_(budget, "the nodes to rank", num_nodes / 8),
        set_aside_(budget, "the embeddings to rank") {
    std::vector<bool> is_needed(num_nodes);
    for (const NodeRange run : runs)
      std::fill(is_needed.begin() + run.first, is_needed.begin() + run.end, true);
    for (const NodeId node : more) is_needed[node] = true;
    const auto count =
        static_cast<std::size_t>(std::count(is_needed.begin(), is_needed.end(), true));
    listed_.resize(listed_.bytes() + (count * sizeof(NodeId)));
    nodes_.reserve(count);
    for (NodeId node = 0; node < num_nodes; ++node) {
      if (is_needed[node]) nodes_.push_back(node);
    }
    set_aside_.resize(std::min((budget.limit() - budget.used()) / 8, count * KiB(4)));
  }

  /// Ascending.
  std::span<const NodeId> nodes() const { return nodes_; }
  std::size_t width() const { return width_; }

  /// `index` is the node's place in nodes().
  void set(std::size_t index, std::span<const float> values) {
    if (!rows_) {
      const std::size_t room = set_aside_.bytes();
      set_aside_.resize(0);
      width_ = values.size();
      rows_ = std::make_unique<RowTable>(
          budget_, "the embeddings to rank",
          RowTableSize{nodes_.size(), values.size_bytes(), room, room}, scratch_);
    }
    rows_->write_run(index, std::as_bytes(values));
  }

  /// Fills `out` with the vectors of consecutive nodes.
  void read(NodeId first, std::span<float> out) const {
    const auto index = std::lower_bound(nodes_.begin(), nodes_.end(), first) - nodes_.begin();
    rows_->read_run(static_cast<std::size_t>(index), std::as_writable_bytes(out));
  }

 private:
  Budget& budget_;
  std::filesystem::path scratch_;
  Reservation listed_;
  Reservation set_aside_;
  std::vector<NodeId> nodes_;
  std::size_t width_ = 0;
  std::unique_ptr<RowTable> rows_;
};

/// The pairs that are not ranked: a node with itself, and the links of one relation.
struct KnownLinks {
  const Graph& graph;
  const LinkRelations& relations;
  TypeId relation = 0;
  Time before = HUGE_VAL;  ///< Later edges do not count.

  bool counts(EdgeId edge, NodeId from, NodeId to) const {
    const std::span<const Time> times = graph.edge_times();
    return (times.empty() || times[edge] < before) &&
           relations.of_edge(graph, edge, from, to) == relation;
  }

  bool has(NodeId source, NodeId target) const {
    return source == target || has_edge(source, target) || has_edge(target, source);
  }

  bool has_edge(NodeId from, NodeId to) const {
    if (to >= graph.num_nodes()) return false;
    const EdgeRange run = graph.edges_between(from, to);
    for (EdgeId edge = run.first; edge < run.first + run.count; ++edge) {
      if (counts(edge, from, to)) return true;
    }
    return false;
  }
};

/// Blanks out the known links of one block of sources, as the tiles of targets pass in order. It
/// goes once through the targets' in-edges, and once through the sources'.
class KnownSweep {
 public:
  struct Source {
    NodeId node = 0;
    NodeId row = 0;
    NodeId next = no_node;  ///< Where `edges.first` comes from.
    EdgeRange edges{};      ///< Its in-edges from the tiles that are still to come.
  };

  KnownSweep(const KnownLinks& known, std::span<const NodeId> sources, NodeRange targets)
      : known_(known), cursor_(known.graph) {
    sources_.reserve(sources.size());
    for (NodeId row = 0; row < sources.size(); ++row) sources_.push_back({sources[row], row});
    std::ranges::sort(sources_, {}, &Source::node);
    if (!known.relations.joins_one_type(known.relation)) return;
    for (Source& source : sources_) {
      if (source.node >= known.graph.num_nodes()) break;
      source.edges = between(targets, source.node);
      look_ahead(source);
    }
  }

  void blank_out(NodeRange tile, Rows<float> scores) {
    for (NodeId target = tile.first; target < tile.end; ++target)
      blank_column(target, target - tile.first, scores);
    for (Source& source : sources_) {
      while (source.next < tile.end) {
        if (known_.counts(source.edges.first, source.next, source.node))
          scores[source.row][source.next - tile.first] = NAN;
        source.edges = {source.edges.first + 1, source.edges.count - 1};
        look_ahead(source);
      }
    }
  }

 private:
  EdgeRange between(NodeRange from, NodeId to) const {
    const EdgeId first = known_.graph.edges_between(from.first, to).first;
    return {first, known_.graph.edges_between(from.end, to).first - first};
  }

  void look_ahead(Source& source) const {
    source.next = source.edges.count == 0 ? no_node : known_.graph.source(source.edges.first);
  }

  void blank_column(NodeId target, std::size_t column, Rows<float> scores) {
    const NodeRange block{sources_.front().node, sources_.back().node + 1};
    const auto blank = [&](NodeId node) {
      auto source = std::ranges::lower_bound(sources_, node, {}, &Source::node);
      for (; source != sources_.end() && source->node == node; ++source)
        scores[source->row][column] = NAN;
    };
    if (block.has(target)) blank(target);
    if (target >= known_.graph.num_nodes()) return;
    EdgeRange edges = cursor_.in_edges(target);
    // On the disk, each step of a search is a system call.
    if (edges.count > (known_.graph.is_in_memory() ? 64U : 65536U)) edges = between(block, target);
    EdgeId edge = edges.first;
    cursor_.for_each_source(edges, [&](NodeId node) {
      if (block.has(node) && known_.counts(edge, node, target)) blank(node);
      ++edge;
    });
  }

  const KnownLinks& known_;
  EdgeCursor cursor_;
  std::vector<Source> sources_;  // Ascending.
};

/// Takes the dot products of a block of sources with all targets, on the CPU's kernels.
class TargetScan {
 public:
  /// Fills `out` with the vectors of consecutive nodes.
  using Read = FunctionRef<void(NodeId first, std::span<float> out)>;
  /// Gets the scores of `sources[index]` for the targets from `first` on, and may overwrite them.
  /// Known links are NaN. Several threads call it at once, each with another source.
  using Visit = FunctionRef<void(std::size_t index, NodeId first, std::span<float> scores)>;

  /// The caller needs `bytes_per_source` for each source of a block.
  TargetScan(Budget& budget, std::size_t threads, std::size_t width, std::size_t bytes_per_source)
      : cpu_(budget, threads), width_(width), held_(budget, "the scores of a block of sources") {
    const std::size_t room = (budget.limit() - budget.used()) / 4;
    tile_ = std::clamp<std::size_t>(room / (2 * width * sizeof(float)), 16, 256) / 16 * 16;
    const std::size_t each =
        bytes_per_source + sizeof(KnownSweep::Source) + ((width + tile_) * sizeof(float));
    block_ = std::clamp<std::size_t>(room / each, 1, 512 * std::min<std::size_t>(threads, 16));
    held_.resize((block_ * each) + (tile_ * width * sizeof(float)));
    left_.resize(block_ * width);
    right_.resize(tile_ * width);
    scores_.resize(block_ * tile_);
  }

  /// The most sources that run() takes.
  std::size_t block() const { return block_; }

  /// The scores of a few pairs, to the same bits as run() gives them.
  void score(NodeId source, std::span<const NodeId> targets, Read read_source, Read read_target,
             std::span<float> out) {
    read_source(source, row(left_, 0));
    for (std::size_t first = 0; first < targets.size(); first += tile_) {
      const std::size_t count = std::min(tile_, targets.size() - first);
      for (std::size_t i = 0; i < count; ++i) read_target(targets[first + i], row(right_, i));
      multiply(1, count);
      std::copy_n(scores_.begin(), count, out.subspan(first).begin());
    }
  }

  /// With no `known`, every pair has a score.
  void run(std::span<const NodeId> sources, NodeRange targets, Read read_source, Read read_target,
           const KnownLinks* known, Visit visit) {
    if (sources.empty()) return;
    for (std::size_t i = 0; i < sources.size(); ++i) read_source(sources[i], row(left_, i));
    std::optional<KnownSweep> sweep;
    if (known != nullptr) sweep.emplace(*known, sources, targets);
    for (NodeRange tile{0, targets.first}; tile.end < targets.end;) {
      tile = {tile.end, static_cast<NodeId>(std::min<std::size_t>(tile.end + tile_, targets.end))};
      read_target(tile.first, std::span(right_).first(tile.size() * width_));
      const Rows<float> scores = multiply(sources.size(), tile.size());
      if (sweep) sweep->blank_out(tile, scores);
      executor_of(cpu_).for_ranges(scores.count, scores.width, [&](std::size_t i, std::size_t end) {
        for (; i < end; ++i) visit(i, tile.first, scores[i]);
      });
    }
  }

 private:
  std::span<float> row(std::vector<float>& rows, std::size_t i) const {
    return std::span(rows).subspan(i * width_, width_);
  }

  Rows<float> multiply(std::size_t sources, std::size_t targets) {
    const kernel::Term<float> term{.input = {left_.data(), Layout{sources, width_}},
                                   .weight = {right_.data(), targets, width_}};
    cpu_.linear<float>({&term, 1}, {}, {scores_.data(), Layout{sources, targets}});
    return {scores_.data(), sources, targets};
  }

  Cpu cpu_;
  std::size_t width_;
  Reservation held_;
  std::size_t tile_ = 0;  // Targets at a time.
  std::size_t block_ = 0;
  std::vector<float> left_;
  std::vector<float> right_;
  std::vector<float> scores_;
};

}  // namespace sagebrush::detail
