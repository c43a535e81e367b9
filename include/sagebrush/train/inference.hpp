#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/store/feature_store.hpp"
#include "sagebrush/train/data_match.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/non_finite.hpp"

namespace sagebrush {
namespace detail {

/// Takes the outputs for `nodes[index]`, channels first. Rows come in any order.
using OutputSink = FunctionRef<void(std::size_t index, const Layout& row, std::span<const float>)>;

/// As infer(), but gives the rows to `sink`.
template <LayerwiseModel M>
void infer_rows(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                InferOptions options, OutputSink sink) {
  const Reservation held(model.context().budget(), "the graph and the labels",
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
      detail::transformed_shape(options.transform, dataset.features().row_shape()).size();
  std::optional<FeatureWriter<float>> writer;
  detail::infer_rows(model, dataset, nodes, options,
                     [&](std::size_t index, const Layout& row, std::span<const float> values) {
                       if (!writer)
                         writer = FeatureStore<float>::create(out, nodes.size(),
                                                              detail::stored_shape(row, rank));
                       writer->write(index, values);
                     });
  return writer.value().commit();  // NOLINT(bugprone-unchecked-optional-access): there are nodes
}

}  // namespace sagebrush
