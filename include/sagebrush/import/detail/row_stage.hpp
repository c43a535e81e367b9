#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <system_error>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/graph/detail/reorder.hpp"
#include "sagebrush/graph/partitioners.hpp"
#include "sagebrush/import/detail/checksums.hpp"
#include "sagebrush/import/detail/feature_converter.hpp"
#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/detail/prepared_source.hpp"
#include "sagebrush/import/detail/row_mover.hpp"

namespace sagebrush::detail {

/// The last stage of every import: converts the features, lays them out in the order that was
/// asked for, and writes the manifest.
class RowStage {
 public:
  /// `prepared` is the dataset that the features come from, or null. Unless `moved` is empty, the
  /// source's node i becomes node `moved[i]`, and the order is the original one.
  RowStage(ImportJob& job, FeatureConverter& features, const PreparedSource* prepared,
           std::span<const NodeId> moved = {})
      : job_(job),
        features_(features),
        prepared_(prepared),
        moved_(moved),
        nodes_(features.format().rows) {
    check_node_count(features.path().native(), nodes_);
    check_request(job, prepared_);
    if (job.options.parts != 0) check_partition_options(nodes_, partition_options(0));
  }

  /// What can be checked before the nodes are known.
  static void check_request(const ImportJob& job, const PreparedSource* prepared) {
    const ImportOptions& options = job.options;
    const bool cuts = options.parts != 0;
    const bool reuses = !options.partition_file.empty();
    if (options.order != NodeOrder::parts) {
      if (!cuts && !reuses) return;
      fail(job.out, ": parts are given, but the order is ", name_of(options.order),
           "; ask for the order 'parts'");
    }
    if (cuts == reuses &&
        (cuts || prepared == nullptr || prepared->manifest.order != NodeOrder::parts)) {
      fail(job.out, ": the order 'parts' needs a number of parts (--parts) or a saved partition ",
           "(--partition); give one of the two");
    }
    if (reuses) open_finished(options.partition_file);
  }

  /// Throws unless the budget and the disk have room.
  void check(const std::filesystem::path& draft) const {
    check_memory();
    check_space(draft);
  }

  /// The draft has all its other files already.
  void finish(const std::filesystem::path& draft) {
    return_freed_memory();
    write_features(draft);
    if (const std::string note = features_.filling_note(); !note.empty()) job_.note(note);
    const File graph(draft / graph_name);
    const RowFormat& format = features_.format();
    ImportSummary& summary = job_.summary;
    summary.nodes = nodes_;
    summary.edges = read_graph_header(graph).edges;
    summary.row_shape = format.row_shape;
    summary.dtype = format.dtype;
    summary.feature_bytes = format.bytes();
    summary.graph_bytes = graph.size();
    seal_dataset(
        draft,
        {nodes_, summary.edges, job_.options.order, !features_.scales().empty(), summary.task},
        job_.stage("checksums"));
  }

 private:
  bool is_reordered() const {
    return prepared_ != nullptr && prepared_->manifest.order != NodeOrder::original;
  }

  /// What is held from start to end.
  std::size_t fixed_bytes() const {
    const bool reordered = is_reordered();
    const bool scaled =
        features_.needs_scales() || (prepared_ != nullptr && prepared_->manifest.scaled);
    return job_.reserve + moved_.size_bytes() + (reordered ? nodes_ * sizeof(NodeId) : 0) +
           (scaled ? 2 * features_.channels() * sizeof(float) : 0);
  }

  void check_memory() const {
    const std::size_t need =
        fixed_bytes() + std::max(node_bytes() + RowMover::least_memory, parts_bytes());
    if (need > job_.memory) {
      fail(job_.out, ": importing ", nodes_, " nodes needs ", format_bytes(round_up(need, MiB(1))),
           ", but the budget is ", format_bytes(job_.memory), "; raise it",
           job_.options.order == NodeOrder::original ? "" : ", or keep the original order");
    }
  }

  void check_space(const std::filesystem::path& draft) const {
    std::error_code unknown;
    const std::size_t free = std::filesystem::space(draft, unknown).available;
    if (const std::size_t need = features_.format().bytes(); !unknown && need > free) {
      fail(job_.out, ": the features alone take ", format_bytes(need), ", and the disk has ",
           format_bytes(free), " free; make room, choose another disk, or store a narrower type");
    }
  }

  PartitionOptions partition_options(std::size_t memory) const {
    return {job_.options.parts, job_.options.partitioner, job_.options.seed, memory, job_.scratch};
  }

  /// Three arrays of ids and some marks to move rows, or a mask and its ids.
  std::size_t node_bytes() const { return nodes_ * (moves_rows() ? 13 : 8); }

  std::size_t buffer_bytes() const {
    return buffer_share(job_.memory - fixed_bytes() - node_bytes());
  }

  /// The least that cutting the graph takes, or holding a partition and the rows' positions.
  std::size_t parts_bytes() const {
    if (job_.options.order != NodeOrder::parts) return 0;
    return std::max(job_.options.parts == 0 ? 0 : partition_bytes(nodes_, partition_options(0)),
                    16 * nodes_);
  }

  bool moves_rows() const {
    return job_.options.order != NodeOrder::original || is_reordered() || !moved_.empty();
  }

  /// For each node, the place of its row. Saves the partition.
  void find_positions_by_part(const std::filesystem::path& draft, std::span<NodeId> positions) {
    const auto progress = job_.stage("order");
    const std::size_t spare = buffer_share(job_.memory - fixed_bytes() - parts_bytes());
    const std::size_t share = std::max(spare / 2, never_map);
    const Graph graph = Graph::open(draft / graph_name, {.memory = share});
    const std::filesystem::path& file = job_.options.partition_file;
    PartitionOptions options = partition_options(parts_bytes() + spare - graph.resident_bytes());
    options.on_progress = progress;
    const Partition parts =
        job_.options.parts == 0
            ? Partition::open(file.empty() ? prepared_->folder / partition_name : file, graph)
            : partition(graph, options);
    parts.save(draft / partition_name);
    job_.summary.parts = parts.num_parts();
    job_.summary.quality = quality_of(parts, graph);
    return_freed_memory();
    NodeId place = 0;
    for (std::size_t part = 0; part < job_.summary.parts; ++part) {
      for (const NodeId node : parts.nodes(part)) positions[node] = place++;
    }
  }

  /// The same, for the other orders.
  void find_positions_by_walk(const std::filesystem::path& draft,
                              std::span<NodeId> positions) const {
    const auto progress = job_.stage("order");
    const PageArray<NodeId> order(nodes_);
    {
      const std::size_t half = buffer_bytes() / 2;
      NodeWalk walk(Graph::open(draft / graph_name, {.memory = half}), half, job_.scratch);
      if (job_.options.order == NodeOrder::bfs) {
        walk.breadth_first(order.span(), progress);
      } else {
        walk.reverse_cuthill_mckee(order.span(), progress);
      }
    }
    for (NodeId place = 0; place < nodes_; ++place) positions[order[place]] = place;
  }

  void write_features(const std::filesystem::path& draft) {
    if (prepared_ != nullptr) {
      features_.set_encoding(
          read_encoding(prepared_->folder, prepared_->manifest, nodes_, features_.channels()));
    }
    if (features_.needs_scales()) features_.find_scales(job_.stage("scales"));
    if (!features_.scales().empty()) save_npy(draft / scales_name, features_.scales());

    // These arrays take no memory until they are written, which is after the walk has ended.
    const PageArray<NodeId> places(moves_rows() ? nodes_ : 0);
    if (moves_rows()) {
      const PageArray<NodeId> positions(nodes_);
      const bool reorders = job_.options.order != NodeOrder::original;
      if (job_.options.order == NodeOrder::parts) {
        find_positions_by_part(draft, positions.span());
        return_freed_memory();
      } else if (reorders) {
        find_positions_by_walk(draft, positions.span());
      }
      if (reorders) save_npy(draft / positions_name, positions.span());
      const std::span<const NodeId> old = features_.source_positions();
      for (NodeId node = 0; node < nodes_; ++node) {
        const NodeId own = moved_.empty() ? node : moved_[node];
        places[old.empty() ? node : old[node]] = reorders ? positions[node] : own;
      }
    }
    const auto progress = job_.stage("features");
    RowMover(features_, draft / "features.npy", progress).write(places.span(), buffer_bytes());
  }

  ImportJob& job_;
  FeatureConverter& features_;
  const PreparedSource* prepared_;
  std::span<const NodeId> moved_;
  std::size_t nodes_;
};

}  // namespace sagebrush::detail
