#include <cstdint>
#include <sagebrush/graph/edge_rows.hpp>
#include <sagebrush/sample/any_sampler.hpp>
#include <sagebrush/sample/cluster_sampler.hpp>
#include <sagebrush/sample/full_sampler.hpp>
#include <sagebrush/sample/labor_sampler.hpp>
#include <sagebrush/sample/layer_samplers.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sagebrush/sample/saint_sampler.hpp>
#include <sagebrush/sample/temporal_sampler.hpp>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

using Numbers = std::optional<std::vector<double>>;
using Fanouts = std::vector<int>;

Numbers numbers_of(const char* kind, const std::optional<ArrayLike>& value, const char* name,
                   std::size_t count) {
  if (!value) return std::nullopt;
  return copy_of(values_of<double>(checked(kind, *value, name, count)));
}

template <class T>
std::vector<T> by_edge_id(const std::vector<double>& values, std::span<const sb::NodeId> places) {
  std::vector<T> sorted(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) sorted[i] = static_cast<T>(values[places[i]]);
  return sorted;
}

void make_graph(sb::Graph* self, const ArrayLike& edge_index, std::optional<std::size_t> num_nodes,
                const std::optional<ArrayLike>& edge_weight,
                const std::optional<ArrayLike>& edge_time,
                const std::optional<ArrayLike>& node_time) {
  std::vector<sb::NodeId> ends =
      copy_of(values_of<sb::NodeId>(checked("edges", edge_index, "edge_index")));
  const std::size_t count = ends.size() / 2;
  if (node_time && !num_nodes) num_nodes = nb::len(*node_time);
  new (self) sb::Graph(abandonable(
      [ends = std::move(ends), count, num_nodes,
       weights = numbers_of("numbers", edge_weight, "edge_weight", count),
       times = numbers_of("times", edge_time, "edge_time", count),
       node_times = numbers_of("times", node_time, "node_time", num_nodes.value_or(0))] {
        const auto from = std::span(ends).first(count);
        const auto to = std::span(ends).last(count);
        sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = num_nodes});
        const auto places =
            weights || times ? edge_rows(graph, from, to) : std::vector<sb::NodeId>();
        if (weights) graph = graph.with_weights(by_edge_id<float>(*weights, places));
        if (times) graph = graph.with_edge_times(by_edge_id<sb::Time>(*times, places));
        return node_times ? graph.with_node_times(*node_times) : graph;
      }));
}

/// Gives each sampler a Python class of its own.
template <class S>
struct SamplerOf : sb::AnySampler {
  template <class Options>
  SamplerOf(const sb::Graph& graph, const Options& options)
      : AnySampler(abandonable([graph, options] { return AnySampler(S(graph, options)); })) {}
};

/// Binds a sampler whose constructor's arguments make its options through `options_of`.
template <class S, class Options, class... Arguments, class... Names>
void bind_sampler(nb::module_& module, const char* name, const char* summary,
                  Options (*options_of)(Arguments...), const Names&... names) {
  nb::class_<SamplerOf<S>, sb::AnySampler>(module, name, summary)
      .def(
          "__init__",
          [options_of](SamplerOf<S>* self, const sb::Graph& graph, Arguments... arguments) {
            new (self) SamplerOf<S>(graph, options_of(arguments...));
          },
          "graph"_a, names...);
}

void bind_samplers(nb::module_& module) {
  using Count = std::size_t;
  nb::class_<sb::AnySampler>(module, "Sampler", "Picks the edges of each batch.")
      .def_prop_ro("layers", &sb::AnySampler::layers);
  bind_sampler<sb::NeighborSampler>(
      module, "NeighborSampler",
      "Keeps up to fanouts[k] in-edges of each node at hop k from the seeds, or all for -1.",
      +[](const Fanouts& fanouts, bool replace) {
        return sb::NeighborSamplerOptions{.fanouts = fanouts, .replace = replace};
      },
      "fanouts"_a, nb::kw_only(), "replace"_a = false);
  bind_sampler<sb::LaborSampler>(
      module, "LaborSampler", "As NeighborSampler, but nodes agree on their sources: fewer rows.",
      +[](const Fanouts& fanouts, bool layers, Count batches) {
        return sb::LaborSamplerOptions{fanouts, layers, batches};
      },
      "fanouts"_a, nb::kw_only(), "layer_dependency"_a = true, "batch_dependency"_a = 1);
  bind_sampler<sb::TemporalSampler>(
      module, "TemporalSampler", "Keeps only in-edges that are earlier than the seed's node_time.",
      +[](const Fanouts& fanouts, const std::string& strategy) {
        return sb::TemporalSamplerOptions{
            fanouts, choice<sb::Temporal>("strategy", strategy, {"last", "uniform"})};
      },
      "fanouts"_a, nb::kw_only(), "strategy"_a = "last");
  const auto layer_wise =
      +[](Count layers, Count nodes) { return sb::LayerSamplerOptions{layers, nodes}; };
  bind_sampler<sb::LadiesSampler>(module, "LadiesSampler", "Adds about `nodes` to each layer.",
                                  layer_wise, "layers"_a, nb::kw_only(), "nodes"_a = 0);
  bind_sampler<sb::FastGcnSampler>(module, "FastGcnSampler", "Adds about `nodes` to each layer.",
                                   layer_wise, "layers"_a, nb::kw_only(), "nodes"_a = 0);
  bind_sampler<sb::ClusterSampler>(
      module, "ClusterSampler",
      "Makes each batch of a few parts of the graph, about `nodes` in all.",
      +[](Count layers, Count nodes) { return sb::ClusterSamplerOptions{layers, nodes}; },
      "layers"_a, nb::kw_only(), "nodes"_a = 0);
  bind_sampler<sb::SaintSampler>(
      module, "SaintSampler", "Makes each batch of a random subgraph of about `nodes`.",
      +[](Count layers, const std::string& method, Count nodes, Count batches) {
        return sb::SaintSamplerOptions{
            choice<sb::Saint>("method", method, {"node", "edge", "walk"}), layers, nodes, batches};
      },
      "layers"_a, nb::kw_only(), "method"_a = "walk", "nodes"_a = 0, "batches"_a = 0);
  bind_sampler<sb::FullSampler>(
      module, "FullSampler", "Makes one batch an epoch, with every neighbour.",
      +[](Count layers) { return sb::FullSamplerOptions{layers}; }, "layers"_a);
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<sb::Graph>(module, "Graph", "A directed graph. Messages flow from row 0 to row 1.")
      .def("__init__", &make_graph, "edge_index"_a, "num_nodes"_a = nb::none(), nb::kw_only(),
           "edge_weight"_a = nb::none(), "edge_time"_a = nb::none(), "node_time"_a = nb::none())
      .def_static(
          "open",
          [](const Path& path, std::optional<std::size_t> num_nodes, std::optional<double> memory) {
            return abandonable([path, options = sb::GraphOptions{num_nodes, bytes_of(memory)}] {
              return sb::Graph::open(path, options);
            });
          },
          "path"_a, "num_nodes"_a = nb::none(), nb::kw_only(), "memory"_a = nb::none(),
          "Opens a file that save() wrote, or builds the graph from a [2, edges] .npy file.")
      .def("save", &sb::Graph::save, "path"_a, nb::call_guard<WithoutGil>(),
           "Writes the edges, without weights or times, in a form that opens at once.")
      .def(
          "neighbors",
          [](const sb::Graph& self, const ArrayLike& node) {
            const std::vector<sb::NodeId> ids = ids_of(node, "node");
            if (ids.size() != 1) throw std::invalid_argument("node: give one id");
            std::vector<sb::NodeId> buffer;
            return to_python(self.neighbors(ids[0], buffer));
          },
          "node"_a, "The sources of the edges into a node, in ascending order.")
      .def_prop_ro("num_nodes", &sb::Graph::num_nodes)
      .def_prop_ro("num_edges", &sb::Graph::num_edges);
  bind_samplers(module);
}

}  // namespace binding
