#pragma once

#include <algorithm>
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

#include "sagebrush/import/edges/edge_list.hpp"
#include "sagebrush/import/edges/metis_graph.hpp"
#include "sagebrush/import/text/matrix_market.hpp"

namespace sagebrush::detail {

/// Such as ".csv", for "edges.CSV.gz".
inline std::string kind_of_file(const std::filesystem::path& path) {
  return "." + folded((path.extension() == ".gz" ? path.stem() : path).extension().native());
}

/// A file of edges in any format.
class EdgeFile {
 public:
  explicit EdgeFile(Intake& intake) : intake_(intake), path_(intake.sources.edges.path) {
    if (ArrayFile::recognises(path_)) {
      open_array_file();
    } else {
      open_text(Blob(path_));
    }
  }

  /// Call it once, when other files have had their say on the nodes.
  void read(EdgeVisitor visit) {
    const auto progress = intake_.job.stage("edges");
    std::visit([&](auto& file) { read_from(file, visit, progress); }, file_);
  }

  bool names_nodes_in_words() const {
    const EdgeList* const list = std::get_if<EdgeList>(&file_);
    return list != nullptr && list->starts_with_words();
  }

  /// A matrix's rows. A list does not say.
  std::optional<std::size_t> node_count() const { return node_count_; }

 private:
  void open_text(const Blob& blob) {
    const TextFile file = intake_.text_file(blob);
    const EdgeFormat format = intake_.sources.edge_format;
    if (format == EdgeFormat::metis ||
        (format == EdgeFormat::automatic &&
         is_among(kind_of_file(path_), {".graph", ".metis", ".mgraph"}))) {
      node_count_ = file_.emplace<MetisGraph>(file).nodes();
    } else if (format == EdgeFormat::automatic && MatrixMarket::recognises(file)) {
      const MatrixMarket& matrix = file_.emplace<MatrixMarket>(file);
      take_square(matrix.rows(), matrix.columns());
    } else {
      if (!intake_.sources.edges.text.skip) heed_konect(file);
      file_.emplace<EdgeList>(intake_, blob);
      return;
    }
    intake_.matrix_first_id = 1;
  }

  /// KONECT's first line, such as "% bip unweighted", says what kind of graph follows.
  void heed_konect(const TextFile& file) const {
    Lines lines(file);
    std::string_view line;
    if (!lines.next(line) || !line.starts_with('%')) return;
    line.remove_prefix(1);
    const std::string_view kind = take_word(line);
    if (kind == "bip") {
      fail(path_, ": line 1 says that the graph is bipartite, so each column counts nodes of its ",
           "own; give the two kinds different ids, and then pass over the line (--edges-skip 1)");
    }
    if (kind == "sym" && !intake_.sources.undirected) {
      intake_.job.note(path_, ": line 1 says that the graph is undirected, but each edge was ",
                       "taken one way; for both, say --undirected");
    }
  }

  void open_array_file() {
    const ArrayFile file(path_, intake_.job.scratch);
    const std::string& given = intake_.sources.edges.array;
    const std::string name = given.empty() ? usual_array(file, "edges").value_or("") : given;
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
      if (++done % edges_per_report == 0) report_lines(progress, matrix.lines());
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
    const std::size_t edges = array.size() / 2;
    if (edges == 2)
      intake_.job.note(array.path(), ": its two rows were taken as sources and destinations");
    EdgeSink sink(intake_, array.path(), by_rows ? "row" : "column", false, visit);
    std::vector<std::int64_t> ids;
    for (std::size_t first = 0; first < edges; first += EdgeSink::batch) {
      const std::size_t count = std::min(EdgeSink::batch, edges - first);
      ids.resize(2 * count);
      array.read(by_rows ? 2 * first : first, std::span(ids).first(count));
      array.read(by_rows ? (2 * first) + count : edges + first, std::span(ids).last(count));
      for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t from = ids[by_rows ? 2 * i : i];
        const std::int64_t to = ids[by_rows ? (2 * i) + 1 : count + i];
        const Nodes::Code source = intake_.code_in_array(from);
        const Nodes::Code destination = intake_.code_in_array(to);
        if (source == no_node || destination == no_node) {
          sink.drop(first + i, {source == no_node ? from : to});
        } else {
          sink.add_codes(first + i, source, destination, 1);
        }
      }
      progress(first + count, edges);
    }
    sink.finish();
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
  std::variant<std::monostate, EdgeList, MatrixMarket, MetisGraph, SparseMatrix, Array> file_;
  std::optional<std::size_t> node_count_;
};

}  // namespace sagebrush::detail
