#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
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
  struct Setup {
    Budget& budget;
    cpu::Executor& executor;
    const Graph& graph;
    NodeRun nodes;
    const Pass& pass;
    std::size_t working_bytes;
    ReadMethod reader;
    FunctionRef<void(double)> poll;  ///< Takes the share that is done, and may throw.
  };
  /// Takes a chunk, whose seeds are its nodes.
  using Visit = FunctionRef<void(const Batch&)>;

  explicit StreamPass(const Setup& setup) : s_(setup) {}

  /// Each node's row alone.
  SAGEBRUSH_OUT_OF_LINE void map(const NodeRows& given, Visit visit) const {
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
                 .features = stored(input.rows, rows, Layout::of(1, input.rows.row_shape()))});
        });
  }

  /// Each node's neighbours, combined by `rule`. `scaling` is for all of the rows.
  SAGEBRUSH_OUT_OF_LINE void reduce(const PassInput& given, const EdgeRule& rule,
                                    const ChannelScaling& scaling, Visit visit) const {
    if (s_.nodes.count() == 0) return;
    const NodeRows messages = opened(given.messages, s_.pass.access);
    const NodeRows own = given.own ? opened(*given.own, RowAccess::scanned) : messages;
    const Centering centering(messages.rows, scaling);
    const NeighborBlock::Setup setup = sized({s_.graph, messages, rule, centering.centers()});
    NeighborBlock block(s_.budget, s_.executor, setup);
    Chunk chunk(s_.budget, s_.pass.chunk, rule.gives_own_rows() ? own.rows.row_size() : 0);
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
        report_halves(static_cast<double>(count + at));
        fill(chunk, block, {at, nodes, rows}, own.rows.dtype(), centering);
        const StoredRows stored_rows = stored(messages.rows, chunk.rows, setup.result());
        visit_chunk(chunk, nodes, centering.describe(stored_rows), visit);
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

  /// The sources of a layer's block: the destinations' own rows if it gets them, and their results.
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
    s_.poll(nodes_done / static_cast<double>(s_.nodes.count()));
  }

  static void visit_chunk(const Chunk& chunk, std::size_t count, const StoredRows& rows,
                          Visit visit) {
    const std::span<const NodeId> nodes = chunk.nodes;
    const Block edges(nodes.size(), {std::span(chunk.offsets).first(count + 1), chunk.sources},
                      {.nodes = nodes});
    visit({.seeds = nodes.first(count), .nodes = nodes, .blocks = {&edges, 1}, .features = rows});
  }

  void fill(Chunk& chunk, const NeighborBlock& block, const Destinations& some, DType dtype,
            const Centering& centering) const {
    const std::span<const std::byte* const> own = some.own;
    chunk.sources.resize(some.count);
    std::iota(chunk.sources.begin(), chunk.sources.end(), static_cast<NodeId>(own.size()));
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
    const auto convert =
        s_.executor.micro.for_width(chunk.width).sum.at(static_cast<std::size_t>(dtype));
    s_.executor.for_ranges(own.size(), chunk.width, [&](std::size_t begin, std::size_t end) {
      for (std::size_t v = begin; v < end; ++v) {
        chunk.rows[v] = reinterpret_cast<const std::byte*>(&chunk.own[v * chunk.width]);
        convert({.rows = own.subspan(v, 1),
                 .length = chunk.width,
                 .out = &chunk.own[v * chunk.width],
                 .centers = centering.centers()});
      }
    });
  }

  static StoredRows stored(const AnySource& source, std::span<const std::byte* const> rows,
                           const Layout& row) {
    return {rows.data(), source.dtype(), row.with_rows(rows.size()),
            source.scales().empty() ? nullptr : source.scales().data()};
  }

  /// The same rows, in memory or behind a reader.
  NodeRows opened(const NodeRows& input, RowAccess access) const {
    const AnyFeatureStore* const file = input.rows.file();
    if (file == nullptr) return input;
    if (access == RowAccess::in_place) return {input.rows.charged_to(s_.budget), input.row_of};
    FileReaderOptions options{s_.reader, queue_depth_within(s_.working_bytes)};
    if (FileReader::bytes_for(options) > s_.working_bytes / 4)
      options.method = ReadMethod::automatic;
    NodeRows reader{FileReader(s_.budget, *file, options), input.row_of};
    if (access == RowAccess::scanned) return reader;
    return load_rows(s_.budget, reader, s_.nodes.reach(), s_.pass.hops + 1,
                     s_.working_bytes / 8 / RowLease::bytes_per_row);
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

  NeighborBlock::Setup sized(NeighborBlock::Setup setup) const {
    const std::size_t nodes = s_.nodes.count();
    if (s_.pass.access != RowAccess::scanned) {
      setup.most_nodes = std::min(nodes, s_.pass.chunk);
      setup.most_edges =
          s_.working_bytes / 8 / (BlockEdges::bytes_per_edge + RowLease::bytes_per_row);
      return setup;
    }
    // Fewer blocks read the file fewer times, so they get most of the memory.
    const std::size_t bytes = s_.pass.spare + (s_.working_bytes / 4);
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
};

}  // namespace sagebrush::detail
