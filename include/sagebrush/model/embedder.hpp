#pragma once

// Turns a trained model into one that gives its nodes' embeddings.
//
//     Session(embedder_of(SavedModel::open("cora.model"))).predict(dataset, "embeddings.npy");

#include <string>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/scaling_tensors.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush {

/// The model without the part that gives its classes or targets. That part is the head, or the last
/// layer if there is no head. The result gives one vector for each node, which is the mean over any
/// positions, and its task is `links`. A model of links gives embeddings already, and stays whole.
///
/// Throws if nothing would be left.
inline SavedModel embedder_of(SavedModel model) {
  ModelSpec spec = model.spec();
  model.training.reset();
  if (model.info.task == Task::links) return model;

  std::string dropped = "head.";
  if (std::exchange(spec.head.outputs, 0) == 0) {
    spec.layers.pop_back();
    dropped = detail::text("layers.", spec.layers.size(), ".");
  }
  if (spec.layers.empty()) {
    detail::fail(model.path, ": its model's only layer gives the outputs, so it has no hidden ",
                 "layer to take embeddings from; train a model of two layers or more");
  }
  std::erase_if(model.weights, [&](const auto& entry) { return entry.first.starts_with(dropped); });
  for (const auto& [mean, deviation, scaling] : detail::scaling_tensors) {
    if (scaling != &detail::DataRecord::targets) continue;
    model.weights.erase(mean);
    model.weights.erase(deviation);
  }
  model.info.task = Task::links;
  if (auto& schema = model.weights.schema) {
    schema->task = Task::links;
    schema->outputs = 0;
    schema->class_names.clear();
  }
  model.info.spec.reset();
  detail::saved::set_spec(model.info, std::move(spec));
  return model;
}

}  // namespace sagebrush
