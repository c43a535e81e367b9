#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <sagebrush/data/detail/name_lists.hpp>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/detail/request.hpp>
#include <sagebrush/import/edges/edge_list.hpp>
#include <sagebrush/import/graphs/graph_set.hpp>
#include <sagebrush/import/labels/label_array.hpp>
#include <sagebrush/import/nodes/feature_table.hpp>
#include <sagebrush/import/nodes/node_table.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// Reads which graph each node is in: from a column, from an array such as PyG's `batch`, or from
/// offsets. Graphs are numbered by their sorted ids. It settles the nodes, if nothing has yet.
class GraphFile {
 public:
  /// Nothing if no file tells of graphs. `features` and `edges` may be null.
  static std::optional<GraphSet> read(Intake& intake, FeatureTable* features, EdgeList* edges) {
    const SourceFile& source = intake.sources.graphs;
    const SourceFile& offsets = intake.sources.graph_offsets;
    if (is_declined(source)) return std::nullopt;
    if (!offsets.path.empty()) return GraphFile(intake, offsets.path).read_offsets(offsets);
    if (const SourceFile& sizes = intake.sources.graph_nodes;
        !sizes.path.empty() && !is_given(source))
      return GraphFile(intake, sizes.path).read_sizes(sizes);
    if (features != nullptr && !features->graphs().values.empty())
      return GraphFile(intake, features->table().path())
          .read_column(features->table(), features->graphs());
    if (const ImportSources& all = intake.sources;
        edges != nullptr && edges->names_graphs() && intake.nodes.is_open() &&
        all.features.path.empty() && (source.path.empty() || are_same_files(source, all.edges)))
      return GraphFile(intake, all.edges.path).read_edges(*edges);
    if (!is_given(source)) return std::nullopt;
    if (source.path.empty()) {
      fail(intake.job.out,
           ": --graphs-columns is given, but no table has that column for the nodes; give --graphs "
           "a file, or ",
           "--features a table");
    }
    GraphFile file(intake, source.path);
    return is_array(source.path) ? file.read_array(source) : file.read_table(source);
  }

 private:
  GraphFile(Intake& intake, std::filesystem::path path)
      : intake_(intake),
        path_(std::move(path)),
        set_{Nodes(path_, (intake.room() - intake.nodes.bytes()) / 2, "graph")} {}

  void make_room() {
    intake_.need(saturating_mul(intake_.nodes.size(), 8), path_, "the nodes' graphs");
    set_.graph_of.assign(intake_.nodes.size(), no_node);
  }

  /// Turns the graphs' codes into their numbers.
  GraphSet numbered() {
    set_.ids.close(path_);
    set_.ids.to_nodes(set_.graph_of);
    return std::move(set_);
  }

  Array open_list(const SourceFile& source, std::string_view part, const char* cure) const {
    if (!is_array(source.path)) fail(path_, ": this is no array; ", cure);
    Array array = intake_.arrays.open(source, part);
    if (array.size() == 0 || std::ranges::count(array.shape(), array.size()) == 0)
      fail(array.path(), ": the shape is ", shape_text(array.shape()), "; ", cure);
    return array;
  }

  GraphSet read_offsets(const SourceFile& source) {
    constexpr const char* cure =
        "save each graph's first node, and then the number of nodes, as in PyG's ptr";
    const Array array = open_list(source, "graph-offsets", cure);
    intake_.need(saturating_mul(array.size(), 8), path_, "the graphs");
    return from_offsets(array.read_all<std::int64_t>(), source, cure);
  }

  /// The sums of a list of counts, from 0 on.
  std::vector<std::int64_t> sums_of(const SourceFile& source) const {
    std::vector<std::int64_t> sums{0};
    const auto add = [&](std::size_t row, std::int64_t count) {
      if (count < 0 || count >= std::int64_t{no_node})
        fail(source.path, ": row ", row + 1, " is no count; give each graph a whole number");
      if (row % 4096 == 0) intake_.need(48 * row, source.path, "the graphs");
      sums.push_back(sums.back() + count);
      return true;
    };
    if (is_array(source.path)) {
      for_each_element<std::int64_t>(intake_.arrays.open(source, "graphs"), add);
      return sums;
    }
    for (Table table = intake_.table(source, {"--graphs"}); table.next();)
      add(sums.size() - 1, parse_whole(table[0]).value_or(-1));
    return sums;
  }

  GraphSet read_sizes(const SourceFile& source) {
    const std::vector<std::int64_t> offsets = sums_of(source);
    if (const SourceFile& counts = intake_.sources.graph_edges; !counts.path.empty()) {
      const std::vector<std::int64_t> edges = sums_of(counts);
      if (edges.size() != offsets.size())
        fail(counts.path, ": it does not have a row for each graph of ", path_,
             "; unpack the dataset again");
      set_.node_offsets.assign(offsets.begin(), offsets.end());
      set_.edge_offsets.assign(edges.begin(), edges.end());
    }
    return from_offsets(offsets, source, "give each graph its number of nodes");
  }

  GraphSet from_offsets(const std::vector<std::int64_t>& offsets, const SourceFile& source,
                        const char* cure) {
    if (offsets.size() < 2 || offsets[0] != 0)
      fail(path_, ": the graphs do not start at node 0; ", cure);
    if (const auto flat = std::ranges::adjacent_find(offsets, std::greater_equal());
        flat != offsets.end())
      fail(path_, ": graph ", flat - offsets.begin(), " has no node; leave empty graphs out, and ",
           cure);
    const auto nodes = static_cast<std::size_t>(offsets.back());
    if (!intake_.nodes.is_open() && nodes != intake_.nodes.size()) {
      fail(path_, ": the graphs end at ", nodes, ", but by ", intake_.nodes.origin(), " there are ",
           intake_.nodes.size(), " nodes; ", cure);
    }
    intake_.count_nodes(path_, nodes);
    intake_.check_row_order(source, "--graph-offsets");
    make_room();
    for (NodeId graph = 0; graph + 1 < offsets.size(); ++graph)
      std::fill_n(set_.graph_of.begin() + offsets[graph], offsets[graph + 1] - offsets[graph],
                  graph);
    name_graphs(offsets.size() - 1);
    return std::move(set_);
  }

  /// A dataset's folder may have the ids beside the offsets.
  void name_graphs(std::size_t count) {
    const std::filesystem::path list = path_.parent_path() / graph_ids_name;
    if (path_.filename() != graph_offsets_name || !is_present(list)) {
      set_.ids.count(path_, count, 0);
      return;
    }
    const std::size_t listed = for_each_name(list, [&](std::string_view id) {
      if (id.ends_with('\r')) id.remove_suffix(1);
      const std::string words = normalised(id).value_or(std::string(id));
      if (!can_be_name(words) || !set_.ids.list(stored_name(words)))
        fail(list, ": the id ", in_quotes(id), " is empty or repeated; give each graph its own");
    });
    if (listed != count)
      fail(list, ": it has ", listed, " ids, and there are ", count, " graphs; give each a line");
    set_.ids.close_list(list, std::nullopt);
  }

  GraphSet read_array(const SourceFile& source) {
    constexpr const char* cure = "give each node its graph's number, as in PyG's batch";
    const Array array = open_list(source, "graphs", cure);
    intake_.arrays.mark_used(source, "ptr");  // PyG's Batch says the same twice.
    if (!intake_.nodes.is_open() && array.size() != intake_.nodes.size()) {
      fail(array.path(), ": it has ", array.size(), " entries, but by ", intake_.nodes.origin(),
           " there are ", intake_.nodes.size(), " nodes; ", cure,
           ", or give a ptr to --graph-offsets");
    }
    intake_.count_nodes(array.path(), array.size());
    intake_.check_row_order(source, "--graphs");
    make_room();
    for_each_element<std::int64_t>(array, [&](std::size_t node, std::int64_t graph) {
      set_.graph_of[node] = set_.ids.code({graph});
      return true;
    });
    return numbered();
  }

  /// Makes the edges' ends the nodes. Returns an id that two graphs have, if there is one.
  std::optional<std::string> take_ends(EdgeList& edges) {
    Nodes& nodes = intake_.nodes;
    edges.for_each_end([&](const Name&, const Name& end) { nodes.code(end); });
    nodes.close(path_);
    make_room();
    std::optional<std::string> shared;
    edges.for_each_end([&](const Name& id, const Name& end) {
      const Nodes::Code graph = set_.ids.code(id);
      const NodeId earlier = std::exchange(set_.graph_of.at(nodes.node(nodes.code(end))), graph);
      if (earlier != no_node && earlier != graph && !shared) shared = end.shown();
    });
    return shared;
  }

  GraphSet read_edges(EdgeList& edges) {
    intake_.edges_name_graphs = true;
    intake_.local_id = take_ends(edges);
    if (intake_.local_id) {
      note_local_ids(intake_, path_);
      intake_.nodes = Nodes(path_, intake_.room() / 3 * 2);
      take_ends(edges);
    }
    intake_.job.note(path_, ": each graph has the nodes that its edges name; for nodes or graphs ",
                     "without edges, list all nodes in a table (--graphs)");
    return numbered();
  }

  GraphSet read_table(const SourceFile& source) {
    Table table = intake_.table(source, {"--graphs"});
    if (table.layout().rows.empty())
      fail(path_, ": it has no rows; check that this is the right file");
    if (source.id_column.empty() && table.find(Meaning::source) && table.find(Meaning::target)) {
      fail(path_, ": its rows are edges; give --graphs a table with a row for each node, and its ",
           "graph");
    }
    NodeColumns columns{.values = named_columns(table, source, "--graphs")};
    if (columns.values.empty() && table.graph_column) columns.values = {*table.graph_column};
    columns.id = find_id_column(table, source, columns.values, true);
    if (columns.values.empty()) columns.values = other_columns(table, columns.id);
    if (!columns.id && source.id_column.empty() && table.width() == 2 && columns.values.size() == 1)
      columns.id = 1 - columns.values[0];
    if (intake_.nodes.is_open()) list_nodes(table, columns.id);
    if (!columns.id) intake_.check_row_order(source, "--graphs");
    return read_column(table, columns);
  }

  void list_nodes(Table& table, std::optional<std::size_t> id) {
    if (!id) {
      intake_.count_nodes(path_, count_rows(table).rows);
      return;
    }
    if (table.graph_column) find_local_ids(intake_, table, *id);
    for (table.rewind(); table.next();) {
      const Name name = node_id_in(intake_, table, *id);
      if (!intake_.nodes.list(name))
        table.refuse("repeats the id ", name.shown(), "; give each node one row");
    }
    intake_.close_list(path_);
    intake_.has_ids = true;
  }

  GraphSet read_column(Table& table, const NodeColumns& columns) {
    if (columns.values.size() != 1)
      fail(path_, ": one column names each node's graph; say which (--graphs-columns)");
    make_room();
    for_each_node(intake_, table, columns.id, "rows", [&](NodeId node) {
      const std::string_view cell = table[columns.values[0]];
      if (is_missing(cell)) table.refuse("names no graph; give each node one");
      const Nodes::Code graph = set_.ids.code(table.name(cell, "id"));
      if (const NodeId earlier = std::exchange(set_.graph_of[node], graph);
          earlier != no_node && earlier != graph) {
        table.refuse("puts node ", intake_.nodes.id(node).shown(),
                     " in a second graph; give each node one row");
      }
    });
    if (const auto lacking = std::ranges::find(set_.graph_of, no_node);
        lacking != set_.graph_of.end()) {
      fail(path_, ": it has no row for node ",
           intake_.nodes.id(static_cast<NodeId>(lacking - set_.graph_of.begin())).shown(),
           "; give each node a graph");
    }
    return numbered();
  }

  Intake& intake_;
  std::filesystem::path path_;
  GraphSet set_;
};

}  // namespace sagebrush::detail
