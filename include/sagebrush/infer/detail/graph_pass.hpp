#pragma once

// The outputs for the graphs of a set. Graphs go through the model whole, in batches. A Network
// streams those that are too large layer by layer, and any other model takes them in pieces.

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/batch_pass.hpp"
#include "sagebrush/nn/detail/partial_readout.hpp"
#include "sagebrush/sample/graph_sampler.hpp"
#include "sagebrush/train/detail/progress_poll.hpp"
#include "sagebrush/train/layerwise.hpp"

namespace sagebrush::detail {

/// A Network, whose readout can be taken apart from its layers.
template <class M>
concept BuiltInReadout =
    LayerwiseModel<M> && is_built_in_model<M> && requires(const M& model) { model.attention(); };

template <class M>
bool has_built_in_readout([[maybe_unused]] const M& model) {
  if constexpr (BuiltInReadout<M>) return model.spec().head.readout != Readout::none;
  return false;
}

/// Throws unless a built-in model has a readout exactly if the dataset is a set of graphs.
template <class M>
void check_built_in_readout(const M& model, const Dataset& dataset) {
  if (is_built_in_model<M>) check_reads_out(dataset, has_built_in_readout(model));
  if (dataset.num_graphs() != 0 || !has_built_in_readout(model)) return;
  fail(dataset.name(), ": the model scores whole graphs, but this is not a set of graphs; ",
       "import it as one, or say where its graphs start with with_graph_offsets()");
}

/// Streams the last layer's rows for the nodes of some graphs, which may have any size.
template <BuiltInReadout M>
class GraphStream {
  using Ctx = ContextOf<M>;
  using T = typename Ctx::Scalar;

 public:
  /// Takes a node's partial readout, by its graph's place and its own among the listed nodes.
  using NodeSink = FunctionRef<void(std::size_t graph, std::size_t node, std::span<const double>)>;

  GraphStream(const M& model, const Dataset& dataset, InferOptions options)
      : model_(model), ctx_(model.context()), dataset_(dataset), options_(std::move(options)) {
    if (!model.attention()) return;
    const auto weights = model.attention()->gate().weight().values().flat();
    gate_.resize(weights.size());
    ctx_.backend().copy(gate_.data(), weights.data(), weights.size_bytes());
  }

  /// Calls `visit(first, some)` for runs of `graphs` whose lists of nodes take little of the
  /// budget.
  void for_each_run(std::span<const NodeId> graphs,
                    FunctionRef<void(std::size_t, std::span<const NodeId>)> visit) const {
    const std::size_t room = (ctx_.budget().limit() - ctx_.budget().used()) / 16;
    for (std::size_t first = 0, end = 0; first < graphs.size(); first = end) {
      for (std::size_t bytes = 0; end < graphs.size() && (end == first || bytes < room); ++end) {
        bytes += (nodes_in(dataset_.graph_offsets(), graphs[end]) * sizeof(NodeId)) +
                 (width() * sizeof(double));
      }
      visit(first, graphs.subspan(first, end - first));
    }
  }

  /// The nodes come in any order.
  void stream(std::span<const NodeId> graphs, NodeSink sink, FunctionRef<void(double)> poll) const {
    const std::span<const NodeId> offsets = dataset_.graph_offsets();
    const Reservation held(ctx_.budget(), "the nodes of the graphs",
                           (nodes_in(offsets, graphs) + (2 * graphs.size())) * sizeof(NodeId));
    std::vector<std::size_t> ends;
    ends.reserve(graphs.size());
    for (const NodeId graph : graphs)
      ends.push_back(nodes_in(offsets, graph) + (ends.empty() ? 0 : ends.back()));
    std::vector<double> partial(width());
    const auto take = [&](std::size_t node, const Layout&, std::span<const T> values) {
      for (std::size_t i = 0; i < values.size(); ++i) partial[i] = static_cast<Real<T>>(values[i]);
      partial.back() = std::inner_product(gate_.begin(), gate_.end(), partial.begin(), 0.0);
      const auto graph = std::upper_bound(ends.begin(), ends.end(), node) - ends.begin();
      sink(static_cast<std::size_t>(graph), node, partial);
    };
    run_layerwise(model_, dataset_, dataset_.nodes_of(graphs), options_, take, poll);
  }

  /// Gives `sink` the model's output for each graph.
  void outputs(std::span<const NodeId> graphs, RowSink<T> sink,
               FunctionRef<void(double)> poll) const {
    const Reservation held(ctx_.budget(), "the graphs' readouts",
                           graphs.size() * width() * sizeof(double));
    std::vector<std::vector<double>> totals(graphs.size());
    const auto add = [&](std::size_t graph, std::size_t, std::span<const double> partial) {
      if (totals[graph].empty()) {
        totals[graph].assign(partial.begin(), partial.end());
      } else {
        merge_readouts(model_.spec().head.readout, totals[graph], partial);
      }
    };
    stream(graphs, add, poll);
    std::vector<Real<T>> row(width() - 1);
    for (std::size_t graph = 0; graph < graphs.size(); ++graph) {
      for (std::size_t i = 0; i < row.size(); ++i) row[i] = static_cast<Real<T>>(totals[graph][i]);
      Tape tape(ctx_, Mode::evaluate);
      const Tensor<Ctx> output = model_.apply_head(tape.constant({1, row.size()}, row));
      sink(graph, output.layout(), output.to_vector());
    }
    ctx_.trim();
  }

 private:
  /// That of a partial readout.
  std::size_t width() const { return model_.spec().layers.back().out + 1; }

  const M& model_;
  Ctx& ctx_;
  const Dataset& dataset_;
  InferOptions options_;
  std::vector<Real<T>> gate_;  // Empty without attention, so that every score is 0.
};

/// Divides a list of graphs into those that fit a plan's parts, and the others.
struct GraphsBySize {
  struct List {
    std::vector<NodeId> graphs;
    std::vector<NodeId> places;  ///< In the request's seeds.
  };

  GraphsBySize(const PlanRequest& request, const MemoryPlan& plan, const Expansion& expansion) {
    GraphNeeds needs(request, expansion);
    for (NodeId place = 0; place < request.seeds.size(); ++place) {
      const NodeId graph = request.seeds[place];
      List& list = limits_of(request, plan).covers(needs.of_graph(graph)) ? small : large;
      list.graphs.push_back(graph);
      list.places.push_back(place);
    }
  }

  static constexpr std::size_t bytes_per_graph = 4 * sizeof(NodeId);  // With room to grow.

  List small;
  List large;
};

/// Gives `sink` the model's output for each of `graphs`, in any order.
template <Model M, class T = typename ContextOf<M>::Scalar>
void compute_graph_outputs(const M& model, const Dataset& dataset, std::span<const NodeId> graphs,
                           const GraphSampler& sampler, const EvaluateOptions& options,
                           std::type_identity_t<RowSink<T>> sink, ProgressPoll& poll) {
  Budget& budget = model.context().budget();
  const Expansion expansion = sampler.expansion(1);
  const std::vector<int>& fanouts = expansion.fanouts;
  const bool streams =
      has_built_in_readout(model) && fanouts == std::vector<int>(fanouts.size(), all_neighbors);

  const Reservation held(budget, "the graphs to evaluate",
                         streams ? graphs.size() * GraphsBySize::bytes_per_graph : 0);
  BatchPass<M> pass(model, dataset, sampler, graphs, options, 128);
  pass.request().bounds_seeds = !streams;
  const MemoryPlan plan = Planner(budget, pass.request()).plan();
  std::size_t done = 0;
  const auto share = [&](double more) {
    return (static_cast<double>(done) + more) / static_cast<double>(graphs.size());
  };
  const auto sink_by = [&](std::span<const NodeId> places) {
    return [&, places](std::size_t index, const Layout& row, std::span<const T> values) {
      poll(share(0));
      ++done;
      sink(places.empty() ? index : places[index], row, values);
    };
  };
  if (!streams) {
    pass.run(plan, sink_by({}));
    return;
  }
  if constexpr (BuiltInReadout<M>) {
    const GraphsBySize lists(pass.request(), plan, expansion);
    pass.request().seeds = lists.small.graphs;
    if (!lists.small.graphs.empty()) pass.run(plan, sink_by(lists.small.places));
    const GraphStream<M> stream(model, dataset,
                                {.transform = options.transform, .storage = options.storage});
    stream.for_each_run(lists.large.graphs, [&](std::size_t first, std::span<const NodeId> some) {
      stream.outputs(some, sink_by(std::span(lists.large.places).subspan(first)),
                     [&](double part) { poll(share(part * static_cast<double>(some.size()))); });
    });
  }
}

}  // namespace sagebrush::detail
