#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/infer/detail/block_edges.hpp"
#include "sagebrush/infer/detail/hub_total.hpp"
#include "sagebrush/infer/detail/row_scan.hpp"
#include "sagebrush/infer/detail/running_softmax.hpp"

namespace sagebrush::detail {

/// Combines the neighbours' rows for a block of destinations, whose results it holds as floats.
///
/// Rows that are in memory are read where they lie. Otherwise the block reads each row that it
/// needs once, in the order of the nodes, and adds each window of them to its destinations. A
/// node's sources are ascending, so a cursor for each destination is enough to find its edges.
class NeighborBlock {
 public:
  static constexpr std::size_t bytes_per_destination = sizeof(NodeId) + (2 * sizeof(std::uint32_t));

  struct Setup {
    const Graph& graph;
    const NodeRows& messages;
    const EdgeRule& rule;
    const float* centers;  ///< Null, or a number to subtract from each element of every row.
    /// If any, each edge brings its own row of these, and `messages` is their file as it is stored.
    const AnyFeatureStore* edge_features = nullptr;
    std::size_t most_nodes = 0;
    /// A node that has more is a block of its own, and goes in pieces.
    std::size_t most_edges = 0;
    std::size_t window = 0;  ///< The rows to read at a time. 0: they are in memory.
    std::optional<RelationFilter> only{};

    Layout message() const { return Layout::of(1, messages.rows.row_shape()); }
    Layout result() const { return RunningSoftmax::result_of(rule.scores, message()); }
    /// The floats that a destination takes.
    std::size_t state_size() const {
      return rule.scores.heads == 0 ? message().row_size()
                                    : RunningSoftmax::state_size(rule.scores, message());
    }
  };

  /// Takes the share of the block that is done, now and then. It may throw.
  using Poll = FunctionRef<void(double)>;

  NeighborBlock(Budget& budget, cpu::Executor& executor, const Setup& setup)
      : setup_(setup),
        executor_(executor),
        width_(setup.state_size()),
        held_(budget, "the sums of neighbours", bytes_for(setup)),
        results_(setup.most_nodes * width_),
        edges_(setup.graph, setup.rule, setup.edge_features, setup.most_nodes, setup.most_edges,
               setup.only),
        needed_(setup.window == 0 ? 0 : setup.messages.rows.size()),
        scan_(budget, setup.messages.rows, setup.window) {
    results_.prefer_huge_pages();
    nodes_.reserve(setup.most_nodes);
    cursors_.reserve(setup.most_nodes);
    if (setup.rule.scores.heads != 0)
      softmax_.emplace(executor.micro, setup.rule.scores, setup.message(),
                       setup.messages.rows.dtype());
  }

  std::span<const NodeId> nodes() const { return nodes_; }
  const float* result(std::size_t destination) const { return state(destination); }

  /// Takes as many of the run's nodes as fit, from `first` on.
  SAGEBRUSH_OUT_OF_LINE void take(const NodeRun& run, std::size_t first) {
    nodes_.clear();
    edges_.clear();
    hub_.reset();
    hub_total_.reset();
    for (std::size_t next = first;
         nodes_.size() < setup_.most_nodes && (next = run.next(next)) < run.end(); ++next) {
      const auto node = static_cast<NodeId>(next);
      const EdgeRange edges = edges_.in_edges(node);
      const bool fits = edges_.has_room_for(edges);
      if (!fits && !nodes_.empty()) return;
      nodes_.push_back(node);
      if (!fits) {
        hub_ = edges;
        return;
      }
      edges_.add(node, edges);
    }
  }

  /// Whether each destination's own row must go to start() before combine().
  bool needs_own_rows() const { return softmax_.has_value(); }
  void start(std::size_t destination, const std::byte* own) const {
    if (softmax_) softmax_->start(state(destination), own);
  }

  SAGEBRUSH_OUT_OF_LINE void combine(Poll poll) {
    if (hub_) {
      combine_hub(*hub_, poll);
    } else {
      combine_listed(setup_.rule.reduce, poll);
    }
    if (!softmax_) return;
    executor_.for_ranges(nodes_.size(), width_, [&](std::size_t first, std::size_t end) {
      for (std::size_t v = first; v < end && softmax_; ++v) softmax_->finish(state(v));
    });
  }

 private:
  using Reducer = void (*)(const cpu::Reduction&);

  /// The most of a hub's edges to add up as floats.
  static constexpr std::size_t longest_piece = std::size_t{1} << 16U;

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
    return (setup.most_nodes * (bytes_per_destination + (setup.state_size() * sizeof(float)))) +
           (setup.most_edges * BlockEdges::bytes_per_edge) + (setup.state_size() * sizeof(double)) +
           (setup.window == 0 ? setup.most_edges * RowLease::bytes_per_row
                              : NodeSet::bytes_for(setup.messages.rows.size()));
  }

  float* state(std::size_t destination) const { return &results_[destination * width_]; }

  void combine_hub(EdgeRange edges, Poll poll) {
    const Reduce reduce = setup_.rule.reduce;
    const std::span<float> sums(state(0), softmax_ ? softmax_->sums_size() : width_);
    HubTotal& total = hub_total_.emplace(reduce, sums.size());
    // Pieces of sources follow one another in their file. Each piece of edge features may span all
    // of its own, so those are as few as can be.
    const std::size_t longest = setup_.edge_features != nullptr ? too_large : longest_piece;
    std::vector<float> before;
    std::size_t kept = 0;  // A filter may leave some out.
    for (std::size_t done = 0; done < edges.count;) {
      edges_.clear();
      const std::size_t piece = std::min({edges_.room(), longest, edges.count - done});
      edges_.add(nodes_.front(), {edges.first + done, piece}, done + piece == edges.count);
      done += piece;
      kept += edges_.size();
      if (edges_.size() == 0) continue;
      if (softmax_) {
        const std::span<const float> largest = softmax_->largest_scores(state(0));
        before.assign(largest.begin(), largest.end());
        std::ranges::fill(sums, 0.0F);
      }
      combine_listed(reduce == Reduce::max ? Reduce::max : Reduce::sum, [&](double) { poll(0); });
      if (softmax_) softmax_->catch_up(total.values(), before, state(0));
      total.add<float>(sums);
    }
    if (kept == 0) {
      std::ranges::fill(sums, 0.0F);
    } else {
      total.finish(setup_.only ? kept : edges.count, sums);
    }
  }

  void combine_listed(Reduce reduce, Poll poll) {
    reduce_ = reduce;
    const std::span<NodeId> sources = edges_.sources();
    const std::span<const std::uint32_t> starts = edges_.starts();
    cursors_.assign(starts.begin(), starts.end() - 1);
    for (std::size_t v = 0; v < nodes_.size() && !softmax_; ++v) {
      if (starts[v] == starts[v + 1]) std::fill_n(state(v), width_, 0.0F);
    }
    setup_.messages.row_of.renumber(sources);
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
      poll(static_cast<double>(done) / static_cast<double>(needed_.size()));
      add({rows, done});
      done += rows.size();
    });
  }

  void add(const Window& window) {
    const std::size_t edges =
        edges_.size() / (setup_.window == 0 ? 1 : needed_.size() / window.rows.size());
    executor_.for_ranges(nodes_.size(), 1 + (width_ * edges / nodes_.size() / 4),
                         [&](std::size_t first, std::size_t end) { add(window, first, end); });
  }

  const std::byte* row_of(const Window& window, std::size_t edge) const {
    return window.rows[setup_.window == 0 ? edge : edges_.sources()[edge] - window.first_source];
  }

  /// Rows lie at random, so each is prefetched a few edges before its turn.
  void add(const Window& window, std::size_t first, std::size_t end) {
    constexpr std::size_t lookahead = 16;
    const std::size_t row_bytes = setup_.messages.rows.row_bytes();
    const std::size_t limit =
        setup_.window == 0 ? too_large : window.first_source + window.rows.size();
    const cpu::Microkernels& micro = executor_.micro.for_width(width_);
    const Reducer reducer = (reduce_ == Reduce::max ? micro.max : micro.sum)
                                .at(static_cast<std::size_t>(setup_.messages.rows.dtype()));
    const std::span<const NodeId> sources = edges_.sources();
    const std::span<const std::uint32_t> starts = edges_.starts();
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
      const auto has_more = [&] { return edge < starts[v + 1] && sources[edge] < limit; };
      // A large block's results are not in the processor's cache either.
      if (setup_.window != 0 && has_more())
        prefetch_row(reinterpret_cast<const std::byte*>(state(v)), width_ * sizeof(float));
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

  void fold(const Window& window, const Run& run, Reducer reducer) {
    std::array<const std::byte*, cpu::Reduction::most_rows> addresses;  // NOLINT(*-member-init)
    for (std::size_t edge = run.first; edge < run.end; ++edge)
      addresses[edge - run.first] = row_of(window, edge);
    const std::span rows(addresses.data(), run.end - run.first);
    const float* const weights =
        edges_.has_weights() ? edges_.weights_from(run.first) : cpu::Reduction::ones.data();
    if (softmax_) {
      softmax_->add(state(run.destination), rows, weights);
      return;
    }
    const std::size_t start = edges_.starts()[run.destination];
    const bool is_last = run.end == edges_.starts()[run.destination + 1];
    const auto degree = static_cast<float>(run.end - start);
    reducer({.rows = rows,
             .weights = weights,
             .length = width_,
             .out = state(run.destination),
             .resume = run.first != start,
             .divisor = is_last && reduce_ == Reduce::mean ? degree : 1,
             .centers = setup_.centers});
    // A hub is alone in its block, so only one thread comes here for it.
    if (hub_total_ && reduce_ != Reduce::max &&
        run.first / longest_piece != run.end / longest_piece) {
      const std::span<float> sums(state(run.destination), width_);
      hub_total_->add<float>(sums);
      std::ranges::fill(sums, 0.0F);
    }
  }

  Setup setup_;
  cpu::Executor& executor_;
  std::size_t width_;  // Of a destination's state.
  Reservation held_;
  PageArray<float> results_;
  BlockEdges edges_;  // Its sources become rows of the messages, or ranks in `needed_`.
  NodeSet needed_;
  RowScan scan_;
  RowLease lease_;
  std::optional<RunningSoftmax> softmax_;
  std::vector<NodeId> nodes_;
  std::optional<EdgeRange> hub_;        // The edges of the only node, if they are not listed.
  std::optional<HubTotal> hub_total_;   // Of the hub's edges so far.
  std::vector<std::uint32_t> cursors_;  // Each destination's next edge.
  Reduce reduce_ = Reduce::sum;         // For the edges that are listed.
};

}  // namespace sagebrush::detail
