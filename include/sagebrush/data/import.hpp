#pragma once

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/data/dataset_files.hpp"
#include "sagebrush/data/edge_data.hpp"
#include "sagebrush/data/feature_converter.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/data/prepared_folder.hpp"
#include "sagebrush/data/row_mover.hpp"
#include "sagebrush/data/supervision.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/partitioners.hpp"
#include "sagebrush/graph/reorder.hpp"

namespace sagebrush {

struct ImportProgress {
  std::string_view stage;  ///< "graph", "scales", "order" or "features".
  std::size_t done = 0;    ///< Of `total`, in this stage.
  std::size_t total = 0;
};

struct ImportOptions {
  /// The most that the process may keep resident; 0 for four fifths of the machine. The program
  /// itself is allowed 8 MiB of it.
  std::size_t memory = 0;
  NodeOrder order = NodeOrder::original;

  /// A float type, or int8 with a scale for each channel. By default, the source's.
  std::optional<DType> dtype{};
  bool compress_graph = false;

  /// Where edges are sorted. By default, beside the output.
  std::filesystem::path scratch{};

  /// Whether a dataset that import prepared earlier may be replaced. Nothing else ever is.
  bool overwrite = false;

  /// For the order `parts`: how to cut the graph, or else the file of a saved Partition. With
  /// neither, the source must lie by part already, and keeps its partition.
  std::size_t parts = 0;
  Partitioner partitioner = Partitioner::automatic;
  std::uint64_t seed = 0;
  std::filesystem::path partition_file{};

  /// If it throws, the import stops and leaves nothing.
  std::function<void(const ImportProgress&)> on_progress{};
};

struct ImportSummary {
  std::size_t nodes = 0;
  std::size_t edges = 0;
  Extents row_shape{};
  DType dtype = DType::float32;
  std::size_t feature_bytes = 0;
  std::size_t graph_bytes = 0;
  std::size_t parts = 0;  ///< 0 unless the order is `parts`.
  PartitionQuality quality{};
};

namespace detail {

class Importer {
 public:
  Importer(const std::filesystem::path& source, const std::filesystem::path& out,
           const ImportOptions& options)
      : source_(source),
        out_(resolved(out)),
        options_(options),
        scratch_(options.scratch.empty() ? out_.parent_path() : options.scratch),
        prepared_(read_manifest(source)),
        features_(source / "features.npy", options.dtype),
        nodes_(features_.format().rows),
        memory_(options.memory == 0 ? usable_memory() / 5 * 4 : options.memory) {}

  ImportSummary run() {
    check_request();
    check_memory();
    DraftFolder folder(out_, prepared_folder, options_.overwrite);
    const std::filesystem::path& draft = folder.draft();
    check_space(draft);
    copy_labels_and_splits(draft);
    const std::size_t edges = write_graph(draft / graph_name);
    copy_edge_data(draft);
    return_freed_memory();
    write_features(draft);
    write_manifest(draft, {nodes_, edges, options_.order, !features_.scales().empty()});
    const RowFormat& format = features_.format();
    ImportSummary summary{nodes_,       edges,          format.row_shape,
                          format.dtype, format.bytes(), File(draft / graph_name).size(),
                          parts_,       quality_};
    folder.commit();
    return summary;
  }

 private:
  /// For the program's code and the small buffers.
  static constexpr std::size_t reserve = MiB(8);
  static constexpr std::array split_names = {"train_idx.npy", "val_idx.npy", "test_idx.npy"};

  auto stage(std::string_view name) const {
    if (options_.on_progress) options_.on_progress({name, 0, 1});
    return [this, name](std::size_t done, std::size_t total) {
      if (options_.on_progress) options_.on_progress({name, done, total});
    };
  }

  void check_request() const {
    if (options_.dtype == DType::uint8 || options_.dtype == DType::int16) {
      fail(out_, ": import cannot convert to ", name_of(features_.format().dtype),
           "; choose a float type or int8");
    }
    check_node_count(source_.native(), nodes_);
    check_parts();
    // The features may be a link into the output.
    for (const auto& read : {resolved(source_), resolved(source_ / "features.npy").parent_path()}) {
      if (read == out_ || read == text(out_, partial_suffix)) {
        fail(out_, ": the output would replace the source; choose another folder");
      }
    }
  }

  void check_parts() const {
    const bool cuts = options_.parts != 0;
    const bool reuses = !options_.partition_file.empty();
    if (options_.order != NodeOrder::parts) {
      if (!cuts && !reuses) return;
      fail(out_, ": parts are given, but the order is ", name_of(options_.order),
           "; ask for the order 'parts'");
    }
    if (cuts == reuses && (cuts || !prepared_ || prepared_->order != NodeOrder::parts)) {
      fail(out_, ": the order 'parts' needs a number of parts (--parts) or a saved partition ",
           "(--partition); give one of the two");
    }
    if (cuts) check_partition_options(nodes_, partition_options(0));
    if (reuses) open_finished(options_.partition_file);
  }

  PartitionOptions partition_options(std::size_t memory) const {
    return {options_.parts, options_.partitioner, options_.seed, memory, scratch_};
  }

  /// What is held from start to end.
  std::size_t fixed_bytes() const {
    const bool reordered = prepared_ && prepared_->order != NodeOrder::original;
    const bool scaled = features_.needs_scales() || (prepared_ && prepared_->scaled);
    return reserve + (reordered ? nodes_ * sizeof(NodeId) : 0) +
           (scaled ? 2 * features_.channels() * sizeof(float) : 0);
  }

  /// Three arrays of ids and some marks to move rows, or a mask and its ids.
  std::size_t node_bytes() const { return nodes_ * (moves_rows() ? 13 : 8); }

  /// The least that cutting the graph takes, or holding a partition and the rows' positions.
  std::size_t parts_bytes() const {
    if (options_.order != NodeOrder::parts) return 0;
    return std::max(options_.parts == 0 ? 0 : partition_bytes(nodes_, partition_options(0)),
                    16 * nodes_);
  }

  bool moves_rows() const {
    return options_.order != NodeOrder::original ||
           (prepared_ && prepared_->order != NodeOrder::original);
  }

  void check_memory() const {
    const std::size_t targets = NpyReader(source_ / "labels.npy").header().count();
    std::size_t arrays = std::max({node_bytes(), edge_bytes(), 4 * (targets + nodes_)});
    for (const char* name : split_names) {
      if (!is_present(source_ / name)) continue;
      arrays = std::max(arrays, NpyReader(source_ / name).header().count() * sizeof(NodeId));
    }
    const std::size_t need =
        fixed_bytes() + std::max(arrays + RowMover::least_memory, parts_bytes());
    if (need > memory_) {
      fail(source_, ": importing ", nodes_, " nodes needs ", format_bytes(round_up(need, MiB(1))),
           ", but the budget is ", format_bytes(memory_), "; raise it",
           options_.order == NodeOrder::original ? "" : ", or keep the original order");
    }
  }

  void check_space(const std::filesystem::path& draft) const {
    std::error_code unknown;
    const std::size_t free = std::filesystem::space(draft, unknown).available;
    if (const std::size_t need = features_.format().bytes(); !unknown && need > free) {
      fail(out_, ": the features alone take ", format_bytes(need), ", and the disk has ",
           format_bytes(free), " free; make room, choose another disk, or store a narrower type");
    }
  }

  /// Or vectors that are gone would stay resident beneath the later stages.
  static void return_freed_memory() {
#ifdef __GLIBC__
    ::malloc_trim(0);
#endif
  }

  /// Targets stay as they are, since their task is chosen when the dataset is opened.
  void copy_labels(const std::filesystem::path& draft) const {
    const NpyReader reader(source_ / "labels.npy");
    const bool is_table = !is_list(reader.header().shape);
    const Supervision truth(reader.path(), nodes_,
                            is_table ? std::optional(Task::regression) : std::nullopt);
    if (is_table || reader.header().type.kind == NpyType::Kind::real) {
      copy_file(reader.path(), draft / "labels.npy");
    } else {
      save_npy(draft / "labels.npy", truth.labels);
    }
  }

  static void copy_file(const std::filesystem::path& from, const std::filesystem::path& to) {
    std::error_code error;
    std::filesystem::copy_file(from, to, error);
    if (error) fail_io(to, "write to it", error.value());
    File(to).sync();
  }

  void copy_edge_data(const std::filesystem::path& draft) const {
    if (!has_edge_data(source_)) return;
    const std::size_t share = std::max((memory_ - fixed_bytes() - edge_bytes()) / 2, never_map);
    Graph graph = Graph::open(draft / graph_name, {.memory = share});
    save_npy(draft / edge_rows_name, read_edge_rows(source_, prepared_.has_value(), graph));
    open_edge_data(source_, prepared_.has_value(), graph);  // For its checks.
    for (const char* name : {edge_weights_name, edge_features_name}) {
      if (is_present(source_ / name)) copy_file(source_ / name, draft / name);
    }
  }

  /// The edges' rows, and their weights in both orders.
  std::size_t edge_bytes() const {
    if (!has_edge_data(source_)) return 0;
    return 13 * (prepared_ ? prepared_->edges : EdgeIndex(source_ / "edge_index.npy").size());
  }

  void copy_labels_and_splits(const std::filesystem::path& draft) const {
    copy_labels(draft);
    for (const std::string_view name : split_names) {
      if (name != split_names[0] && !is_present(source_ / name)) continue;
      save_npy(draft / name, read_split(source_ / name, nodes_));
      return_freed_memory();
    }
  }

  std::size_t write_graph(const std::filesystem::path& path) const {
    if (prepared_) open_prepared_graph(source_, *prepared_, never_map);
    const GraphBuildOptions build{nodes_, memory_ - reserve, options_.compress_graph, scratch_};
    build_graph_file(source_ / (prepared_ ? graph_name : "edge_index.npy"), path, build,
                     stage("graph"));
    return read_graph_header(File(path)).edges;
  }

  /// For each node, the place of its row. Saves the partition.
  void find_positions_by_part(const std::filesystem::path& draft, std::span<NodeId> positions) {
    const auto progress = stage("order");
    const std::size_t room = memory_ - fixed_bytes();
    const std::size_t share = std::max((room - parts_bytes()) / 2, never_map);
    const Graph graph = Graph::open(draft / graph_name, {.memory = share});
    const std::filesystem::path& file = options_.partition_file;
    const Partition parts =
        options_.parts == 0
            ? Partition::open(file.empty() ? source_ / partition_name : file, graph)
            : partition(graph, partition_options(room - graph.resident_bytes()), progress);
    parts.save(draft / partition_name);
    parts_ = parts.num_parts();
    quality_ = quality_of(parts, graph);
    return_freed_memory();
    NodeId place = 0;
    for (std::size_t part = 0; part < parts_; ++part) {
      for (const NodeId node : parts.nodes(part)) positions[node] = place++;
    }
  }

  /// The same, for the other orders.
  void find_positions_by_walk(const std::filesystem::path& draft,
                              std::span<NodeId> positions) const {
    const auto progress = stage("order");
    const PageArray<NodeId> order(nodes_);
    {
      const std::size_t half = (memory_ - fixed_bytes() - node_bytes()) / 2;
      NodeWalk walk(Graph::open(draft / graph_name, {.memory = half}), half, scratch_);
      if (options_.order == NodeOrder::bfs) {
        walk.breadth_first(order.span(), progress);
      } else {
        walk.reverse_cuthill_mckee(order.span(), progress);
      }
    }
    for (NodeId place = 0; place < nodes_; ++place) positions[order[place]] = place;
  }

  void write_features(const std::filesystem::path& draft) {
    if (prepared_) {
      features_.set_encoding(read_encoding(source_, *prepared_, nodes_, features_.channels()));
    }
    if (features_.needs_scales()) features_.find_scales(stage("scales"));
    if (!features_.scales().empty()) save_npy(draft / scales_name, features_.scales());

    // These arrays take no memory until they are written, which is after the walk has ended.
    const PageArray<NodeId> places(moves_rows() ? nodes_ : 0);
    if (moves_rows()) {
      const PageArray<NodeId> positions(nodes_);
      const bool reorders = options_.order != NodeOrder::original;
      if (options_.order == NodeOrder::parts) {
        find_positions_by_part(draft, positions.span());
        return_freed_memory();
      } else if (reorders) {
        find_positions_by_walk(draft, positions.span());
      }
      if (reorders) save_npy(draft / positions_name, positions.span());
      const std::span<const NodeId> old = features_.source_positions();
      for (NodeId node = 0; node < nodes_; ++node) {
        places[old.empty() ? node : old[node]] = reorders ? positions[node] : node;
      }
    }
    const auto progress = stage("features");
    RowMover(features_, draft / "features.npy", progress)
        .write(places.span(), memory_ - fixed_bytes() - node_bytes());
  }

  std::filesystem::path source_;
  std::filesystem::path out_;
  const ImportOptions& options_;
  std::filesystem::path scratch_;
  std::optional<Manifest> prepared_;
  FeatureConverter features_;
  std::size_t nodes_;
  std::size_t memory_;
  std::size_t parts_ = 0;
  PartitionQuality quality_;
};

}  // namespace detail

/// Prepares the dataset folder `source`, plain or prepared, as a folder that Dataset opens at once.
/// It stays within the budget however many edges and features there are, and `out` appears
/// atomically. Node ids do not change, whatever the order of the rows.
inline ImportSummary import_dataset(const std::filesystem::path& source,
                                    const std::filesystem::path& out,
                                    const ImportOptions& options = {}) {
  return detail::Importer(source, out, options).run();
}

}  // namespace sagebrush
