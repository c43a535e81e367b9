#pragma once

// Makes the edges from the nodes' coordinates, in place of a file of edges.

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/edges/edge_sink.hpp"
#include "sagebrush/import/edges/neighbor_search.hpp"
#include "sagebrush/import/nodes/feature_table.hpp"

namespace sagebrush::detail {

/// With points, their file stands for that of the edges. It also gives the features, unless another
/// file does.
inline ImportSources with_points_as_edges(const ImportJob& job, ImportSources sources) {
  const SourceFile& points = sources.points;
  const int rules = (sources.knn != 0 ? 1 : 0) + (sources.radius != 0 ? 1 : 0);
  if (points.path.empty()) {
    if (rules != 0) fail(job.out, ": --knn and --radius need coordinates; name them (--points)");
    return sources;
  }
  if (!sources.edges.path.empty())
    fail(points.path, ": ", sources.edges.path, " has the edges already; say --edges none");
  if (rules != 1) fail(points.path, ": say which points to join, with one of --knn and --radius");
  if (is_given(sources.edge_weights) || is_given(sources.edge_features) || sources.bipartite)
    fail(points.path, ": its edges are found here, so no flag can describe them; leave those out");
  sources.edges = {.path = points.path, .more = points.more};
  if (SourceFile& features = sources.features; features.path.empty()) {
    const std::string& id = features.id_column.empty() ? points.id_column : features.id_column;
    features = {points.path, points.array, features.columns, id, points.text, points.more};
  }
  return sources;
}

/// Holds all the coordinates in memory. The nodes are known already.
class PointEdges {
 public:
  /// `features` may be null.
  PointEdges(Intake& intake, FeatureTable* features)
      : intake_(intake),
        file_(intake.sources.points),
        query_{file_.path, 0, intake.sources.knn, intake.sources.radius} {
    if (is_array(file_.path)) {
      read_array();
    } else if (features != nullptr && are_same_files(file_, intake.sources.features)) {
      read_table(features->table(), features->labels().id);
    } else {
      Table table = intake.table(file_, {"--points"});
      intake.check_graphs_are_known(table, "give this file to --graphs too");
      const std::optional<std::size_t> id = find_id_column(table, file_, columns_of(table), false);
      if (!id) intake.check_row_order(file_, "--points");
      read_table(table, id);
    }
  }

  void read(EdgeVisitor visit) {
    const auto progress = intake_.job.stage("neighbours");
    const Nodes& nodes = intake_.nodes;
    EdgeSink sink(intake_, file_.path, "row", false, visit);
    std::size_t alone = 0;
    std::size_t done = 0;
    // `members` are the nodes of the points, unless those are all the nodes.
    const auto join = [&](std::span<const double> points, std::span<const NodeId> members) {
      const auto code = [&](NodeId i) {
        return nodes.code_of_row(members.empty() ? i : members[i]);
      };
      find_neighbors(points, query_, [&](NodeId point, std::span<const NodeId> neighbors) {
        for (const NodeId other : neighbors) sink.add_codes(point, code(other), code(point), 1);
        alone += neighbors.empty() ? 1U : 0U;
        if (done++ % 4096 == 0) progress(done, nodes.size());
      });
    };
    intake_.graphs ? for_each_graph(*intake_.graphs, join) : join(points_, {});
    sink.finish();
    if (alone == 0 || query_.k != 0) return;
    const std::string facts = text(file_.path, ": ", alone, " of ", nodes.size(),
                                   " points have no other within the radius ", query_.radius);
    2 * alone > nodes.size() ? intake_.job.warn(facts, "; raise it, or say --knn")
                             : intake_.job.note(facts);
  }

 private:
  void for_each_graph(
      const GraphSet& graphs,
      FunctionRef<void(std::span<const double>, std::span<const NodeId>)> visit) const {
    const ItemsByGroup members = graphs.members();
    std::vector<double> points;
    for (std::size_t graph = 0; graph < graphs.size(); ++graph) {
      points.clear();
      points.reserve(members[graph].size() * query_.dimensions);
      for (const NodeId node : members[graph]) {
        const auto point = std::span(points_).subspan(node * query_.dimensions, query_.dimensions);
        points.insert(points.end(), point.begin(), point.end());
      }
      visit(points, members[graph]);
    }
  }

  /// The edges that wait for the graph take some of the budget too.
  void make_room(std::size_t dimensions) {
    query_.dimensions = dimensions;
    const std::size_t copy = intake_.graphs ? (dimensions + 1) * sizeof(double) : 0;
    intake_.need(saturating_mul(intake_.nodes.size(), (query_.bytes_per_point() + copy) / 3 * 4),
                 file_.path, "the points and their tree");
    points_.assign(intake_.nodes.size() * dimensions, NAN);
  }

  void read_array() {
    const Array array = intake_.arrays.open(file_, "points");
    if (array.shape().size() != 2 || !file_.columns.empty()) {
      fail(array.path(), ": the shape is ", shape_text(array.shape()), "; give an array of ",
           "[nodes, dimensions] that has only the coordinates, and no --points-columns");
    }
    intake_.count_nodes(array.path(), array.shape()[0]);
    intake_.check_row_order(file_, "--points");
    make_room(array.shape()[1]);
    array.read(0, std::span(points_));
  }

  /// Those that were named, or else x, y and z, or all of a table without a header.
  std::vector<std::size_t> columns_of(const Table& table) const {
    if (!file_.columns.empty()) return named_columns(table, file_, "--points");
    const std::vector<std::string>& names = table.layout().names;
    std::vector<std::size_t> columns;
    for (std::size_t i = 0; i < table.width(); ++i) {
      if (names.empty() ? table.width() <= 3 : is_among(folded(names[i]), {"x", "y", "z"}))
        columns.push_back(i);
    }
    if (columns.size() < 2 || (names.empty() && table.profile(0).counts_up()))
      fail(table.path(), ": it has no columns x and y; name the coordinates (--points-columns)");
    return columns;
  }

  void read_table(Table& table, std::optional<std::size_t> id) {
    if (intake_.nodes.is_open())
      fail(table.path(), ": the features do not list the nodes; give --features a row for each");
    const std::vector<std::size_t> columns = columns_of(table);
    std::string names;
    for (const std::size_t column : columns) {
      if (column == id) {
        fail(table.path(), ": ", table.describe(column), " cannot have both the ids and a ",
             "coordinate; say which is which with ", table.flag(), "-id and --points-columns");
      }
      names += text(names.empty() ? "" : ", ", table.describe(column));
    }
    intake_.job.note(table.path(), ": the coordinates are in ", names);
    make_room(columns.size());
    for_each_node(intake_, table, id, "points", [&](NodeId node) {
      double* coordinate = &points_[node * columns.size()];
      if (!std::isnan(*coordinate)) table.refuse("repeats an id; give each node one point");
      for (const std::size_t column : columns) {
        *coordinate = table.number(table[column]).value_or(NAN);
        if (!std::isfinite(*coordinate++))
          table.refuse("has the coordinate ", in_quotes(table[column]), "; write a number");
      }
    });
    for (NodeId node = 0; node < intake_.nodes.size(); ++node) {
      if (!std::isnan(points_[node * columns.size()])) continue;
      fail(table.path(), ": it has no row for the node ", intake_.nodes.id(node).shown(),
           "; give each node a point");
    }
  }

  Intake& intake_;
  const SourceFile& file_;
  NeighborQuery query_;
  std::vector<double> points_;  ///< By node.
};

}  // namespace sagebrush::detail
