#pragma once

// Where the nodes belong to graphs, a file of labels or splits may tell of either.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/graphs/graph_set.hpp>
#include <sagebrush/import/labels/label_rules.hpp>
#include <sagebrush/import/nodes/node_table.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// While it lives, the graphs take the nodes' place, so that the readers of labels and splits match
/// rows and ids to graphs.
class GraphsAsNodes {
 public:
  /// It does nothing unless `is_wanted`.
  GraphsAsNodes(Intake& intake, bool is_wanted)
      : intake_(intake),
        ids_(is_wanted && intake.graphs ? &intake.graphs->ids : nullptr),
        bytes_(intake.nodes.bytes()) {
    if (ids_ == nullptr) return;
    exchange();
    intake_.job.reserve += bytes_;
  }
  GraphsAsNodes(const GraphsAsNodes&) = delete;
  GraphsAsNodes& operator=(const GraphsAsNodes&) = delete;
  ~GraphsAsNodes() {
    if (ids_ == nullptr) return;
    exchange();
    intake_.job.reserve -= bytes_;
  }

 private:
  void exchange() {
    std::swap(intake_.nodes, *ids_);
    std::swap(intake_.matrix_first_id, matrix_first_id_);
  }

  Intake& intake_;
  Nodes* ids_;
  std::size_t bytes_;
  std::int64_t matrix_first_id_ = 0;
};

/// Whether a table's rows are graphs, and not nodes. `usual` is the answer for a list of ids whose
/// header does not say. Throws if it cannot tell.
inline bool has_rows_of_graphs(const Intake& intake, Table& table, const SourceFile& file,
                               std::optional<bool> usual = std::nullopt) {
  if (!intake.graphs) return false;
  const bool names_ids = !file.id_column.empty() && file.id_column != "none";
  const auto id = names_ids ? std::optional(table.column(file.id_column, table.flag() + "-id"))
                            : table.find(Meaning::id);
  if (table.graph_column && id.value_or(*table.graph_column) == table.graph_column) return true;
  const std::vector<std::string>& names = table.layout().names;
  if (id && *id < names.size() && folded(names[*id]).starts_with("node")) return false;
  const std::size_t graphs = intake.graphs->size();
  const std::size_t nodes = intake.nodes.size();
  const RowCount count = count_rows(table);
  const auto has = [&](std::size_t rows) {
    return count.rows == rows || (table.width() == 1 && count.lines == rows);
  };
  if (has(nodes) && nodes != graphs) return false;
  if (usual) return *usual;
  if (has(graphs)) return true;
  fail(table.path(), ": it has ", count.rows, " rows, which are neither the ", graphs,
       " graphs nor the ", nodes, " nodes; give each a row, or call its column of ids graph_id or ",
       "node_id");
}

/// Turns the nodes' labels into the graphs', unless they vary within a graph. Then it returns such
/// a graph.
inline std::optional<NodeId> label_graphs(const GraphSet& graphs, ImportedLabels& labels) {
  const std::size_t width = labels.targets.size() / graphs.graph_of.size();
  const auto row = [&](NodeId node) {
    return std::span(labels.targets).subspan(node * width, width);
  };
  const auto are_same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  std::vector<NodeId> firsts(graphs.size(), no_node);
  for (NodeId node = 0; node < graphs.graph_of.size(); ++node) {
    NodeId& first = firsts[graphs.graph_of[node]];
    first = std::min(first, node);
    if (labels.classes[node] != labels.classes[first] ||
        !std::ranges::equal(row(node), row(first), are_same))
      return graphs.graph_of[node];
  }
  std::vector<Label> classes;
  std::vector<float> targets;
  classes.reserve(firsts.size());
  targets.reserve(firsts.size() * width);
  for (const NodeId first : firsts) {
    classes.push_back(labels.classes[first]);
    targets.insert(targets.end(), row(first).begin(), row(first).end());
  }
  labels.classes = std::move(classes);
  labels.targets = std::move(targets);
  return std::nullopt;
}

/// The nodes of some graphs.
inline std::vector<NodeId> nodes_in(const GraphSet& graphs, const std::vector<NodeId>& listed) {
  std::vector<bool> is_listed(graphs.size());
  for (const NodeId graph : listed) is_listed[graph] = true;
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < graphs.graph_of.size(); ++node) {
    if (is_listed[graphs.graph_of[node]]) nodes.push_back(node);
  }
  return nodes;
}

/// The graphs of one split's nodes. Throws if one `is_taken` by an earlier split, and marks them.
inline std::vector<NodeId> graphs_of(const GraphSet& graphs, const std::vector<NodeId>& nodes,
                                     std::vector<bool>& is_taken, const std::string& origin) {
  std::vector<bool> is_listed(graphs.size());
  for (const NodeId node : nodes) is_listed[graphs.graph_of[node]] = true;
  is_taken.resize(graphs.size());
  std::vector<NodeId> listed;
  for (NodeId graph = 0; graph < graphs.size(); ++graph) {
    if (!is_listed[graph]) continue;
    if (is_taken[graph]) {
      fail(origin, ": the graph ", graphs.ids.id(graph).shown(),
           " has one label, but has nodes in ",
           "two splits; give all its nodes one split, or have import split the graphs (--splits ",
           "none)");
    }
    is_taken[graph] = true;
    listed.push_back(graph);
  }
  return listed;
}

}  // namespace sagebrush::detail
