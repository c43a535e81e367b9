#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/detail/batch_slot.hpp"
#include "sagebrush/data/sweep/sweep.hpp"

namespace sagebrush::detail {

/// Points one batch's input at a sweep's rows and sums.
///
/// The batch keeps its shape. The first edge of each run leads to the run's sum, and the others to
/// a row of zeros, so the model's own aggregation gives the same bits as it would from the rows.
class SweptBatch {
 public:
  /// The most that bytes() can be for samples of this size, with room for the vectors to grow.
  static constexpr std::size_t bytes_for(std::size_t rows, std::size_t edges) {
    return 2 * (rows + (edges * (sizeof(NodeId) + sizeof(float))));
  }

  /// The runs of the slot's sample.
  std::span<const SweepRuns> find(const NeighborSweep& sweep, BatchSlot& slot) {
    find_runs(slot.sample, sweep.sizes(), slot.typed, runs_);
    return runs_;
  }

  /// Lists the rows in the slot's lease, table by table. find() has just seen the slot's sample,
  /// which is the sweep's number `index`.
  [[gnu::noinline]] void lend(const NeighborSweep& sweep, std::size_t index, BatchSlot& slot) {
    std::span<const std::byte*> addresses = slot.stored.start(slot.sample.nodes().size());
    std::ranges::fill(addresses, sweep.zeros());
    sources_.clear();
    weights_.clear();
    for (std::size_t table = 0; table < runs_.size(); ++table) {
      const SweepRuns& runs = runs_[table];
      const std::span<const NodeId> nodes = runs.nodes();
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (runs.is_kept(i)) addresses[i] = sweep.kept_row(table, nodes[i]);
      }
      if (runs.sums() != 0) redirect(sweep, table, sweep.first_sum(index, table), addresses);
      addresses = addresses.subspan(nodes.size());
    }
  }

  /// Gives the slot's finished batch those rows and edges.
  [[gnu::noinline]] void apply(const NeighborSweep& sweep, BatchSlot& slot) const {
    Block& block = slot.own_blocks().front();
    TypedBatch* const typed = block.details().typed;
    if (typed != nullptr) {
      apply(sweep, slot.stored.addresses().data(), *typed);
      return;
    }
    slot.batch.features = sweep.describe(0, slot.batch.features);
    if (sources_.empty()) return;
    BlockDetails details = block.details();
    details.corrected_weights = weights_;
    block = {block.num_sources(), {block.edges().offsets, sources_}, details};
  }

  std::size_t bytes() const {
    std::size_t total = capacity_bytes(sources_, weights_);
    for (const SweepRuns& runs : runs_) total += runs.bytes();
    return total;
  }

 private:
  /// Appends a table's edges. The sums take the places of sources that were not kept.
  void redirect(const NeighborSweep& sweep, std::size_t table, std::size_t sum,
                std::span<const std::byte*> addresses) {
    const SweepRuns& runs = runs_[table];
    NodeId place = 0;
    const auto next_place = [&] {
      while (runs.is_kept(place)) ++place;
      return place++;
    };
    const NodeId zeros = next_place();
    for (const SweepRuns::List& list : runs.lists()) {
      const Adjacency& edges = list.edges;
      const std::size_t start = sources_.size();
      sources_.insert(sources_.end(), edges.sources.begin(), edges.sources.end());
      weights_.insert(weights_.end(), edges.weights.begin(), edges.weights.end());
      runs.for_each_run(edges, [&](EdgeId first, EdgeId end) {
        std::fill_n(&sources_[start + first], end - first, zeros);
        if (!weights_.empty()) std::fill_n(&weights_[start + first], end - first, 1.0F);
        sources_[start + first] = next_place();
        addresses[sources_[start + first]] = sweep.sum_row(table, sum++);
      });
    }
  }

  void apply(const NeighborSweep& sweep, const std::byte* const* addresses,
             TypedBatch& batch) const {
    std::size_t start = 0;
    for (std::size_t type = 0; type < runs_.size(); ++type) {
      const SweepRuns& runs = runs_[type];
      if (runs.nodes().empty()) continue;
      batch.features[type] = sweep.describe(type, batch.features[type]);
      batch.features[type].addresses = addresses;
      addresses += runs.nodes().size();
      if (runs.sums() == 0) continue;
      for (const SweepRuns::List& list : runs.lists()) {
        Adjacency& edges = batch.blocks.front().edges[list.relation];
        edges.sources = std::span(sources_).subspan(start, edges.sources.size());
        if (!weights_.empty())
          edges.weights = std::span(weights_).subspan(start, edges.sources.size());
        start += edges.sources.size();
      }
    }
  }

  std::vector<SweepRuns> runs_;  // For each table.
  std::vector<NodeId> sources_;  // Of the lists that have sums, one list after another.
  std::vector<float> weights_;   // The same, if the edges have weights.
};

}  // namespace sagebrush::detail
