#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/core/temporal.hpp"

namespace sagebrush {

/// What the rows of one node type mean.
struct TypeSchema {
  std::string name;
  Extents shape{};  ///< Of one feature row. Empty if the type has no features.
  DType dtype = DType::float32;
  std::vector<std::string> feature_names{};  ///< One for each column, or none.

  bool operator==(const TypeSchema&) const = default;
};

/// What a dataset's rows and labels mean. A model keeps the schema of the data that it was trained
/// on, so that other data can be matched to it by name.
struct Schema {
  Extents shape{};  ///< Of one feature row.
  DType dtype = DType::float32;
  std::vector<std::string> feature_names{};  ///< One for each column, or none.
  Task task = Task::multiclass;
  std::size_t outputs = 0;                 ///< The number of classes, or of targets for each node.
  std::vector<std::string> class_names{};  ///< One for each class or target, or none.
  bool edge_weights = false;               ///< Whether the graph has them.
  /// For a model of links: checksums of the graph's degrees, of the validation links and of the
  /// test links. They let evaluate() refuse held-out links that the model was trained on.
  std::vector<std::uint64_t> link_split{};
  std::vector<std::string> edge_feature_names{};  ///< One for each column, or none.
  /// How a model sampled its training graph, if that had times. It is evaluated in the same way.
  std::optional<TemporalSamplerOptions> temporal{};

  // These are empty unless each node type has its own features. `shape` is then empty instead.
  std::vector<TypeSchema> node_types{};
  std::vector<std::string> relations{};       ///< Such as "user:rates:movie".
  std::vector<std::string> labelled_types{};  ///< Those in which some node has a label.
  /// For a model of edge labels: the relations that had any. predict_edges() dates a pair by them.
  std::vector<std::string> labelled_relations{};

  bool operator==(const Schema&) const = default;
};

namespace detail {

/// A class's name, or else its number.
inline std::string class_name(const Schema& schema, std::size_t index) {
  return index < schema.class_names.size() ? schema.class_names[index] : std::to_string(index);
}

}  // namespace detail
}  // namespace sagebrush
