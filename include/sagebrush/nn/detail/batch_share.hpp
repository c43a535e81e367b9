#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// For an operation that trains on sums over a whole batch, such as BatchNorm: this tape's share of
/// them. Make one in each call. A backward closure may capture it.
class BatchShare {
 public:
  /// Throws if `x` is of a part of a batch, and nothing will run the other parts beside it.
  template <class Ctx>
  BatchShare(const char* operation, const Tensor<Ctx>& x) : site_(x.tape().keys_drawn()) {
    BatchPart& part = x.tape().batch_part();
    x.tape().next_key();  // A checkpoint's replay draws the same keys, and so gets the same site.
    if (part.sums != nullptr) part.sums->needs().batch = true;
    if (!part.is_whole && part.sums == nullptr) {
      fail(operation, ": the batch comes in parts, whose own statistics would differ from the ",
           "batch's; give the loader no part_size, fits or share, or train with fit()");
    }
    sums_ = part.is_whole ? nullptr : part.sums;
    is_new_ = site_ >= part.sites && (part.sums == nullptr || !part.sums->is_trial());
    part.sites = std::max(part.sites, site_ + 1);
    counts_seeds_ = part.own_rows != SIZE_MAX && !part.of_graphs;
    rows_ = own_rows(part, owners_of(x), x.rows());
  }

  /// The leading rows of `x` that count. The others are neighbours, which other parts may have too.
  std::size_t rows() const { return rows_; }

  /// Whether those are the seeds of a batch of nodes, which may be few beside their neighbours.
  bool counts_seeds() const { return counts_seeds_; }

  /// Whether this tape has the whole batch. Then add_up() changes no value, so it may be given
  /// none.
  bool is_whole() const { return sums_ == nullptr; }

  /// Replaces `values` by their sums over the batch. It may end this pass with SumIsPending.
  ///
  /// Of a step's forward passes, one call returns true. That one may update running statistics.
  bool add_up(Direction direction, std::span<double> values) const {
    return sums_ != nullptr ? sums_->over_batch({site_, direction}, values) : is_new_;
  }

 private:
  static std::size_t own_rows(const BatchPart& part, const RowOwners& owners, std::size_t rows) {
    if (owners.are_edges() && !owners.edges.on_device)
      return owners.edges.offsets[std::min(part.own_rows, owners.edges.rows())];
    // Each piece of a graph has the graph's row after a readout.
    if (part.piece.first != 0 && owners.nodes.data() == part.graphs.data()) return 0;
    return std::min(part.own_rows, rows);
  }

  std::uint64_t site_;
  BatchSums* sums_ = nullptr;
  std::size_t rows_ = 0;
  bool is_new_ = false;
  bool counts_seeds_ = false;
};

}  // namespace sagebrush::detail
