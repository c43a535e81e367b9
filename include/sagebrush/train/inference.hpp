#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/collect_rows.hpp"
#include "sagebrush/infer/detail/non_finite.hpp"
#include "sagebrush/io/detail/row_batcher.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/store/feature_store.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/layerwise.hpp"

namespace sagebrush {
namespace detail {

/// As infer(), but gives the rows to `sink`.
template <LayerwiseModel M>
void infer_rows(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                InferOptions options, OutputSink sink) {
  detail::attach(model, dataset);
  const Reservation held(model.context().budget(),
                         "the graph, the labels and any features in memory",
                         dataset.resident_bytes());
  const DataRecord& record = model.context().data_record();
  options.transform = match_features(record, dataset, std::move(options.transform));
  const bool gives_targets = options.layers == 0 || options.layers == model.depth();
  std::vector<float> stored;
  run_layerwise(model, dataset, nodes, options,
                [&](std::size_t index, const Layout& row, auto values) {
                  to_channels_first(row, values, stored);
                  if (gives_targets) restore_target_row(record.targets, row, std::span(stored));
                  if (!all_finite(stored)) refuse_non_finite(dataset, nodes[index], model.depth());
                  sink(index, row, stored);
                });
  dataset.check_unchanged();
}

}  // namespace detail

/// Writes the model's outputs for `nodes`, one row each in that order, to a new store, atomically.
///
/// The result is that of a pass over the whole graph with every neighbour, and dropout off. It
/// goes layer by layer from store to store, so it keeps to the context's budget at any size.
/// It matches the dataset's columns to the model's by name, and applies the model's scaling. If an
/// output is NaN or infinite, it throws and writes nothing.
template <LayerwiseModel M>
FeatureStore<float> infer(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                          const std::filesystem::path& out, const InferOptions& options = {}) {
  if (nodes.empty()) detail::fail(out, ": there are no nodes to write outputs for; list some");
  detail::check_replaceable(out);
  const std::size_t rank =
      detail::transformed_shape(options.transform, dataset.source().row_shape()).size();
  Extents shape;
  const Reservation held(model.context().budget(), "the outputs to write", KiB(64));
  std::optional<FeatureWriter<float>> writer;
  detail::RowBatcher batcher(held.bytes(), [&](std::size_t first, std::span<const std::byte> rows) {
    if (!writer) writer = FeatureStore<float>::create(out, nodes.size(), shape);
    writer->write(
        first, std::span(reinterpret_cast<const float*>(rows.data()), rows.size() / sizeof(float)));
  });
  detail::infer_rows(model, dataset, nodes, options,
                     [&](std::size_t index, const Layout& row, std::span<const float> values) {
                       if (shape.empty()) shape = detail::stored_shape(row, rank);
                       batcher.add(index, std::as_bytes(values));
                     });
  batcher.flush();
  return writer.value().commit();  // NOLINT(bugprone-unchecked-optional-access): there are nodes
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
      model.context().budget(), nodes, std::move(shape),
      detail::transformed_shape(options.transform, dataset.source().row_shape()).size(),
      [&](std::span<const NodeId> some, detail::OutputSink sink) {
        detail::infer_rows(model, dataset, some, options, sink);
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
