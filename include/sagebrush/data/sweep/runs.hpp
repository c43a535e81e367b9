#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/backend/cpu/row_sums.hpp"
#include "sagebrush/data/detail/typed_split.hpp"
#include "sagebrush/data/sweep/sizes.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

/// One edge's part in a sum.
struct SweepTerm {
  NodeId row;
  std::uint32_t sum : 31;      ///< Counted among the sums of the row's table.
  std::uint32_t is_first : 1;  ///< Of its sum.
  float weight;
};

/// Divides a sample's input rows from one table into those that a NeighborSweep adds to sums as
/// they pass, and those that it keeps.
///
/// A sweep meets rows in the order of their ids. So it may sum a run: the first edges of one of the
/// backend's own sums, as far as their sources rise. It must keep the other edges' sources, and the
/// destinations. Where the runs' sums would take more room than they save, there are none.
class SweepRuns {
 public:
  /// The first layer's edges of one relation, which lead from this table's rows.
  struct List {
    TypeId relation;
    Adjacency edges;
  };

  /// The first `destinations` of `nodes` are the first layer's. They must stay as they are.
  void start(std::span<const NodeId> nodes, std::size_t destinations) {
    nodes_ = nodes;
    lists_.clear();
    kept_.assign(nodes.size(), 0);
    std::fill_n(kept_.begin(), destinations, 1);
    sums_ = terms_ = 0;
  }

  void add(const List& list) {
    lists_.push_back(list);
    for_each_group(list.edges, [&](EdgeId first, EdgeId run_end, EdgeId end) {
      sums_ += run_end != first ? 1U : 0U;
      terms_ += run_end - first;
      for (EdgeId e = run_end; e < end; ++e) kept_[list.edges.sources[e]] = 1;
    });
  }

  void finish(std::size_t float_row_bytes) {
    const auto passing = static_cast<std::size_t>(std::count(kept_.begin(), kept_.end(), 0));
    if (((sums_ + 1) * float_row_bytes) + (2 * terms_ * sizeof(SweepTerm)) >
        passing * float_row_bytes) {
      std::fill(kept_.begin(), kept_.end(), 1);
      lists_.clear();
      sums_ = terms_ = 0;
    }
  }

  std::span<const NodeId> nodes() const { return nodes_; }
  /// Empty if there are no sums.
  std::span<const List> lists() const { return lists_; }

  /// If there are any sums, they are fewer than the sources that are not kept.
  std::size_t sums() const { return sums_; }
  std::size_t terms() const { return terms_; }
  bool is_kept(std::size_t source) const { return kept_[source] != 0; }

  /// Calls `visit(first edge, end)`, for one of lists().
  template <class Visit>
  void for_each_run(const Adjacency& edges, Visit visit) const {
    for_each_group(edges, [&](EdgeId first, EdgeId run_end, EdgeId /*end*/) {
      if (run_end != first) visit(first, run_end);
    });
  }

  std::size_t bytes() const { return kept_.capacity(); }

 private:
  template <class Visit>
  void for_each_group(const Adjacency& edges, Visit visit) const {
    const auto node = [&](EdgeId e) { return nodes_[edges.sources[e]]; };
    for (std::size_t v = 0; v < edges.rows(); ++v) {
      for (EdgeId first = edges.offsets[v], end = 0; first < edges.offsets[v + 1]; first = end) {
        end = std::min<EdgeId>(first + cpu::RowSums::most_terms, edges.offsets[v + 1]);
        EdgeId run_end = first + 1;
        while (run_end < end && node(run_end - 1) <= node(run_end)) ++run_end;
        visit(first, run_end - first > 1 ? run_end : first, end);
      }
    }
  }

  std::span<const NodeId> nodes_;
  std::vector<List> lists_;
  std::vector<std::uint8_t> kept_;
  std::size_t sums_ = 0;
  std::size_t terms_ = 0;
};

/// Finds a sample's runs, one SweepRuns for each of the sweep's tables. They are views of the
/// sample, and with node types of `split`.
[[gnu::noinline]] inline void find_runs(const Sample& sample, const SweepSizes& sizes,
                                        TypedSplit& split, std::vector<SweepRuns>& out) {
  out.resize(sizes.tables.size());
  if (const TypedRows* const rows = sizes.source.typed()) {
    const TypedBatch& batch = split.split(*rows, sample, {});
    const TypedBlock& block = batch.blocks.front();
    for (std::size_t type = 0; type < out.size(); ++type) {
      if (sizes.tables[type].rows != 0)
        out[type].start(batch.nodes[type], block.destinations[type]);
    }
    for (std::size_t r = 0; r < block.edges.size(); ++r) {
      const TypeId from = rows->types().relations()[r].from;
      if (sizes.tables[from].rows != 0) out[from].add({static_cast<TypeId>(r), block.edges[r]});
    }
  } else {
    const Block& block = sample.blocks().front();
    out.front().start(sample.nodes(), block.num_destinations());
    out.front().add({0, block.edges()});
  }
  for (std::size_t t = 0; t < out.size(); ++t) out[t].finish(sizes.tables[t].float_row);
}

}  // namespace sagebrush::detail
