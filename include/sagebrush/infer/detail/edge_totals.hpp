#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/infer/detail/neighbor_block.hpp"
#include "sagebrush/infer/detail/reach.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/store/detail/centering.hpp"

namespace sagebrush::detail {

/// Reduces the features and the weights of each node's in-edges.
///
/// The features follow the user's edge list, so a node's rows may lie anywhere in their file. A
/// NeighborBlock of its own combines them as it would neighbours, in the order of the file.
class EdgeTotals {
 public:
  /// `setup` has edge features as its messages, which `centering` is for. Those, and `nodes`, must
  /// outlive it. A chunk has at most `chunk` nodes.
  EdgeTotals(Budget& budget, cpu::Executor& executor, const NeighborBlock::Setup& setup,
             const Centering& centering, const NodeRun& nodes, std::size_t chunk)
      : graph_(setup.graph),
        nodes_(nodes),
        reduce_(setup.rule.reduce),
        features_(centering.describe(stored_rows(setup.messages.rows, {}, setup.message()))),
        width_(setup.state_size() + 1),
        block_(budget, executor, setup),
        held_(budget, "the sums of edge features",
              chunk * ((width_ * sizeof(float)) + (2 * sizeof(void*)))),
        totals_(chunk * width_) {
    for (std::size_t v = 0; v < chunk; ++v) {
      feature_rows_.push_back(reinterpret_cast<const std::byte*>(&totals_[(v * width_) + 1]));
      weight_rows_.push_back(reinterpret_cast<const std::byte*>(&totals_[v * width_]));
    }
  }

  /// Gives `rows` the totals of the run's next nodes. They last until the next call.
  void fill(std::span<const NodeId> chunk, NeighborBlock::Poll poll, SideRows& rows) {
    for (std::size_t v = 0; v < chunk.size(); ++v) {
      if (next_ == block_.nodes().size()) {
        block_.take(nodes_, chunk[v]);
        block_.combine(poll);
        next_ = 0;
      }
      totals_[v * width_] = total_weight(cursor_.in_edges(chunk[v]));
      std::copy_n(block_.result(next_++), width_ - 1, &totals_[(v * width_) + 1]);
    }
    rows.edge_features = features_;
    rows.edge_features.addresses = feature_rows_.data();
    rows.edge_features.layout.rows = chunk.size();
    rows.edge_weights = {weight_rows_.data(), DType::float32, {chunk.size(), 1}};
  }

 private:
  float total_weight(EdgeRange edges) const {
    if (edges.count == 0) return 0;
    const auto count = static_cast<double>(edges.count);
    if (graph_.weights().empty()) return reduce_ == Reduce::sum ? static_cast<float>(count) : 1;
    const std::span<const float> weights = graph_.weights().subspan(edges.first, edges.count);
    if (reduce_ == Reduce::max) return std::ranges::max(weights);
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    return static_cast<float>(reduce_ == Reduce::mean ? sum / count : sum);
  }

  const Graph& graph_;
  const NodeRun& nodes_;
  Reduce reduce_;
  StoredRows features_;  // How to read the features' totals.
  std::size_t width_;    // Of a node's totals: that of the weights, and then the features'.
  NeighborBlock block_;
  std::size_t next_ = 0;  // The first of the block's nodes that no chunk has had.
  EdgeCursor cursor_{graph_};
  Reservation held_;
  PageArray<float> totals_;
  std::vector<const std::byte*> feature_rows_;
  std::vector<const std::byte*> weight_rows_;
};

}  // namespace sagebrush::detail
