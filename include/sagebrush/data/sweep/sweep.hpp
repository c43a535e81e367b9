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

/// The edges of a first block, redirected to a sweep's sums.
struct SweptEdges {
  SweepRuns runs;
  std::vector<NodeId> sources;
  std::vector<float> weights;

  /// `block`, with these edges.
  Block in(const Block& block) const {
    if (runs.sums() == 0) return block;
    BlockDetails details = block.details();
    details.corrected_weights = weights;
    return {block.num_sources(), {block.edges().offsets, sources}, details};
  }

  std::size_t bytes() const { return runs.bytes() + capacity_bytes(sources, weights); }

  /// The most that bytes() can be for samples of this size, with room for the vectors to grow.
  static constexpr std::size_t bytes_for(std::size_t rows, std::size_t edges) {
    return 2 * (rows + (edges * (sizeof(NodeId) + sizeof(float))));
  }
};

/// Serves many batches from one pass over a file, for a model that sees its input's neighbours only
/// through their sum or mean.
///
/// Small rows are bound by reads per second, and a cache holds the rows of few batches. But the
/// first layer needs just two rows for each destination: its own, and a sum. That much fits for
/// dozens of batches, whose rows lie close enough together to be read in long stretches.
///
/// A batch keeps its shape. The first edge of each run leads to the run's sum, and the others to a
/// row of zeros, so the model's own aggregation gives the same bits as it would from the rows.
/// With input scaling, the sweep subtracts the centers, and leaves the scales to the model's
/// kernels.
class NeighborSweep {
 public:
  /// It takes all of `bytes` from the budget. `executor` is the model's, which must be idle during
  /// run(), and must scale its inputs by `scaling`.
  NeighborSweep(Budget& budget, AnySource source, std::size_t bytes, cpu::Executor& executor,
                const ChannelScaling& scaling = {})
      : source_(std::move(source)),
        executor_(executor),
        sizes_(bytes, source_.size(), element_count(source_.row_shape()), source_.dtype()),
        held_(budget, "the sweep's lists", sizes_.beside_pool),
        arena_(budget, "the swept rows", sizes_.pool),
        pool_(arena_.allocate(sizes_.pool)),
        tally_(sizes_),
        centering_(source_, scaling) {}

  /// Forgets the samples so far. Their rows must be out of use.
  void clear() {
    tally_.clear();
    first_sums_.clear();
    rows_wanted_ = 0;
  }

  /// False if there is no room for it.
  [[gnu::noinline]] bool add(const Sample& sample, SweepRuns& runs) {
    runs.find(sample, sizes_.float_row);
    auto sum = static_cast<std::uint32_t>(tally_.sums());
    std::size_t term = tally_.terms();
    if (!tally_.add(runs)) {
      if (tally_.samples() != 0) return false;
      fail<BudgetError>("Loader: a batch of ", sample.nodes().size(), " rows does not fit the ",
                        format_bytes(sizes_.pool), " of a sweep; raise the budget");
    }
    first_sums_.push_back(sum);
    rows_wanted_ += sample.nodes().size();
    const Adjacency& edges = runs.edges();
    runs.for_each_run([&](EdgeId first, EdgeId end) {
      for (EdgeId e = first; e < end; ++e) {
        unsorted(term++) = {runs.nodes()[edges.sources[e]], sum & INT32_MAX, e == first,
                            edges.weights.empty() ? 1 : edges.weights[e]};
      }
      ++sum;
    });
    return true;
  }

  /// Reads the rows of the samples that were added. One thread reads while the executor adds.
  [[gnu::noinline]] void run() {
    tally_.close();
    const std::size_t total = tally_.read().size();
    const std::size_t chunks = ceil_div(total, sizes_.chunk_rows);
    NodeId next = 0;
    Prefetcher reader(0, chunks, chunks_.size(), 1, [&](std::size_t number) {
      read(std::min(sizes_.chunk_rows, total - (number * sizes_.chunk_rows)), next,
           chunks_[number % chunks_.size()]);
    });
    const std::vector<std::size_t> ends = sort_terms(chunks);
    std::memset(row(0), 0, sizes_.float_row);

    const cpu::RowSums sums(executor_.micro, source_.dtype(), sizes_.float_row / sizeof(float),
                            centering_.centers());
    for (std::size_t number = 0, term = 0; number < chunks; term = ends[number++]) {
      reader.advance_to(number);
      take(sums, chunks_[number % chunks_.size()], {sorted() + term, ends[number] - term});
    }
    hits_ += rows_wanted_ - total;
    misses_ += total;
  }

  /// Rows of floats, and edges, for the sample that was added as number `index`. Thread-safe.
  [[gnu::noinline]] void lend(std::size_t index, const Sample& sample, RowLease& lease,
                              SweptEdges& out) const {
    out.runs.find(sample, sizes_.float_row);
    const SweepRuns& runs = out.runs;
    const std::span<const std::byte*> addresses = lease.start(sample.nodes().size());
    const auto point = [&](std::size_t source, const float* at) {
      addresses[source] = reinterpret_cast<const std::byte*>(at);
    };
    for (std::size_t i = 0; i < addresses.size(); ++i)
      point(i, runs.is_kept(i) ? kept_row(sample.nodes()[i]) : row(0));
    if (runs.sums() == 0) return;

    // The sums take the places of sources that were not kept.
    NodeId place = 0;
    const auto next_place = [&] {
      while (runs.is_kept(place)) ++place;
      return place++;
    };
    const NodeId zeros = next_place();
    out.sources.assign(runs.edges().sources.begin(), runs.edges().sources.end());
    out.weights.assign(runs.edges().weights.begin(), runs.edges().weights.end());
    std::size_t sum = first_sums_.at(index);
    runs.for_each_run([&](EdgeId first, EdgeId end) {
      std::fill_n(&out.sources[first], end - first, zeros);
      if (!out.weights.empty()) std::fill_n(&out.weights[first], end - first, 1.0F);
      out.sources[first] = next_place();
      point(out.sources[first], sum_row(sum++));
    });
  }

  /// How to read the rows that lend() gives, when the source's own would be read as `rows`.
  StoredRows describe(const StoredRows& rows) const { return centering_.describe(rows); }

  /// A miss is a row that was read; every other use of it is a hit. Thread-safe.
  CacheCounters counters() const { return {hits_, misses_}; }

 private:
  struct Chunk {
    std::vector<NodeId> ids;
    std::vector<std::byte*> to;
    RowLease memory;
  };

  // The pool holds the sorted terms, a row of zeros, the sums and the kept rows. Until they are
  // sorted, the terms grow down from its end.
  SweepTerm* sorted() const { return reinterpret_cast<SweepTerm*>(pool_); }
  SweepTerm& unsorted(std::size_t term) const {
    return *(reinterpret_cast<SweepTerm*>(pool_ + sizes_.pool) - 1 - term);
  }
  float* row(std::size_t index) const {
    const std::size_t start = round_up(tally_.terms() * sizeof(SweepTerm), Arena::alignment);
    return reinterpret_cast<float*>(pool_ + start + (index * sizes_.float_row));
  }
  float* sum_row(std::size_t sum) const { return row(1 + sum); }
  float* kept_row(NodeId node) const { return row(1 + tally_.sums() + tally_.kept().rank(node)); }

  void read(std::size_t count, NodeId& next, Chunk& chunk) const {
    std::byte* const memory = chunk.memory.staging(count * sizes_.stored_row).data();
    chunk.ids.resize(count);
    chunk.to.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      chunk.ids[i] = tally_.read().first_from(next);
      chunk.to[i] = memory + (i * sizes_.stored_row);
      next = chunk.ids[i] + 1;
    }
    source_.read(chunk.ids, chunk.to);
  }

  /// Copies a chunk's kept rows, and adds its terms. Those of one sum follow each other.
  void take(const cpu::RowSums& sums, const Chunk& chunk, std::span<const SweepTerm> terms) const {
    const std::size_t cost = sizes_.float_row / sizeof(float);
    executor_.for_ranges(chunk.ids.size(), cost / 4, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        if (tally_.kept().contains(chunk.ids[i]))
          sums.assign(chunk.to[i], 1, kept_row(chunk.ids[i]));
      }
    });
    const auto start_of_sum = [&](std::size_t i) {
      while (i != 0 && i < terms.size() && terms[i].sum == terms[i - 1].sum) ++i;
      return i;
    };
    executor_.for_ranges(terms.size(), cost / 4, [&](std::size_t first, std::size_t end) {
      constexpr std::size_t ahead = 3;
      end = start_of_sum(end);
      for (std::size_t i = start_of_sum(first); i < end; ++i) {
        if (i + ahead < end) {
          const SweepTerm& later = terms[i + ahead];
          prefetch_row(chunk.to[later.row], sizes_.stored_row);
          prefetch_row(reinterpret_cast<const std::byte*>(sum_row(later.sum)), sizes_.float_row);
        }
        const SweepTerm& term = terms[i];
        if (term.is_first != 0) {
          sums.assign(chunk.to[term.row], term.weight, sum_row(term.sum));
        } else {
          sums.add(chunk.to[term.row], term.weight, sum_row(term.sum));
        }
      }
    });
  }

  /// By chunk, stably, which keeps each sum's terms in order. Their rows become places in their
  /// chunks. Returns where each chunk's terms end.
  std::vector<std::size_t> sort_terms(std::size_t chunks) const {
    std::vector<std::size_t> next(chunks);
    for (std::size_t i = 0; i < tally_.terms(); ++i) {
      SweepTerm& term = unsorted(i);
      term.row = tally_.read().rank(term.row);
      ++next[term.row / sizes_.chunk_rows];
    }
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
    for (std::size_t i = 0; i < tally_.terms(); ++i) {
      SweepTerm& term = sorted()[next[unsorted(i).row / sizes_.chunk_rows]++] = unsorted(i);
      term.row = static_cast<NodeId>(term.row % sizes_.chunk_rows);
    }
    return next;
  }

  AnySource source_;
  cpu::Executor& executor_;
  SweepSizes sizes_;
  Reservation held_;
  Arena arena_;
  std::byte* pool_;
  SweepTally tally_;
  Centering centering_;
  std::vector<std::uint32_t> first_sums_;  // For each sample.
  std::array<Chunk, 2> chunks_;
  std::size_t rows_wanted_ = 0;  // Over the samples so far.
  std::atomic<std::size_t> hits_ = 0;
  std::atomic<std::size_t> misses_ = 0;
};

}  // namespace sagebrush::detail
