#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/data/detail/prefetcher.hpp"
#include "sagebrush/data/sweep/tally.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/detail/centering.hpp"

namespace sagebrush::detail {

/// Serves many batches from one pass over a file, for a model that sees its input's neighbours only
/// through their sum or mean.
///
/// Small rows are bound by reads per second, and a cache holds the rows of few batches. But the
/// first layer needs just two rows for each destination: its own, and a sum. That much fits for
/// dozens of batches, whose rows lie close enough together to be read in long stretches.
///
/// With node types, the pass goes through each type's table in turn, and a destination has a sum
/// for each relation. With input scaling, the sweep subtracts the centers, and leaves the scales to
/// the model's kernels.
class NeighborSweep {
 public:
  /// It takes all of `bytes` from the budget. `executor` is the model's, which must be idle during
  /// run(). `scalings` has the model's scaling of each of tables_of(source), or is empty.
  NeighborSweep(Budget& budget, AnySource source, std::size_t bytes, cpu::Executor& executor,
                std::span<const ChannelScaling> scalings = {})
      : executor_(executor),
        sizes_(bytes, std::move(source)),
        held_(budget, "the sweep's lists", sizes_.beside_pool),
        arena_(budget, "the swept rows", sizes_.pool),
        pool_(arena_.allocate(sizes_.pool)),
        tally_(sizes_) {
    for (const AnySource& own : tables_of(sizes_.source))
      tables_.push_back({{own, scalings.empty() ? ChannelScaling() : scalings[tables_.size()]}});
  }
  NeighborSweep(const NeighborSweep&) = delete;
  NeighborSweep& operator=(const NeighborSweep&) = delete;
  ~NeighborSweep() = default;

  const SweepSizes& sizes() const { return sizes_; }

  /// Forgets the samples so far. Their rows must be out of use.
  void clear() {
    tally_.clear();
    for (Table& table : tables_) table.first_sums.clear();
    rows_wanted_ = 0;
  }

  /// Adds the sample whose runs these are. False if there is no room for it.
  [[gnu::noinline]] bool add(std::span<const SweepRuns> sample) {
    std::size_t rows = 0;
    for (const SweepRuns& runs : sample) rows += runs.nodes().size();
    std::size_t term = tally_.terms();
    if (!tally_.add(sample)) {
      if (tally_.samples() != 0) return false;
      fail<BudgetError>("Loader: a batch of ", rows, " rows does not fit the ",
                        format_bytes(sizes_.pool), " of a sweep; raise the budget");
    }
    rows_wanted_ += rows;
    for (std::size_t t = 0; t < sample.size(); ++t) {
      const SweepRuns& runs = sample[t];
      auto sum = static_cast<std::uint32_t>(tally_[t].sums - runs.sums());
      tables_[t].first_sums.push_back(sum);
      for (const SweepRuns::List& list : runs.lists()) {
        const Adjacency& edges = list.edges;
        runs.for_each_run(edges, [&](EdgeId first, EdgeId end) {
          for (EdgeId e = first; e < end; ++e) {
            unsorted(term++) = {runs.nodes()[edges.sources[e]], sum & INT32_MAX, e == first,
                                edges.weights.empty() ? 1 : edges.weights[e]};
          }
          ++sum;
        });
      }
    }
    return true;
  }

  /// Reads the rows of the samples that were added. One thread reads while the executor adds.
  [[gnu::noinline]] void run() {
    tally_.close();
    const std::size_t chunks = lay_out();
    NodeId next = 0;
    Prefetcher reader(0, chunks, chunks_.size(), 1, [&](std::size_t number) {
      read(number, next, chunks_[number % chunks_.size()]);
    });
    const std::vector<std::size_t> ends = sort_terms(chunks);
    std::memset(zeros_, 0, sizes_.zeros);
    for (std::size_t number = 0, term = 0; number < chunks; term = ends[number++]) {
      reader.advance_to(number);
      take(chunks_[number % chunks_.size()], {sorted() + term, ends[number] - term});
    }
    hits_ += rows_wanted_ - tally_.rows_read();
    misses_ += tally_.rows_read();
  }

  // The rows of floats that run() has made. Thread-safe.

  const std::byte* zeros() const { return zeros_; }
  std::byte* sum_row(std::size_t table, std::size_t sum) const {
    return tables_[table].rows + (sum * sizes_.tables[table].float_row);
  }
  std::byte* kept_row(std::size_t table, NodeId node) const {
    return sum_row(table,
                   tally_[table].sums + tally_[table].kept.rank(node - sizes_.tables[table].first));
  }
  /// Where the sums of the sample that was added as number `index` start.
  std::size_t first_sum(std::size_t index, std::size_t table) const {
    return tables_[table].first_sums.at(index);
  }

  /// How to read those, when the table's own rows would be read as `rows`.
  StoredRows describe(std::size_t table, const StoredRows& rows) const {
    return tables_[table].centering.describe(rows);
  }

  /// A miss is a row that was read; every other use of it is a hit. Thread-safe.
  CacheCounters counters() const { return {hits_, misses_}; }

 private:
  struct Table {
    Centering centering;
    std::vector<std::uint32_t> first_sums{};  // For each sample.
    std::byte* rows = nullptr;                // Its sums, and then its kept rows.
    std::size_t first_chunk = 0;
  };

  struct Chunk {
    std::size_t table = 0;
    std::vector<NodeId> ids;
    std::vector<std::byte*> to;
    RowLease memory;
  };

  // The pool holds the sorted terms, a row of zeros, and each table's rows. Until they are sorted,
  // the terms grow down from its end.
  SweepTerm* sorted() const { return reinterpret_cast<SweepTerm*>(pool_); }
  SweepTerm& unsorted(std::size_t term) const {
    return *(reinterpret_cast<SweepTerm*>(pool_ + sizes_.pool) - 1 - term);
  }

  /// Places the tables' rows, and numbers their chunks. Returns the number of those.
  std::size_t lay_out() {
    std::size_t used = round_up(tally_.terms() * sizeof(SweepTerm), Arena::alignment);
    zeros_ = pool_ + used;
    used += sizes_.zeros;
    std::size_t chunks = 0;
    for (std::size_t t = 0; t < tables_.size(); ++t) {
      tables_[t].rows = pool_ + used;
      tables_[t].first_chunk = chunks;
      used += round_up((tally_[t].sums + tally_[t].kept.size()) * sizes_.tables[t].float_row,
                       Arena::alignment);
      chunks += ceil_div(tally_[t].read.size(), sizes_.tables[t].chunk_rows);
    }
    return chunks;
  }

  /// `next` is the row after the last chunk's.
  void read(std::size_t number, NodeId& next, Chunk& chunk) const {
    const auto after = std::ranges::upper_bound(tables_, number, {}, &Table::first_chunk);
    const auto t = static_cast<std::size_t>(after - tables_.begin()) - 1;
    const SweepSizes::Table& size = sizes_.tables[t];
    const std::size_t done = (number - tables_[t].first_chunk) * size.chunk_rows;
    const std::size_t count = std::min(size.chunk_rows, tally_[t].read.size() - done);
    if (done == 0) next = 0;
    std::byte* const memory = chunk.memory.staging(count * size.stored_row).data();
    chunk.table = t;
    chunk.ids.resize(count);
    chunk.to.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      chunk.ids[i] = tally_[t].read.first_from(next);
      chunk.to[i] = memory + (i * size.stored_row);
      next = chunk.ids[i] + 1;
    }
    tables_of(sizes_.source)[t].read(chunk.ids, chunk.to);
  }

  /// Copies a chunk's kept rows, and adds its terms. Those of one sum follow each other.
  void take(const Chunk& chunk, std::span<const SweepTerm> terms) const {
    const std::size_t t = chunk.table;
    const SweepSizes::Table& size = sizes_.tables[t];
    const std::size_t width = size.float_row / sizeof(float);
    const cpu::RowSums sums(executor_.micro, tables_of(sizes_.source)[t].dtype(), width,
                            tables_[t].centering.centers());
    const auto floats = [](std::byte* row) { return reinterpret_cast<float*>(row); };
    executor_.for_ranges(chunk.ids.size(), width / 4, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        if (tally_[t].kept.contains(chunk.ids[i]))
          sums.assign(chunk.to[i], 1, floats(kept_row(t, size.first + chunk.ids[i])));
      }
    });
    const auto start_of_sum = [&](std::size_t i) {
      while (i != 0 && i < terms.size() && terms[i].sum == terms[i - 1].sum) ++i;
      return i;
    };
    executor_.for_ranges(terms.size(), width / 4, [&](std::size_t first, std::size_t end) {
      constexpr std::size_t ahead = 3;
      end = start_of_sum(end);
      for (std::size_t i = start_of_sum(first); i < end; ++i) {
        if (i + ahead < end) {
          const SweepTerm& later = terms[i + ahead];
          prefetch_row(chunk.to[later.row], size.stored_row);
          prefetch_row(sum_row(t, later.sum), size.float_row);
        }
        const SweepTerm& term = terms[i];
        if (term.is_first != 0) {
          sums.assign(chunk.to[term.row], term.weight, floats(sum_row(t, term.sum)));
        } else {
          sums.add(chunk.to[term.row], term.weight, floats(sum_row(t, term.sum)));
        }
      }
    });
  }

  /// The chunk that reads a node's row, and the row's place in it.
  std::pair<std::size_t, NodeId> place_of(NodeId node) const {
    const TypedRows* const typed = sizes_.source.typed();
    const std::size_t t = typed != nullptr ? quick_type_of(typed->types(), node) : 0;
    const SweepSizes::Table& size = sizes_.tables[t];
    const NodeId rank = tally_[t].read.rank(node - size.first);
    const auto rows = static_cast<NodeId>(size.chunk_rows);
    return {tables_[t].first_chunk + (rank / rows), rank % rows};
  }

  /// By chunk, stably, which keeps each sum's terms in order. Their rows become places in their
  /// chunks. Returns where each chunk's terms end.
  std::vector<std::size_t> sort_terms(std::size_t chunks) const {
    std::vector<std::size_t> next(chunks);
    for (std::size_t i = 0; i < tally_.terms(); ++i) ++next[place_of(unsorted(i).row).first];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
    for (std::size_t i = 0; i < tally_.terms(); ++i) {
      SweepTerm term = unsorted(i);
      const auto [chunk, place] = place_of(term.row);
      term.row = place;
      sorted()[next[chunk]++] = term;
    }
    return next;
  }

  cpu::Executor& executor_;
  SweepSizes sizes_;
  Reservation held_;
  Arena arena_;
  std::byte* pool_;
  std::byte* zeros_ = nullptr;
  SweepTally tally_;
  std::vector<Table> tables_;
  std::array<Chunk, 2> chunks_;
  std::size_t rows_wanted_ = 0;  // Over the samples so far.
  std::atomic<std::size_t> hits_ = 0;
  std::atomic<std::size_t> misses_ = 0;
};

}  // namespace sagebrush::detail
