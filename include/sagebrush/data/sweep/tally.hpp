#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/data/sweep/runs.hpp"
#include "sagebrush/data/sweep/sizes.hpp"

namespace sagebrush::detail {

/// Counts what the samples of one sweep read and hold, until it is full.
class SweepTally {
 public:
  /// Rows count from the table's first.
  struct Table {
    NodeSet read;
    NodeSet kept;
    std::size_t sums = 0;
  };

  /// `sizes` must outlive it.
  explicit SweepTally(const SweepSizes& sizes) : sizes_(sizes) {
    for (const SweepSizes::Table& table : sizes.tables)
      tables_.push_back({NodeSet(table.rows), NodeSet(table.rows)});
  }

  void clear() {
    for (Table& table : tables_) {
      table.read.clear();
      table.kept.clear();
      table.sums = 0;
    }
    samples_ = terms_ = 0;
  }

  /// False, with nothing changed, if there is no room for the sample whose runs these are.
  [[gnu::noinline]] bool add(std::span<const SweepRuns> sample) {
    std::size_t terms = terms_;
    std::size_t row_bytes = 0;
    for (std::size_t t = 0; t < sample.size(); ++t) {
      const std::size_t rows = rows_with(t, sample[t]);
      if (rows > INT32_MAX) return false;
      row_bytes += rows * sizes_.tables[t].float_row;
      terms += sample[t].terms();
    }
    // The terms are sorted out of the room that the rows then take.
    const std::size_t term_bytes = terms * sizeof(SweepTerm);
    if (term_bytes + sizes_.least_pool() + std::max(term_bytes, row_bytes) > sizes_.pool ||
        samples_ * tables_.size() > sizes_.pool / KiB(16))
      return false;

    for (std::size_t t = 0; t < sample.size(); ++t) {
      const std::span<const NodeId> nodes = sample[t].nodes();
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        const NodeId row = nodes[i] - sizes_.tables[t].first;
        if (sample[t].is_kept(i)) tables_[t].kept.insert(row);
        tables_[t].read.insert(row);
      }
      tables_[t].sums += sample[t].sums();
    }
    ++samples_;
    terms_ = terms;
    return true;
  }

  /// Makes the ranks of all sets right.
  void close() {
    for (Table& table : tables_) {
      table.read.count_ranks();
      table.kept.count_ranks();
    }
  }

  const Table& operator[](std::size_t table) const { return tables_[table]; }
  std::size_t samples() const { return samples_; }
  std::size_t terms() const { return terms_; }

  std::size_t rows_read() const {
    std::size_t total = 0;
    for (const Table& table : tables_) total += table.read.size();
    return total;
  }

 private:
  /// The sums and kept rows that a table would have with one more sample.
  std::size_t rows_with(std::size_t t, const SweepRuns& runs) const {
    const SweepSizes::Table& size = sizes_.tables[t];
    const Table& table = tables_[t];
    const std::span<const NodeId> nodes = runs.nodes();
    std::size_t rows = table.sums + runs.sums() + table.kept.size();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const NodeId row = nodes[i] - size.first;
      if (row >= size.rows) {
        fail("Loader: there is no node ", id_text(nodes[i]), " among the ", sizes_.source.size(),
             " rows of features; ids count from 0");
      }
      rows += runs.is_kept(i) && !table.kept.contains(row) ? 1U : 0U;
    }
    return rows;
  }

  const SweepSizes& sizes_;
  std::vector<Table> tables_;
  std::size_t samples_ = 0;
  std::size_t terms_ = 0;
};

}  // namespace sagebrush::detail
