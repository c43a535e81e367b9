#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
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
/// A layer sees each node with one neighbour, whose row is the reduction of all its real ones.
class StreamPass {
 public:
  struct Setup {
    Budget& budget;
    cpu::Executor& executor;
    const Graph& graph;
    const Reach& reach;
    const Pass& pass;
    std::size_t working_bytes;
    ReadMethod reader;
    FunctionRef<void()> poll;
  };
  /// Takes a chunk, whose seeds are its nodes.
  using Visit = FunctionRef<void(const Batch&)>;

  explicit StreamPass(const Setup& setup) : s_(setup) {}

  /// Each node's row alone.
  SAGEBRUSH_OUT_OF_LINE void map(const NodeRows& given, Visit visit) const {
    const NodeRows input = opened(given, s_.pass.access);
    std::vector<NodeId> nodes;
    const std::vector<EdgeId> offsets(s_.pass.chunk + 1);
    std::size_t to_read = 0;
    std::size_t to_run = 0;
    const auto take = [&](std::size_t& from) {
      const std::size_t node = s_.reach.next_within(s_.pass.hops, from);
      from = node + 1;
      return static_cast<NodeId>(node);
    };
    scan(
        input, s_.reach.count(s_.pass.hops), [&] { return input.row_of(take(to_read)); },
        [&](std::span<const std::byte* const> rows) {
          nodes.resize(rows.size());
          for (NodeId& node : nodes) node = take(to_run);
          const Block block(nodes.size(), {std::span(offsets).first(nodes.size() + 1)},
                            {.nodes = nodes});
          visit({.seeds = nodes,
                 .nodes = nodes,
                 .blocks = {&block, 1},
                 .features = stored(input.rows, rows)});
        });
  }

  /// Each node's row, and the reduction of its neighbours'. `scaling` is for both.
  SAGEBRUSH_OUT_OF_LINE void reduce(const PassInput& given, Reduce how,
                                    const ChannelScaling& scaling, Visit visit) const {
    const NodeRows messages = opened(given.messages, s_.pass.access);
    const NodeRows own = given.own ? opened(*given.own, RowAccess::scanned) : messages;
    const Centering centering(messages.rows, scaling);
    NeighborBlock block(s_.budget, s_.executor, block_setup(messages, how, centering));
    Chunk chunk(s_.budget, s_.pass.chunk, own.rows.row_size());
    const std::size_t count = s_.reach.count(s_.pass.hops);
    for (std::size_t done = 0, first = 0; done < count; done += block.nodes().size()) {
      block.fill(s_.reach, s_.pass.hops, first, s_.poll);
      first = std::size_t{block.nodes().back()} + 1;
      std::size_t to_read = 0;
      std::size_t to_run = 0;
      scan(
          own, block.nodes().size(), [&] { return own.row_of(block.nodes()[to_read++]); },
          [&](std::span<const std::byte* const> rows) {
            fill(chunk, own.rows.dtype(), rows, centering, block, to_run);
            to_run += rows.size();
            const std::span<const NodeId> nodes = chunk.nodes;
            const Block edges(nodes.size(),
                              {std::span(chunk.offsets).first(rows.size() + 1), chunk.sources},
                              {.nodes = nodes});
            visit({.seeds = nodes.first(rows.size()),
                   .nodes = nodes,
                   .blocks = {&edges, 1},
                   .features = centering.describe(stored(own.rows, chunk.rows))});
          });
    }
  }

 private:
  /// The sources of a layer's block: the destinations, and then the reduction for each.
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

  void fill(Chunk& chunk, DType dtype, std::span<const std::byte* const> own,
            const Centering& centering, const NeighborBlock& block, std::size_t first) const {
    const std::size_t count = own.size();
    chunk.sources.resize(count);
    std::iota(chunk.sources.begin(), chunk.sources.end(), static_cast<NodeId>(count));
    chunk.nodes.resize(2 * count);
    chunk.rows.resize(2 * count);
    const bool is_ready = dtype == DType::float32 && centering.centers() == nullptr;
    for (std::size_t v = 0; v < count; ++v) {
      chunk.nodes[v] = chunk.nodes[count + v] = block.nodes()[first + v];
      chunk.rows[v] =
          is_ready ? own[v] : reinterpret_cast<const std::byte*>(&chunk.own[v * chunk.width]);
      chunk.rows[count + v] = reinterpret_cast<const std::byte*>(block.result(first + v));
    }
    if (is_ready) return;
    const auto convert =
        s_.executor.micro.for_width(chunk.width).sum.at(static_cast<std::size_t>(dtype));
    s_.executor.for_ranges(count, chunk.width, [&](std::size_t begin, std::size_t end) {
      for (std::size_t v = begin; v < end; ++v) {
        convert({.rows = own.subspan(v, 1),
                 .length = chunk.width,
                 .out = &chunk.own[v * chunk.width],
                 .centers = centering.centers()});
      }
    });
  }

  static StoredRows stored(const AnySource& source, std::span<const std::byte* const> rows) {
    return {rows.data(), source.dtype(), Layout::of(rows.size(), source.row_shape()),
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
    return load_rows(s_.budget, reader, s_.reach, s_.pass.hops + 1,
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
        s_.poll();
        visit(window.subspan(first, std::min(chunk, window.size() - first)));
      }
    });
  }

  NeighborBlock::Setup block_setup(const NodeRows& messages, Reduce how,
                                   const Centering& centering) const {
    NeighborBlock::Setup setup{s_.graph, messages, how, centering.centers(), 0, 0, 0};
    const std::size_t nodes = s_.reach.count(s_.pass.hops);
    if (s_.pass.access != RowAccess::scanned) {
      setup.most_nodes = std::min(nodes, s_.pass.chunk);
      setup.most_edges =
          s_.working_bytes / 8 / (NeighborBlock::bytes_per_edge + RowLease::bytes_per_row);
      return setup;
    }
    // Fewer blocks read the file fewer times, so they get most of the memory.
    const std::size_t bytes = s_.pass.spare + (s_.working_bytes / 4);
    const std::size_t per_row = RowScan::bytes_per_row(messages.rows);
    setup.window = std::max<std::size_t>(std::min(bytes / 8, MiB(128)) / per_row, 1);
    const std::size_t edges = s_.reach.edges_into(s_.graph, s_.pass.hops);
    const std::size_t per_node =
        NeighborBlock::bytes_per_destination + (messages.rows.row_size() * sizeof(float));
    const std::size_t left = bytes - (setup.window * per_row) - per_node;
    const double share = std::min(
        1.0, static_cast<double>(left) /
                 static_cast<double>((nodes * per_node) + (edges * NeighborBlock::bytes_per_edge)));
    const auto part = [&](std::size_t all) {
      return std::max<std::size_t>(static_cast<std::size_t>(share * static_cast<double>(all)), 1);
    };
    setup.most_nodes = part(nodes);
    setup.most_edges = std::min<std::size_t>(part(edges), INT32_MAX);
    return setup;
  }

  Setup s_;
};

}  // namespace sagebrush::detail
