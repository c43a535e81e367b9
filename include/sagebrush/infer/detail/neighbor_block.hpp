#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/graph/detail/edge_cursor.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/infer/detail/row_scan.hpp"

namespace sagebrush::detail {

/// Reduces the neighbours' rows for a block of destinations, whose results it holds as floats.
///
/// Rows that are in memory are read where they lie. Otherwise the block reads each row that it
/// needs once, in the order of the nodes, and adds each window of them to its destinations. A
/// node's sources are ascending, so a cursor for each destination is enough to find its edges.
class NeighborBlock {
 public:
  static constexpr std::size_t bytes_per_destination = sizeof(NodeId) + (2 * sizeof(std::uint32_t));
  /// A source and a weight. For rows in memory, add RowLease::bytes_per_row.
  static constexpr std::size_t bytes_per_edge = sizeof(NodeId) + sizeof(float);

  struct Setup {
    const Graph& graph;
    const NodeRows& messages;
    Reduce reduce;
    const float* centers;  ///< Null, or a number to subtract from each element of every row.
    std::size_t most_nodes;
    std::size_t most_edges;  ///< A node that has more is a block of its own, and goes in pieces.
    std::size_t window;      ///< The rows to read at a time. 0: they are in memory.
  };

  NeighborBlock(Budget& budget, cpu::Executor& executor, const Setup& setup)
      : setup_(setup),
        executor_(executor),
        width_(setup.messages.rows.row_size()),
        held_(budget, "the sums of neighbours", bytes_for(setup)),
        results_(setup.most_nodes * width_),
        edge_sources_(setup.most_edges),
        edge_weights_(setup.graph.weights().empty() ? 0 : setup.most_edges),
        needed_(setup.window == 0 ? 0 : setup.messages.rows.size()),
        scan_(budget, setup.messages.rows, setup.window) {
    results_.prefer_huge_pages();
    nodes_.reserve(setup.most_nodes);
    starts_.reserve(setup.most_nodes + 1);
    cursors_.reserve(setup.most_nodes);
  }

  std::span<const NodeId> nodes() const { return nodes_; }
  const float* result(std::size_t destination) const { return &results_[destination * width_]; }

  /// Takes as many of the nodes within `hops` as fit, from `first` on, and reduces their
  /// neighbours. `poll` is called now and then, and may throw.
  SAGEBRUSH_OUT_OF_LINE void fill(const Reach& reach, std::size_t hops, std::size_t first,
                                  FunctionRef<void()> poll) {
    nodes_.clear();
    starts_.assign(1, 0);
    for (std::size_t node = first; nodes_.size() < setup_.most_nodes &&
                                   (node = reach.next_within(hops, node)) < reach.bound();
         ++node) {
      const EdgeRange edges = edges_.in_edges(static_cast<NodeId>(node));
      const bool fits = starts_.back() + edges.count <= setup_.most_edges;
      if (!fits && !nodes_.empty()) break;
      nodes_.push_back(static_cast<NodeId>(node));
      if (!fits) {
        reduce_hub(edges, poll);
        return;
      }
      list(edges);
    }
    reduce_listed(setup_.reduce, poll);
  }

 private:
  /// Up to Reduction::most_rows of one destination's edges.
  struct Run {
    std::size_t destination;
    std::uint32_t first;
    std::uint32_t end;
  };

  /// The rows that can be read now. In memory they are listed by edge, and otherwise by source.
  struct Window {
    std::span<const std::byte* const> rows;
    std::size_t first_source = 0;
  };

  static std::size_t bytes_for(const Setup& setup) {
    const AnySource& rows = setup.messages.rows;
    return (setup.most_nodes * (bytes_per_destination + (rows.row_size() * sizeof(float)))) +
           (setup.most_edges * bytes_per_edge) + (rows.row_size() * sizeof(double)) +
           (setup.window == 0 ? setup.most_edges * RowLease::bytes_per_row
                              : NodeSet::bytes_for(rows.size()));
  }

  void list(EdgeRange edges) {
    std::size_t at = starts_.back();
    const std::span<const float> weights = setup_.graph.weights();
    if (!weights.empty())
      std::copy_n(weights.data() + edges.first, edges.count, &edge_weights_[at]);
    edges_.for_each_source(
        edges, [&](NodeId source) { edge_sources_[at++] = setup_.messages.row_of(source); });
    starts_.push_back(static_cast<std::uint32_t>(at));
  }

  /// The pieces are added in double, since a float would drift over millions of terms.
  void reduce_hub(EdgeRange edges, FunctionRef<void()> poll) {
    const bool is_max = setup_.reduce == Reduce::max;
    const std::size_t piece = std::min<std::size_t>(setup_.most_edges, 1U << 16U);
    std::vector<double> total(width_, is_max ? -HUGE_VAL : 0);
    for (std::size_t done = 0; done < edges.count; done += piece) {
      starts_.assign(1, 0);
      list({edges.first + done, std::min<std::size_t>(piece, edges.count - done)});
      reduce_listed(is_max ? Reduce::max : Reduce::sum, poll);
      for (std::size_t i = 0; i < width_; ++i) {
        if (!is_max) {
          total[i] += results_[i];
        } else if (results_[i] > total[i] || std::isnan(results_[i])) {
          total[i] = results_[i];
        }
      }
    }
    const double divisor = setup_.reduce == Reduce::mean ? static_cast<double>(edges.count) : 1;
    for (std::size_t i = 0; i < width_; ++i) results_[i] = static_cast<float>(total[i] / divisor);
  }

  void reduce_listed(Reduce reduce, FunctionRef<void()> poll) {
    reduce_ = reduce;
    const std::span<NodeId> sources = edge_sources_.span().first(starts_.back());
    cursors_.assign(starts_.begin(), starts_.end() - 1);
    for (std::size_t v = 0; v < nodes_.size(); ++v) {
      if (starts_[v] == starts_[v + 1]) std::fill_n(&results_[v * width_], width_, 0.0F);
    }
    if (setup_.window == 0) {
      setup_.messages.rows.lend(sources, lease_);
      add({lease_.addresses()});
      return;
    }
    needed_.clear();
    for (const NodeId source : sources) needed_.insert(source);
    needed_.count_ranks();
    for (NodeId& source : sources) source = needed_.rank(source);
    NodeId next = 0;
    const auto take_source = [&] {
      const NodeId source = needed_.first_from(next);
      next = source + 1;
      return source;
    };
    std::size_t done = 0;
    scan_.run(needed_.size(), take_source, [&](std::span<const std::byte* const> rows) {
      poll();
      add({rows, done});
      done += rows.size();
    });
  }

  void add(const Window& window) {
    const std::size_t edges = std::min<std::size_t>(
        starts_.back(),
        setup_.window == 0 ? too_large : starts_.back() / (needed_.size() / window.rows.size()));
    executor_.for_ranges(nodes_.size(), 1 + (width_ * edges / nodes_.size() / 4),
                         [&](std::size_t first, std::size_t end) { add(window, first, end); });
  }

  const std::byte* row_of(const Window& window, std::size_t edge) const {
    return window.rows[setup_.window == 0 ? edge : edge_sources_[edge] - window.first_source];
  }

  /// Rows lie at random, so each is prefetched a few edges before its turn.
  void add(const Window& window, std::size_t first, std::size_t end) {
    constexpr std::size_t lookahead = 16;
    const std::size_t row_bytes = setup_.messages.rows.row_bytes();
    const std::size_t limit =
        setup_.window == 0 ? too_large : window.first_source + window.rows.size();
    const cpu::Microkernels& micro = executor_.micro.for_width(width_);
    const auto reducer = (reduce_ == Reduce::max ? micro.max : micro.sum)
                             .at(static_cast<std::size_t>(setup_.messages.rows.dtype()));
    std::array<Run, 2 * lookahead> queue{};
    std::size_t head = 0;
    std::size_t tail = 0;
    std::size_t waiting = 0;
    const auto take = [&] {
      const Run& run = queue[head++ % queue.size()];
      waiting -= run.end - run.first;
      fold(window, run, reducer);
    };
    for (std::size_t v = first; v < end; ++v) {
      std::uint32_t edge = cursors_[v];
      const auto has_more = [&] { return edge < starts_[v + 1] && edge_sources_[edge] < limit; };
      while (has_more()) {
        const std::uint32_t start = edge;
        for (; edge - start < cpu::Reduction::most_rows && has_more(); ++edge)
          prefetch_row(row_of(window, edge), row_bytes);
        while (waiting >= lookahead) take();
        queue[tail++ % queue.size()] = {v, start, edge};
        waiting += edge - start;
      }
      cursors_[v] = edge;
    }
    while (head != tail) take();
  }

  void fold(const Window& window, const Run& run, void (*reducer)(const cpu::Reduction&)) const {
    std::array<const std::byte*, cpu::Reduction::most_rows> rows;  // NOLINT(*-member-init)
    for (std::size_t edge = run.first; edge < run.end; ++edge)
      rows[edge - run.first] = row_of(window, edge);
    const std::size_t start = starts_[run.destination];
    const bool is_last = run.end == starts_[run.destination + 1];
    const auto degree = static_cast<float>(run.end - start);
    reducer({.rows = std::span(rows.data(), run.end - run.first),
             .weights = edge_weights_.span().empty() ? cpu::Reduction::ones.data()
                                                     : &edge_weights_[run.first],
             .length = width_,
             .out = &results_[run.destination * width_],
             .resume = run.first != start,
             .divisor = is_last && reduce_ == Reduce::mean ? degree : 1,
             .centers = setup_.centers});
  }

  Setup setup_;
  cpu::Executor& executor_;
  std::size_t width_;
  Reservation held_;
  PageArray<float> results_;
  PageArray<NodeId>
      edge_sources_;  // Rows of the messages, or while they are read, ranks in needed_.
  PageArray<float> edge_weights_;
  NodeSet needed_;
  RowScan scan_;
  RowLease lease_;
  std::vector<NodeId> nodes_;
  std::vector<std::uint32_t> starts_;   // Each destination's first edge, and then the end.
  std::vector<std::uint32_t> cursors_;  // Each destination's next edge.
  EdgeCursor edges_{setup_.graph};
  Reduce reduce_ = Reduce::sum;  // For the edges that are listed.
};

}  // namespace sagebrush::detail
