#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/cpu/row_sums.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/infer/detail/copied_rows.hpp"
#include "sagebrush/infer/detail/edge_totals.hpp"
#include "sagebrush/infer/detail/neighbor_block.hpp"
#include "sagebrush/infer/detail/pass_plan.hpp"
#include "sagebrush/store/detail/centering.hpp"

namespace sagebrush::detail {

/// The rows that a pass reads.
struct PassInput {
  NodeRows messages;
  std::optional<NodeRows> own{};  ///< If a node's own row is not the one that its neighbours get.
};

/// Feeds a layer with every node within some hops, in the order of their ids, a chunk at a time.
/// It needs no sampler and no cache, and makes no system call for a row.
///
/// It combines each node's neighbours itself. EdgeRule says how the layer then sees the result.
class StreamPass {
 public:
  /// For a rule that has edge features.
  struct EdgeInput {
    const std::optional<AnyFeatureStore>& features;
    const ChannelScaling& scaling;
    PassPlan::EdgeReading reading;
  };

  struct Setup {
    Budget& budget;
    cpu::Executor& executor;
    const Graph& graph;
    NodeRun nodes;
    const Pass& pass;
    std::size_t working_bytes;
    ReadMethod reader;
    FunctionRef<void(double)> poll;  ///< Takes the share that is done, and may throw.
    /// Null unless the pass reads the features as CopiedRows. It may be empty.
    const Transform* transform;
    RandomKey transform_key;
  };
  /// Takes a chunk, whose seeds are its nodes.
  using Visit = FunctionRef<void(const Batch&, const SideRows&)>;

  explicit StreamPass(const Setup& setup) : s_(setup) {}

  /// Each node's row alone.
  SAGEBRUSH_OUT_OF_LINE void map(const NodeRows& given, Visit visit) {
    if (s_.nodes.count() == 0) return;
    const NodeRows input = opened(given, s_.pass.access);
    const FileOrder order(s_.budget, s_.pass.in_file_order ? given.rows.file() : nullptr);
    std::vector<NodeId> nodes;
    const std::vector<EdgeId> offsets(s_.pass.chunk + 1);
    std::size_t done = 0;
    std::size_t to_read = 0;
    std::size_t to_run = 0;
    const auto take = [&](std::size_t& from) {
      if (!s_.pass.in_file_order) from = s_.nodes.next(from);
      while (!s_.nodes.contains(order[from])) ++from;
      return order[from++];
    };
    scan(
        input, s_.nodes.count(), [&] { return input.row_of(take(to_read)); },
        [&](std::span<const std::byte* const> rows) {
          report(static_cast<double>(std::exchange(done, done + rows.size())));
          nodes.resize(rows.size());
          for (NodeId& node : nodes) node = take(to_run);
          const Block block(nodes.size(), {std::span(offsets).first(nodes.size() + 1)},
                            {.nodes = nodes});
          visit({.seeds = nodes,
                 .nodes = nodes,
                 .blocks = {&block, 1},
                 .features = stored(input.rows, rows, Layout::of(1, input.rows.row_shape()))},
                {});
        });
  }

  /// Each node's neighbours, combined by `rule`. `scaling` is for all of the rows.
  SAGEBRUSH_OUT_OF_LINE void reduce(const PassInput& given, const EdgeRule& rule,
                                    const ChannelScaling& scaling, const EdgeInput& edges,
                                    Visit visit) {
    if (s_.nodes.count() == 0) return;
    const NodeRows messages = opened(given.messages, s_.pass.access);
    const NodeRows own = given.own ? opened(*given.own, RowAccess::scanned) : messages;
    const Centering centering(messages.rows, is_standardized_ ? ChannelScaling() : scaling);
    // Fewer blocks read the file fewer times, so they get most of the memory.
    const NeighborBlock::Setup setup =
        sized({s_.graph, messages, rule, centering.centers()}, s_.pass.access,
              s_.pass.spare + (s_.working_bytes / 4));
    NeighborBlock block(s_.budget, s_.executor, setup);
    Chunk chunk(s_.budget, s_.pass.chunk, rule.gives_own_rows() ? own.rows.row_size() : 0);
    std::optional<OpenEdges> totals;
    if (rule.has_edge_features && edges.features)
      totals.emplace(*this, *edges.features, edges, rule);
    for (std::size_t done = 0, first = 0; done < s_.nodes.count(); done += block.nodes().size()) {
      block.take(s_.nodes, first);
      first = std::size_t{block.nodes().back()} + 1;
      const std::size_t count = block.nodes().size();
      // Combining and the layer each count as half of a node's work.
      const auto report_halves = [&](double halves) {
        report(static_cast<double>(done) + (halves / 2));
      };
      if (block.needs_own_rows()) {
        scan_own(own, block, [&](std::size_t at, std::span<const std::byte* const> rows) {
          for (const std::byte* row : rows) block.start(at++, row);
        });
      }
      block.combine([&](double share) { report_halves(share * static_cast<double>(count)); });
      const auto run = [&](std::size_t at, std::size_t nodes,
                           std::span<const std::byte* const> rows) {
        const auto poll = [&](double /*share*/) { report_halves(static_cast<double>(count + at)); };
        poll(0);
        fill(chunk, block, {at, nodes, rows}, own.rows.dtype(), centering);
        const auto described = [&](std::span<const std::byte* const> some, const Layout& row) {
          return centering.describe(stored(messages.rows, some, row));
        };
        const std::size_t apart = rule.lists_own_rows() ? 0 : rows.size();
        SideRows side{
            described(std::span(chunk.rows).first(apart), Layout::of(1, own.rows.row_shape()))};
        if (totals) totals->totals.fill(block.nodes().subspan(at, nodes), poll, side);
        visit_chunk(chunk, nodes, described(std::span(chunk.rows).subspan(apart), setup.result()),
                    side, visit);
      };
      if (rule.gives_own_rows()) {
        scan_own(own, block, [&](std::size_t at, auto rows) { run(at, rows.size(), rows); });
        continue;
      }
      for (std::size_t at = 0; at < count; at += s_.pass.chunk)
        run(at, std::min(s_.pass.chunk, count - at), {});
    }
  }

 private:
  /// The node of each row of a store that import has reordered. With no store, row i is node i's.
  class FileOrder {
   public:
    FileOrder(Budget& budget, const AnyFeatureStore* store)
        : held_(budget, "the lists of nodes",
                store == nullptr ? 0 : store->size() * sizeof(NodeId)),
          nodes_(held_.bytes() / sizeof(NodeId)) {
      for (NodeId node = 0; node < nodes_.span().size(); ++node)
        nodes_[store->position(node)] = node;
    }

    NodeId operator[](std::size_t row) const {
      return nodes_.span().empty() ? static_cast<NodeId>(row) : nodes_[row];
    }

   private:
    Reservation held_;
    PageArray<NodeId> nodes_;
  };

  /// EdgeTotals, and what they refer to.
  struct OpenEdges {
    OpenEdges(const StreamPass& pass, const AnyFeatureStore& store, const EdgeInput& input,
              const EdgeRule& rule)
        : rows{pass.from_file(
              store.decoded({.scales = {store.scales().begin(), store.scales().end()}}),
              input.reading.access == RowAccess::in_place)},
          centering(rows.rows, input.scaling),
          totals(pass.s_.budget, pass.s_.executor,
                 pass.sized({pass.s_.graph, rows, rule, centering.centers(), &store},
                            input.reading.access, block_bytes(pass, store, input)),
                 centering, pass.s_.nodes, pass.s_.pass.chunk) {}

    /// What a scan leaves beside its reader and its set of edges.
    static std::size_t block_bytes(const StreamPass& pass, const AnyFeatureStore& store,
                                   const EdgeInput& input) {
      const std::size_t others = (pass.s_.working_bytes / 4) + NodeSet::bytes_for(store.size());
      return input.reading.bytes - std::min(input.reading.bytes, others);
    }

    NodeRows rows;
    Centering centering;
    EdgeTotals totals;
  };

  /// The destinations' own rows, if the layer gets them, and then their results.
  struct Chunk {
    Chunk(Budget& budget, std::size_t most, std::size_t row_size)
        : width(row_size),
          held(budget, "the rows being read", most * ((width * sizeof(float)) + 64)),
          own(most * width),
          offsets(most + 1) {
      std::iota(offsets.begin(), offsets.end(), EdgeId{0});
    }

    std::size_t width;
    Reservation held;
    PageArray<float> own;
    std::vector<EdgeId> offsets;
    std::vector<NodeId> sources;
    std::vector<NodeId> nodes;
    std::vector<const std::byte*> rows;
  };

  /// Some of a block's destinations. `own` is empty, or has a row for each.
  struct Destinations {
    std::size_t first;
    std::size_t count;
    std::span<const std::byte* const> own;
  };

  void report(double nodes_done) const {
    s_.poll(loading_share_ +
            ((1 - loading_share_) * nodes_done / static_cast<double>(s_.nodes.count())));
  }

  /// `rows` are the chunk's last, and end with the `count` results.
  static void visit_chunk(Chunk& chunk, std::size_t count, const StoredRows& rows,
                          const SideRows& side, Visit visit) {
    const std::span<const NodeId> nodes = std::span(chunk.nodes).last(rows.layout.rows);
    chunk.sources.resize(count);
    std::iota(chunk.sources.begin(), chunk.sources.end(),
              static_cast<NodeId>(nodes.size() - count));
    const Block edges(nodes.size(), {std::span(chunk.offsets).first(count + 1), chunk.sources},
                      {.nodes = nodes});
    visit({.seeds = nodes.first(count), .nodes = nodes, .blocks = {&edges, 1}, .features = rows},
          side);
  }

  void fill(Chunk& chunk, const NeighborBlock& block, const Destinations& some, DType dtype,
            const Centering& centering) const {
    const std::span<const std::byte* const> own = some.own;
    chunk.nodes.resize(own.size() + some.count);
    chunk.rows.resize(own.size() + some.count);
    for (std::size_t v = 0; v < some.count; ++v) {
      chunk.nodes[v] = chunk.nodes[own.size() + v] = block.nodes()[some.first + v];
      chunk.rows[own.size() + v] = reinterpret_cast<const std::byte*>(block.result(some.first + v));
    }
    if (dtype == DType::float32 && centering.centers() == nullptr) {
      std::ranges::copy(own, chunk.rows.begin());
      return;
    }
    const cpu::RowSums sums(s_.executor.micro, dtype, chunk.width, centering.centers());
    s_.executor.for_ranges(own.size(), chunk.width, [&](std::size_t begin, std::size_t end) {
      for (std::size_t v = begin; v < end; ++v) {
        chunk.rows[v] = reinterpret_cast<const std::byte*>(&chunk.own[v * chunk.width]);
        sums.assign(own[v], 1, &chunk.own[v * chunk.width]);
      }
    });
  }

  StoredRows stored(const AnySource& source, std::span<const std::byte* const> rows,
                    const Layout& row) const {
    StoredRows all = stored_rows(source, rows, row);
    all.standardized = is_standardized_;
    return all;
  }

  /// The same rows, in memory or behind a reader.
  NodeRows opened(const NodeRows& input, RowAccess access) {
    const bool is_in_place = access == RowAccess::in_place;
    NodeRows rows{from_file(input.rows, is_in_place || s_.pass.copies_from_map), input.row_of};
    if (s_.transform != nullptr) {
      const CopiedRows copies(s_.budget, rows.rows, *s_.transform, s_.transform_key,
                              s_.working_bytes / 4);
      is_standardized_ = copies.standardizes(static_cast<NodeId>(s_.nodes.next(0)));
      rows.rows = copies;
    }
    if (access != RowAccess::loaded) return rows;
    loading_share_ = 0.25;
    return load_rows(s_.budget, rows, s_.nodes.reach(), s_.pass.hops + 1,
                     s_.working_bytes / 8 / RowLease::bytes_per_row,
                     [&](double done) { s_.poll(loading_share_ * done); });
  }

  /// The same source with its map charged to the budget, or else read past its map.
  AnySource from_file(const AnySource& source, bool maps) const {
    if (maps) return source.charged_to(s_.budget);
    const AnyFeatureStore* const file = source.file();
    if (file == nullptr) return source;
    FileReaderOptions options{s_.reader, queue_depth_within(s_.working_bytes)};
    if (FileReader::bytes_for(options) > s_.working_bytes / 4)
      options.method = ReadMethod::automatic;
    return FileReader(s_.budget, *file, options);
  }

  /// Visits the rows in chunks. A window of the file holds several, to keep the disk busy.
  void scan(const NodeRows& input, std::size_t count, FunctionRef<NodeId()> next,
            FunctionRef<void(std::span<const std::byte* const>)> visit) const {
    const std::size_t chunk = s_.pass.chunk;
    const std::size_t most = s_.working_bytes / 4 / RowScan::bytes_per_row(input.rows);
    RowScan rows(s_.budget, input.rows,
                 std::min(count, std::max(most / chunk * chunk, std::min(most, chunk))));
    rows.run(count, next, [&](std::span<const std::byte* const> window) {
      for (std::size_t first = 0; first < window.size(); first += chunk) {
        visit(window.subspan(first, std::min(chunk, window.size() - first)));
      }
    });
  }

  /// Visits the own rows of a block's nodes, with the place of each chunk's first.
  void scan_own(const NodeRows& own, const NeighborBlock& block,
                FunctionRef<void(std::size_t, std::span<const std::byte* const>)> visit) const {
    std::size_t to_read = 0;
    std::size_t to_visit = 0;
    scan(
        own, block.nodes().size(), [&] { return own.row_of(block.nodes()[to_read++]); },
        [&](std::span<const std::byte* const> rows) {
          visit(std::exchange(to_visit, to_visit + rows.size()), rows);
        });
  }

  /// `bytes` are for a block whose rows are scanned.
  NeighborBlock::Setup sized(NeighborBlock::Setup setup, RowAccess access,
                             std::size_t bytes) const {
    const std::size_t nodes = s_.nodes.count();
    if (access != RowAccess::scanned) {
      setup.most_nodes = std::min(nodes, s_.pass.chunk);
      setup.most_edges =
          s_.working_bytes / 8 / (BlockEdges::bytes_per_edge + RowLease::bytes_per_row);
      return setup;
    }
    const std::size_t per_row = RowScan::bytes_per_row(setup.messages.rows);
    setup.window = std::max<std::size_t>(std::min(bytes / 8, MiB(128)) / per_row, 1);
    const std::size_t edges = s_.nodes.edges_into(s_.graph) + (setup.rule.has_loops ? nodes : 0);
    const std::size_t per_node =
        NeighborBlock::bytes_per_destination + (setup.state_size() * sizeof(float));
    const std::size_t left = bytes - (setup.window * per_row) - per_node;
    const double share = std::min(
        1.0, static_cast<double>(left) /
                 static_cast<double>((nodes * per_node) + (edges * BlockEdges::bytes_per_edge)));
    const auto part = [&](std::size_t all) {
      return std::max<std::size_t>(static_cast<std::size_t>(share * static_cast<double>(all)), 1);
    };
    setup.most_nodes = part(nodes);
    setup.most_edges = std::clamp<std::size_t>(part(edges), 2, INT32_MAX);
    return setup;
  }

  Setup s_;
  double loading_share_ = 0;      // Of the pass's work, if it first loads its rows.
  bool is_standardized_ = false;  // By the transform, in place of the model.
};

}  // namespace sagebrush::detail
