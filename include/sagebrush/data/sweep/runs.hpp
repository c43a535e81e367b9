#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/backend/cpu/row_sums.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

/// One edge's part in a sum.
struct SweepTerm {
  NodeId row;
  std::uint32_t sum : 31;
  std::uint32_t is_first : 1;  ///< Of its sum.
  float weight;
};

/// Divides a sample's input rows into those that a NeighborSweep adds to sums as they pass, and
/// those that it keeps.
///
/// A sweep meets rows in the order of their ids. So it may sum a run: the first edges of one of the
/// backend's own sums, as far as their sources rise. It must keep the other edges' sources, and the
/// destinations. Where the runs' sums would take more room than they save, there are none.
class SweepRuns {
 public:
  /// `sample` must stay as it is while this is read.
  [[gnu::noinline]] void find(const Sample& sample, std::size_t float_row_bytes) {
    nodes_ = sample.nodes();
    edges_ = sample.blocks().front().edges();
    kept_.assign(nodes_.size(), 0);
    std::fill_n(kept_.begin(), edges_.rows(), 1);
    sums_ = terms_ = 0;
    for_each_group([&](EdgeId first, EdgeId run_end, EdgeId end) {
      sums_ += run_end != first ? 1U : 0U;
      terms_ += run_end - first;
      for (EdgeId e = run_end; e < end; ++e) kept_[edges_.sources[e]] = 1;
    });
    const auto passing = static_cast<std::size_t>(std::count(kept_.begin(), kept_.end(), 0));
    if (((sums_ + 1) * float_row_bytes) + (2 * terms_ * sizeof(SweepTerm)) >
        passing * float_row_bytes) {
      std::fill(kept_.begin(), kept_.end(), 1);
      sums_ = terms_ = 0;
    }
  }

  std::span<const NodeId> nodes() const { return nodes_; }
  const Adjacency& edges() const { return edges_; }

  /// If there are any sums, they are fewer than the sources that are not kept.
  std::size_t sums() const { return sums_; }
  std::size_t terms() const { return terms_; }
  bool is_kept(std::size_t source) const { return kept_[source] != 0; }

  /// Calls `visit(first edge, end)`.
  template <class Visit>
  void for_each_run(Visit visit) const {
    if (sums_ == 0) return;
    for_each_group([&](EdgeId first, EdgeId run_end, EdgeId /*end*/) {
      if (run_end != first) visit(first, run_end);
    });
  }

  std::size_t bytes() const { return kept_.capacity(); }

 private:
  template <class Visit>
  void for_each_group(Visit visit) const {
    const auto node = [this](EdgeId e) { return nodes_[edges_.sources[e]]; };
    for (std::size_t v = 0; v < edges_.rows(); ++v) {
      for (EdgeId first = edges_.offsets[v], end = 0; first < edges_.offsets[v + 1]; first = end) {
        end = std::min<EdgeId>(first + cpu::RowSums::most_terms, edges_.offsets[v + 1]);
        EdgeId run_end = first + 1;
        while (run_end < end && node(run_end - 1) <= node(run_end)) ++run_end;
        visit(first, run_end - first > 1 ? run_end : first, end);
      }
    }
  }

  std::span<const NodeId> nodes_;
  Adjacency edges_;
  std::vector<std::uint8_t> kept_;
  std::size_t sums_ = 0;
  std::size_t terms_ = 0;
};

}  // namespace sagebrush::detail
