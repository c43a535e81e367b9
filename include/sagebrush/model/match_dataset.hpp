#pragma once

// Checks a saved model against a dataset before any work starts.

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush {

struct DatasetMatch {
  /// The shape of the rows that the model will read, once its columns have been picked by name.
  /// Empty if it reads no stored features.
  Extents shape{};
  /// Sentences for the user, about data that goes unused or that could not be matched by name.
  std::vector<std::string> warnings{};
};

namespace detail {

inline constexpr const char* like_its_own = "; give it a dataset like its own";

/// Warns of the one-hot columns that only one side has. The columns must have matched.
inline void warn_of_categories(const std::vector<std::string>& wanted,
                               const std::vector<std::string>& present, DatasetMatch& match) {
  const auto lacked_by = [](const std::vector<std::string>& side,
                            const std::vector<std::string>& others) {
    const std::unordered_set<std::string_view> names(side.begin(), side.end());
    std::unordered_set<std::string_view> prefixes;
    for (const std::string& name : side) prefixes.insert(category_prefix(name));
    prefixes.erase("");
    std::vector<std::string> lacked;
    for (const std::string& name : others) {
      if (!names.contains(name) && prefixes.contains(category_prefix(name))) lacked.push_back(name);
    }
    return lacked;
  };
  if (const std::vector<std::string> zeroed = lacked_by(present, wanted); !zeroed.empty()) {
    match.warnings.push_back(
        text("the dataset lacks the categories ", some_names(zeroed), ", so they read as 0"));
  }
  if (const std::vector<std::string> ignored = lacked_by(wanted, present); !ignored.empty()) {
    match.warnings.push_back(text("the model does not know the categories ", some_names(ignored),
                                  ", so they are ignored"));
  }
}

/// `wanted` names the model's columns, which must have matched.
inline void warn_of_columns(const std::vector<std::string>& wanted, const Dataset& dataset,
                            DatasetMatch& match) {
  const std::vector<std::string>& names = dataset.schema().feature_names;
  warn_of_categories(wanted, names, match);
  if (wanted.empty() == names.empty()) return;
  match.warnings.push_back(
      names.empty() ? text("the dataset's columns have no names, so they are taken to be the ",
                           "model's, in its order: ", some_names(wanted))
                    : text("the model has no names for its columns, so it takes the dataset's in ",
                           "their order: ", some_names(names)));
}

inline void match_stored_input(const SavedModel& saved, const InputSpec& input,
                               const Dataset& dataset, DatasetMatch& match) {
  Schema named = saved.weights.schema.value_or(Schema());
  named.shape = {};               // The spec says more about the shape, and is checked below.
  named.edge_feature_names = {};  // Only the spec says whether the model reads them.
  const Standardization& scaling = saved.info.standardization;
  const Transform columns =
      match_features({.schema = named, .inputs = {scaling.mean, scaling.deviation}}, dataset, {});
  const auto shape = transformed_shape(columns, dataset.schema().shape);
  match.shape.assign(shape.begin(), shape.end());

  // Only an encoder's weights depend on the number of positions. Imported weights do not even show
  // the number of axes.
  const bool has_channels =
      Layout::of(0, match.shape).channels == Layout::of(0, input.shape).channels;
  const bool has_axes = saved.is_imported || match.shape.size() == input.shape.size();
  const bool fits =
      input.encoder.channels.empty() ? has_channels && has_axes : match.shape == input.shape;
  if (!fits) {
    fail(saved.path, ": its model takes rows of shape ", shape_text(input.shape), ", but ",
         dataset.name(), " has ", shape_text(match.shape), like_its_own);
  }

  warn_of_columns(named.feature_names, dataset, match);
}

inline void warn_of_edge_weights(const SavedModel& saved, const Dataset& dataset,
                                 DatasetMatch& match) {
  if (const bool had_weights = saved.info.edge_weights;
      dataset.graph().weights().empty() == had_weights) {
    match.warnings.push_back(text("the dataset has ", had_weights ? "no " : "",
                                  "edge weights, but the model ",
                                  saved.is_imported ? "may have been" : "was", " trained ",
                                  had_weights ? "with some" : "without"));
  }
}

inline void match_edges(const SavedModel& saved, const ModelSpec& spec, const Dataset& dataset,
                        DatasetMatch& match) {
  const auto& edges = dataset.edge_features();
  bool takes_edges = false;
  for (const LayerSpec& layer : spec.layers) {
    const Extents& wanted = layer.edge_shape;
    if (wanted.empty()) continue;
    takes_edges = true;
    if (!edges || Layout::of(0, edges->row_shape()).channels != wanted.front() ||
        (edges->row_shape().size() > 1) != (wanted.size() > 1)) {
      fail(saved.path, ": its model takes edge features of shape ", shape_text(wanted), ", but ",
           dataset.name(), " has ", edges ? shape_text(edges->row_shape()) : "none", like_its_own);
    }
  }
  if (takes_edges && saved.weights.schema) check_edge_feature_names(*saved.weights.schema, dataset);
  if (edges && !takes_edges)
    match.warnings.emplace_back("the model takes no edge features, so the dataset's go unused");
  warn_of_edge_weights(saved, dataset, match);
}

inline void match_readout(const SavedModel& saved, const ModelSpec& spec, const Dataset& dataset) {
  const bool scores_graphs = spec.head.readout != Readout::none;
  if (scores_graphs == (dataset.num_graphs() != 0)) return;
  fail(saved.path, ": its model scores ", scores_graphs ? "whole graphs" : "nodes", ", but ",
       dataset.name(),
       scores_graphs ? " is not a set of graphs; import it as one"
                     : " has a label for each graph; train a new model");
}

inline void match_outputs(const SavedModel& saved, std::size_t outputs, const Dataset& dataset) {
  if (saved.info.task == Task::links) {
    fail(saved.path, ": its model predicts links, and not the labels of ", dataset.name(),
         "; go on with links, or train a new model");
  }
  if (match_labels({.schema = saved.weights.schema}, dataset)) return;
  // The last classes need not occur in the labels.
  if (dataset.task() == Task::multiclass ? outputs >= dataset.classes()
                                         : outputs == dataset.classes()) {
    return;
  }
  fail(saved.path, ": its model has ", outputs, " outputs, but ", dataset.name(), " needs ",
       dataset.classes(), "; train a new model");
}

}  // namespace detail

/// Throws, and names both, unless the saved model can read the dataset's rows and edges, and has
/// outputs for its labels if it has any.
inline DatasetMatch match_dataset(const SavedModel& saved, const Dataset& dataset) {
  const ModelSpec spec = saved.spec();
  detail::match_readout(saved, spec, dataset);
  DatasetMatch match;
  if (spec.has_types()) {
    detail::check_types(detail::TypedSpec(spec, saved.path.native()), dataset);
    if (saved.weights.schema) detail::check_type_columns(*saved.weights.schema, dataset);
  } else if (dataset.has_types()) {
    detail::fail(saved.path, ": its model has no node types, but ", dataset.name(), " has",
                 detail::like_its_own);
  } else if (const InputSpec* stored = spec.input(InputKind::features)) {
    detail::match_stored_input(saved, *stored, dataset, match);
  } else if (dataset.has_features()) {
    match.warnings.emplace_back("the model reads no features, so the dataset's go unused");
  }
  if (const InputSpec* learned = spec.input(InputKind::embedding);
      learned != nullptr && !spec.has_types() && learned->rows != dataset.num_nodes()) {
    detail::fail(saved.path, ": its model has embeddings for ", learned->rows, " nodes, but ",
                 dataset.name(), " has ", dataset.num_nodes(),
                 "; give it the nodes that it was trained on");
  }
  detail::match_edges(saved, spec, dataset, match);
  if (dataset.classes() != 0) detail::match_outputs(saved, spec.outputs(), dataset);
  return match;
}

}  // namespace sagebrush
