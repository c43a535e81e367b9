#pragma once

#include <utility>
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/model/detail/typed_spec.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush {

/// Describes a new model for a dataset.
///
///     const ModelSpec spec = spec_for(dataset, {.hidden = 128, .arch = Arch::gcn});
///
/// The dataset decides the options `shape`, `nodes` and `edge_shape`, and `classes` unless that is
/// given. Rows with positions get a head. A dataset with no features gets a trainable embedding in
/// their place, of width 64 unless `embedding` is given. A dataset with no labels, such as a
/// LinkTask's, gets `hidden` outputs.
///
/// A set of graphs gets a head, and unless a readout is given, the sum for GIN and otherwise the
/// mean. If it has no features, the model reads a constant.
///
/// With node types, each type that has no features gets an embedding, and `embedding` gives every
/// type one. Each type whose rows have positions gets an encoder, of channels {8, 16} by default.
inline ModelSpec spec_for(const Dataset& dataset, StackOptions options = {}) {
  options.shape = dataset.schema().shape;
  options.nodes = dataset.num_nodes();
  if (dataset.num_graphs() != 0) {
    options.head = true;
    if (options.readout == Readout::none)
      options.readout = options.arch == Arch::gin ? Readout::sum : Readout::mean;
  } else if (!dataset.has_features()) {
    options.features = false;
    if (options.embedding == 0) options.embedding = 64;
  }
  options.head = options.head || (options.features && options.shape.size() > 1);
  if (options.classes == 0) {
    // One stray label would otherwise make a model with millions of outputs.
    detail::check_class_numbers(dataset.folder() / "labels.npy", dataset.labels());
    options.classes = dataset.classes() != 0 ? dataset.classes() : options.hidden;
  }
  options.edge_shape = {};
  if (dataset.has_types())
    return detail::typed_stack(*dataset.graph().types(), dataset.schema(), std::move(options));
  if (const auto& edges = dataset.edge_features(); edges && options.arch == Arch::sage) {
    options.edge_shape.assign(edges->row_shape().begin(), edges->row_shape().end());
    if (options.edge_shape.empty()) options.edge_shape = {1};
  }
  return ModelSpec::stack(options);
}

}  // namespace sagebrush
