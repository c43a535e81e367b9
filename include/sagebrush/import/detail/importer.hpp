#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <sagebrush/import/graphs/graph_file.hpp>
#include <sagebrush/import/graphs/set_output.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/import/detail/graph_stage.hpp"
#include "sagebrush/import/detail/id_checks.hpp"
#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/detail/row_stage.hpp"
#include "sagebrush/import/edges/edge_features.hpp"
#include "sagebrush/import/edges/edge_file.hpp"
#include "sagebrush/import/edges/point_edges.hpp"
#include "sagebrush/import/labels/supervision_stage.hpp"
#include "sagebrush/import/nodes/feature_file.hpp"
#include "sagebrush/import/types/table_owners.hpp"
#include "sagebrush/import/types/typed_importer.hpp"

namespace sagebrush::detail {

/// The one importer. A folder or an archive only describes its files, which this then reads.
/// Features come first, because they say who the nodes are.
class Importer {
 public:
  Importer(ImportJob& job, const ImportSources& sources)
      : job_(job),
        sources_(with_points_as_edges(job, sources)),
        intake_(checked(job, sources_), sources_),
        nodes_(intake_.nodes) {}

  void run() {
    RowStage::check_request(job_, intake_.prepared_with(sources_.features));
    const PreparedFolderKind kind(job_.out,
                                  (2 * sources_.relations.size()) + sources_.node_types.size() + 2);
    DraftFolder folder(job_.out, kind.get(), job_.options.overwrite);
    if (sources_.relations.empty()) {
      write_from_edges(folder.draft());
    } else {
      TypedImporter(job_, sources_).write(folder.draft());
    }
    folder.commit();
  }

 private:
  static ImportJob& checked(ImportJob& job, const ImportSources& sources) {
    if (sources.relations.empty()) check_sources(job, sources);
    return job;
  }

  /// The edges' table may turn out to have types.
  void write_from_edges(const std::filesystem::path& draft) {
    if (intake_.prepared) take_prepared_nodes(*intake_.prepared, draft);
    const std::vector<std::string> notes = job_.summary.notes;
    auto edges = std::make_unique<EdgeFile>(intake_);
    const std::optional<EndTypes> possible = edges->end_types(true);
    ImportSources by_type = possible ? with_tables_by_type(intake_, *possible) : sources_;
    if (const auto types = edges->end_types(edges->may_guess_types(by_type))) {
      edges.reset();
      job_.summary = {.notes = notes};
      TypedImporter(job_, with_types(std::move(by_type), *types))
          .write(draft, std::move(intake_.edge_text));
      return;
    }
    if (!sources_.node_types.empty()) {
      fail(sources_.edges.path, ": its ends have no types, so there is none called ",
           in_quotes(sources_.node_types[0].name),
           "; name them as in --edges user:rates:movie=FILE, "
           "or check the path that was given as TYPE=FILE");
    }
    FeatureConverter features(read_all_but_features(*edges, draft), job_.options.dtype,
                              job_.options.fill);
    if (intake_.prepared && !intake_.graphs && joins_graphs(*intake_.prepared, sources_))
      intake_.prepared->copy(graph_ids_name, draft);
    edges.reset();
    intake_.edge_text.reset();
    intake_.arrays.note_unused();
    nodes_ = Nodes("", 0);
    intake_.graphs.reset();
    job_.reserve -= graph_bytes_;
    RowStage rows(job_, features, intake_.prepared_with(sources_.features), places_);
    rows.check(draft);
    rows.finish(draft);
  }

  /// Between two types, messages must flow both ways for either to learn from the other.
  ImportSources with_types(ImportSources typed, const EndTypes& types) const {
    typed.relations = {{types[0], "to", types[1], std::exchange(typed.edges, {})}};
    if (types[0] == types[1]) return typed;
    typed.undirected = sources_.undirected || !sources_.directed;
    job_.note(sources_.edges.path, ": its ends became the types ", in_quotes(types[0]), " and ",
              in_quotes(types[1]), ", each with its own ids (see --bipartite)",
              typed.undirected ? "; reverses were added, so that messages flow both ways (see "
                                 "--directed)"
                               : "");
    return typed;
  }

  /// A prepared dataset keeps its nodes. Their ids are only copied, unless another file uses them.
  void take_prepared_nodes(const PreparedSource& prepared, const std::filesystem::path& draft) {
    check_source_checksums(prepared.folder, prepared.manifest, job_.stage("source checksums"));
    prepared.copy(scans_name, draft);
    prepared.copy(patch_corners_name, draft);
    const std::filesystem::path list = prepared.folder / node_ids_name;
    const auto is_other = [&](const SourceFile* file) {
      return !file->path.empty() && (!prepared.has(*file) || file == &sources_.graphs);
    };
    if (!is_present(list) || std::ranges::none_of(files_of(sources_), is_other)) {
      intake_.count_nodes(prepared.folder, prepared.manifest.nodes);
      if (nodes_.is_plain()) prepared.copy(node_ids_name, draft);
      return;
    }
    for_each_name(list, [&](std::string_view id) {
      const std::string words = normalised(id).value_or(std::string(id));
      if (!nodes_.list(stored_name(words)))
        fail(list, ": it has the id ", in_quotes(id), " twice; import the original files again");
    });
    intake_.close_list(list);
  }

  /// Writes the draft's other files, and returns the features.
  Array read_all_but_features(EdgeFile& edges, const std::filesystem::path& draft) {
    FeatureFile features(intake_, edges.names_nodes_in_words());
    count_nodes(edges);
    intake_.graphs = GraphFile::read(intake_, features.table(), edges.list());
    if (intake_.graphs) hold(intake_.graphs->bytes());
    if (intake_.graphs && (has_edge_values(sources_) || is_given(sources_.node_times)))
      fail(job_.out, ": a set of graphs takes no times, and no labels or splits of edges; leave ",
           "them out, or take all as one graph (--graphs none)");
    SupervisionStage supervision(intake_, features.table());
    // The labels decide whether this is a set, whose nodes are numbered before the edges are read.
    if (intake_.graphs) {
      supervision.write(draft);
      supervision.is_set() ? write_set(*intake_.graphs, draft)
                           : record_graphs(*intake_.graphs, draft);
    }
    if (!nodes_.is_open()) intake_.need(8 * nodes_.size(), nodes_.origin(), "its nodes");
    // What the last stage would refuse is refused before the long ones.
    if (const std::optional<Array>& rows = features.rows()) {
      FeatureConverter converted(*rows, job_.options.dtype, job_.options.fill);
      RowStage(job_, converted, intake_.prepared_with(sources_.features)).check(draft);
    }

    GraphStage graph(intake_);
    const auto read = [&](EdgeVisitor visit) {
      read_edges(edges, visit, features.table(), supervision.table());
    };
    const std::optional<BareEdges> bare = edges.bare_edges();
    const bool is_at_once = bare && graph.prefers_at_once(*bare);
    if (is_at_once) {
      graph.write_at_once(draft, *bare, read);
    } else {
      read([&](auto ends, auto weights) { graph.add(ends, weights); });
    }
    close_nodes(features, supervision);
    if (!intake_.graphs)
      graph.make_room(supervision.bytes() +
                      (is_given(sources_.node_times) ? 28 * nodes_.size() : 0));
    read_node_times(intake_, features.table());
    if (!intake_.prepared) warn_of_lookalike_ids(intake_);
    // Many ids are written beside the stages that follow, parts of which leave a core idle.
    const auto when = nodes_.size() >= 1U << 20U ? std::launch::async : std::launch::deferred;
    std::future<void> ids = std::async(when, [&] {
      if (nodes_.is_plain() || nodes_.are_moved()) return;
      write_names(draft / node_ids_name, nodes_.size(),
                  [&](NodeId node) { return nodes_.id(node); });
    });
    if (!intake_.graphs) supervision.write(draft);
    if (!intake_.node_times.empty())
      save_npy(draft / node_times_name, std::exchange(intake_.node_times, {}));
    return_freed_memory();
    if (!is_at_once) write_graph(graph, draft);
    ids.get();
    return features.finish(draft);
  }

  /// After the edges.
  void close_nodes(const FeatureFile& features, SupervisionStage& supervision) {
    if (nodes_.is_open()) {
      features.add_nodes();
      supervision.add_nodes();
      nodes_.close(sources_.edges.path);
    }
    if (nodes_.size() == 0)
      fail(sources_.edges.path,
           ": it has no edges, and so no nodes; check that this is the right file");
    if (sources_.first_id && (!nodes_.is_counted() || nodes_.first_id() != sources_.first_id))
      job_.warn("--first-id was not used, because ", nodes_.origin(),
                " names the nodes by their ids");
  }

  /// Takes some of the budget, until the last stage.
  void hold(std::size_t bytes) {
    intake_.need(bytes + KiB(512), job_.out, "the graphs and their nodes");
    job_.reserve += bytes;
    graph_bytes_ += bytes;
  }

  /// Where nodes have the labels, the ids only show a later import that there were several graphs.
  static void record_graphs(const GraphSet& graphs, const std::filesystem::path& draft) {
    if (graphs.size() < 2) return;
    write_names(draft / graph_ids_name, graphs.size(),
                [&](NodeId graph) { return graphs.ids.id(graph); });
  }

  /// Numbers the nodes graph by graph, unless they come so.
  void write_set(const GraphSet& graphs, const std::filesystem::path& draft) {
    check_order_of_set(job_);
    intake_.need(4 * (nodes_.size() + graphs.size()), job_.out, "the graphs and their nodes");
    const ItemsByGroup members = graphs.members();
    write_graph_offsets(job_, members.offsets, draft);
    if (!graphs.ids.is_plain())
      write_names(draft / graph_ids_name, graphs.size(),
                  [&](NodeId graph) { return graphs.ids.id(graph); });
    if (std::ranges::is_sorted(graphs.graph_of)) return;
    if (is_present(draft / scans_name))
      fail(graphs.ids.origin(),
           ": its graphs would reorder the patches of scans; number them in the patches' order");
    intake_.need(8 * nodes_.size(), job_.out, "the graphs and their nodes");
    hold(4 * nodes_.size());
    places_.resize(nodes_.size());
    for (NodeId place = 0; place < places_.size(); ++place) places_[members.items[place]] = place;
    nodes_.move(places_);
    write_names(draft / node_ids_name, nodes_.size(),
                [&](NodeId place) { return nodes_.id(members.items[place]); });
  }

  void count_nodes(const EdgeFile& edges) {
    if (sources_.nodes) {
      if (!nodes_.is_open() && nodes_.size() != *sources_.nodes)
        fail(nodes_.origin(), ": it has ", nodes_.size(), " rows, but there are said to be ",
             *sources_.nodes, " nodes; give each a row");
      intake_.count_nodes("the given count", *sources_.nodes);
    }
    if (const auto count = edges.node_count()) intake_.count_nodes(sources_.edges.path, *count);
  }

  /// `features` and `labels` may be null.
  void read_edges(EdgeFile& edges, EdgeVisitor visit, FeatureTable* features, const Table* labels) {
    if (!sources_.points.path.empty()) {
      PointEdges(intake_, features).read(visit);
      return;
    }
    const bool are_counted_by_labels = sources_.features.path.empty() && !intake_.graphs;
    const Table* counter = are_counted_by_labels ? labels : nullptr;
    if (features != nullptr) {
      counter = &features->table();
      intake_.id_advice = [features](const auto& ids) { return features->column_with(ids); };
    }
    // An edge of the last node shows that the first row is no header.
    bool is_doubted = !sources_.nodes && !edges.node_count() && may_start_with_header(counter);
    FirstIdCheck first_id(intake_, edges.may_count_from_one());
    edges.read([&](auto ends, auto weights) {
      visit(ends, weights);
      first_id.add(ends);
      is_doubted = is_doubted && std::ranges::count(ends, nodes_.size() - 1) == 0;
    });
    intake_.id_advice = nullptr;
    if (is_doubted) counter->refuse_doubtful_first_row();
    first_id.finish();
  }

  /// Whether the first row of the table that counted the nodes could be the header that pandas
  /// numbers.
  bool may_start_with_header(const Table* table) const {
    return nodes_.is_counted() && table != nullptr && table->may_have_numbered_header() &&
           (table->width() == 1 || !table->profile(0).counts_up());
  }

  void write_graph(GraphStage& graph, const std::filesystem::path& draft) {
    std::optional<ListedEdgeRows> rows;
    if (is_given(sources_.edge_features)) rows = open_edge_rows(intake_);
    graph.write(draft, has_edge_rows(sources_));
    if (!has_edge_rows(sources_)) return;
    const EdgesOfFile listed{&intake_, job_.summary.edge_counts.listed, graph.kept_rows()};
    if (rows) write_edge_features(intake_, *rows, listed.kept, draft);
    write_edge_values(std::span(&listed, 1), edge_task_of(intake_), draft);
  }

  ImportJob& job_;
  ImportSources sources_;
  Intake intake_;
  Nodes& nodes_;
  std::vector<NodeId> places_;  ///< Each node's number in a set whose rows had to move.
  std::size_t graph_bytes_ = 0;
};

}  // namespace sagebrush::detail
