#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/store/feature_store.hpp"
#include "sagebrush/train/layerwise.hpp"

namespace sagebrush {
namespace detail {

/// Takes the outputs for `nodes[index]`, channels first. Rows come in any order.
using OutputSink = FunctionRef<void(std::size_t index, const Layout& row, std::span<const float>)>;

/// As infer(), but gives the rows to `sink`.
template <LayerwiseModel M>
void infer_rows(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                const InferOptions& options, OutputSink sink) {
  const Reservation held(model.context().budget(), "the graph and the labels",
                         dataset.resident_bytes());
  std::vector<float> stored;
  run_layerwise(model, dataset, nodes, options,
                [&](std::size_t index, const Layout& row, auto values) {
                  to_channels_first(row, values, stored);
                  sink(index, row, stored);
                });
}

}  // namespace detail

/// Writes the model's outputs for `nodes`, one row each in that order, to a new store, atomically.
///
/// The result is that of a pass over the whole graph with every neighbour, and dropout off. It
/// goes layer by layer from store to store, so it keeps to the context's budget at any size.
template <LayerwiseModel M>
FeatureStore<float> infer(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                          const std::filesystem::path& out, const InferOptions& options = {}) {
  if (nodes.empty()) detail::fail(out, ": there are no nodes to write outputs for; list some");
  detail::check_replaceable(out);
  const bool reshaped = options.transform.apply && !options.transform.shape.empty();
  const std::size_t rank =
      reshaped ? options.transform.shape.size() : dataset.features().row_shape().size();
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
