#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/data/sweep/runs.hpp"

namespace sagebrush::detail {

/// How a NeighborSweep divides its bytes.
struct SweepSizes {
  /// Of a source with this many rows, each of `row_size` elements.
  SweepSizes(std::size_t bytes, std::size_t source_rows, std::size_t row_size, DType dtype)
      : rows(source_rows), stored_row(row_size * size_of(dtype)), float_row(row_size * 4) {
    constexpr std::size_t lists_per_row = 48;  // Its id, its address, and the reader's request.
    chunk_rows = std::max<std::size_t>(
        std::min<std::size_t>(bytes / 64, MiB(16)) / (stored_row + lists_per_row), 1);
    beside_pool = (2 * NodeSet::bytes_for(rows)) + (4 * float_row) +
                  (2 * chunk_rows * (stored_row + lists_per_row)) +
                  (ceil_div(rows, chunk_rows) * sizeof(std::size_t)) + (bytes / 1024) + KiB(16);
    pool = bytes - std::min(bytes, beside_pool);
    pool -= pool % (pool > MiB(2) ? MiB(2) : KiB(64));  // As an arena charges.
  }

  /// The size past which a sweep gains little: it could keep every row of the source and of one
  /// sample as floats, with as many sums, and with its lists.
  static std::size_t ample_bytes(std::size_t source_rows, std::size_t input_rows,
                                 std::size_t row_size) {
    return (2 * (source_rows + input_rows) * row_size * sizeof(float)) + MiB(4);
  }

  /// Whether any one sample with so many input rows fits.
  bool holds(std::size_t input_rows) const {
    return ((input_rows + 1) * float_row) + Arena::alignment <= pool;
  }

  std::size_t rows;
  std::size_t stored_row;
  std::size_t float_row;
  std::size_t chunk_rows;  ///< Read at a time.
  std::size_t beside_pool;
  std::size_t pool;  ///< For sums, kept rows and terms.
};

/// Counts what the samples of one sweep read and hold, until it is full.
class SweepTally {
 public:
  explicit SweepTally(const SweepSizes& sizes)
      : sizes_(sizes), read_(sizes.rows), kept_(sizes.rows) {}

  void clear() {
    read_.clear();
    kept_.clear();
    samples_ = sums_ = terms_ = 0;
  }

  /// False, with nothing changed, if there is no room for the sample.
  [[gnu::noinline]] bool add(const SweepRuns& runs) {
    const std::span<const NodeId> nodes = runs.nodes();
    std::size_t rows = 1 + sums_ + runs.sums() + kept_.size();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] >= sizes_.rows) {
        fail("Loader: there is no node ", id_text(nodes[i]), " among the ", sizes_.rows,
             " rows of features; ids count from 0");
      }
      rows += runs.is_kept(i) && !kept_.contains(nodes[i]) ? 1U : 0U;
    }
    // The terms are sorted out of the room that the rows then take.
    const std::size_t terms = (terms_ + runs.terms()) * sizeof(SweepTerm);
    if (terms + Arena::alignment + std::max(terms, rows * sizes_.float_row) > sizes_.pool ||
        rows > INT32_MAX || samples_ > sizes_.pool / KiB(16))
      return false;

    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (runs.is_kept(i)) kept_.insert(nodes[i]);
      read_.insert(nodes[i]);
    }
    ++samples_;
    sums_ += runs.sums();
    terms_ += runs.terms();
    return true;
  }

  /// Makes the ranks of both sets right.
  void close() {
    read_.count_ranks();
    kept_.count_ranks();
  }

  const NodeSet& read() const { return read_; }
  const NodeSet& kept() const { return kept_; }
  std::size_t samples() const { return samples_; }
  std::size_t sums() const { return sums_; }
  std::size_t terms() const { return terms_; }

 private:
  SweepSizes sizes_;
  NodeSet read_;
  NodeSet kept_;
  std::size_t samples_ = 0;
  std::size_t sums_ = 0;
  std::size_t terms_ = 0;
};

}  // namespace sagebrush::detail
