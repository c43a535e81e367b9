#pragma once

// A budget or ranks cut a batch into parts, which go through the model one at a time. BatchNorm
// needs sums over all of them, and so does the readout of a graph that is cut into pieces.
//
// A part that meets such a sum adds its share. If other shares are still missing, it gives up, and
// is run again in the next round. The backward pass has one sum for each of the forward pass's.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

/// Ends a part's pass, because a sum lacks the shares of other parts.
struct SumIsPending : std::exception {};

enum class Direction : std::uint8_t { forward, backward };

class BatchSums {
 public:
  /// Names a sum: the place of its operation on the tape, which is the same in every part.
  using Site = std::pair<std::uint64_t, Direction>;
  using Merge = FunctionRef<void(std::span<double> total, std::span<const double> share)>;

  /// What a model's operations need. A trial step finds it out.
  struct Needs {
    bool batch = false;    ///< Sums over the whole batch.
    bool readout = false;  ///< Sums over a graph's pieces.
  };

  /// `over_ranks` replaces this rank's sums by those of all. It is empty for a single rank.
  explicit BatchSums(std::function<void(std::span<double>)> over_ranks = {})
      : over_ranks_(std::move(over_ranks)) {}

  /// For the planner's made-up batches, which must leave no trace in the model.
  static BatchSums for_trials() {
    BatchSums sums;
    sums.is_trial_ = true;
    return sums;
  }

  bool is_trial() const { return is_trial_; }
  /// Whether the current part is all of its batch. Others may follow it that have no seeds.
  bool has_one_part() const { return is_trial_ || (!over_ranks_ && parts_ == 1); }
  Needs& needs() { return needs_; }

  /// Turns to the round's next part. Returns false if an earlier round has finished it.
  bool start_part(const Batch& part) {
    part_ = seen_++;
    first_seed_ = part.first_seed;
    if (part.ends_step) parts_ = seen_;
    is_finished_.resize(std::max(is_finished_.size(), seen_));
    return !is_finished_[part_];
  }

  void finish_part() {
    is_finished_[part_] = true;
    has_progressed_ = true;
  }

  /// Returns whether every part is finished. If so, it is ready for the next batch.
  bool end_round() {
    seen_ = 0;
    if (!std::exchange(has_progressed_, false)) {
      fail("the model's BatchNorms or readouts differ between the parts of a batch; let it run ",
           "the same operations on every batch");
    }
    if (std::find(is_finished_.begin(), is_finished_.end(), false) != is_finished_.end())
      return false;
    is_finished_.clear();
    sums_.clear();
    parts_ = 0;
    return true;
  }

  /// Replaces `values` by their sum over all parts and ranks, or throws SumIsPending. Returns true
  /// in the one call that completes the sum.
  bool over_batch(Site site, std::span<double> values) {
    Sum& sum = sums_[{site, SIZE_MAX}];
    const bool completes = add_share(sum, values, 1, add) && sum.covered == parts_;
    if (completes && over_ranks_) over_ranks_(sum.values);
    take(sum, parts_, values);
    return completes;
  }

  /// The same over the pieces of the current part's graph, which are all on this rank.
  void over_graph(Site site, const GraphPiece& piece, std::span<double> values, Merge merge) {
    Sum& sum = sums_[{site, first_seed_}];
    add_share(sum, values, piece.nodes, merge);
    take(sum, piece.whole, values);
  }

  static constexpr auto add = [](std::span<double> total, std::span<const double> share) {
    for (std::size_t i = 0; i < total.size(); ++i) total[i] += share[i];
  };

 private:
  struct Sum {
    std::vector<double> values;
    std::vector<bool> has_share;  // Of each part.
    std::size_t covered = 0;      // The parts, or the graph's nodes, that it has.
  };

  /// Returns false if it has the part's share already.
  bool add_share(Sum& sum, std::span<const double> share, std::size_t covers, Merge merge) {
    sum.has_share.resize(std::max(sum.has_share.size(), part_ + 1));
    if (sum.has_share[part_]) return false;
    sum.has_share[part_] = true;
    if (sum.covered == 0) {
      sum.values.assign(share.begin(), share.end());
    } else {
      merge(sum.values, share);
    }
    sum.covered += covers;
    has_progressed_ = true;
    return true;
  }

  static void take(const Sum& sum, std::size_t whole, std::span<double> out) {
    if (sum.covered != whole) throw SumIsPending();
    std::copy(sum.values.begin(), sum.values.end(), out.begin());
  }

  std::function<void(std::span<double>)> over_ranks_;
  bool is_trial_ = false;
  Needs needs_;
  std::map<std::pair<Site, std::size_t>, Sum> sums_;  // A graph's go by its place in the batch.
  std::vector<bool> is_finished_;
  std::size_t part_ = 0;
  std::size_t first_seed_ = 0;
  std::size_t seen_ = 0;   // In this round.
  std::size_t parts_ = 0;  // 0 until the batch's last part has come.
  bool has_progressed_ = false;
};

/// What a tape knows of its batch, for the operations that couple a batch's rows.
struct BatchPart {
  BatchPart() = default;
  explicit BatchPart(const Batch& batch)
      : sums(batch.sums),
        piece(batch.piece),
        of_graphs(batch.of_graphs),
        graphs(of_graphs ? batch.blocks.back().details().graphs : std::span<const NodeId>()),
        own_rows(of_graphs ? batch.blocks.back().num_sources() : seed_rows(batch)),
        is_whole(batch.seeds.size() >= batch.step_seeds.size() && piece.whole == 0 &&
                 (sums == nullptr || sums->has_one_part())) {}

  /// A batch that was made by hand may list no seeds. They are then its last block's destinations.
  static std::size_t seed_rows(const Batch& batch) {
    if (!batch.seeds.empty() || !batch.step_seeds.empty()) return batch.seeds.size();
    return batch.blocks.empty() ? SIZE_MAX : batch.blocks.back().num_destinations();
  }

  BatchSums* sums = nullptr;  ///< Null outside fit() and evaluate().
  GraphPiece piece{};
  bool of_graphs = false;
  std::span<const NodeId> graphs{};  ///< Its seeds, if they are graphs.
  /// The leading rows, at any layer, that no other part counts: the seeds, or their graphs' nodes.
  std::size_t own_rows = SIZE_MAX;
  bool is_whole = true;
  std::uint64_t sites =
      0;  ///< Every site so far is below this. A checkpoint's replay repeats them.
};

}  // namespace sagebrush::detail
