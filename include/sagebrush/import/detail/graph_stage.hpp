#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/detail/bucket_sort.hpp"
#include "sagebrush/import/detail/graph_output.hpp"
#include "sagebrush/import/edges/edge_sink.hpp"
#include "sagebrush/import/edges/edge_spool.hpp"

namespace sagebrush::detail {

/// Keeps edges until the nodes have their numbers, and then builds the graph.
class GraphStage {
 public:
  explicit GraphStage(Intake& intake)
      : intake_(intake),
        counts_(intake.job.summary.edge_counts),
        mirrors_(intake.is_undirected),
        merges_((mirrors_ && !has_edge_values(intake.sources)) || intake.sources.merge_duplicates),
        spool_(std::min(intake.room() / 4, address_limit() / 8), intake.job.scratch),
        weights_(scratch_file(intake.job.scratch)) {}

  void add(std::span<const NodeId> ends, std::span<const float> weights) {
    spool_.add(ends);
    weights_.write(edges_ * sizeof(float), std::as_bytes(weights));
    edges_ = spool_.size();
    weighted_ =
        weighted_ || std::any_of(weights.begin(), weights.end(), [](float w) { return w != 1; });
  }

  /// Moves the edges out of memory, unless `bytes` fit beside them.
  void make_room(std::size_t bytes) {
    if (saturating_add(bytes, intake_.nodes.bytes() + (edges_ * sizeof(Key))) > intake_.room())
      spool_.spill();
  }

  /// Writes the graph and its weights. With `has_features`, it also says where each edge was
  /// listed.
  void write(const std::filesystem::path& draft, bool has_features) {
    const auto progress = intake_.job.stage("graph");
    write_file(draft, [&](WriteAt to) {
      const bool has_rows = weighted_ || has_features;
      if (!has_rows && fits_in_memory()) return write_from_memory(to, progress);
      spool_.spill();
      return has_rows ? write_with_rows(to, draft, progress) : write_merged(to, progress);
    });
  }

  /// Whether edges that carry no data are better written at once than kept: they come in the
  /// graph's order, or would not fit in memory anyway.
  bool prefers_at_once(const BareEdges& bare) const {
    return !intake_.nodes.is_open() &&
           (stay_sorted(bare) || (mirrors_ ? 2 : 1) * bare.count > spool_.memory().size());
  }

  /// In place of add() and write(). `read` passes all the edges to its visitor.
  void write_at_once(const std::filesystem::path& draft, const BareEdges& bare,
                     FunctionRef<void(EdgeVisitor)> read) {
    spool_.spill();
    write_file(draft, [&](WriteAt to) {
      return stay_sorted(bare) ? copy_sorted(to, read) : sort_as_read(to, bare.count, read);
    });
  }

  /// After write() with features: for each listed edge, and then for each one's added reverse,
  /// whether the graph has it.
  std::vector<bool> kept_rows() const {
    const std::vector<bool>& dropped = intake_.dropped_edges;
    std::vector<bool> kept((mirrors_ ? 2 : 1) * counts_.listed);
    for (std::size_t i = 0, row = 0; i < kept.size(); ++i) {
      const std::size_t edge = i % counts_.listed;
      if (edge >= dropped.size() || !dropped[edge]) kept[i] = kept_[row++];
    }
    return kept;
  }

 private:
  using Key = EdgeSpool::Key;

  void write_file(const std::filesystem::path& draft,
                  FunctionRef<GraphHeader(WriteAt)> write_arrays) {
    AtomicFile file(draft / graph_name);
    const auto to_file = [&](std::size_t at, auto bytes) { file.write_behind(at, bytes); };
    // A compressed graph's layout depends on how many edges are left.
    const GraphHeader header =
        intake_.job.options.compress_graph
            ? write_recoded(scratch_graph(intake_.job.scratch, never_map, write_arrays),
                            {.compress = true}, to_file, no_progress)
            : write_arrays(to_file);
    file.commit(header.bytes());
    counts_.merged = edges_ + counts_.mirrored - header.edges;
    report();
  }

  bool stay_sorted(const BareEdges& bare) const {
    return bare.are_sorted && !mirrors_ && !intake_.sources.reverse && !intake_.nodes.are_moved();
  }

  /// Passes each batch of edges on by their nodes' numbers, and counts them.
  void read_numbered(FunctionRef<void(EdgeVisitor)> read,
                     FunctionRef<void(std::span<const NodeId>)> visit) {
    std::vector<NodeId> ends;
    read([&](std::span<const NodeId> codes, std::span<const float>) {
      ends.assign(codes.begin(), codes.end());
      intake_.nodes.to_nodes(ends);
      edges_ += ends.size() / 2;
      if (!ends.empty()) visit(ends);
    });
  }

  GraphHeader copy_sorted(WriteAt to, FunctionRef<void(EdgeVisitor)> read) {
    GraphOutput out = output(to, no_progress);
    std::vector<Key> keys;
    read_numbered(read, [&](std::span<const NodeId> ends) {
      keys.resize(ends.size() / 2);
      std::memcpy(keys.data(), ends.data(), ends.size_bytes());
      out.add(keys);
    });
    return out.finish();
  }

  EdgeSorter sorter_for(std::size_t edges) const {
    return {edges, buffer_share(intake_.room() - intake_.nodes.bytes()), intake_.job.scratch};
  }

  GraphHeader sort_as_read(WriteAt to, std::size_t listed, FunctionRef<void(EdgeVisitor)> read) {
    EdgeSorter sorter = sorter_for((mirrors_ ? 2 : 1) * listed);
    std::size_t mirrored = 0;
    read_numbered(read, [&](std::span<const NodeId> ends) {
      for (std::size_t i = 0; i < ends.size(); i += 2) {
        sorter.add(ends[i], ends[i + 1]);
        if (!mirrors_ || ends[i] == ends[i + 1]) continue;
        sorter.add(ends[i + 1], ends[i]);
        ++mirrored;
      }
    });
    counts_.mirrored = mirrored;
    return drain(sorter, to, intake_.job.stage("graph"));
  }

  GraphHeader drain(EdgeSorter& sorter, WriteAt to, Progress progress) {
    GraphOutput out = output(to, progress);
    std::vector<Key> keys;
    sorter.drain([&](NodeId from, NodeId into) {
      keys.push_back((Key{into} << 32U) | from);
      if (keys.size() < EdgeSink::batch) return;
      out.add(keys);
      keys.clear();
    });
    out.add(keys);
    return out.finish();
  }

  /// Calls `visit(source, destination, row)`. An added reverse has its edge's row, plus `edges_`.
  template <class Visit>
  void replay(Visit visit, Progress progress) {
    constexpr std::size_t chunk = 1U << 14U;
    std::vector<NodeId> ends;
    counts_.mirrored = 0;
    for (std::size_t first = 0; first < edges_; first += chunk) {
      ends.resize(2 * std::min(chunk, edges_ - first));
      spool_.read(first, ends);
      intake_.nodes.to_nodes(ends);
      for (std::size_t i = 0; i < ends.size(); i += 2) {
        visit(ends[i], ends[i + 1], first + (i / 2));
        if (!mirrors_ || ends[i] == ends[i + 1]) continue;
        visit(ends[i + 1], ends[i], edges_ + first + (i / 2));
        ++counts_.mirrored;
      }
      progress(first, 2 * edges_);
    }
  }

  GraphOutput output(WriteAt to, Progress progress) {
    return {to, intake_.nodes.size(), merges_, edges_ + counts_.mirrored, kinds_, progress};
  }

  std::size_t most_edges() const { return mirrors_ ? 2 * edges_ : edges_; }

  bool fits_in_memory() const {
    return most_edges() <= spool_.memory().size() &&
           (2 * most_edges() * sizeof(Key)) + intake_.nodes.bytes() <= intake_.room();
  }

  GraphHeader write_from_memory(WriteAt to, Progress progress) {
    const std::span<Key> keys = spool_.memory();
    if (!intake_.nodes.is_counted() || intake_.nodes.are_moved()) renumber(keys.first(edges_));
    std::size_t count = edges_;
    for (std::size_t i = 0; mirrors_ && i < edges_; ++i) {
      if (const Key reverse = std::rotl(keys[i], 32); reverse != keys[i]) keys[count++] = reverse;
    }
    counts_.mirrored = count - edges_;
    GraphOutput out = output(to, progress);
    BucketSort::drain(keys.first(count), [&](std::span<Key> sorted) { out.add(sorted); });
    return out.finish();
  }

  void renumber(std::span<Key> keys) const {
    constexpr std::size_t chunk = 1U << 12U;
    ThreadPool pool(RadixSort::threads_for(keys.size()));
    pool.run(ceil_div(keys.size(), chunk), [&](std::size_t task, std::size_t) {
      const auto part = keys.subspan(task * chunk, std::min(chunk, keys.size() - (task * chunk)));
      std::array<NodeId, 2 * chunk> ends{};
      std::memcpy(ends.data(), part.data(), part.size_bytes());
      intake_.nodes.to_nodes(std::span(ends).first(2 * part.size()));
      std::memcpy(part.data(), ends.data(), part.size_bytes());
    });
  }

  GraphHeader write_merged(WriteAt to, Progress progress) {
    EdgeSorter sorter = sorter_for(most_edges());
    replay([&](NodeId from, NodeId into, std::size_t) { sorter.add(from, into); }, progress);
    return drain(sorter, to, progress);
  }

  /// A dataset holds its weights in memory, so this sorts there too: by counting, and then each
  /// node's list. Of merged edges, the first that was listed stays.
  GraphHeader write_with_rows(WriteAt to, const std::filesystem::path& draft, Progress progress) {
    const std::filesystem::path& path = intake_.sources.edges.path;
    if (most_edges() >= no_node)
      fail(path, ": weights and features are for fewer than ", no_node,
           " edges; say --drop-weights");
    const std::size_t nodes = intake_.nodes.size();
    intake_.need((12 * most_edges()) + (4 * edges_) + (4 * nodes) + MiB(1), path,
                 weighted_ ? "without --drop-weights, the edges and their data"
                           : "the edges and their data");
    std::vector<NodeId> rows;
    rows.reserve(most_edges());
    std::vector<float> weights(weighted_ ? edges_ : 0);
    weights_.read(0, std::as_writable_bytes(std::span(weights)));
    std::vector<NodeId> ends;
    resize_on_huge_pages(ends, nodes + 1);
    replay([&](NodeId, NodeId into, std::size_t) { ++ends[into + 1]; }, no_progress);
    GraphOutput out = output(to, progress);
    {
      std::partial_sum(ends.begin(), ends.end(), ends.begin());
      std::vector<std::uint64_t> keys;
      resize_on_huge_pages(keys, ends.back());
      replay([&](std::uint64_t from, NodeId into,
                 std::size_t row) { keys[ends[into]++] = (from << 32U) | row; },
             progress);
      for (NodeId node = 0, start = 0; node < nodes; start = ends[node++]) {
        const auto list = std::span(keys).subspan(start, ends[node] - start);
        std::sort(list.begin(), list.end());
        for (const std::uint64_t key : list) {
          const auto row = static_cast<NodeId>(key);
          if (out.add(static_cast<NodeId>(key >> 32U), node)) {
            rows.push_back(row);
          } else if (weighted_ && weights[row % edges_] != weights[rows.back() % edges_]) {
            ++unequal_;
          }
        }
      }
    }
    ends = std::vector<NodeId>();
    save_rows(draft, rows, std::move(weights));
    return out.finish();
  }

  /// The rows that stay are numbered anew, in their order, so that each edge has one of its own.
  void save_rows(const std::filesystem::path& draft, std::vector<NodeId>& rows,
                 std::vector<float> weights) {
    kept_.assign(most_edges(), rows.size() == most_edges());
    if (mirrors_ || rows.size() != edges_) {
      for (const NodeId row : rows) kept_[row] = true;
      std::vector<NodeId> places(kept_.size());
      std::vector<float> in_order(weighted_ ? rows.size() : 0);
      for (NodeId row = 0, place = 0; row < kept_.size(); ++row) {
        if (kept_[row] && weighted_) in_order[place] = weights[row % edges_];
        if (kept_[row]) places[row] = place++;
      }
      weights = std::move(in_order);
      for (NodeId& row : rows) row = places[row];
    }
    save_npy(draft / edge_rows_name, rows);
    if (weighted_) save_npy(draft / edge_weights_name, weights);
  }

  void report() const {
    const auto note = [&](std::size_t count, const char* what) {
      if (count != 0) intake_.job.note(intake_.sources.edges.path, ": ", what, ": ", count);
    };
    note(counts_.dropped_loops, "self-loops that were dropped");
    note(kinds_.loops, "self-loops that were kept (see --drop-self-loops)");
    note(counts_.mirrored, "reverse edges that were added");
    note(counts_.merged, "duplicate edges that were merged");
    note(unequal_, "merged edges whose weight differed from the first one's, which was kept");
    if (intake_.has_types || has_edge_values(intake_.sources)) return;
    note(kinds_.repeats, "duplicate edges that were kept (see --merge-duplicates)");
  }

  Intake& intake_;
  EdgeCounts& counts_;
  bool mirrors_;
  bool merges_;
  EdgeSpool spool_;
  File weights_;
  std::size_t edges_ = 0;
  bool weighted_ = false;   ///< Whether any weight is not 1.
  std::vector<bool> kept_;  ///< By the rows that replay() gives.
  GraphOutput::Kinds kinds_;
  std::size_t unequal_ = 0;
};

}  // namespace sagebrush::detail
