#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/graph/links.hpp"
#include "sagebrush/infer/new_node.hpp"
#include "sagebrush/infer/serving/served_model.hpp"
#include "sagebrush/infer/serving/served_rows.hpp"
#include "sagebrush/model/match_dataset.hpp"
#include "sagebrush/nn/self_loops.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/sample/temporal_sampler.hpp"

namespace sagebrush::detail::serving {

/// Whether each of up to 1,024 edges, spread over the graph, has its reverse.
inline bool seems_undirected(const Graph& graph) {
  const std::size_t edges = graph.num_edges();
  const std::size_t count = std::min<std::size_t>(edges, 1024);
  for (std::size_t i = 0; i < count; ++i) {
    const auto [source, destination] = ends_of(graph, i * edges / count);
    if (graph.edges_between(destination, source).count == 0) return false;
  }
  return true;
}

/// What requests read of a dataset, matched to a model. It never changes. The labels are not kept.
struct ServedData {
  /// `room` is the budget that the model has left. If `earlier` has the same graph, this takes
  /// over what was derived from it.
  ServedData(ServedModel& model, const Dataset& dataset, std::size_t room,
             const ServedData* earlier)
      : name(dataset.name()),
        nodes(dataset.num_nodes()),
        graph(dataset.graph()),
        sampler(graph, {.fanouts = model.fanouts}) {
    if (model.network) {
      match(model, *model.network, dataset);
    } else {
      match_own(model, dataset);
    }
    if (graph.has_times()) temporal.emplace(graph, model.temporal);
    if (model.needs_degrees()) Degrees::check_untimed(graph);
    const bool needs_degrees = model.needs_degrees();
    plan_memory(room, needs_degrees ? nodes * sizeof(Degree) : 0);

    const bool is_same_graph =
        earlier != nullptr && earlier->nodes == nodes &&
        GraphAccess::identity(earlier->graph) == GraphAccess::identity(graph);
    is_undirected = is_same_graph ? earlier->is_undirected : seems_undirected(graph);
    if (needs_degrees) degrees = is_same_graph ? earlier->degrees : Degrees::of(graph, nodes);
  }

  void check_node(NodeId node) const {
    if (node < nodes) return;
    fail(name, ": there is no node ", id_text(node), " among its ", nodes, "; ids count from 0");
  }

  /// Throws unless `node` has all that the model needs, in the right sizes.
  void check(const NewNode& node, std::size_t embedding_width) const {
    if (temporal) {
      fail(name, ": its graph has times, and predict_new() cannot give a new node's edges any; ",
           "add the node to the dataset, and call set_dataset()");
    }
    if (typed) {
      fail(name, ": it has node types, which a new node's edges cannot name; add the node to the ",
           "dataset, and call set_dataset()");
    }
    const std::size_t edges = node.neighbors.size();
    for (const NodeId neighbor : node.neighbors) {
      if (neighbor != NewNode::itself) check_node(neighbor);
    }
    if (features) {
      check_values("row", node.row, features->source.row_size(),
                   "give a row like those of the dataset");
    }
    // A graph with no edges cannot show whether it has weights.
    if (graph.num_edges() != 0 || !node.edge_weights.empty()) {
      const bool has_weights = !graph.weights().empty() || graph.num_edges() == 0;
      check_values(
          "edge_weights", node.edge_weights, has_weights ? edges : 0,
          has_weights ? "give one for each neighbour" : "the graph has none, so give none");
    }
    if (edge_features) {
      check_values("edge_features", node.edge_features, edges * edge_features->source.row_size(),
                   "give a row like the dataset's for each neighbour");
    }
    if (!node.embedding.empty()) {
      check_values("embedding", node.embedding, embedding_width,
                   "give a row of the model's embedding, or none");
    }
  }

  /// Throws if a file has changed under the rows that a request read.
  void check_unchanged() const {
    if (features) features->source.check_unchanged();
    if (edge_features) edge_features->source.check_unchanged();
    if (typed) typed->check_unchanged();
    graph.check_file();
  }

  std::string name;
  std::size_t nodes;
  Graph graph;
  NeighborSampler sampler;
  std::optional<TemporalSampler> temporal{};  ///< It takes the other's place if there are times.
  std::optional<ServedRows> features{};       ///< Each is empty unless the model reads it.
  std::optional<ServedRows> edge_features{};
  std::optional<TypedRows> typed{};  ///< With node types, these two stand for `features`.
  std::vector<ServedRows> type_features{};
  Degrees degrees{};
  bool is_undirected = false;
  std::size_t bytes = 0;  ///< What it keeps resident.
  std::vector<std::string> warnings{};

 private:
  void match(ServedModel& model, const Network<HostContext>& network, const Dataset& dataset) {
    const ModelSpec& spec = network.spec();
    const DataRecord& record = model.ctx.data_record();
    DatasetMatch found;
    check_edge_weights(record, dataset);
    if (spec.has_types() || dataset.has_types()) {
      network.attach(dataset);
      match_types(model, dataset);
      return;
    }
    if (const InputSpec* const stored = spec.input(InputKind::features)) {
      match_stored_input(model.description, *stored, dataset, found);
      require_host(dataset.source(), "Predictor");
      features = ServedRows{dataset.source(), nodes, column_places(record, dataset)};
    }
    if (EmbeddingInput* const embedding = model.embedding())
      embedding->attach(name, graph, NodeIdentity(dataset));
    match_edges(model.description, spec, dataset, found);
    const auto takes_edges = [](const LayerSpec& layer) { return !layer.edge_shape.empty(); };
    if (const std::optional<AnyFeatureStore>& store = dataset.edge_features();
        store && std::any_of(spec.layers.begin(), spec.layers.end(), takes_edges)) {
      edge_features = ServedRows{*store, graph.num_edges()};
    }
    warnings = std::move(found.warnings);
  }

  /// A model of the user's own has no spec, so it is given what fit() gives it.
  void match_own(ServedModel& model, const Dataset& dataset) {
    if (dataset.has_types()) refuse_untyped_model(name);
    if (dataset.num_graphs() != 0)
      fail(name, ": it is a set of graphs, and a Predictor scores nodes; use infer()");
    const DataRecord& record = model.ctx.data_record();
    match_features(record, dataset, {});
    require_host(dataset.source(), "Predictor");
    features = ServedRows{dataset.source(), nodes, column_places(record, dataset)};
    if (const auto& store = dataset.edge_features())
      edge_features = ServedRows{*store, graph.num_edges()};
    if (!record.schema) return;
    DatasetMatch found;
    warn_of_columns(record.schema->feature_names, dataset, found);
    warn_of_edge_weights(model.description, dataset, found);
    warnings = std::move(found.warnings);
  }

  void match_types(ServedModel& model, const Dataset& dataset) {
    match_features(model.ctx.data_record(), dataset, {});
    typed = *dataset.source().typed();
    for (const AnySource& rows : typed->sources()) type_features.push_back({rows, rows.size()});
  }

  /// Mapped rows may take three quarters of what is left. The rest is for the requests.
  void plan_memory(std::size_t room, std::size_t degree_bytes) {
    bytes = graph.resident_bytes() + degree_bytes;
    if (features) bytes += features->source.memory().resident;
    if (edge_features) bytes += edge_features->source.memory().resident;
    if (typed) bytes += typed->memory().resident;
    if (bytes > room) {
      fail<BudgetError>(name, ": its graph and any features in memory take ", format_bytes(bytes),
                        ", but the predictor's budget has ", format_bytes(room),
                        " left; raise the budget, or open the dataset with less memory");
    }
    const std::size_t most = bytes + ((room - bytes) / 4 * 3);
    if (features) bytes += features->fit_map_into(most - bytes);
    for (ServedRows& rows : type_features) bytes += rows.fit_map_into(most - bytes);
    if (edge_features) bytes += edge_features->fit_map_into(most - bytes);
  }

  void check_values(const char* field, std::span<const float> values, std::size_t wanted,
                    const char* cure) const {
    if (values.size() != wanted) {
      fail(name, ": the new node has ", values.size(), " values in `", field, "`, but needs ",
           wanted, "; ", cure);
    }
    if (all_finite(values)) return;
    fail(name, ": the new node has a NaN or an infinite value in `", field, "`; correct it");
  }
};

}  // namespace sagebrush::detail::serving
