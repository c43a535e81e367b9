#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/collect_rows.hpp"
#include "sagebrush/infer/detail/graph_pass.hpp"
#include "sagebrush/infer/detail/non_finite.hpp"
#include "sagebrush/infer/detail/ordered_sink.hpp"
#include "sagebrush/infer/detail/timed_pass.hpp"
#include "sagebrush/io/detail/row_batcher.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/store/feature_store.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/detail/fit_settings.hpp"
#include "sagebrush/train/detail/progress_poll.hpp"
#include "sagebrush/train/layerwise.hpp"

namespace sagebrush {
namespace detail {

/// Collective. Ranks that differed in any of this would mix their results, or wait for ever.
template <LayerwiseModel M>
void check_same_inference(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                          const InferOptions& options) {
  SharedSettings settings;
  together(options.ranks, [&] {
    settings.add("number of nodes", dataset.num_nodes());
    for (const auto& [part, sum] : fingerprint_of(dataset))
      settings.add_hash(part, std::array{sum});
    settings.add_hash("listed nodes", nodes);
    settings.add("layers to run", options.layers);
    settings.add_hash("time", std::array{options.time.value_or(-after_everything)});
    settings.add_hash("times", options.times);
    add_model(settings, model, false);
  });
  settings.check(options.ranks, "infer");
}

inline void check_times(const Dataset& dataset, std::size_t nodes, const InferOptions& options) {
  if (options.times.empty()) return;
  check_time(dataset, options.times.front());
  if (options.times.size() == nodes && !options.time) return;
  fail("inference: ", options.times.size(), " times for ", nodes,
       " nodes; give either one for each, or one `time` for all");
}

/// The outputs for nodes of a graph with times, on one rank. `times` are theirs, or empty.
template <LayerwiseModel M, class T = typename ContextOf<M>::Scalar>
void infer_timed(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                 std::span<const Time> times, const InferOptions& options,
                 std::type_identity_t<RowSink<T>> sink, ProgressPoll& poll) {
  const std::size_t layers = options.layers != 0 ? options.layers : model.depth();
  if (layers > model.depth())
    fail("inference: ", layers, " layers of a model of ", model.depth(), "; ask for fewer");
  if (layers < model.depth() && dataset.has_types()) {
    fail(dataset.name(), ": it has both types and times, so every layer must run; ",
         "for embeddings, use the model that embedder_of() makes");
  }
  EvaluateOptions reading{.batch_size = options.batch_size,
                          .transform = options.transform,
                          .storage = options.storage,
                          .time = options.time};
  if (const std::optional<TemporalSamplerOptions>& how = options.sampling) {
    if (how->fanouts.size() != layers)
      fail("inference: ", how->fanouts.size(), " fanouts for ", layers,
           " layers; give one for each");
    reading.fanouts = how->fanouts;
    reading.temporal = how->strategy;
    reading.relation_fanouts = how->relation_fanouts;
  }
  const std::optional<Time> usual = usual_time(model.context().data_record().schema);
  compute_timed_outputs(
      model, dataset, nodes,
      [usual, times](std::size_t i) { return times.empty() ? usual : std::optional(times[i]); },
      reading, layers < model.depth() ? layers : 0,
      [&](std::size_t index, const Layout& row, std::span<const T> values) {
        poll(static_cast<double>(index) / static_cast<double>(nodes.size()));
        sink(index, row, values);
      });
}

/// Collective. For the graphs of a set, or nodes with times: each rank computes some, and all get
/// every row.
template <LayerwiseModel M, class T = typename ContextOf<M>::Scalar>
void infer_in_batches(const M& model, const Dataset& dataset, std::span<const NodeId> graphs,
                      const InferOptions& options, std::type_identity_t<RowSink<T>> sink) {
  std::optional<GraphSampler> sampler;
  if (dataset.num_graphs() != 0) {
    sampler.emplace(dataset.graph(), dataset.graph_offsets(),
                    GraphSamplerOptions{std::vector<int>(model.depth(), all_neighbors)});
  }
  const auto compute = [&](std::span<const NodeId> some, RowSink<T> take, ProgressPoll poll) {
    if (some.empty()) return;
    if (!sampler) {
      const auto first = static_cast<std::size_t>(some.data() - graphs.data());
      infer_timed(model, dataset, some, options.times.subspan(options.times.empty() ? 0 : first),
                  options, take, poll);
      return;
    }
    compute_graph_outputs(model, dataset, some, *sampler,
                          {.transform = options.transform, .storage = options.storage}, take, poll);
  };
  const Ranks& ranks = options.ranks;
  if (ranks.size() == 1) {
    compute(graphs, sink, ProgressPoll(options.on_progress));
    return;
  }
  const auto size = static_cast<std::size_t>(ranks.size());
  const auto rank = static_cast<std::size_t>(ranks.rank());
  // A run's rows take a sixteenth of the budget if each has 1 KiB.
  Budget& budget = model.context().budget();
  const std::size_t least =
      all_reduce(ranks, budget.limit(), [](auto a, auto b) { return std::min(a, b); });
  const std::size_t per_rank = ceil_div(least / 16, (size + 1) * KiB(1));
  Reservation held(budget, "the outputs in transit");
  together(ranks, [&] { held.resize(std::min(least / 16, 2 * graphs.size() * KiB(1))); });
  ProgressPoll poll(options.on_progress);
  for (std::size_t first = 0; first < graphs.size(); first += size * per_rank) {
    const auto run = graphs.subspan(first, std::min(size * per_rank, graphs.size() - first));
    const auto own = run.first(run.size() * (rank + 1) / size).subspan(run.size() * rank / size);
    std::vector<T> rows;
    const auto keep = [&](std::size_t index, const Layout&, std::span<const T> values) {
      rows.resize(own.size() * values.size());
      std::ranges::copy(values, rows.data() + (index * values.size()));
    };
    together(ranks, [&] { compute(own, keep, {}); });
    rows = all_gather(ranks, rows);
    const Rows<const T> all{rows.data(), run.size(), rows.size() / run.size()};
    together(ranks, [&] {
      for (std::size_t i = 0; i < all.count; ++i) sink(first + i, {1, all.width}, all[i]);
    });
    poll(static_cast<double>(first + run.size()) / static_cast<double>(graphs.size()));
  }
}

/// As infer(), but gives the rows to `sink`.
template <LayerwiseModel M>
void infer_rows(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                InferOptions options, OutputSink sink) {
  Budget& budget = model.context().budget();
  const DataRecord& record = model.context().data_record();
  if (options.ranks.size() > 1) check_same_inference(model, dataset, nodes, options);
  Reservation held(budget, "the graph, the labels and any features in memory");
  together(options.ranks, [&] {
    detail::attach(model, dataset);
    held.resize(dataset.resident_bytes());
    options.transform = match_features(record, dataset, std::move(options.transform));
  });
  check_time(dataset, options.time);
  check_times(dataset, nodes.size(), options);
  const bool are_graphs = dataset.num_graphs() != 0;
  if (are_graphs && options.layers != 0) {
    fail(dataset.name(), ": it is a set of graphs, whose outputs need every layer; for its nodes' ",
         "rows, pass dataset.with_graph_offsets({})");
  }
  if (options.layers == 0) check_built_in_readout(model, dataset);
  const bool gives_targets =
      options.layers == 0 || (options.layers == model.depth() && !has_built_in_readout(model));
  std::vector<float> stored;
  const auto finish = [&](std::size_t index, const Layout& row, auto values) {
    to_channels_first(row, values, stored);
    if (gives_targets) restore_target_row(record.targets, row, std::span(stored));
    if (!all_finite(stored)) refuse_non_finite(dataset, nodes[index], model.depth());
    sink(index, row, stored);
  };
  if (are_graphs || dataset.graph().has_times()) {
    infer_in_batches(model, dataset, nodes, options, finish);
  } else {
    ProgressPoll poll(options.on_progress);
    run_layerwise(model, dataset, nodes, options, finish, [&](double done) { poll(done); });
  }
  together(options.ranks, [&] { dataset.check_unchanged(); });
}

/// As infer(). Only rank 0 writes the file, and gets a store.
template <LayerwiseModel M>
std::optional<FeatureStore<float>> infer_to_file(const M& model, const Dataset& dataset,
                                                 std::span<const NodeId> nodes,
                                                 const std::filesystem::path& out,
                                                 const InferOptions& options) {
  Budget& budget = model.context().budget();
  const std::size_t rank =
      transformed_shape(options.transform, dataset.source().row_shape()).size();
  Reservation held(budget, "the outputs to write");
  Extents shape;
  std::optional<FeatureWriter<float>> writer;
  RowBatcher batcher(KiB(64), [&](std::size_t first, std::span<const std::byte> rows) {
    if (!writer) writer = FeatureStore<float>::create(out, nodes.size(), shape);
    writer->write(
        first, std::span(reinterpret_cast<const float*>(rows.data()), rows.size() / sizeof(float)));
  });
  const auto write = [&](std::size_t index, const Layout& row, std::span<const float> values) {
    if (shape.empty()) shape = stored_shape(row, rank);
    batcher.add(index, std::as_bytes(values));
  };
  std::unique_ptr<OrderedSink> ordered;
  together(options.ranks, [&] {
    if (nodes.empty()) fail(out, ": there are no nodes to write outputs for; list some");
    if (options.ranks.rank() != 0) return;
    check_replaceable(out);
    held.resize(KiB(64));
    ordered = std::make_unique<OrderedSink>(budget, nodes, out, write);
  });
  infer_rows(model, dataset, nodes, options,
             [&](std::size_t index, const Layout& row, std::span<const float> values) {
               if (ordered) ordered->add(index, row, values);
             });
  std::optional<FeatureStore<float>> store;
  together(options.ranks, [&] {
    if (ordered) ordered->finish();
    batcher.flush();
    if (writer) store = writer->commit();
  });
  return store;
}

}  // namespace detail

/// Writes the model's outputs for `nodes`, one row each in that order, to a new store, atomically.
///
/// The result is that of a pass over the whole graph with every neighbour, and dropout off. It
/// goes layer by layer from store to store, so it keeps to the context's budget at any size.
/// It matches the dataset's columns to the model's by name, and applies the model's scaling. If an
/// output is NaN or infinite, it throws and writes nothing.
///
/// For a set of graphs, `nodes` are the numbers of graphs. On a graph with times, it samples as the
/// model was trained, and each node sees only what is before its time or before `options.time`.
///
/// Among several ranks, rank 0 writes the file and the others open it, so all must see `out`.
template <LayerwiseModel M>
FeatureStore<float> infer(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                          const std::filesystem::path& out, const InferOptions& options = {}) {
  std::optional<FeatureStore<float>> store =
      detail::infer_to_file(model, dataset, nodes, out, options);
  return store ? std::move(*store) : FeatureStore<float>::open(out);
}

/// The same outputs in memory, as an array whose first axis follows `nodes`. It counts against the
/// context's budget until it is returned, and a BudgetError says so if it does not fit.
template <LayerwiseModel M>
FloatArray infer(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                 const InferOptions& options = {}) {
  Extents shape;
  if constexpr (detail::is_built_in_model<M> && requires { model.spec(); })
    shape = detail::output_shape(model.spec(), options.layers);
  return detail::collect_rows(
      model.context().budget(), options.ranks, nodes, std::move(shape),
      detail::transformed_shape(options.transform, dataset.source().row_shape()).size(),
      [&](std::span<const NodeId> some, detail::OutputSink sink) {
        InferOptions how = options;  // A first pass may take only the first node.
        if (how.times.size() == nodes.size()) how.times = how.times.first(some.size());
        detail::infer_rows(model, dataset, some, std::move(how), sink);
      });
}

/// Says why a model is not a LayerwiseModel.
template <class M>
  requires(!LayerwiseModel<M>)
FeatureStore<float> infer(const M&, const Dataset&, std::span<const NodeId>,
                          const std::filesystem::path&, const InferOptions& = {}) {
  detail::refuse_model<M>();
}
template <class M>
  requires(!LayerwiseModel<M>)
FloatArray infer(const M&, const Dataset&, std::span<const NodeId>, const InferOptions& = {}) {
  detail::refuse_model<M>();
}

}  // namespace sagebrush
