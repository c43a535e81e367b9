#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/data/detail/edge_data.hpp"
#include "sagebrush/import/edges/edge_list.hpp"
#include "sagebrush/import/edges/metis_graph.hpp"
#include "sagebrush/import/text/matrix_market.hpp"

namespace sagebrush::detail {

/// A file of edges in any format.
class EdgeFile {
 public:
  explicit EdgeFile(Intake& intake)
      : intake_(intake), path_(intake.sources.edges.path), parts_(parts_of(intake.sources.edges)) {
    if (!intake.sources.points.path.empty()) return;  // PointEdges reads that file.
    const std::filesystem::path& first = parts_[0];
    if (Blob(first).starts_with(graph_magic)) {
      open_graph();
    } else if (is_array(first)) {
      open_array_file();
    } else {
      open_text(intake.tables().open(intake.sources.edges, "--edges"));
    }
    const bool is_list = std::holds_alternative<EdgeList>(file_);
    if (parts_.size() > 1 && (node_count_ || (!is_list && !std::holds_alternative<Array>(file_))))
      fail(first, ": this is a whole graph, so ", parts_[1],
           " cannot be a further part of it; give --edges one");
    if ((!is_list || node_count_) && !intake.sources.edges.columns.empty())
      fail(first,
           ": it is no table, so --edges-columns cannot choose from it; to turn the edges round, "
           "say --reverse");
    if (intake.sources.bipartite == true && !is_list)
      fail(first,
           ": --bipartite needs a table of edges; name the types, as in --edges "
           "user:rates:movie=FILE");
    check_edge_columns(intake);
  }

  /// The types of the two ends, if this is a table that has types.
  /// `may_guess` lets its header say so.
  std::optional<std::array<std::string, 2>> end_types(bool may_guess) const {
    const EdgeList* const list = std::get_if<EdgeList>(&file_);
    if (list == nullptr) return std::nullopt;
    return list->end_types(intake_.sources.bipartite.value_or(is_bipartite_), may_guess);
  }

  /// Files of nodes that name no type show that the ids are meant as one set.
  bool may_guess_types(const ImportSources& s) const {
    const auto has_path = [](const SourceFile* file) { return !file->path.empty(); };
    return !s.nodes && !s.reverse && intake_.job.options.order == NodeOrder::original &&
           std::ranges::none_of(std::array{&s.features, &s.labels, &s.train, &s.splits, &s.graphs,
                                           &s.graph_offsets, &s.node_times, &s.edge_weights},
                                has_path);
  }

  /// Call it once, when other files have had their say on the nodes.
  void read(EdgeVisitor visit) {
    const auto progress = intake_.job.stage("edges");
    std::visit([&](auto& file) { read_from(file, visit, progress); }, file_);
  }

  /// Null unless the edges are a table.
  EdgeList* list() { return std::get_if<EdgeList>(&file_); }

  bool names_nodes_in_words() const {
    const EdgeList* const list = std::get_if<EdgeList>(&file_);
    return list != nullptr && list->starts_with_words();
  }

  /// Whether the format leaves open if the ids count from 0 or from 1. PyG's [2, edges] does not.
  bool may_count_from_one() const {
    if (const EdgeList* const list = std::get_if<EdgeList>(&file_)) return !list->is_graph();
    const Array* const array = std::get_if<Array>(&file_);
    return array != nullptr && !node_count_ && (array->shape()[0] != 2 || is_matlab_);
  }

  /// Nothing unless they are one array of pairs, or a graph of ours.
  std::optional<BareEdges> bare_edges() const {
    const ImportSources& sources = intake_.sources;
    if (has_edge_rows(sources) || (is_given(sources.edge_weights) && !sources.drop_weights))
      return std::nullopt;
    if (const Graph* const graph = std::get_if<Graph>(&file_))
      return BareEdges{graph->num_edges(), true};
    const Array* const array = std::get_if<Array>(&file_);
    if (array == nullptr || node_count_ || parts_.size() > 1) return std::nullopt;
    return BareEdges{array->size() / 2};
  }

  /// A matrix's rows. A list does not say.
  std::optional<std::size_t> node_count() const { return node_count_; }

 private:
  void open_graph() {
    const Graph& graph = file_.emplace<Graph>(Graph::open(parts_[0], {.memory = never_map}));
    if (const PreparedSource* prepared = intake_.prepared_with(intake_.sources.edges))
      open_prepared_graph(prepared->folder, prepared->manifest, never_map);  // For its checks.
    if (!GraphAccess::csr(graph).count_is_inferred) node_count_ = graph.num_nodes();
  }

  void open_text(TableText text) {
    if (text.conversion) {
      node_count_ = text.conversion->unnamed_nodes;
      intake_.edge_text = text;
      file_.emplace<EdgeList>(intake_, std::move(text));
      return;
    }
    const TextFile file = text.parts[0];
    const EdgeFormat format = intake_.sources.edge_format;
    if (format == EdgeFormat::metis ||
        (format == EdgeFormat::automatic &&
         is_among(kind_of_file(parts_[0]), {".graph", ".metis", ".mgraph"}))) {
      node_count_ = file_.emplace<MetisGraph>(file).nodes();
    } else if (format == EdgeFormat::automatic && MatrixMarket::recognises(file)) {
      const MatrixMarket& matrix = file_.emplace<MatrixMarket>(file);
      take_square(matrix.rows(), matrix.columns());
    } else {
      if (!intake_.sources.edges.text.skip) heed_konect(file);
      intake_.edge_text = text;
      file_.emplace<EdgeList>(intake_, std::move(text));
      return;
    }
    intake_.matrix_first_id = 1;
  }

  /// KONECT's first line, such as "% bip unweighted", says what kind of graph follows.
  void heed_konect(const TextFile& file) {
    Lines lines(file);
    std::string_view line;
    if (!lines.next(line) || !line.starts_with('%')) return;
    line.remove_prefix(1);
    const std::string_view kind = take_word(line);
    is_bipartite_ = kind == "bip";
    if (is_bipartite_ && !intake_.sources.bipartite && !may_guess_types(intake_.sources)) {
      fail(path_,
           ": line 1 says that the graph is bipartite, so each column counts nodes of its own; ",
           "keep them apart with --bipartite yes, or say that they are the same nodes with "
           "--bipartite no");
    }
    if (kind == "sym") intake_.heed_undirected(path_);
  }

  void open_array_file() {
    const SourceFile first{parts_[0], intake_.sources.edges.array};
    const ArrayFile& file = intake_.arrays.file(first);
    const std::string name = intake_.arrays.choose(first, "edges");
    is_matlab_ = file.is_matlab();
    for (const char* count : {"num_nodes", "num_nodes_list"}) {
      if (intake_.sources.nodes) intake_.arrays.mark_used(first, count);
    }
    if (!file.has(name) && SparseMatrix::is_in(file, name)) {
      const SparseMatrix& matrix = file_.emplace<SparseMatrix>(file, name);
      take_square(matrix.rows(), matrix.columns());
      return;
    }
    const Array& array = file_.emplace<Array>(file.open(name));
    const Extents& shape = array.shape();
    if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2 && shape[0] != shape[1])) {
      fail(array.path(), ": the shape is ", shape_text(shape),
           "; edges are [2, edges], [edges, 2], or a square matrix");
    }
    if (shape[0] == shape[1] && shape[0] != 2) node_count_ = shape[0];
  }

  void take_square(std::size_t rows, std::size_t columns) {
    if (rows != columns) {
      fail(path_, ": the matrix has ", rows, " rows and ", columns, " columns, so it is no graph ",
           "of one kind of node; give a square one");
    }
    node_count_ = rows;
  }

  /// Adds a matrix's entries. Its rows are the ids from 1 or from 0 if the nodes have those, and
  /// otherwise the nodes in their order.
  class EntrySink {
   public:
    EntrySink(EdgeFile& file, const char* unit, bool weighted, EdgeVisitor visit)
        : nodes_(file.intake_.nodes), sink_(file.intake_, file.path_, unit, weighted, visit) {
      for (const std::int64_t first : {0, 1}) {
        if (!nodes_.is_counted() && nodes_.is_range_from(first)) first_ = first;
      }
    }

    void add(std::size_t place, std::size_t row, std::size_t column, double value) {
      sink_.add_codes(place, code(row), code(column), value);
    }
    void finish() { sink_.finish(); }

   private:
    Nodes::Code code(std::size_t row) {
      return first_ ? nodes_.code({*first_ + static_cast<std::int64_t>(row)})
                    : nodes_.code_of_row(row);
    }

    Nodes& nodes_;
    EdgeSink sink_;
    std::optional<std::int64_t> first_;
  };

  static void read_from(std::monostate, EdgeVisitor, Progress) {}
  static void read_from(EdgeList& list, EdgeVisitor visit, Progress progress) {
    list.read(visit, progress);
  }

  template <class TextMatrix>
  void read_from(TextMatrix& matrix, EdgeVisitor visit, Progress progress) {
    EntrySink sink(*this, "line", matrix.has_values(), visit);
    std::size_t done = 0;
    matrix.scan([&](std::size_t row, std::size_t column, double value) {
      sink.add(matrix.lines().number(), row, column, value);
      if (++done % edges_per_report == 0) report_share(progress, matrix.lines().progress());
    });
    sink.finish();
    if constexpr (requires { matrix.has_node_weights(); }) {
      if (matrix.has_node_weights()) intake_.job.note(path_, ": the nodes' weights were left out");
    }
  }

  void read_from(SparseMatrix& matrix, EdgeVisitor visit, Progress progress) {
    EntrySink sink(*this, "row", true, visit);
    std::size_t done = 0;
    matrix.scan([&](auto rows, auto columns, auto values) {
      for (std::size_t i = 0; i < rows.size(); ++i)
        sink.add(rows[i], rows[i], columns[i], values[i]);
      progress(done += rows.size(), matrix.size());
    });
    sink.finish();
  }

  void read_from(Array& array, EdgeVisitor visit, Progress progress) {
    if (node_count_) {
      read_dense(array, visit, progress);
      return;
    }
    const bool by_rows = array.shape()[0] != 2;
    if (array.size() == 4 && parts_.size() == 1)
      intake_.job.note(array.path(), ": its two rows were taken as sources and destinations");
    EdgeSink sink(intake_, array.path(), by_rows ? "row" : "column", false, visit);
    read_pairs(array, by_rows, sink, progress);
    for (const std::filesystem::path& path : std::span(parts_).subspan(1)) {
      if (!is_array(path))
        fail(path, ": its format is not that of ", parts_[0], "; give --edges parts of one format");
      const ArrayFile file = intake_.arrays.open_file(path);
      if (file.names() != intake_.arrays.file({parts_[0]}).names())
        fail(path, ": its arrays are not those of ", parts_[0],
             "; give --edges parts that are alike");
      const std::string& given = intake_.sources.edges.array;
      const Array part = file.open(given.empty() ? usual_array(file, "edges").value_or("") : given);
      if (part.shape().size() != 2 || part.shape()[by_rows ? 1 : 0] != 2) {
        fail(part.path(), ": the shape is ", shape_text(part.shape()), ", and that of ",
             array.path(), " is ", shape_text(array.shape()),
             "; give every part as [2, edges], or every part as [edges, 2]");
      }
      sink.enter(part.path());
      read_pairs(part, by_rows, sink, progress);
    }
    sink.finish();
  }

  void read_pairs(const Array& array, bool by_rows, EdgeSink& sink, Progress progress) {
    const std::size_t edges = array.size() / 2;
    std::vector<std::int64_t> ids;
    std::vector<std::int64_t> column;
    for (std::size_t first = 0; first < edges; first += ids.size() / 2) {
      ids.resize(2 * std::min<std::size_t>(1U << 14U, edges - first));
      column.resize(by_rows ? 0 : ids.size() / 2);
      if (by_rows) array.read(2 * first, std::span(ids));
      for (std::size_t end = 0; end < 2 && !by_rows; ++end) {
        array.read((end * edges) + first, std::span(column));
        for (std::size_t i = 0; i < column.size(); ++i) ids[(2 * i) + end] = column[i];
      }
      intake_.arrays_hold_rows() ? add_rows(first, ids, sink) : sink.add(first, ids, {});
      progress(first + (ids.size() / 2), edges);
    }
  }

  void add_rows(std::size_t first_place, std::span<const std::int64_t> ends, EdgeSink& sink) const {
    for (std::size_t i = 0; i < ends.size(); i += 2) {
      const Nodes::Code source = intake_.nodes.code_of_row(static_cast<std::size_t>(ends[i]));
      const Nodes::Code destination =
          intake_.nodes.code_of_row(static_cast<std::size_t>(ends[i + 1]));
      if (source == no_node || destination == no_node) {
        sink.drop(first_place + (i / 2), {ends[source == no_node ? i : i + 1]});
      } else {
        sink.add_codes(first_place + (i / 2), source, destination, 1);
      }
    }
  }

  /// The edges' weights and features are in the order in which they were first listed.
  void read_from(Graph& graph, EdgeVisitor visit, Progress progress) {
    const ImportSources& sources = intake_.sources;
    const PreparedSource* const prepared = intake_.prepared_with(sources.edges);
    EdgeSink sink(intake_, path_, "edge", false, visit);
    std::size_t done = 0;
    std::vector<std::int64_t> ends;
    const auto flush = [&] {
      intake_.nodes.is_open() || intake_.nodes.is_plain() ? sink.add(done, ends, {})
                                                          : add_rows(done, ends, sink);
      progress(done += ends.size() / 2, graph.num_edges());
      ends.clear();
    };
    const auto add = [&](NodeId from, NodeId to) {
      ends.push_back(from);
      ends.push_back(to);
      if (ends.size() == 1U << 15U) flush();
    };
    if (prepared == nullptr || (!sink.is_weighted() && !has_edge_rows(sources))) {
      for_each_edge(graph, add);
    } else {
      for (const auto& [from, to] : as_first_listed(graph, *prepared)) add(from, to);
    }
    flush();
    sink.finish();
  }

  std::vector<std::pair<NodeId, NodeId>> as_first_listed(const Graph& graph,
                                                         const PreparedSource& prepared) const {
    if (!is_present(prepared.folder / edge_rows_name)) {
      fail(path_,
           ": it does not keep the order in which its edges were listed, so no file can have a ",
           "row for each; give --edges the original list");
    }
    intake_.need(16 * graph.num_edges(), path_, "the edges and their data");
    const std::vector<NodeId> rows = read_edge_rows(prepared.folder, true, graph);
    std::vector<std::pair<NodeId, NodeId>> edges(rows.size());
    std::size_t next = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) { edges[rows[next++]] = {from, to}; });
    return edges;
  }

  void read_dense(const Array& matrix, EdgeVisitor visit, Progress progress) {
    const std::size_t side = matrix.shape()[0];
    intake_.job.note(matrix.path(), ": it is square, and was taken as an adjacency matrix");
    EntrySink sink(*this, "row", true, visit);
    std::vector<double> values(side);
    for (std::size_t row = 0; row < side; ++row) {
      matrix.read(row * side, std::span(values));
      for (std::size_t column = 0; column < side; ++column) {
        if (values[column] != 0) sink.add(row, row, column, values[column]);
      }
      progress(row + 1, side);
    }
    sink.finish();
  }

  Intake& intake_;
  std::filesystem::path path_;
  std::vector<std::filesystem::path> parts_;
  std::variant<std::monostate, EdgeList, MatrixMarket, MetisGraph, SparseMatrix, Array, Graph>
      file_;
  bool is_matlab_ = false;
  bool is_bipartite_ = false;  ///< By the file's own word.
  std::optional<std::size_t> node_count_;
};

}  // namespace sagebrush::detail
